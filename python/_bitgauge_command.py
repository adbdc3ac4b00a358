"""Starts the `bitgauge` program of a wheel. It stands outside the package, whose import would delay it."""

import os
import signal
import sys
from importlib.util import find_spec


def main() -> None:
    # What Python ignores would stay ignored in the program.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    runtime = find_spec("onnxruntime")
    if runtime and runtime.origin and not os.environ.get("BITGAUGE_ONNXRUNTIME"):
        os.environ["BITGAUGE_ONNXRUNTIME"] = os.path.dirname(runtime.origin)
    if sys.executable and not os.environ.get("BITGAUGE_PYTHON"):
        os.environ["BITGAUGE_PYTHON"] = sys.executable
    program = os.path.join(os.path.dirname(__file__), "bitgauge", "bin", "bitgauge")
    if not os.path.exists(program):
        sys.exit("bitgauge: this package has no command; install one that was built with BITGAUGE_ONNX=ON")
    try:
        # The program replaces Python, so that signals and the exit status are its own.
        os.execv(program, ["bitgauge", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"bitgauge: cannot start {program}: {error.strerror}")
