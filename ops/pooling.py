"""Pooling, in any number of spatial axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..dialects.lin.scalars import Operand, Scalar
from ..dialects.sym.size import Size, ceil_div, maximum, minimum, product
from ..errors import ModelError
from .builder import Builder
from .registry import op
from .tensor import Tensor
from .window import Window, slide, spatial_shape


def pool(
    b: Builder,
    x: Tensor,
    window: Window,
    name: str,
    padding: float,
    finish: Callable[..., Operand] = lambda value, *position: value,
) -> Tensor:
    def element(n: Size, c: Size, *position: Size) -> Operand:
        def term(*tap: Size) -> Scalar:
            return x.read([n, c, *window.source(position, tap)], padding)

        return finish(b.fold(name, window.taps, term, x.dtype), *position)

    return b.map([*x.shape[:2], *window.positions], x.dtype, element)


@op("", "MaxPool")
def max_pool(
    b: Builder, x: Tensor, *, kernel_shape: Sequence[int], storage_order: int = 0, **geometry: Any
) -> Tensor:
    if b.output_count > 1:
        raise ModelError("the output of indices is not supported")
    return pool(b, x, slide(b, x, kernel_shape, **geometry), "max", x.dtype.limits[0])


@op("", "AveragePool")
def average_pool(
    b: Builder,
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    count_include_pad: int = 0,
    **geometry: Any,
) -> Tensor:
    window = slide(b, x, kernel_shape, **geometry)

    def taps_inside(axis: int, start: Size) -> Size:
        low, high = (-window.before[axis], window.after[axis]) if count_include_pad else (0, 0)
        step = window.dilations[axis]
        skipped = ceil_div(maximum(low - start, 0), step)
        return (
            minimum(ceil_div(x.shape[axis + 2] + high - start, step), kernel_shape[axis]) - skipped
        )

    def divide(total: Scalar, *position: Size) -> Scalar:
        starts = window.source(position, [0] * len(position))
        return total / product(taps_inside(axis, start) for axis, start in enumerate(starts))

    return pool(b, x, window, "add", 0, divide)


@op("", "GlobalAveragePool")
def global_average_pool(b: Builder, x: Tensor) -> Tensor:
    return b.mean(x, range(2, 2 + len(spatial_shape(x))))


@op("", "GlobalMaxPool")
def global_max_pool(b: Builder, x: Tensor) -> Tensor:
    return b.reduce("max", x, range(2, 2 + len(spatial_shape(x))))
