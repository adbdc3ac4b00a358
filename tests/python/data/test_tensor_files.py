"""ONNX's test_data_set_N/input_N.pb."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support.command import summary_of

RANDOM = np.random.default_rng(0)
A, B = RANDOM.normal(size=(2, 1, 6)).astype(np.float32)
SHAPES = {"a": ["N", 6], "b": ["N", 6]}


def save_set(folder, *tensors):
    folder.mkdir(exist_ok=True)
    for i, tensor in enumerate(tensors):
        (folder / f"input_{i}.pb").write_bytes(tensor.SerializeToString())
    (folder / "output_0.pb").write_bytes(b"never read")
    return folder


@pytest.mark.parametrize(
    "tensors",
    [
        [(B, "b"), (A, "a")],
        [(A, ""), (B, "")],
        [(A, "0"), (B, "1")],
        [(B, ""), (A, "a")],
        [(B, "b"), (B, "c"), (A, "a")],
    ],
)
def test_inputs_go_by_name_or_else_by_position(tmp_path, assert_reads, tensors):
    save_set(tmp_path, *(numpy_helper.from_array(*each) for each in tensors))
    assert_reads(tmp_path, {"a": A, "b": B})


def test_typed_lists_and_more_than_ten_inputs(tmp_path, assert_reads):
    types = [
        "float16",
        "float32",
        "float64",
        "int8",
        "uint8",
        "int16",
        "uint16",
        "int32",
        "uint32",
        "int64",
        "uint64",
        "bool",
    ]
    feed = {name: RANDOM.integers(1, 99, (1, 5)).astype(name) for name in types}
    kinds = map(helper.np_dtype_to_tensor_dtype, map(np.dtype, types))
    save_set(
        tmp_path,
        *(
            helper.make_tensor("", kind, (1, 5), array)
            for kind, array in zip(kinds, feed.values(), strict=True)
        ),
    )
    assert_reads(tmp_path, feed)


def test_strings(tmp_path, model_folder):
    save_set(tmp_path, numpy_helper.from_array(np.array(["1.5", "-20.25"], object)))
    for name, body in {
        "read": "y = Cast <to = 1> (x)",
        "known": "y = Constant <value = float[2] {1.5, -20.25}> ()",
    }.items():
        text = f'<ir_version: 9, opset_import: ["": 19]> g (string[N] x) => (float[M] y) {{{body}}}'
        onnx.save(onnx.parser.parse_model(text), model_folder / f"{name}.onnx")
    summary = summary_of(
        "evaluate", model_folder / "read.onnx", model_folder / "known.onnx", "--data", tmp_path
    )
    assert summary["comparison"]["outputs"][0]["sqnr_db"] >= 190


def test_each_set_is_one_sample_also_in_shards(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 19]>
        g (float[N, 6] x) => (float[N, 32] y) {y = MatMul(x, w)}""")
    model.graph.initializer.append(
        numpy_helper.from_array(RANDOM.normal(size=(6, 32)).astype(np.float32), "w")
    )
    (sets := tmp_path / "sets").mkdir()
    onnx.save(model, path := sets / "model.onnx")
    arrays = [RANDOM.normal(size=(i + 1, 6)).astype(np.float32) * (12 - i) for i in range(11)]
    for i, array in enumerate(arrays):
        save_set(sets / f"test_data_set_{i}", numpy_helper.from_array(array))
    np.save(tmp_path / "all.npy", np.concatenate(arrays))

    parts = [tmp_path / f"{i}.stats" for i in range(3)]
    for i, part in enumerate(parts):
        summary = summary_of("calibrate", path, "--data", sets, "--shard", f"{i}/3", "-o", part)
        assert summary["data"]["available"] == 11
    flags = ("--verify", 0, "--mode", "static")
    summary_of("quantize", path, "--stats", *parts, "-o", tmp_path / "sets.onnx", *flags)
    summary_of("quantize", path, "--data", tmp_path / "all.npy", "-o", tmp_path / "all.onnx", *flags)
    assert onnx.load(tmp_path / "sets.onnx").graph == onnx.load(tmp_path / "all.onnx").graph


def test_bad_sets(tmp_path, refusal_of):
    whole = numpy_helper.from_array(B, "b")
    save_set(tmp_path, numpy_helper.from_array(A))
    assert 'input "a" has no tensor' in refusal_of(tmp_path, shapes=SHAPES)

    content = whole.SerializeToString()
    outside = onnx.TensorProto(data_type=1, dims=[1, 6], data_location=onnx.TensorProto.EXTERNAL)
    for damaged, cause in [
        (b"", "empty"),
        (content[:-5], "truncated"),
        (content[: -2 - B.nbytes], "truncated"),
        (onnx.TensorProto(data_type=1, dims=[10**6] * 3).SerializeToString(), "holds 0 values"),
        (outside.SerializeToString(), "another file"),
        (numpy_helper.from_array(B[0], "b").SerializeToString(), "needs shape [N, 6]"),
    ]:
        (tmp_path / "input_1.pb").write_bytes(damaged)
        message = refusal_of(tmp_path, shapes=SHAPES)
        assert "input_1.pb" in message
        assert cause in message
