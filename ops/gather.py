"""Ops whose indices are data."""

from __future__ import annotations

from ..dialects.lin.scalars import Scalar
from ..dialects.sym.size import Size, minimum
from ..dtypes import i64
from ..errors import ModelError
from .builder import Builder, replaced
from .registry import op
from .tensor import Tensor


def checked_index(b: Builder, index: Scalar, size: Size) -> Scalar:
    """An index from data, counted from the end if it is negative, and checked against `size`."""
    index = index.cast(i64)
    index = b.where(index < 0, index + size, index)
    b.check((index >= 0) & (index < size), f"an index is out of range for an axis of size {size}")
    return index


def require_indexable(b: Builder, indices: Tensor, size: Size) -> None:
    """An index is clamped before it is used, which needs an element to clamp it to."""
    b.require_at_most(minimum(indices.count, 1), size, "cannot index an axis of size 0")


@op("", "Gather")
def gather(b: Builder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = x.axis(axis)
    size, after = x.shape[axis], axis + indices.rank
    require_indexable(b, indices, size)
    fixed = indices.known[0] if indices.known and len(indices.known) == 1 else None
    if isinstance(fixed, int):
        message = f"index {fixed} is out of range for an axis of size {{}}"
        b.require_at_most(max(fixed + 1, -fixed), size, message, size)

    def element(*at: Size) -> Scalar:
        if isinstance(fixed, int):
            return x[*at[:axis], fixed if fixed >= 0 else size + fixed, *at[after:]]
        return x[*at[:axis], checked_index(b, indices[at[axis:after]], size), *at[after:]]

    return b.map([*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]], x.dtype, element)


@op("", "GatherElements")
def gather_elements(b: Builder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = x.axis(axis)
    if indices.rank != x.rank:
        raise ModelError("the data and the indices need the same rank")
    require_indexable(b, indices, x.shape[axis])
    for other, (wanted, size) in enumerate(zip(indices.shape, x.shape, strict=True)):
        if other != axis:
            b.require_at_most(wanted, size, f"{{}} indices exceed size {{}} along axis {other}")

    def element(*at: Size) -> Scalar:
        return x[replaced(at, axis, checked_index(b, indices[at], x.shape[axis]))]

    return b.map(indices.shape, x.dtype, element)
