"""Writes quantized layers into a model, as QuantizeLinear and DequantizeLinear nodes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ..frontend.model_file import ModelFile
from ..frontend.ordering import names_used, walk_nodes
from ..frontend.surgery import ordered_nodes
from .layers import QuantizedLayer


def quantized_model(model: ModelFile, layers: Sequence[QuantizedLayer]) -> ModelProto:
    return _Writer(model, layers, switched=False).finish()


def switched_model(model: ModelFile, layers: Sequence[QuantizedLayer]) -> tuple[ModelProto, str]:
    """A model with one more input, whose name is returned: whether to quantize each layer.

    So one compile serves for every choice of layers.
    """
    writer = _Writer(model, layers, switched=True)
    return writer.finish(), writer.switches


class _Writer:
    def __init__(self, model: ModelFile, layers: Sequence[QuantizedLayer], switched: bool) -> None:
        self._proto = ModelProto()
        self._nodes = list[NodeProto]()
        self._proto.CopyFrom(model.proto)
        self._graph = self._proto.graph
        self._taken = set(_names_in(model.proto.graph))
        self._snapped: dict[str, str] = {}
        # By the name of a convolution's input, what it reads instead.
        self._shortcuts: dict[str, str] = {}
        self.switches = ""
        if switched:
            self.switches = self._fresh("switches")
            info = helper.make_tensor_value_info(self.switches, TensorProto.BOOL, [len(layers)])
            self._graph.input.append(info)
        numbers = {item.layer.node.output[0]: number for number, item in enumerate(layers)}
        for node in ordered_nodes(model):
            if (number := numbers.get(node.output[0])) is None:
                self._nodes.append(self._with_quantized_shortcut(node))
            else:
                self._add_layer(layers[number], number)

    def finish(self) -> ModelProto:
        graph = self._graph
        used = {name for node in self._nodes for name in names_used(node)}
        used.update(value.name for value in graph.output)
        for position in reversed(range(len(graph.initializer))):
            if graph.initializer[position].name not in used:
                del graph.initializer[position]
        del graph.node[:], graph.value_info[:]
        graph.node.extend(self._nodes)
        return self._proto

    def _with_quantized_shortcut(self, node: NodeProto) -> NodeProto:
        """A residual sum takes a block's input as its codes, so that no floats of it are stored."""
        if node.op_type != "Add" or self._shortcuts.keys().isdisjoint(node.input):
            return node
        copy = NodeProto()
        copy.CopyFrom(node)
        copy.input[:] = [self._shortcuts.get(name, name) for name in node.input]
        return copy

    def _add_layer(self, quantized: QuantizedLayer, number: int) -> None:
        layer = quantized.layer
        grid = quantized.grid
        weights = layer.node.input[1]
        if layer.input not in self._snapped:
            scale = self._constant(f"{layer.input}_scale", grid.scale)
            zero = self._constant(f"{layer.input}_zero", grid.zero)
            codes = self._add("QuantizeLinear", f"{layer.input}_codes", layer.input, scale, zero)
            name = f"{layer.input}_dequantized"
            self._snapped[layer.input] = self._add("DequantizeLinear", name, codes, scale, zero)
        inputs = [
            self._snapped[layer.input],
            self._dequantized(weights, quantized.codes, quantized.scales, layer.axis),
            self._dequantized(f"{weights}_bias", quantized.bias, grid.scale * quantized.scales, 0),
        ]
        if self.switches:
            switch = self._add("Gather", "switch", self.switches, self._constant("at", number))
            floats = layer.input, weights, self._constant("bias", layer.bias)
            pairs = zip(inputs, floats, strict=True)
            inputs = [self._add("Where", "chosen", switch, *pair) for pair in pairs]
        if layer.node.op_type == "Conv":
            self._shortcuts.setdefault(layer.input, inputs[0])
        node = NodeProto()
        node.CopyFrom(layer.node)
        self._nodes.append(node)
        node.input[:] = inputs
        if node.op_type == "MatMul":  # it takes no bias
            result = node.output[0]
            node.output[0] = self._fresh(f"{node.output[0]}_product")
            addends = node.output[0], node.input.pop()
            self._nodes.append(helper.make_node("Add", addends, [result], self._fresh(result)))

    def _dequantized(self, name: str, codes: np.ndarray, scales: np.ndarray, axis: int) -> str:
        parts = {"codes": codes, "scale": scales, "zero": np.zeros(len(scales), codes.dtype)}
        inputs = (self._constant(f"{name}_{part}", values) for part, values in parts.items())
        return self._add("DequantizeLinear", f"{name}_dequantized", *inputs, axis=axis)

    def _add(self, op_type: str, name: str, *inputs: str, **attributes: Any) -> str:
        name = self._fresh(name)
        self._nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def _constant(self, name: str, values: Any) -> str:
        name = self._fresh(name)
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def _fresh(self, name: str) -> str:
        choices = (f"{name}_{n}" if n else name for n in count())
        fresh = next(choice for choice in choices if choice not in self._taken)
        self._taken.add(fresh)
        return fresh


def _names_in(graph: GraphProto) -> Iterator[str]:
    yield from (item.name for item in (*graph.input, *graph.initializer))
    for node in walk_nodes(graph.node):
        yield from (node.name, *node.input, *node.output)
