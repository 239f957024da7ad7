"""Rewrites the forms of older opsets into the newest, keeping each opset's own meaning."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import ModelError

OLDEST_OPSET = 7


@dataclass
class Node:
    """A node on its way in. An input is a value, a small array for a new constant, or None."""

    op_type: str
    inputs: list[Any]
    attributes: dict[str, Any]

    def set_input(self, position: int, value: Any) -> None:
        self.inputs += [None] * (position + 1 - len(self.inputs))
        self.inputs[position] = value


Upgrade = Callable[[Node], None]


@dataclass(frozen=True)
class LikeFirstInput:
    """A number that must take the element type of the node's first input."""

    number: float


def _to_inputs(*names: str, first: int = 1, make: Callable[[Any], Any] | None = None) -> Upgrade:
    """Attributes that became inputs, from position `first` on."""

    def upgrade(node: Node) -> None:
        for position, name in enumerate(names, first):
            if name in node.attributes:
                value = node.attributes.pop(name)
                node.set_input(position, make(value) if make else np.array(value, np.int64))

    return upgrade


def _drop(*names: str) -> Upgrade:
    def upgrade(node: Node) -> None:
        for name in names:
            node.attributes.pop(name, None)

    return upgrade


def _floats(values: Any) -> np.ndarray:
    return np.array(values, np.float32)


def _flattening_softmax(node: Node) -> None:
    node.attributes = {"axis": 1, **node.attributes, "through_last_axis": 1}


def _upsample(node: Node) -> None:
    node.op_type = "Resize"
    node.inputs.insert(1, None)
    node.attributes |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def _resize_10(node: Node) -> None:
    _upsample(node)
    node.attributes["nearest_mode"] = "ceil_if_shrinking"


def _grid_sample_modes(node: Node) -> None:
    if (mode := node.attributes.get("mode")) in ("bilinear", "bicubic"):
        node.attributes["mode"] = mode.removeprefix("bi")


def _defaults(**attributes: Any) -> Upgrade:
    """What the older form did where the newer one has an attribute."""

    def upgrade(node: Node) -> None:
        node.attributes = attributes | node.attributes

    return upgrade


def _batched_scan(node: Node) -> None:
    if node.inputs.pop(0) is not None:
        raise ModelError("the input sequence_lens of opset 8 is not supported")
    directions = node.attributes.pop("directions", [])
    node.attributes |= {"batched": 1, "scan_input_directions": directions}


def _mark(name: str) -> Upgrade:
    """Set one of the attributes that stand for an older meaning."""
    return lambda node: node.attributes.update({name: 1})


_AXES_AT_18 = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare"]

# For each op, its upgrades in order, each with the opset that brought the newer form.
UPGRADES: dict[str, list[tuple[int, Upgrade]]] = {
    "BatchNormalization": [(9, _drop("spatial"))],
    "Clip": [(11, _to_inputs("min", "max", make=LikeFirstInput))],
    "DFT": [(20, _defaults(axis=1)), (20, _to_inputs("axis", first=2))],
    "GridSample": [(20, _grid_sample_modes)],
    "HammingWindow": [(29, _defaults(alpha=25 / 46, beta=21 / 46))],
    "Hardmax": [(13, _flattening_softmax)],
    "LogSoftmax": [(13, _flattening_softmax)],
    "Pad": [(11, _to_inputs("pads")), (11, _to_inputs("value", first=2, make=LikeFirstInput))],
    "ReduceSum": [(13, _to_inputs("axes"))],
    "Resize": [(11, _resize_10)],
    "RoiAlign": [(16, _defaults(coordinate_transformation_mode="output_half_pixel"))],
    "Scan": [(9, _batched_scan)],
    "Slice": [(10, _to_inputs("starts", "ends", "axes"))],
    "Softmax": [(13, _flattening_softmax)],
    "Split": [(13, _to_inputs("split"))],
    "Squeeze": [(13, _to_inputs("axes"))],
    "TopK": [(10, _to_inputs("k", make=lambda k: np.array([k], np.int64)))],
    "Dropout": [(10, _mark("mask_like_input")), (12, _drop("ratio"))],
    "GroupNormalization": [(21, _mark("scales_groups"))],
    "Unsqueeze": [(13, _to_inputs("axes"))],
    "Upsample": [(9, _to_inputs("scales", make=_floats)), (10_000, _upsample)],
    **{f"Reduce{name}": [(18, _to_inputs("axes"))] for name in _AXES_AT_18},
}


def upgrade(node: Node, opset: int) -> None:
    for since, rewrite in UPGRADES.get(node.op_type, ()):
        if opset < since:
            rewrite(node)
