"""Finds the nodes that can be quantized, and quantizes their weights."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from onnx import NodeProto, helper

from ..frontend.model_file import ModelFile
from ..frontend.ordering import node_name
from ..frontend.surgery import ordered_nodes, weight_names


@dataclass(frozen=True)
class Layer:
    """A Conv, Gemm or MatMul of a computed tensor with weights, whose `axis` has the channels."""

    node: NodeProto
    weights: np.ndarray
    axis: int
    bias: np.ndarray

    @property
    def name(self) -> str:
        return node_name(self.node)

    @property
    def input(self) -> str:
        return self.node.input[0]

    @property
    def input_axis(self) -> int:
        """The axis of the input that is summed over."""
        return 1 if self.node.op_type == "Conv" else -1

    def mean_output(self, weights: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Each channel's mean, from those of the input's channels. Padding is left out."""
        rows = np.moveaxis(weights.astype(np.float64), self.axis, 0)
        rows = rows.reshape(*rows.shape[:2], -1).sum(axis=2)
        groups = means.reshape(-1, rows.shape[1])
        return (rows * np.repeat(groups, len(rows) // len(groups), axis=0)).sum(axis=1)


@dataclass(frozen=True)
class Grid:
    """The 256 values that an activation may take."""

    scale: np.float32
    zero: np.int8

    @classmethod
    def spanning(cls, low: float, high: float) -> Grid:
        low = min(low, 0)
        high = max(high, 0)
        scale = np.float32((high - low) / 255 if high - low > 1e-20 else 1)
        return cls(scale, np.int8(np.clip(round(-128 - low / scale), -128, 127)))

    def snap(self, values: np.ndarray) -> np.ndarray:
        zero = int(self.zero)
        return np.clip(np.rint(values / self.scale), -128 - zero, 127 - zero) * self.scale


@dataclass(frozen=True)
class QuantizedLayer:
    """The codes of the weights, a scale for each channel, and the bias in units of the sums."""

    layer: Layer
    grid: Grid
    codes: np.ndarray
    scales: np.ndarray
    bias: np.ndarray

    @classmethod
    def of(cls, layer: Layer, grid: Grid, means: np.ndarray, snapped: np.ndarray) -> QuantizedLayer:
        """The bias makes up for the mean error, given the input's means before and after `snap`."""
        weights = layer.weights
        others = tuple(axis for axis in range(weights.ndim) if axis != layer.axis)
        room_for_bias = np.abs(layer.bias) / (float(grid.scale) * 2**30)
        scales = np.maximum(np.abs(weights).max(axis=others) / 127, room_for_bias)
        scales = np.where(scales > 0, np.maximum(scales, 1e-15), 1).astype(np.float32)
        steps = np.expand_dims(scales, others)
        codes = np.clip(np.rint(weights / steps), -127, 127).astype(np.int8)
        drift = layer.mean_output(codes * steps, snapped) - layer.mean_output(weights, means)
        bias = np.rint((layer.bias - drift) / (grid.scale * scales))
        return cls(layer, grid, codes, scales, np.clip(bias, -(2**31), 2**31 - 1).astype(np.int32))


def find_layers(model: ModelFile) -> list[Layer]:
    """The layers of the main graph that have finite float32 weights."""
    nodes = ordered_nodes(model)
    stored = weight_names(model)

    def array(name: str) -> np.ndarray | None:
        if name not in stored:
            return None
        values = model.array(name)
        is_fit = values.dtype == np.float32 and np.isfinite(values).all()
        return values if is_fit else None

    layers: list[Layer] = []
    for node in nodes:
        if node.op_type not in ("Conv", "Gemm", "MatMul") or node.domain not in ("", "ai.onnx"):
            continue
        given = {"alpha": 1, "beta": 1, "transA": 0, "transB": 0}
        given |= {item.name: helper.get_attribute_value(item) for item in node.attribute}
        weights = array(node.input[1])
        is_conv = node.op_type == "Conv"
        if weights is None or not weights.size or not (is_conv or weights.ndim == 2):
            continue
        if node.input[0] in stored or (given["alpha"], given["beta"], given["transA"]) != (1, 1, 0):
            continue
        axis = 0 if is_conv or given["transB"] else 1
        channels = weights.shape[axis]
        bias = array(node.input[2]) if any(node.input[2:]) else np.zeros(channels, np.float32)
        if bias is not None and bias.shape in ((channels,), (1, channels)):
            layers.append(Layer(node, weights, axis, bias.reshape(-1)))
    return layers
