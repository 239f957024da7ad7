"""Ops that keep the elements for which a condition holds, so that a size depends on data."""

from __future__ import annotations

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.routines import Buffer
from ...builder.scalars import Scalar
from ...builder.sources import replaced
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, minimum, product
from ...dtypes import boolean, i64
from ...errors import ModelError


def true_positions(b: Builder, mask: Tensor) -> Tensor:
    """Where the flattened mask is not zero, in ascending order."""
    mask = b.reshape(mask.cast(boolean), [mask.count])
    if mask.known is not None:
        return b.constant([n for n, value in enumerate(mask.known) if value])
    count = b.size_from(b.reduce("add", mask.cast(i64)).item)

    def collect(positions: Buffer) -> None:
        filled = b.variable(0, i64)
        with b.repeat(mask.count) as n:
            positions[filled.value] = n  # Always writing needs a spare slot, but no branch.
            filled.value += mask[n].cast(i64)

    [positions] = b.routine([b.full([count + 1], 0, i64)], collect)
    return b.slice(positions, 0, 0, count)


def take(b: Builder, x: Tensor, axis: int, positions: Tensor) -> Tensor:
    """The slices of `x` at a vector of positions, which are known to be in range."""
    shape = replaced(x.shape, axis, positions.count)
    return b.map(shape, x.dtype, lambda *at: x[replaced(at, axis, positions[at[axis]])])


def flat_unless_along(b: Builder, x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """The tensor and the axis to work along. Without an axis, that is the flattened tensor's."""
    if axis is None:
        return b.reshape(x, [x.count]), 0
    return x, x.axis(axis)


@built_in("", "NonZero")
def non_zero(b: Builder, x: Tensor) -> Tensor:
    positions = true_positions(b, x)
    strides = [product(x.shape[axis + 1 :]) for axis in range(x.rank)]
    if x.rank <= 1:
        return b.expand(positions, [x.rank, 1])
    extents = b.constant(x.shape)
    steps = b.constant(strides)

    def coordinate(axis: Size, n: Size) -> Scalar:
        return b.remainder(positions[n] / steps[axis], extents[axis])

    return b.map([x.rank, positions.count], i64, coordinate)


@built_in("", "Compress")
def compress(b: Builder, x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    if condition.rank != 1:
        raise ModelError(f"the condition must have rank 1, not {condition.rank}")
    x, axis = flat_unless_along(b, x, axis)
    length = minimum(condition.count, x.shape[axis])
    return take(b, x, axis, true_positions(b, b.slice(condition, 0, 0, length)))
