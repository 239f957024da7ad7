"""What a model's file says beside its graph, and where a call departs from that.

Exporters' names for sizes are hints. The fast code takes axes of one name to be equal, and the
general variant does not. Like onnxruntime, a model also does not hold a call to the shape that is
declared for a scalar, or for the items of a sequence.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import dlpack
from .signature import ANY_RANK, ValueInfo, fits_items

# An input's name, and the number of one of its axes.
Axis = tuple[str, int]
# None is an open size, or in place of the whole, an open rank.
Outline = tuple[int | None, ...] | None


@dataclass(frozen=True)
class Declaration:
    """`metadata` has the fields of onnxruntime's `ModelMetadata`, and `size_names` the name of each
    axis of the inputs and outputs. The code takes each group of `shared_axes` to have one size.

    It `expects_conflicts` among them if a call is likely to give some input only a placeholder.
    """

    metadata: Mapping[str, Any] = field(default_factory=dict)
    size_names: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    shared_axes: Sequence[Sequence[Axis]] = ()
    expects_conflicts: bool = False

    def conflict_in(self, feeds: Mapping[str, Any]) -> str:
        """Describes two axes that share a name and differ, if a call has such."""
        for axes in self.shared_axes:
            first: Axis | None = None
            first_size = 0
            for name, axis in axes:
                shape = shape_of(feeds.get(name))
                if axis >= len(shape):
                    continue
                if first is None:
                    first = name, axis
                    first_size = shape[axis]
                elif shape[axis] != first_size:
                    first_name, first_axis = first
                    return (
                        f"axis {first_axis} of input '{first_name}' is {first_size} and "
                        f"axis {axis} of input '{name}' is {shape[axis]}, "
                        f"but the model names both '{self.size_names[name][axis]}'"
                    )
        return ""


def is_loosely_declared(info: ValueInfo) -> bool:
    """Whether it is a scalar, or a sequence whose items have a declared shape."""
    if info.kind == "sequence":
        return info.shape != ANY_RANK
    return info.kind == "tensor" and not info.shape


def undeclared_outlines(
    inputs: Sequence[ValueInfo], feeds: Mapping[str, Any]
) -> dict[str, Outline]:
    """For each of these loosely declared inputs that a call gives another shape, one that fits."""
    outlines: dict[str, Outline] = {}
    for info in inputs:
        value = feeds.get(info.name)
        if info.kind == "tensor":
            if shape := shape_of(value):
                outlines[info.name] = shape if set(shape) == {1} else (None,) * len(shape)
        elif isinstance(value, list | tuple):
            shapes = [shape_of(item) for item in value]
            if not all(fits_items(info, shape) for shape in shapes):
                rank, *other_ranks = set(map(len, shapes))
                outlines[info.name] = None if other_ranks else (None,) * rank
    return outlines


def shape_of(value: Any) -> tuple[int, ...]:
    """The shape of an array on any device. What is no array has no axes; the run refuses it."""
    if type(value) is np.ndarray:
        return value.shape
    try:
        if hasattr(value, "shape"):
            return tuple(value.shape)
        if hasattr(value, "__cuda_array_interface__"):
            return tuple(value.__cuda_array_interface__["shape"])
        if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
            return dlpack.borrow(value.__dlpack__())[2]
        return np.shape(value)
    except (ValueError, TypeError, KeyError, RuntimeError, BufferError):
        return ()
