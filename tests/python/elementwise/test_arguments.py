"""Types, shapes, strides and threads."""

import concurrent.futures
import math
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import bitgauge

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def affine(x, scale=2.0, shift=0.5):
    return x * scale + shift


compiled = bitgauge.elementwise(affine)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def layouts(dtype):
    base = torch.randn(3, 37, 5, 70, generator=torch.Generator().manual_seed(0)).to(dtype)
    yield from (
        base,
        base.permute(3, 1, 0, 2),
        base[:, ::2, :, 1::3],
        base[..., :3],
        base[..., 1:],
        base[0, 0, 0, 0],
    )
    yield from (
        base.contiguous(memory_format=torch.channels_last),
        base[:, :1].expand(3, 9, 5, 70),
        base[:, :0],
    )
    yield from (base.flatten()[1 : length + 1] for length in range(1, 70))


@pytest.mark.parametrize("dtype", FLOATS)
def test_any_layout_is_computed_wide_and_rounded_once(dtype):
    for x in layouts(dtype):
        result = compiled(x, 1.7)
        assert_same(result, affine(x.to(torch.promote_types(dtype, torch.float32)), 1.7).to(dtype))
        assert result.stride() == torch.empty_like(x).stride()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_16_bit_value_converts(dtype):
    x = torch.arange(-32768, 32768, dtype=torch.int16).view(dtype)
    assert_same(compiled(x, 1.3, 0), (x.float() * 1.3).to(dtype))


@pytest.mark.parametrize(
    "shapes",
    [
        [(4, 1, 50), (3, 1), ()],
        [(200, 3), (3,), (200, 1)],
        [(2, 8, 40, 40), (8, 1, 1), (1,)],
        [(1,), (700, 1), (300,)],
        [(0, 3), (1, 3), (3,)],
    ],
)
def test_broadcasts(shapes):
    tensors = [torch.randn(shape) for shape in shapes]
    assert_same(compiled(*tensors), affine(*tensors))
    np.testing.assert_array_equal(compiled(*[each.numpy() for each in tensors]), affine(*tensors).numpy())


@pytest.mark.parametrize("first", FLOATS)
@pytest.mark.parametrize("second", FLOATS)
def test_promotes_as_pytorch_does(first, second):
    for left, right in [((5,), (5,)), ((5,), ()), ((), ())]:
        x, scale = torch.full(left, 1.5, dtype=first), torch.full(right, -3, dtype=second)
        assert_same(compiled(x, scale), affine(x, scale))


def test_a_new_number_does_not_recompile():
    function, x = bitgauge.elementwise(affine), torch.randn(100)
    for number in (1.5, -2, True, np.float32(3), np.float64(0.25), np.int64(4), math.inf):
        assert_same(function(x, number), affine(x, float(number)))
    assert function._function.kernel_count == 1
    function(x.double())
    assert function._function.kernel_count == 2


def test_keywords_defaults_and_tuples():
    x = torch.randn(9)
    assert_same(compiled(shift=x, x=3), affine(3, shift=x))
    results = bitgauge.elementwise(lambda x: (x, 7, x > 0))(x)
    assert type(results) is tuple
    assert_same(results, (x, torch.full_like(x, 7), (x > 0).float()))
    assert results[0].data_ptr() != x.data_ptr()
    assert compiled(3) == 6.5


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_numpy_arrays_in_any_spelling(dtype):
    base = np.arange(240, dtype=dtype).reshape(6, 40)
    record = np.zeros(base.shape, [("flag", "u1"), ("value", dtype)])
    record["value"] = base
    misaligned = np.frombuffer(b"\0" + base.tobytes(), dtype, offset=1)
    swapped = base.astype(base.dtype.newbyteorder())
    spellings = [
        base,
        base.T,
        base[::-1, ::-1],
        np.broadcast_to(base[0], (3, 40)),
        np.array(2, dtype),
        base[:0],
    ]
    for x in [*spellings, record["value"], misaligned, swapped]:
        result = compiled(x)
        assert type(result) is np.ndarray
        assert (result.dtype, result.shape) == (dtype, x.shape)
        np.testing.assert_array_equal(result, affine(x))


def test_a_pending_negation_is_applied():
    x = torch.randn(8, dtype=torch.complex64).conj().imag
    assert_same(compiled(x), affine(x))


@pytest.mark.parametrize(
    ("arguments", "keywords", "error", "message"),
    [
        ((torch.ones(3, dtype=torch.int64),), {}, TypeError, 'affine: argument "x" needs .* but is int64'),
        ((np.ones(3), np.ones(3, bool)), {}, TypeError, 'argument "scale" needs .* but is bool'),
        ((torch.ones(3), torch.ones(2, 4)), {}, ValueError, r'"scale" has shape \[2, 4\].* \[3\]'),
        ((np.ones(3), np.ones(4)), {}, ValueError, r'"scale" has shape \[4\]'),
        (
            (torch.ones(3), np.ones(3)),
            {},
            TypeError,
            '"scale" needs to be a tensor or a number, but is ndarray',
        ),
        (([1.0],), {}, TypeError, '"x" needs .* but is list'),
        ((np.ma.ones(3),), {}, TypeError, "masked"),
        ((torch.ones(3).to_sparse(),), {}, TypeError, "dense tensors"),
        ((torch.ones(3, dtype=torch.complex64),), {}, TypeError, "complex"),
        ((), {}, TypeError, '"x" is missing'),
        ((1, 2, 3, 4), {}, TypeError, "takes 3 arguments, but got 4"),
        ((1,), {"x": 1}, TypeError, '"x" is given twice'),
        ((1,), {"gain": 1}, TypeError, '"gain" does not exist'),
    ],
)
def test_bad_arguments_are_named(arguments, keywords, error, message):
    with pytest.raises(error, match=message):
        compiled(*arguments, **keywords)


def test_threads_may_compile_and_call_at_once():
    shared = bitgauge.elementwise(affine)

    def work(seed):
        x = torch.randn(30_000, dtype=FLOATS[2 + seed % 2], requires_grad=True)
        own = bitgauge.elementwise(lambda x: x * seed)
        for _ in range(5):
            y = own(shared(x, seed))
            assert_same(y, affine(x, seed) * seed)
            assert_same(torch.autograd.grad(y.sum(), x)[0], torch.full_like(x, seed * seed))

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(16)))


def test_works_without_pytorch_and_loads_the_compiler_late(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys\nsys.modules['torch'] = None\nimport bitgauge, numpy\n"
        "assert 'bitgauge._elementwise' not in sys.modules\n"
        "f = bitgauge.elementwise(lambda x: x * x)\nprint(f(numpy.arange(3.0)))\n"
    )
    # With nothing on PATH there is no C++ compiler to fall back on.
    done = subprocess.run(
        [sys.executable, script], env=os.environ | {"PATH": ""}, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("[0. 1. 4.]\n", "")
