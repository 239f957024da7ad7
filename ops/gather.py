"""Ops whose indices are data."""

from __future__ import annotations

from collections.abc import Callable

from ..dialects.lin.scalars import Scalar
from ..dialects.sym.size import Shape, Size, minimum
from ..dtypes import i64
from ..errors import ModelError
from .builder import Builder, replaced
from .registry import op
from .tensor import StructureError, Tensor


def checked_index(b: Builder, index: Scalar, size: Size) -> Scalar:
    """An index from data, counted from the end if it is negative, and checked against `size`."""
    index = index.cast(i64)
    index = b.where(index < 0, index + size, index)
    b.check((index >= 0) & (index < size), f"an index is out of range for an axis of size {size}")
    return index


def require_indexable(b: Builder, indices: Tensor, size: Size) -> None:
    """An index is clamped before it is used, which needs an element to clamp it to."""
    b.require_at_most(minimum(indices.count, 1), size, "cannot index an axis of size 0")


def require_elements_fit(b: Builder, x: Tensor, indices: Tensor, axis: int) -> None:
    """Each index must stand for an element of `x`, whose other coordinates are its own."""
    if indices.rank != x.rank:
        raise ModelError("the data and the indices need the same rank")
    require_indexable(b, indices, x.shape[axis])
    for other, (wanted, size) in enumerate(zip(indices.shape, x.shape, strict=True)):
        if other != axis:
            b.require_at_most(wanted, size, f"{{}} indices exceed size {{}} along axis {other}")


def index_tuples(
    b: Builder, indices: Tensor, sizes: Shape
) -> tuple[int, Callable[..., list[Scalar]]]:
    """The length of the tuples along the last axis, and a function that reads and checks one."""
    if indices.rank == 0:
        raise ModelError("the indices must have rank 1 or more")
    depth = indices.shape[-1]
    if not isinstance(depth, int):
        raise StructureError("the last axis of the indices must have a fixed size", indices)
    if depth > len(sizes):
        raise ModelError(f"a tuple of {depth} indices does not fit {len(sizes)} axes")
    for size in sizes[:depth]:
        require_indexable(b, indices, size)
    return depth, lambda *at: [checked_index(b, indices[*at, n], sizes[n]) for n in range(depth)]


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
    require_elements_fit(b, x, indices, axis)

    def element(*at: Size) -> Scalar:
        return x[replaced(at, axis, checked_index(b, indices[at], x.shape[axis]))]

    return b.map(indices.shape, x.dtype, element)


@op("", "GatherND")
def gather_nd(b: Builder, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    if not 0 <= batch_dims < min(x.rank, indices.rank):
        raise ModelError(f"batch_dims must be from 0 to below both ranks, not {batch_dims}")
    for axis in range(batch_dims):
        message = f"batch axis {axis} has size {{}} in the data, but {{}} in the indices"
        b.require_equal(x.shape[axis], indices.shape[axis], message)
    depth, read_tuple = index_tuples(b, indices, x.shape[batch_dims:])
    outer = indices.rank - 1

    def element(*at: Size) -> Scalar:
        return x[*at[:batch_dims], *read_tuple(*at[:outer]), *at[outer:]]

    return b.map([*indices.shape[:outer], *x.shape[batch_dims + depth :]], x.dtype, element)
