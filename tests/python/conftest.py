import os

# Before any test imports ONNX Runtime, whose recent releases would send reports to their makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_ignore_collect(collection_path, config):
    """Importing every file, only to find the few tests that run alone, would take longer than those."""
    if config.option.markexpr == "alone" and collection_path.match("test_*.py"):
        return "mark.alone" not in collection_path.read_text()
    return None
