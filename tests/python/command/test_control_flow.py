"""Layers inside If, Loop and Scan are calibrated, quantized and listed like any others."""

import numpy as np
import onnx
import pytest

from bench.coverage import random_graphs
from bench.runtime import sqnr
from support.graphs import FLOAT_LAYERS, parsed, run, stored

ROWS = "float[n,64]"


def choice(g, first, second="q = Neg(a)", bound=0, output="p", **constants):
    """Its branches give `output` and `q`. The first is taken if the input's sum is over `bound`."""
    return parsed(
        f"""g ({ROWS} x) => ({ROWS} y) {{
            [outer] a = MatMul(x, w)  s = ReduceSum<keepdims=0>(x)  c = Greater(s, bound)
            [choice] y = If(c) <then_branch = t () => ({ROWS} {output}) {{ {first} }},
                                else_branch = e () => ({ROWS} q) {{ {second} }}> }}""",
        w=g.normal(64, 64, scale=0.125),
        bound=np.float32(bound),
        **constants,
    )


def both_ways(g):
    data = g.normal(32, 64)
    return [data, -data]


def worst_sqnr(result, batches):
    return min(sqnr(run(result.original, each)[0], run(result.model, each)[0]) for each in batches)


@pytest.mark.parametrize("output", ["p", "y"])
def test_a_branch_with_constants_of_its_own_is_quantized(g, quantize, output):
    first = f"k = Constant<value = float {{2.0}}>()  [inner] d = MatMul(a, v)  {output} = Mul(d, k)"
    model = choice(g, first, output=output)
    branch = model.graph.node[-1].attribute[0].g
    branch.initializer.append(onnx.numpy_helper.from_array(g.normal(64, 64, scale=0.125), "v"))
    result = quantize(model, data := both_ways(g), "--verify", 64)
    assert result.summary["integer_nodes"] == {"MatMul": 2}
    assert not FLOAT_LAYERS & result.kernels.keys()
    assert stored(result.model, onnx.TensorProto.FLOAT) < 200
    assert worst_sqnr(result, data) > 28


@pytest.mark.parametrize("mode", ["static", "dynamic", "weights"])
def test_a_weight_that_several_graphs_use_is_stored_once(g, quantize, mode):
    copy = g.normal(64, 64, scale=0.125)
    first, second = "b = MatMul(a, w)  p = MatMul(b, v)", "d = MatMul(x, w)  q = MatMul(d, u)"
    result = quantize(choice(g, first, second, v=copy, u=copy), data := both_ways(g), "--mode", mode)
    assert 2 * 64 * 64 <= stored(result.model, onnx.TensorProto.INT8) < 2.1 * 64 * 64
    assert stored(result.model, onnx.TensorProto.FLOAT) < 300
    assert worst_sqnr(result, data) > 25


def test_a_branch_that_no_sample_reached_gets_integer_weights_and_is_named(g, quantize):
    model = choice(g, "[rare] p = MatMul(x, v)", bound=1000, v=g.normal(64, 64))
    result = quantize(model, both_ways(g))
    (rare,) = (node for node in result.summary["float_nodes"] if node["name"] == "rare")
    assert (rare["reason"], rare["integer_weights"]) == ("no sample reached it", True)
    assert 'the then_branch of If "choice"' in result.warnings
    assert stored(result.model, onnx.TensorProto.FLOAT) < 200
    assert worst_sqnr(result, [100 + g.normal(4, 64, scale=50)]) > 35


@pytest.mark.parametrize("mode", ["static", "dynamic", "weights"])
def test_a_branch_that_the_runtime_resolves_when_it_loads(g, quantize, mode):
    model = parsed(
        """g (float[8,64] x) => (float[8,64] y) {
            s = Shape(x)  n = Gather(s, zero)  c = Greater(n, zero)
            y = If(c) <then_branch = t () => (float[8,64] p) { a = Gemm<transB=1>(x, v)  p = MatMul(w, a) },
                       else_branch = e () => (float[8,64] q) { q = Neg(x) }> }""",
        v=g.normal(64, 64),
        w=g.normal(8, 8),
        zero=np.int64(0),
    )
    result = quantize(model, g.normal(8, 64), "--mode", mode)
    assert "If" not in result.kernels
    assert result.sqnr() > 28


def test_a_float16_model_may_collect_a_sequence(g, quantize):
    model = parsed(
        """g (float16[n,64] x) => (float16[m,64] y) {
            e = SequenceEmpty<dtype=10>()
            all = Loop(rounds, , e) <body = b (int64 i, bool c, seq(float16[n,64]) s)
                                          => (bool d, seq(float16[n,64]) t) {
                d = Identity(c)  a = MatMul(x, w)  t = SequenceInsert(s, a) }>
            joined = ConcatFromSequence<axis=0>(all)  y = MatMul(joined, w) }""",
        w=g.normal(64, 64, scale=0.125).astype(np.float16),
        rounds=np.int64(2),
    )
    result = quantize(model, g.normal(32, 64).astype(np.float16))
    assert result.summary["integer_nodes"] == {"MatMul": 2}
    assert result.sqnr() > 28


def growing(g, op_type):
    """Each of five rounds doubles the state, so only the last shows its range."""
    layer = "[inner] m = MatMul(h, w)  o = Add(m, m)"
    node = {
        "Loop": f"""Loop(rounds, , x) <body = b (int64 i, bool c, {ROWS} h) => (bool d, {ROWS} o) {{
                        d = Identity(c)  {layer} }}>""",
        "Scan": f"""Scan(x, steps) <num_scan_inputs = 1,
                                    body = b (float[] h, float e) => (float[] o) {{ {layer} }}>""",
    }[op_type]
    rotation = np.linalg.qr(g.normal(64, 64))[0]
    return parsed(
        f"g ({ROWS} x) => ({ROWS} y) {{ y = {node} }}", w=rotation, rounds=np.int64(5), steps=g.normal(5)
    )


@pytest.mark.parametrize("op_type", ["Loop", "Scan"])
def test_every_round_of_a_body_is_calibrated(g, quantize, op_type):
    result = quantize(growing(g, op_type), g.normal(64, 64), "--method", "minmax")
    assert result.summary["integer_nodes"]["MatMul"] == 1
    assert not FLOAT_LAYERS & result.kernels.keys()
    assert result.sqnr() > 14


@pytest.mark.parametrize("seed", range(30))
def test_on_random_graphs_the_list_is_what_runs(tmp_path, seed):
    assert random_graphs.faults(seed, tmp_path) == []
