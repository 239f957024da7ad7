"""Ops that describe, rearrange or select elements without computing any."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate

from ...builder.builder import Builder
from ...builder.parts import Compound
from ...builder.ranks import OpenRank, without_ones
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.tensor import MAX_ELEMENTS, Tensor
from ...dialects.sym.ranges import Ranges
from ...dialects.sym.size import Expr, Size, ceil_div, maximum, minimum, product
from ...dtypes import f32, i64
from ...errors import ModelError

# Exporters write "to the end" as the largest int32 or int64.
ENDLESS = 2**31 - 1


@built_in("", "Identity")
def identity(b: Builder, x: Tensor | Compound) -> Tensor | Compound:
    return x


@built_in("", "Shape")
def shape(b: Builder, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return b.constant(x.shape[start:end])


@built_in("", "Size")
def size(b: Builder, x: Tensor) -> Tensor:
    return b.constant([x.count], i64, [])


def sizes_of(b: Builder, shape: Tensor) -> list[Size]:
    """The elements of a tensor that is a shape."""
    if shape.known is None:
        return b.sizes_from(
            *(partial(_checked_size, b, size) for size in shape.elements("the shape"))
        )
    sizes = shape.sizes("the shape")
    for size in sizes:
        b.require_at_most(0, size, "a size cannot be {}", size)
    return sizes


def _checked_size(b: Builder, formula: Callable[[], Scalar]) -> Scalar:
    size = formula()
    b.check(size >= 0, "a size is negative")
    return size


@built_in("", "ConstantOfShape")
def constant_of_shape(b: Builder, shape: Tensor, *, value: Tensor | None = None) -> Tensor:
    if value is None:
        return b.full(sizes_of(b, shape), 0, f32)
    return b.full(sizes_of(b, shape), value, value.dtype)


@built_in("", "Expand")
def expand(b: Builder, x: Tensor, shape: Tensor) -> Tensor:
    return b.expand(x, sizes_of(b, shape))


@built_in("", "Reshape")
def reshape(b: Builder, x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    if shape.known is None:
        return b.reshape(x, _shape_from_data(b, x, shape, allowzero))
    sizes = shape.sizes("the shape")
    if not allowzero:
        if 0 in sizes[x.rank :]:
            raise ModelError(f"a 0 in the shape {sizes} has no axis of the input to copy")
        sizes = [x.shape[axis] if size == 0 else size for axis, size in enumerate(sizes)]
    if sizes.count(-1) == 1:
        sizes[sizes.index(-1)] = x.count // product(size for size in sizes if size != -1)
    for size in sizes:
        b.require_at_most(0, size, "a size cannot be {}; only one may be -1", size)
    return b.reshape(x, sizes)


def _shape_from_data(b: Builder, x: Tensor, shape: Tensor, allowzero: int) -> list[Size]:
    formulas = shape.elements("the shape")

    def given(axis: int) -> Scalar:
        size = formulas[axis]()
        if isinstance(size.known, Expr) or allowzero or axis >= x.rank:
            return size
        return b.where(b.equal(size, 0), x.shape[axis], size)

    def resolved(axis: int) -> Scalar:
        size = given(axis)
        if size.known is not None and (size >= 0).known:
            return size
        others = [given(other) for other in range(len(formulas)) if other != axis]
        rest = reduce(operator.mul, others, b.scalar(1))
        magnitude = reduce(operator.mul, (other.cast(f32) for other in others), size.cast(f32))
        b.check(
            (size >= 0) | (b.equal(size, -1) & (rest >= 0)),
            "only one size may be -1, and none less",
        )
        b.check(abs(magnitude) <= MAX_ELEMENTS, "the shape is too large")
        return b.where(size < 0, b.scalar(x.count) / rest, size)

    return b.sizes_from(*(partial(resolved, axis) for axis in range(len(formulas))))


@built_in("", "Flatten")
def flatten(b: Builder, x: Tensor, *, axis: int = 1) -> Tensor:
    if axis != x.rank:
        axis = x.axis(axis)
    return b.reshape(x, [product(x.shape[:axis]), product(x.shape[axis:])])


@built_in("", "Squeeze")
def squeeze(b: Builder, x: Tensor, axes: Tensor | None = None) -> Tensor | OpenRank:
    if axes is not None and axes.count != 0:
        return _without_axes(b, x, x.axes(axes.numbers("the axes")))
    x = _without_axes(b, x, [axis for axis, size in enumerate(x.shape) if size == 1])
    open_axes = [axis for axis, size in enumerate(x.shape) if _may_be_one(size)]
    return without_ones(b, x, open_axes) if open_axes else x


def _may_be_one(size: Size) -> bool:
    return isinstance(size, Expr) and not Ranges().is_nonnegative(size - 2)


def _without_axes(b: Builder, x: Tensor, dropped: Sequence[int]) -> Tensor:
    for axis in dropped:
        b.require_equal(x.shape[axis], 1, f"axis {axis} has size {{}}, not 1")
    kept = [axis for axis in range(x.rank) if axis not in dropped]

    def element(*at: Size) -> Scalar:
        return x[[at[kept.index(axis)] if axis in kept else 0 for axis in range(x.rank)]]

    return b.map([x.shape[axis] for axis in kept], x.dtype, element)


@built_in("", "Unsqueeze")
def unsqueeze(b: Builder, x: Tensor, axes: Tensor) -> Tensor:
    added = axes.numbers("the axes")
    shape = list(x.shape)
    for axis in sorted(x.axes(added, extra=len(added))):
        shape.insert(axis, 1)
    return b.reshape(x, shape)


@built_in("", "Transpose")
def transpose(b: Builder, x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return b.transpose(x, range(x.rank)[::-1] if perm is None else perm)


@built_in("", "Concat")
def concat(b: Builder, *parts: Tensor, axis: int) -> Tensor:
    return b.concat(parts, axis)


@built_in("", "Split")
def split(
    b: Builder, x: Tensor, sizes: Tensor | None = None, *, axis: int = 0, num_outputs: int = 0
) -> list[Tensor]:
    axis = x.axis(axis)
    count = b.output_count
    whole = x.shape[axis]
    if sizes is not None:
        parts = sizes_of(b, sizes)
    elif num_outputs:
        chunk = ceil_div(whole, count)
        parts = [minimum(chunk, maximum(whole - n * chunk, 0)) for n in range(count)]
    else:
        parts = [whole // count] * count
    if len(parts) != count:
        raise ModelError(f"there are {len(parts)} sizes for {count} outputs")
    if sizes is not None or not num_outputs:
        b.require_equal(sum(parts), whole, "the parts add up to {}, but the axis has size {}")
        starts = accumulate(parts, lambda start, part: b.shortened(start + part), initial=0)
    else:
        starts = (n * parts[0] for n in range(count))
    return [b.slice(x, axis, start, part) for start, part in zip(starts, parts, strict=False)]


@built_in("", "Slice")
def slice_(
    b: Builder,
    x: Tensor,
    starts: Tensor,
    ends: Tensor,
    axes: Tensor | None = None,
    steps: Tensor | None = None,
) -> Tensor:
    first = starts.sizes("the starts")
    last = ends.sizes("the ends")
    along = x.axes(range(len(first)) if axes is None else axes.numbers("the axes"))
    strides = [1] * len(first) if steps is None else steps.numbers("the steps")
    if not len(first) == len(last) == len(along) == len(strides) or 0 in strides:
        raise ModelError("starts, ends, axes and steps need the same length, and no step can be 0")
    for axis, start, end, step in zip(along, first, last, strides, strict=True):
        size = x.shape[axis]
        # A start that is too far on, or an end that is too far back, just leaves nothing.
        if step > 0:
            start = _at_least(_position(start, size), 0)
            end = _at_most(_position(end, size), size)
        else:
            start = _at_most(_at_least(_position(start, size), 0), size - 1)
            end = _at_least(_position(end, size), -1)
        step = max(min(step, ENDLESS), -ENDLESS)
        span = end - start if step > 0 else start - end
        x = b.slice(x, axis, start, Ranges().simplify(ceil_div(maximum(span, 0), abs(step))), step)
    return x


def _position(position: Size, size: Size) -> Size:
    """Count a negative position from the end."""
    if isinstance(position, int) and abs(position) >= ENDLESS:
        return size if position > 0 else -1
    if Ranges().is_nonnegative(position):
        return position
    return position + size * minimum(1, maximum(-position, 0))


def _at_least(position: Size, least: Size) -> Size:
    return Ranges().simplify(maximum(position, least))


def _at_most(position: Size, greatest: Size) -> Size:
    return Ranges().simplify(minimum(position, greatest))
