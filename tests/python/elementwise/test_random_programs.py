"""Seeded random programs, against plain Python in float64 and PyTorch's autograd.

The reference for gradients runs the same text on one-element tensors, so it takes only the branch that
Python takes. The operations are bounded, to keep rounding errors from growing.
"""

import math
import random
import types

import pytest
import torch

import bitgauge

UNARY = [
    "(-{})",
    "abs({})",
    "math.sin({})",
    "math.cos({})",
    "math.tanh({})",
    "math.erf({})",
    "math.exp(-abs({}))",
    "math.expm1(math.sin({}))",
    "math.log(2 + math.cos({}))",
    "math.log1p({} ** 2)",
    "math.tanh({}) ** 3",
    "math.floor({} + 0.318)",
    "math.ceil({} + 0.318)",
    "(({} + 0.318) % 1.37)",
    "helper({})",
]
BINARY = [
    "({} + {})",
    "({} - {})",
    "({} * math.sin({}))",
    "({} / (1 + {} ** 2))",
    "min({}, {} + 0.0137)",
    "max({}, {} - 0.0137)",
    "(2 + math.sin({})) ** math.cos({})",
    "(math.sqrt({0}) if {0} > 0.0137 else {1})",
]
HELPER = "def helper(x):\n    if x <= 0.0137:\n        return x / 3\n    return math.log(x)\n"


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def number(self, names, depth):
        if depth == 0 or self.random.random() < 0.15:
            return (
                self.random.choice(names)
                if self.random.random() < 0.85
                else f"({self.random.uniform(-2, 2)})"
            )
        a, b = self.number(names, depth - 1), self.number(names, depth - 1)
        if self.random.random() < 0.1:
            return f"({a} if {self.condition(names)} else {b})"
        return self.random.choice(self.random.choice([UNARY, BINARY])).format(a, b)

    def condition(self, names):
        a, b = self.number(names, 1), self.number(names, 1)
        forms = [
            "{0} < {1} + 0.0137",
            "-0.71 < {0} <= 0.93",
            "{0} > 0.21 and not {1} >= 0.43",
            "{0} < -0.6 or {1} > 0.3",
        ]
        return self.random.choice(forms).format(a, b)

    def block(self, names, depth, may_return=False):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            kind = self.random.random() if depth else 1
            if kind < 0.35:
                for word in ["if", "elif"][: self.random.randint(1, 2)]:
                    lines += [f"{word} {self.condition(names)}:", *self.block(names, depth - 1, True)]
                if self.random.random() < 0.5:
                    lines += ["else:", *self.block(names, depth - 1, True)]
            elif kind < 0.45:
                lines += ["for i in range(2):", *self.block([*names, "i"], depth - 1)]
            else:
                lines.append(f"{self.random.choice('xyz')} = {self.number(names, 2)}")
        if may_return and self.random.random() < 0.4:
            lines.append(f"return {self.number(names, 2)}")
        return ["    " + line for line in lines]

    def module(self):
        names = ["x", "y", "z"]
        body = ["    z = x - y", *self.block(names, 2), f"    return {self.number(names, 3)} + x * z"]
        return "\n".join([HELPER, "def f(x, y):", *body, ""])


def define(path, maths):
    namespace = {"math": maths}
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    return namespace["f"]


def on_tensors(name):
    return lambda value: getattr(torch, name)(torch.as_tensor(value, dtype=torch.float64))


NAMES = ("sin", "cos", "tanh", "erf", "exp", "expm1", "log", "log1p", "sqrt", "floor", "ceil")
TENSOR_MATHS = types.SimpleNamespace(**{name: on_tensors(name) for name in NAMES})


@pytest.mark.parametrize("seed", range(60))
def test_random_program(seed, tmp_path):
    path = tmp_path / "program.py"
    path.write_text(Writer(seed).module())
    print(path.read_text())
    plain, traced = define(path, math), define(path, TENSOR_MATHS)
    inputs = torch.randn(
        2, 24, dtype=torch.float64, generator=torch.Generator().manual_seed(seed)
    ).requires_grad_()

    actual = bitgauge.elementwise(plain)(*inputs)
    assert actual.tolist() == pytest.approx([plain(*pair) for pair in inputs.T.tolist()], rel=1e-9, abs=1e-11)

    ours, theirs = actual.sum(), sum(traced(*pair) for pair in inputs.T) + (0 * inputs**3).sum()
    for _ in range(2 if seed % 3 == 0 else 1):
        gradients = [torch.autograd.grad(each, inputs, create_graph=True)[0] for each in (ours, theirs)]
        torch.testing.assert_close(*gradients, rtol=1e-8, atol=1e-9)
        ours, theirs = (each.sum() for each in gradients)
