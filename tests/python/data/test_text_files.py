"""Files of text, as a model that takes strings gets them. None of this needs Python in the command."""

import csv
import io
import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from bench.process import measure
from support.command import FEW_THREADS, refusal, summary_of

TEXTS = ['"Well," she said; yes.', " naïve, café 😀", "a\tb | c, d", 'two\nlines, "quoted"', "# 42"]
LINES = [text.replace("\n", " ") for text in TEXTS]


def lookup(path, texts, table, shape=("N",)):
    """A model that gives row i + 1 of `table` for text i, and row 0 for any other."""
    keys = {"keys_strings": texts, "values_int64s": range(1, len(texts) + 1), "default_int64": 0}
    nodes = [
        helper.make_node("LabelEncoder", ["x"], ["row"], domain="ai.onnx.ml", **keys),
        helper.make_node("Gather", ["table", "row"], ["y"]),
    ]
    return save(path, nodes, shape, table)


def save(path, nodes, shape, table, kind=TensorProto.STRING):
    source = helper.make_tensor_value_info("x", kind, shape)
    result = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "g", [source], [result], [numpy_helper.from_array(table, "table")])
    opsets = [helper.make_opsetid("", 19), helper.make_opsetid("ai.onnx.ml", 2)]
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=opsets), path)
    return path


@pytest.fixture
def models(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("BITGAUGE_PYTHON", "/no/python")
    return tmp_path_factory.mktemp("models")


@pytest.fixture
def assert_gives(models):
    def check(data, texts, *flags):
        table = np.arange(len(texts) + 1, dtype=np.float32)[:, None]
        reader = lookup(models / "reader.onnx", texts, table)
        constant = save(
            models / "constant.onnx", [helper.make_node("Identity", ["table"], ["y"])], ["N"], table[1:]
        )
        summary = summary_of("evaluate", reader, constant, "--data", data, "--batch", len(texts), *flags)
        assert summary["comparison"]["samples"] == len(texts)
        assert summary["comparison"]["outputs"][0]["sqnr_db"] >= 190
        return summary["data"]

    return check


@pytest.fixture
def refuses(models):
    model = lookup(models / "any.onnx", ["a"], np.ones((2, 1), np.float32))
    return lambda data, *flags: refusal("evaluate", model, model, "--data", data, *flags)


def table_of(header, row, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([*header, *(row(i, each) for i, each in enumerate(TEXTS))])
    return text.getvalue()


def records_of(record, **options):
    return "".join(json.dumps(record(text), **options) + "\n" for text in TEXTS)


FILES = {
    "a.txt": ("\n \n".join(LINES), LINES),
    "mac.TXT": ("\r".join(LINES), LINES),
    "a.csv": (table_of([["id", "Text", "topic"]], lambda i, text: [i, text, "x"]) + "9,,x\n,,\n", TEXTS),
    "pandas.csv": (table_of([["", "0"]], lambda i, text: [i, text]), TEXTS),
    "sole.csv": (table_of([["review", "label"]], lambda i, text: [text, "good"]), TEXTS),
    "one.csv": (table_of([["text"]], lambda i, text: [text], delimiter=";"), TEXTS),
    "titles.csv": (
        table_of([["Text"], [], ["n", "sentence"]], lambda i, text: [i, text], delimiter=";"),
        TEXTS,
    ),
    "quoted.tsv": (table_of([["sentence", "n"]], lambda i, text: [text, i], delimiter="\t"), TEXTS),
    "headless.tsv": (table_of([], lambda i, text: [i, text], delimiter="\t"), TEXTS),
    "unquoted.tsv": ('sentence\tlabel\n"So\t1\nthen, "he" said\t0\n', ['"So', 'then, "he" said']),
    "a.jsonl": (
        records_of(lambda text: {"id": "a", "url": "b", "content": text}) + '\n{"content":null}',
        TEXTS,
    ),
    "bare.json": (records_of(lambda text: text, ensure_ascii=False), TEXTS),
}


@pytest.mark.parametrize("name", FILES)
def test_each_form_in_each_encoding(name, tmp_path, assert_gives):
    text, expected = FILES[name]
    for encoding, mark in [
        ("utf-8", ""),
        ("utf-8", "\ufeff"),
        ("utf-16-le", "\ufeff"),
        ("utf-16-be", "\ufeff"),
    ]:
        (tmp_path / name).write_bytes((mark + text).encode(encoding))
        assert assert_gives(tmp_path / name, expected)["kind"] == "text"


def test_a_folder_is_sampled_evenly(tmp_path, assert_gives):
    texts = [f"line {i}" for i in range(300_000)]
    for number, part in [(10, texts[170_001:]), (2, texts[7:170_001]), (1, texts[:7])]:
        (tmp_path / f"part{number}.txt").write_text("\n\n".join(part))
    (tmp_path / "labels.csv").write_text("1\n")
    for workers in (0, 3):
        expected = [texts[i * len(texts) // 97] for i in range(97)]
        data = assert_gives(tmp_path, expected, "--samples", 97, "--workers", workers)
        assert (data["available"], data["skipped_files"]) == (len(texts), 1)


def test_ten_times_the_text_takes_the_same_memory(tmp_path, models):
    model = lookup(models / "m.onnx", ["a"], np.ones((2, 1), np.float32))
    peaks = []
    for lines in (100_000, 1_000_000):
        (tmp_path / "a.txt").write_text("a line of some thirty letters\n" * lines)
        command = ["bitgauge", "evaluate", model, model, "--data", tmp_path / "a.txt", "--samples", 50]
        peaks.append(measure([*map(str, command), *map(str, FEW_THREADS)]).peak_mb)
    assert peaks[1] < peaks[0] + 3


def test_an_ambiguous_column_must_be_named(tmp_path, assert_gives, refuses):
    path = tmp_path / "a.csv"
    path.write_text(table_of([["en", "de"]], lambda i, text: ["Hello", text]), newline="")
    assert '--column one of "en", "de"' in refuses(path)
    assert 'has the columns "en", "de"' in refuses(path, "--column", "fr")
    assert "holds a pair" in refuses(path, "--column", "en,de")
    assert_gives(path, TEXTS, "--column", "de")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"", "holds no text"),
        ("a.csv", b"text,label\n", "holds no text"),
        ("a.jsonl", b"\n", "holds no text"),
        ("a.txt", b"a\ncaf\xe9\n", "line 2 of {} is truncated or not UTF-8"),
        ("a.txt", "a\nb".encode("utf-16")[:-1], "line 2 of {} is truncated or not valid UTF-16"),
        ("a.txt", "ab".encode("utf-16-le"), "is not a text file"),
        ("a.txt", b"a\n" + b"b" * (4 * 2**20 + 1), "line 2 of {} is longer than the limit of 4 MiB"),
        ("a.csv", b'text,n\na,1\n"b,2\nc,3\n', "line 3 of {} opens a quotation"),
        ("a.csv", b'text,n\n"a" b,1\n', "line 2 of {} has text after a closing"),
        ("a.csv", b"text,n\na,1\nb, c,2\n", "line 3 of {} has 3 cells"),
        ("a.csv", b"n,text\n1,a\n2", "line 3 of {} ends before"),
        ("a.jsonl", b'{"text":"a"}\n{"text":"b', "line 2 of {} is truncated or not JSON"),
        ("a.jsonl", b'{"text":"a"}\n{"b":1}', 'line 2 of {} has no key "text"'),
        ("a.jsonl", b'{"text":"a"}\n{"text":[1]}', "line 2 of {} has a value of type array"),
        ("a.jsonl", b"[" * 100_000, "limit of 100 levels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(name, content, message, tmp_path, refuses):
    (tmp_path / name).write_bytes(content)
    said = refuses(tmp_path / name)
    assert name in said
    assert message.format(f'"{tmp_path / name}"') in said


def test_flags_belong_to_their_kind(tmp_path, refuses):
    (tmp_path / "a.txt").write_text("a\n")
    np.save(tmp_path / "a.npy", np.array(["a"]))
    assert "--bgr is for images" in refuses(tmp_path / "a.txt", "--bgr")
    assert "takes the strings themselves" in refuses(tmp_path / "a.txt", "--max-length", 9)
    assert "--column is for text" in refuses(tmp_path / "a.npy", "--column", "a")


@pytest.mark.parametrize(
    ("name", "content", "labels"),
    [
        ("a.txt", "c\n\na\nb\n", "2\n0\n0\n"),
        ("a.csv", "id,text,label\n70,c,2\n71,,1\n72,a,0\n73,b,0\n", None),
        ("a.jsonl", '{"text":"c","label":2}\n{"text":"a","label":0}\n{"text":"b","label":"0"}', None),
    ],
)
def test_labels_are_apart_or_in_the_rows(name, content, labels, tmp_path, models):
    model = lookup(models / "m.onnx", ["a", "b", "c"], np.eye(4, 3, -1, dtype=np.float32))
    (tmp_path / name).write_text(content)
    (tmp_path / "labels.txt").write_text(labels or "")
    where = tmp_path / ("labels.txt" if labels else name)
    summary = summary_of("evaluate", model, model, "--data", tmp_path / name, "--labels", where)
    assert summary["comparison"]["float_accuracy"] == pytest.approx(2 / 3)


def test_an_accuracy_counts_every_text(tmp_path, models):
    model = lookup(models / "m.onnx", ["a", "b", "c"], np.eye(4, 3, -1, dtype=np.float32))
    (tmp_path / "texts.txt").write_text("a\n" * 512 + "b\n" * 128)
    (tmp_path / "labels.txt").write_text("0\n" * 640)
    flags = ("evaluate", model, model, "--data", tmp_path / "texts.txt", "--labels", tmp_path / "labels.txt")
    assert summary_of(*flags)["comparison"]["float_accuracy"] == pytest.approx(0.8)
    assert summary_of(*flags, "--samples", 40)["comparison"]["samples"] == 40


def test_the_worst_sample_has_its_file_and_line(tmp_path, models):
    table = np.ones((3, 2), np.float32)
    first = lookup(models / "first.onnx", ["a", "b"], table, shape=[2])
    second = lookup(models / "second.onnx", ["a", "b"], table * np.float32([[1], [1], [1.5]]), shape=[2])
    (tmp_path / "a.txt").write_text("a\n\na\nb\n")
    summary = summary_of("evaluate", first, second, "--data", tmp_path)
    assert summary["comparison"]["outputs"][0]["worst_sample"] == {"index": 2, "file": "a.txt:4"}


def test_shards_add_up_to_the_whole(tmp_path, models):
    texts = [f"line {i}" for i in range(40)]
    random = np.random.default_rng(0)
    path = lookup(models / "m.onnx", texts, random.standard_normal((41, 64), np.float32))
    model = onnx.load(path)
    model.graph.node[-1].output[0] = "features"
    model.graph.node.append(helper.make_node("MatMul", ["features", "weight"], ["y"]))
    model.graph.initializer.append(
        numpy_helper.from_array(random.standard_normal((64, 64), np.float32), "weight")
    )
    onnx.save(model, path)
    (tmp_path / "a.txt").write_text("\n".join(texts))
    data = ("--data", tmp_path / "a.txt", "--samples", 23, "--batch", 3)
    for shard in range(2):
        summary_of("calibrate", path, *data, "--shard", f"{shard}/2", "-o", models / f"{shard}.stats")
    summary_of("calibrate", path, *data, "-o", models / "whole.stats")
    for name, parts in [("parts", ["0.stats", "1.stats"]), ("whole", ["whole.stats"])]:
        files = [models / part for part in parts]
        summary_of("quantize", path, "--stats", *files, "--mode", "static", "-o", models / f"{name}.onnx")
    assert onnx.load(models / "parts.onnx").graph == onnx.load(models / "whole.onnx").graph
