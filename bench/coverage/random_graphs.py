"""Seeded random models with If, Loop and Scan, of the operators that exporters write."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray
from onnx import numpy_helper

from bench.coverage.listing import untruths
from bench.process import quantize
from bench.runtime import session, sqnr

#: Of the input, the output, and every tensor that one step hands to the next.
SHAPE = (1, 8, 6, 6)
MAPS = "float[1,8,6,6]"
#: A wrong scale or operand gives about 0 dB. Rounding alone can give 12, in a loop whose state grows.
LEAST_DECIBELS = 10
UNARY = (
    "Relu", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "Abs", "Identity", "HardSigmoid", "Softmax<axis=1>",
    "Transpose<perm=[0,1,3,2]>", "MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>",
    "AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>",
)  # fmt: skip


class _Generator:
    """Each node is called `nNUMBER_`, so that no name begins with another."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.opset = int(self.random.choice([11, 13, 17, 17, 19, 21, 22, 23]))
        self.lines: list[str] = []
        self.constants: list[onnx.TensorProto] = []
        self.weights: dict[tuple[int, ...], str] = {}
        self.count = 0

    def chance(self, share: float) -> bool:
        return bool(self.random.random() < share)

    def name(self) -> str:
        self.count += 1
        return f"t{self.count}"

    def add(self, call: str, *inputs: str) -> str:
        name = self.name()
        self.lines.append(f"[n{self.count}_] {name} = {call}({', '.join(inputs)})")
        return name

    def constant(self, values: NDArray[np.generic] | np.generic) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values), self.name()))
        return self.constants[-1].name

    def numbers(self, *shape: int, deviation: float = 0.3) -> str:
        return self.constant(self.random.normal(0, deviation, shape).astype(np.float32))

    def weight(self, inputs: int, *shape: int) -> str:
        if shape not in self.weights or self.chance(0.8):
            self.weights[shape] = self.numbers(*shape, deviation=inputs**-0.5)
        return self.weights[shape]

    def reshape(self, x: str, *shape: int) -> str:
        return self.add("Reshape", x, self.constant(np.array(shape, np.int64)))

    def bias(self, length: int) -> list[str]:
        return [self.numbers(length)] if self.chance(0.6) else []

    def conv(self, x: str, inputs: int = 8) -> str:
        size, group = int(self.random.choice([1, 3])), int(self.random.choice([1, 1, 2, 8]))
        weight = self.weight(inputs // group * size**2, 8, inputs // group, size, size)
        y = self.add(f"Conv<group={group}, pads={[size // 2] * 4}>", x, weight, *self.bias(8))
        if self.chance(0.2):
            y = self.add("Clip", y, self.constant(np.float32(0)), self.constant(np.float32(6)))
        return y

    def product(self, x: str) -> str:
        rows = self.reshape(x, 48, 6) if self.chance(0.6) else x
        if rows != x and self.chance(0.5):
            y = self.add(f"Gemm<transB={self.random.integers(2)}>", rows, self.weight(6, 6, 6), *self.bias(6))
        else:
            y = self.add("MatMul", rows, self.weight(6, 6, 6))
            y = self.add("Add", y, self.numbers(6)) if self.chance(0.5) else y
        if self.chance(0.3):
            y = self.add("Add", y, self.add("Tanh", rows))
        if self.chance(0.3):
            y = self.add("Mul", y, self.constant(np.float32(0.5)))
        y = self.add("Relu", y) if self.chance(0.4) else y
        return y if rows == x else self.reshape(y, *SHAPE)

    def recurrent(self, x: str) -> str:
        op_type, gates = (("LSTM", 4), ("GRU", 3), ("RNN", 1))[self.random.integers(3)]
        weights = (self.weight(6, 1, 6 * gates, 6) for _ in range(2))
        return self.reshape(self.add(f"{op_type}<hidden_size=6>", self.reshape(x, 8, 6, 6), *weights), *SHAPE)

    def resized(self, x: str) -> str:
        counted = self.random.integers(2)
        pool = f"AveragePool<kernel_shape=[4,4], strides=[3,3], ceil_mode=1, count_include_pad={counted}>"
        scales = self.constant(np.array([1, 1, 3, 3], np.float32))
        mode = self.random.choice(["nearest", "linear", "cubic"])
        empty = self.constant(np.zeros(0, np.float32))
        return self.add(f'Resize<mode="{mode}">', self.add(pool, x), empty, scales)

    def nested(self, visible: list[str], depth: int, inputs: str, before: str = "") -> str:
        """`before` is a condition that the graph gives before its result."""
        outer, self.lines = self.lines, []
        outputs = f"bool {self.add('Identity', before)}, " if before else ""
        outputs += f"{MAPS} {self.block(visible, depth + 1)}"
        body, self.lines = "\n".join(self.lines), outer
        return f"g ({inputs}) => ({outputs}) {{ {body} }}"

    def control_flow(self, visible: list[str], depth: int) -> str:
        state, step, going = self.name(), self.name(), self.name()
        if self.chance(0.6):
            first, second = (self.nested(visible, depth, "") for _ in range(2))
            # No sample of ours reaches a branch that `rare` chooses.
            condition = "rare" if self.chance(0.2) else "positive"
            return self.add(f"If<then_branch={first}, else_branch={second}>", condition)
        if self.chance(0.5):
            body = self.nested([*visible, state], depth, f"int64 {step}, bool {going}, {MAPS} {state}", going)
            return self.add(
                f"Loop<body={body}>", self.constant(np.int64(2)), self.constant(np.True_), visible[-1]
            )
        body = self.nested([*visible, state], depth, f"{MAPS} {state}, float {step}")
        return self.add(f"Scan<num_scan_inputs=1, body={body}>", visible[-1], self.numbers(2))

    def step(self, visible: list[str], depth: int) -> str:
        x, other = visible[-1], visible[self.random.integers(len(visible))]
        steps: list[tuple[int, Callable[[], str]]] = [
            (8, lambda: self.conv(x)),
            (2, lambda: self.conv(other)),
            (4, lambda: self.product(x)),
            (6, lambda: self.add(str(self.random.choice(UNARY)), x)),
            (3, lambda: self.add("Add", x, other)),
            (1, lambda: self.add("Mul", x, self.add("Sigmoid", x))),
            (1, lambda: self.add("Mul", x, self.add("Sigmoid", self.conv(self.add("GlobalAveragePool", x))))),
            (1, lambda: self.add("Where", "positive", x, other)),
            (1, lambda: self.conv(self.add("Concat<axis=1>", x, other), 16)),
            (1, lambda: self.add("MatMul", x, self.add("Tanh", other))),
            (1, lambda: self.add("MatMul", self.weight(6, 6, 6), x)),
            (1, lambda: self.add("MatMul", x, self.weight(6, 8, 6, 6))),
            (1, lambda: self.add("ConvTranspose", x, self.weight(8, 8, 8, 1, 1))),
            (1, lambda: self.recurrent(x)),
            (1, lambda: self.resized(x)),
            (4 if depth < 2 else 0, lambda: self.control_flow(visible, depth)),
        ]
        shares = np.array([share for share, _ in steps])
        return steps[self.random.choice(len(steps), p=shares / shares.sum())][1]()

    def block(self, visible: list[str], depth: int) -> str:
        for _ in range(self.random.integers(1, 4 if depth else 7)):
            visible = [*visible, self.step(visible, depth)]
        return visible[-1]

    def model(self) -> onnx.ModelProto:
        total = self.add("ReduceSum<keepdims=0>", "x")
        for name, bound in (("positive", 0), ("rare", 1e6)):
            self.lines.append(f"{name} = Greater({total}, {self.constant(np.float32(bound))})")
        first = self.block(["x", self.conv("x")], 0)
        last = self.block([first, self.control_flow(["x", first], 0)], 0)
        body = "\n".join(self.lines)
        model = onnx.parser.parse_model(
            f'<ir_version: 10, opset_import: ["": {self.opset}]> g ({MAPS} x) => ({MAPS} {last}) {{ {body} }}'
        )
        model.graph.initializer.extend(self.constants)
        return model


def random_model(seed: int) -> onnx.ModelProto:
    return _Generator(seed).model()


def samples(seed: int) -> NDArray[np.float32]:
    """Half of them take each branch of an If."""
    half = np.random.default_rng(seed).standard_normal((4, *SHAPE[1:]), np.float32)
    return np.concatenate([half, -half])


def faults(seed: int, folder: Path) -> list[str]:
    """What goes wrong when the command quantizes this seed's model. Most seeds get the default mode."""
    model, data, output = (folder / name for name in ("model.onnx", "data.npy", "out.onnx"))
    onnx.save(random_model(seed), model)
    np.save(data, samples(seed))
    mode = ("static", "static", "static", "dynamic", "weights")[seed % 5]
    done = quantize(model, output, "--data", data, "--mode", mode, "--threads", 1)
    if done.returncode != 0:
        return [f"status {done.returncode}: {done.stderr}"]
    expected, actual = (
        np.concatenate([each.run(None, {"x": x[None]})[0] for x in samples(seed)])
        for each in (session(model), session(output))
    )
    found = list(untruths(json.loads(done.stdout), output))
    return found if (decibels := sqnr(expected, actual)) > LEAST_DECIBELS else [*found, f"{decibels:.1f} dB"]
