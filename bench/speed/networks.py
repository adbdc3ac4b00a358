"""Small networks that each repeat one kind of work, and that count it as `src/plan/slow_layers.cpp` does."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

SCALE = 0.05


class Network:
    """It is built from its input on. `work` has the amounts, by the names in `src/targets/costs.h`."""

    def __init__(self, shape: list[int]) -> None:
        self.input_shape, self.shape = shape, list(shape)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.work = Counter[str]()
        self.value, self.is_integer = "x", False

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def constant(self, values: Any, dtype: Any = np.float32) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op_type, inputs, [f"t{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def then(self, op_type: str, *operands: str, **attributes: Any) -> None:
        self.value = self.node(op_type, self.value, *operands, **attributes)

    def round(self) -> None:
        # A scale of its own keeps a runtime from merging it with the rounding before.
        parameters = self.constant(SCALE + len(self.nodes) * 1e-4), self.constant(100, np.uint8)
        self.then("QuantizeLinear", *parameters)
        self.then("DequantizeLinear", *parameters)

    def want(self, integers: bool) -> None:
        if integers != self.is_integer:
            self.work["conversion"] += self.size
            if integers:
                self.round()
        self.is_integer = integers

    def weight(self, shape: list[int], axis: int, integers: bool) -> str:
        values = np.random.default_rng(len(self.nodes)).integers(-64, 65, shape)
        scale = 1 / 37 / np.sqrt(values.size / shape[axis])
        if not integers:
            return self.constant(values * scale)
        lists = self.constant(np.full(shape[axis], scale)), self.constant(np.zeros(shape[axis]), np.int8)
        return self.node("DequantizeLinear", self.constant(values, np.int8), *lists, axis=axis)

    def convolve(self, integers: bool, filters: int, taps: int = 1, depthwise: bool = False) -> None:
        form = "in_integers" if integers else "in_float"
        self.want(integers)
        inputs = 1 if depthwise else self.shape[1]
        weight = self.weight([filters, inputs, taps, taps], 0, integers)
        self.then("Conv", weight, pads=[taps // 2] * 4, group=filters if depthwise else 1)
        if taps > 1 and not depthwise:
            self.work[f"{form}.patch"] += self.size * taps * taps
        self.shape[1] = filters
        self.work[f"{form}.{'depthwise_' * depthwise}product"] += self.size * inputs * taps * taps
        self.work[f"{form}.result"] += self.size
        self.is_integer = integers
        if self.is_integer:
            self.round()

    def multiply(self, integers: bool) -> None:
        form = "in_integers" if integers else "in_float"
        self.want(integers)
        self.then("MatMul", self.weight([self.shape[-1]] * 2, 1, integers))
        self.work[f"{form}.product"] += self.size * self.shape[-1]
        self.work[f"{form}.result"] += self.size
        self.is_integer = False

    def float_pass(self, op_type: str) -> None:
        self.want(False)
        factors = np.linspace(0.5, 1.5, self.shape[1]).reshape(-1, 1, 1)
        self.then(op_type, *[self.constant(factors)] * (op_type == "Mul"))
        self.work["float_pass"] += self.size

    def integer_pass(self, op_type: str, other: str) -> None:
        self.want(True)
        self.then(op_type, other)
        self.round()
        self.work["integer_pass"] += self.size

    def model(self) -> onnx.ModelProto:
        """Ends it with a mean, so that no time goes into handing over the result."""
        if len(self.shape) == 4:
            self.then("GlobalAveragePool")
        ends = [
            helper.make_tensor_value_info(name, 1, shape)
            for name, shape in (("x", self.input_shape), (self.value, None))
        ]
        graph = helper.make_graph(self.nodes, "costs", ends[:1], ends[1:], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def networks() -> Iterator[Network]:
    """Their sizes are those of the stages of networks for images of 224 pixels."""

    def images(channels: int, side: int) -> Network:
        return Network([1, channels, side, side])

    for integers in (False, True):
        for channels, side in (16, 112), (24, 56), (40, 28), (112, 14), (192, 7), (256, 14):
            network = images(channels, side)
            for filters in [4 * channels, channels] * 5:
                network.convolve(integers, filters)
            yield network
        for channels, side in (16, 112), (32, 56), (64, 56), (128, 28), (256, 14):
            network = images(channels, side)
            for _ in range(6):
                network.convolve(integers, channels, 3)
            yield network
        for channels, side, taps in (32, 112, 3), (144, 56, 3), (240, 28, 5), (480, 14, 3), (672, 14, 5):
            network = images(channels, side)
            for _ in range(10):
                network.convolve(integers, channels, taps, depthwise=True)
            yield network
        for width in 32, 128, 384, 768:
            network = Network([1, 256, width])
            for _ in range(8):
                network.multiply(integers)
                network.then("Relu")
            yield network

    for channels, side in (32, 112), (96, 56), (240, 28):
        for between in [], ["HardSwish"], ["Mul", "HardSwish"], ["Mul", "HardSwish", "Mul"]:
            network = images(channels, side)
            for index in range(8):
                # With nothing between them, integer and float layers take turns.
                network.convolve(bool(between) or index % 2 == 0, channels, 3, depthwise=True)
                for op_type in between:
                    network.float_pass(op_type)
            yield network
        network = images(channels, side)
        for op_type in ["Add", "Mul"] * 4:
            network.want(True)
            earlier = network.value
            network.convolve(True, channels, 3, depthwise=True)
            network.integer_pass(op_type, earlier)
        yield network
