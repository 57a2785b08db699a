"""Arrays that write an ONNX graph as they are computed with, so networks need no second form."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mahrl.core.arrays import Floats
from mahrl.networks.base import Network
from mahrl.networks.convolution import Convolution
from mahrl.networks.dense import Dense

OPSET, IR_VERSION = 18, 8
FLOAT, INT, BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL

_FUNCTIONS = {"tanh": "Tanh", "exp": "Exp", "abs": "Abs", "sqrt": "Sqrt", "log": "Log"}
_FUNCTIONS |= {"maximum": "Max", "minimum": "Min", "where": "Where", "sin": "Sin", "cos": "Cos"}


class Graph:
    """It stands in for numpy, as a network's `xp`."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, kind: int, *shape: int) -> Value:
        self._inputs.append(helper.make_tensor_value_info(name, kind, ["batch", *shape]))
        return Value(self, name)

    def output(self, name: str, value: Value, kind: int, *shape: int) -> None:
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, ["batch", *shape]))

    def op(self, kind: str, *operands: Any, **attributes: Any) -> Value:
        """Python's numbers become float32, and lists of them int64."""
        names, result = list(map(self._name, operands)), f"{kind}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [result], **attributes))
        return Value(self, result)

    def _name(self, operand: Any) -> str:
        if isinstance(operand, Value):
            return operand.name
        array = np.asarray(operand)
        if isinstance(operand, int | float) or array.dtype.kind == "f":
            array = array.astype(np.float32)
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return self._constants[-1].name

    def __getattr__(self, name: str) -> Any:
        if name not in _FUNCTIONS:
            raise AttributeError(f"xp.{name} cannot be exported; {', '.join(_FUNCTIONS)} can")
        return partial(self.op, _FUNCTIONS[name])

    def concatenate(self, values: Sequence[Value], axis: int) -> Value:
        return self.op("Concat", *values, axis=axis)

    def run(
        self, network: Network, weights: Floats, inputs: Value, memory: Any
    ) -> tuple[Value, Value]:
        """Each agent's own network: `weights` [agents, size] on [batch, agents, *]."""
        return network(network.bind(self.dense, network.split(weights)), inputs, memory, self)

    def dense(self, network: Dense, weights: Floats, inputs: Value) -> Value:
        """`weights` [..., size] broadcasts against `inputs` [batch, ..., *]."""
        if isinstance(network, Convolution):
            return self._convolve(network, weights, inputs)
        values = self.op("Unsqueeze", inputs, [-2])
        for depth, layer in enumerate(network.layers(weights)):
            if depth and network.layer_norm:
                values = self.op("LayerNormalization", values, np.ones(layer.shape[-2] - 1))
            values = self.op("Relu", values) if depth else values
            values = self.op("MatMul", values, layer[..., :-1, :]) + layer[..., -1:, :]
        return self.op("Squeeze", values, [-2])

    def _convolve(self, layer: Convolution, weights: Floats, inputs: Value) -> Value:
        """Each agent is a group of ONNX's convolution. `inputs` [batch, agents, *]."""
        agents, picture, (matrix,) = len(weights), layer.picture, layer.layers(weights)
        sides = [picture.height, picture.width]
        if not picture.channels_first:
            inputs = self.op("Reshape", inputs, [0, 0, -1, picture.channels])
            inputs = self.op("Transpose", inputs, perm=[0, 1, 3, 2])
        filters = layer.patch.planes(matrix[:, :-1].swapaxes(1, 2).reshape(-1, layer.widths[0]))
        operands = self.op("Reshape", inputs, [0, -1, *sides]), filters, matrix[:, -1].ravel()
        steps = {"strides": [layer.stride] * 2, "pads": [layer.padding] * 4}
        maps = self.op("Conv", *operands, **steps, group=agents)
        maps = self.op("Relu", maps) if layer.rectified else maps
        maps = self.op("Reshape", maps, [0, agents, layer.widths[1], -1])
        return self.op("Reshape", self.op("Transpose", maps, perm=[0, 1, 3, 2]), [0, 0, -1])

    def model(self, notes: dict[str, str]) -> onnx.ModelProto:
        graph = helper.make_graph(self._nodes, "team", self._inputs, self._outputs, self._constants)
        versions = {"opset_imports": [helper.make_opsetid("", OPSET)], "ir_version": IR_VERSION}
        model = helper.make_model(graph, producer_name="mahrl", **versions)
        helper.set_model_props(model, notes)
        onnx.checker.check_model(model, full_check=True)
        return model


def _binary(kind: str, swapped: bool = False) -> Any:
    return lambda one, other: one.graph.op(kind, *((other, one) if swapped else (one, other)))


class Value:
    __array_ufunc__ = None  # so that numpy leaves `array + value` to this class

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    __add__ = __radd__ = _binary("Add")
    __mul__ = __rmul__ = _binary("Mul")
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", swapped=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", swapped=True)
    __gt__, __lt__, __ge__ = _binary("Greater"), _binary("Less"), _binary("GreaterOrEqual")
    __pow__ = _binary("Pow")

    def clip(self, low: Any, high: Any, out: Any = None) -> Value:
        return self.graph.op("Min", self.graph.op("Max", self, low), high)

    def __neg__(self) -> Value:
        return self.graph.op("Neg", self)

    def __getitem__(self, index: Any) -> Value:
        match index:
            case (first, slice(start=start, stop=stop, step=None)) if first is Ellipsis:
                return self.graph.op(
                    "Slice", self, [start or 0], [2**62 if stop is None else stop], [-1]
                )
        raise TypeError(f"only [..., start:stop] can be exported, not {index}")
