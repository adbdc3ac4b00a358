"""Padding, dynamic ranges and cosine similarity."""

import numpy as np
import onnx
import pytest

from bench.runtime import sqnr
from support.command import refusal, summary_of
from support.graphs import FLOAT_LAYERS, Graph, input_range, run
from support.measures import about_the_mean
from support.networks import encoder, linear, sentences


def test_padding_changes_no_range(g, quantize):
    model, data = encoder(g), sentences(g)
    longer = {name: np.pad(values, [(0, 0), (0, 7)]) for name, values in data.items()}
    bare = [
        {name: values[row : row + 1, : mask.sum()] for name, values in data.items()}
        for row, mask in enumerate(data["attention_mask"])
    ]
    ranges = [input_range(quantize(model, each).model, "first") for each in (data, longer, bare)]
    assert ranges[0] == ranges[1] == ranges[2]
    assert ranges[0][1] < 6


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("attention_mask", np.int32), ("input_mask", np.float32), ("mask", np.bool_), ("weights", np.int64)],
)
@pytest.mark.parametrize("flat", [False, True])
def test_a_mask_whose_use_tells_nothing_is_known_by_its_name(g, quantize, name, dtype, flat):
    x, mask = g.input(["n", 6, 8]), g.input(["n", 6], name, dtype)
    y = linear(g, g.Reshape(x, np.int64([-1, 8])) if flat else x, 8, 4, "layer")
    real = g.random.random((20, 6)) < 0.7
    real[:, 0] = True
    values = np.where(real[..., None], g.random.uniform(-1, 1, (20, 6, 8)), 500).astype(np.float32)
    result = quantize(g.model(y, g.Identity(mask)), {x: values, mask: real.astype(dtype)}, "--batch", 4)
    assert (input_range(result.model, "layer")[1] < 2) == (name != "weights")


HIDING = {
    "added": (
        lambda g, scores, m: g.Add(scores, g.Mul(g.Sub(np.float32(1), g.Cast(m, to=1)), np.float32(-1e4))),
        True,
    ),
    "ones are padding": (
        lambda g, scores, m: g.Add(g.Mul(g.Cast(m, to=1), np.float32(-3e38)), scores),
        False,
    ),
    "filled": (lambda g, scores, m: g.Where(g.Equal(m, np.int64(0)), np.float32(-np.inf), scores), True),
    "kept": (lambda g, scores, m: g.Where(g.Not(g.Cast(m, to=9)), scores, np.float32(-1e9)), False),
}


def attend(g, queries, keys, mask, hide=HIDING["added"][0]):
    scores = g.MatMul(queries, g.Transpose(keys, perm=[0, 2, 1]))
    return g.MatMul(g.Softmax(hide(g, scores, g.Unsqueeze(mask, np.int64([1])))), keys)


def padded(g, length):
    real = np.tile(np.arange(6) < length, (8, 1))
    return np.where(real[..., None], g.random.uniform(-1, 1, (8, 6, 8)), 500).astype(np.float32), np.int64(
        real
    )


@pytest.mark.parametrize("form", HIDING)
def test_a_mask_is_known_by_how_attention_uses_it(g, quantize, form):
    hide, ones_are_real = HIDING[form]
    x = linear(g, g.input(["n", 6, 8]), 8, 8, "layer")
    values, real = padded(g, 2)
    y = attend(g, x, x, g.input(["n", 6], "second", np.int64), hide)
    result = quantize(g.model(y), {"x": values, "second": real if ones_are_real else 1 - real})
    assert 0.9 < input_range(result.model, "layer")[1] < 2


def test_a_mask_is_known_by_a_sum_over_positions(g, quantize):
    x = linear(g, g.input(["n", 6, 8]), 8, 8, "layer")
    weights = g.Unsqueeze(g.Cast(g.input(["n", 6], "second", np.int64), to=1), np.int64([2]))
    values, real = padded(g, 2)
    result = quantize(g.model(g.ReduceSum(g.Mul(x, weights), np.int64([1]))), {"x": values, "second": real})
    assert input_range(result.model, "layer")[1] < 2


@pytest.mark.parametrize("by_product", [False, True])
def test_a_mask_whose_zeros_are_the_gaps_to_fill_hides_nothing(g, quantize, by_product):
    x = g.input(["n", 6, 8])
    known = g.Unsqueeze(g.input(["n", 6], "mask", np.int64), np.int64([2]))
    guess, share = linear(g, x, 8, 8, "layer"), g.Cast(known, to=1)
    if by_product:
        y = g.Add(g.Mul(x, share), g.Mul(guess, g.Sub(np.float32(1), share)))
    else:
        y = g.Where(g.Cast(known, to=9), x, guess)
    values, real = padded(g, 2)
    assert input_range(quantize(g.model(y), {"x": values, "mask": real}).model, "layer")[1] > 400


def test_each_of_two_masks_applies_to_its_own_sequence(g, quantize):
    source, target = (linear(g, g.input(["n", 6, 8], name), 8, 8, f"of_{name}") for name in "ab")
    first, second = (g.input(["n", 6], name, np.int64) for name in ("a_mask", "b_mask"))
    y = attend(g, attend(g, target, target, second), attend(g, source, source, first), first)
    data = dict(zip(("a", "a_mask", "b", "b_mask"), (*padded(g, 2), *padded(g, 5)), strict=True))
    data["b"][:, 4] = 3
    result = quantize(g.model(y), data, "--method", "minmax")
    assert [input_range(result.model, f"of_{name}")[1] for name in "ab"] == pytest.approx([1, 3], abs=0.1)


def test_the_error_and_the_cosine_leave_padding_out(g, quantize):
    data = sentences(g)
    result = quantize(encoder(g), data, "--verify", 16, "--batch", 4)
    (expected,), (actual,) = run(result.original, data), run(result.model, data)
    real = data["attention_mask"] == 1
    (output,) = result.summary["comparison"]["outputs"]
    unpadded = ([row[mask] for row, mask in zip(each, real, strict=True)] for each in (expected, actual))
    assert output["sqnr_db"] == pytest.approx(about_the_mean(*unpadded), abs=0.05)
    assert sqnr(expected, actual) < 5
    pairs = [(a[mask].ravel(), b[mask].ravel()) for a, b, mask in zip(expected, actual, real, strict=True)]
    cosine = np.mean([a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in pairs])
    assert 1 - output["cosine"] == pytest.approx(1 - cosine, rel=0.02)


@pytest.mark.parametrize("layer", ["MatMul", "biased", "Gemm", "transposed"])
def test_dynamic_mode_needs_no_data_and_suits_inputs_of_any_size(g, tmp_path, layer):
    x, weight, bias = g.input(["n", 32]), g.normal(32, 16), g.normal(16, scale=1e-4)
    y = {
        "MatMul": lambda: g.MatMul(x, weight),
        "biased": lambda: g.Add(bias, g.MatMul(x, weight)),
        "Gemm": lambda: g.Gemm(x, weight, bias, alpha=2.0),
        "transposed": lambda: g.Gemm(x, weight.T.copy(), transB=1),
    }[layer]()
    model = g.model(g.Relu(y))
    onnx.save(model, tmp_path / "model.onnx")
    summary = summary_of("quantize", tmp_path / "model.onnx", "--mode", "dynamic")
    written = onnx.load(tmp_path / "model.int8.onnx")
    onnx.checker.check_model(written, full_check=True)
    assert summary["mode"] == "dynamic"
    assert not FLOAT_LAYERS & {node.op_type for node in written.graph.node}
    for size in (1e-4, 1, 1e4):
        data = g.normal(8, 32, scale=size)
        assert sqnr(run(model, data)[0], run(written, data)[0]) > 33


def test_dynamic_mode_leaves_convs_float_and_says_so(g, quantize):
    x = g.Flatten(g.conv(g.input(["n", 3, 4, 4]), 3, 4, name="conv"))
    result = quantize(g.model(linear(g, x, 64, 8)), g.normal(4, 3, 4, 4), "--mode", "dynamic")
    assert "dynamic" in result.reasons["conv"]
    assert result.kernels["DynamicQuantizeMatMul"] == 1


def test_a_dynamic_model_for_vnni_is_verified_without_this_hosts_saturation(quantize):
    g = Graph()
    model = g.model(g.MatMul(g.input(["n", 16]), np.ones((16, 4), np.float32)))
    result = quantize(
        model, np.ones((4, 16), np.float32), "--mode", "dynamic", "--target", "vnni", "--verify", 4
    )
    assert result.summary["comparison"]["outputs"][0]["sqnr_db"] > 60


@pytest.mark.usefixtures("files")
def test_what_dynamic_mode_cannot_do_is_refused():
    assert "TensorRT" in refusal("quantize", "model.onnx", "--mode", "dynamic", "--target", "tensorrt")
    assert "--stats" in refusal("quantize", "model.onnx", "--mode", "dynamic", "--stats", "data.npy")
    assert "needs --data" in refusal("quantize", "model.onnx", "--mode", "static")


def test_channels_are_not_taken_for_tokens_where_there_are_as_many(g, quantize):
    x, mask = g.input(["n", 4, 32]), g.input(["n", 32], "attention_mask", np.int64)
    weight = g.normal(32, 4, 1) * np.linspace(1, 10, 32, dtype=np.float32)[:, None, None]
    real = np.tile(np.int64(np.arange(32) < 4), (16, 1))
    result = quantize(g.model(g.Conv(x, weight), g.Identity(mask)), {x: g.normal(16, 4, 32), mask: real})
    assert result.sqnr() > 28


@pytest.mark.parametrize(
    ("steps", "has_tokens_first"),
    [
        (("Conv",), False),
        (("Conv", "Tanh"), False),
        (("Conv", "MatMul"), False),
        (("MatMul", "Transpose"), False),
        (("Conv", "Transpose"), True),
        (("Conv", "Transpose", "MatMul", "Tanh"), True),
    ],
)
def test_the_error_leaves_out_tokens_and_never_channels(g, quantize, tmp_path, steps, has_tokens_first):
    y, mask = g.input(["n", 16, 16]), g.input(["n", 16], "attention_mask", np.int64)
    weight = np.eye(16, dtype=np.float32) + g.normal(16, 16, scale=0.01)
    makers = {
        "Conv": lambda x: g.Conv(x, weight[..., None]),
        "MatMul": lambda x: g.MatMul(x, weight),
        "Tanh": g.Tanh,
        "Transpose": lambda x: g.Transpose(x, perm=[0, 2, 1]),
    }
    for step in steps:
        y = makers[step](y)
    # The first 4 tokens are real. Both they and the first 4 channels are the faintest, and so the noisiest.
    real = np.arange(16) < 4
    sizes = np.where(real, 0.3, 1).astype(np.float32)
    values = g.normal(8, 16, 16) * np.outer(sizes, sizes)
    data = {"x": values, mask: np.tile(np.int64(real), (8, 1))}
    result = quantize(g.model(y, g.Identity(mask)), data, "--verify", 8)

    expected, actual = run(result.original, data)[0], run(result.model, data)[0]
    whole, first = about_the_mean(expected, actual, 0), about_the_mean(expected[:, real], actual[:, real])
    assert abs(whole - first) > 1
    folder = tmp_path / "run0"
    evaluated = summary_of(
        "evaluate", folder / "model.onnx", folder / "out.onnx", "--data", folder / "data/0000.npz"
    )
    for summary in (result.summary, evaluated):
        reported = summary["comparison"]["outputs"][0]["sqnr_db"]
        assert reported == pytest.approx(first if has_tokens_first else whole, abs=0.05)


def test_a_budget_and_a_range_count_every_channel(g, quantize):
    x, mask = g.input(["n", 16, 16]), g.input(["n", 16], "attention_mask", np.int64)
    gains = np.where(np.arange(16) < 4, 0.01, 1).astype(np.float32)
    y = g.MatMul(g.Abs(g.Conv(x, np.diag(gains)[..., None])), g.normal(16, 16), name="layer")
    data = {
        x: g.random.uniform(-1, 1, (16, 16, 16)).astype(np.float32),
        mask: np.tile(np.int64(np.arange(16) < 4), (16, 1)),
    }
    result = quantize(g.model(y, g.Identity(mask)), data, "--min-sqnr", 25)
    assert input_range(result.model, "layer")[1] == pytest.approx(1, abs=0.02)
    assert result.summary["budget"]["trials"] == 1


@pytest.mark.parametrize("batch", ["n", 3])
@pytest.mark.parametrize("name", ["logits", "LM_Logits:0", "last_hidden_state"])
def test_logits_are_compared_at_each_real_position(g, quantize, name, batch):
    """A fixed batch of 3 fills its last with repeats."""
    x, mask = g.input([batch, 12, 8]), g.input([batch, 12], "attention_mask", np.int64)
    scores = g.Identity(g.MatMul(x, 1 + g.normal(8, 50, scale=0.02)), output=name)
    real = np.arange(12) < g.random.integers(1, 13, (16, 1))
    data = {x: g.normal(16, 12, 8) * real[..., None], mask: np.int64(real)}
    result = quantize(g.model(scores, g.Identity(mask)), data, "--verify", 16)
    reported = result.summary["comparison"]["top1_agreement"]
    if name == "last_hidden_state":
        assert reported is None
        return
    batches = [
        {key: values[rows] for key, values in data.items()} for rows in np.arange(18).reshape(6, 3) % 16
    ]
    expected, actual = (
        np.concatenate([run(model, each)[0] for each in batches])[:16].argmax(2)
        for model in (result.original, result.model)
    )
    assert reported == np.mean(expected[real] == actual[real])
    assert reported < np.mean(expected == actual)  # Padding agrees, and would flatter.


def test_a_mask_called_logits_has_no_classes(g, quantize):
    mask = g.Squeeze(g.conv(g.input(["n", 3, 8, 8]), 3, 1), np.int64([1]), output="logits")
    result = quantize(g.model(mask), g.normal(4, 3, 8, 8), "--verify", 4)
    assert result.summary["comparison"]["top1_agreement"] is None
