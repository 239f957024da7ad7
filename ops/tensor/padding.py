"""Ops that extend or crop a tensor at its borders."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.tensor import Index, Tensor
from ...dialects.sym.ranges import Ranges
from ...dialects.sym.size import Size, maximum, minimum
from ...dtypes import i64
from ...errors import ModelError
from ..attributes import one_of


def _reflect(index: Size, size: Size, overhang: Size) -> Size:
    period = 2 * size - 2
    once = Ranges().is_nonnegative(size - 1 - overhang)
    index = maximum(index, -index) if once else index % maximum(period, 1)
    return minimum(index, period - index)


# Where an index, which may be up to `overhang` outside of an axis, finds its element.
_BORDERS: dict[str, Callable[[Size, Size, Size], Size]] = {
    "edge": lambda index, size, overhang: maximum(minimum(index, size - 1), 0),
    "wrap": lambda index, size, overhang: index % size,
    "reflect": _reflect,
}


def _border(
    b: Builder, size: Size, before: Size, after: Size, mode: str
) -> Callable[[Size], Index]:
    """The input index for an output index. A table saves dividing by a size for each element."""
    start = maximum(-before, 0)
    length = size + before + after
    kept = size - start - maximum(-after, 0)
    b.require_at_most(minimum(length, 1), maximum(kept, 0), "an axis has no elements to pad with")

    def source(index: Size) -> Size:
        return start + _BORDERS[mode](index - before - start, kept, maximum(before, after))

    if mode == "edge" or isinstance(kept, int):
        return source
    table = b.map([length], i64, source)
    return lambda index: table[index]


def padded(
    b: Builder,
    x: Tensor,
    margins: dict[int, tuple[Size, Size]],
    mode: str = "constant",
    value: Tensor | None = None,
) -> Tensor:
    """Add elements before and after some axes. Negative margins crop, and do so first."""
    shape = list(x.shape)
    sources = dict[int, Callable[[Size], Index]]()
    for axis, (before, after) in margins.items():
        shape[axis] += before + after
        b.require_at_most(0, shape[axis], f"axis {axis} would have size {{}}", shape[axis])
        if mode == "constant":
            sources[axis] = lambda index, before=before: index - before
        elif (before, after) != (0, 0):
            sources[axis] = _border(b, x.shape[axis], before, after, mode)
    if value is not None and value.count != 0:
        b.require_equal(value.count, 1, "expected one value to pad with, but got {}", value.count)

    def element(*at: Size) -> Scalar:
        indices = [sources[axis](i) if axis in sources else i for axis, i in enumerate(at)]
        if mode != "constant":
            return x[indices]
        return x.read(indices, 0 if value is None or value.count == 0 else value.item())

    return b.map(shape, x.dtype, element)


@built_in("", "Pad")
def pad(
    b: Builder,
    x: Tensor,
    pads: Tensor,
    value: Tensor | None = None,
    axes: Tensor | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    one_of("mode", mode, ["constant", *_BORDERS])
    along = range(x.rank) if axes is None else x.axes(axes.numbers("the axes"))
    amounts = pads.sizes("the pads")
    if len(amounts) != 2 * len(along):
        raise ModelError(f"{len(along)} axes need {2 * len(along)} pads, not {len(amounts)}")
    margins = {axis: (amounts[n], amounts[n + len(along)]) for n, axis in enumerate(along)}
    return padded(b, x, margins, mode, value)


@built_in("", "CenterCropPad")
def center_crop_pad(
    b: Builder, x: Tensor, shape: Tensor, *, axes: Sequence[int] | None = None
) -> Tensor:
    along = x.axes(axes or range(x.rank))
    wanted = shape.sizes("the shape")
    if len(wanted) != len(along):
        raise ModelError(f"there are {len(wanted)} sizes for {len(along)} axes")
    margins: dict[int, tuple[Size, Size]] = {}
    for axis, size in zip(along, wanted, strict=True):
        growth = size - x.shape[axis]
        before = maximum(growth, 0) // 2 - maximum(-growth, 0) // 2
        margins[axis] = before, growth - before
    return padded(b, x, margins)
