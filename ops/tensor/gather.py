"""Ops whose indices are data."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...builder.builder import Builder
from ...builder.ranks import OpenRank
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.sources import replaced
from ...builder.tensor import Tensor
from ...dialects.sym.size import Shape, Size, maximum
from ...errors import ModelError
from ..indices import checked_index, require_indexable


def require_elements_fit(b: Builder, x: Tensor, indices: Tensor, axis: int) -> None:
    """Each index must stand for an element of `x`, whose other coordinates are its own."""
    if indices.rank != x.rank:
        raise ModelError("the data and the indices need the same rank")
    require_indexable(b, indices, x.shape[axis])
    for other, (wanted, size) in enumerate(zip(indices.shape, x.shape, strict=True)):
        if other != axis:
            b.require_at_most(wanted, size, f"{{}} indices exceed size {{}} along axis {other}")


def tuple_length(indices: Tensor) -> Size:
    """The length of the tuples that lie along the last axis."""
    if indices.rank == 0:
        raise ModelError("the indices must have rank 1 or more")
    return indices.shape[-1]


def tuple_reader(
    b: Builder, indices: Tensor, length: int, sizes: Shape
) -> Callable[..., list[Scalar]]:
    """A function that reads and checks one tuple, whose indices are into the first of `sizes`."""
    if length > len(sizes):
        raise ModelError(f"a tuple of {length} indices does not fit {len(sizes)} axes")
    for size in sizes[:length]:
        require_indexable(b, indices, size)
    return lambda *at: [checked_index(b, indices[*at, n], sizes[n]) for n in range(length)]


@built_in("", "Gather")
def gather(b: Builder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = x.axis(axis)
    size = x.shape[axis]
    after = axis + indices.rank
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


@built_in("", "GatherElements")
def gather_elements(b: Builder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = x.axis(axis)
    require_elements_fit(b, x, indices, axis)

    def element(*at: Size) -> Scalar:
        return x[replaced(at, axis, checked_index(b, indices[at], x.shape[axis]))]

    return b.map(indices.shape, x.dtype, element)


@built_in("", "GatherND")
def gather_nd(b: Builder, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor | OpenRank:
    """The result's rank follows from the tuples' length. If that is open, each has a branch."""
    if not 0 <= batch_dims < min(x.rank, indices.rank):
        raise ModelError(f"batch_dims must be from 0 to below both ranks, not {batch_dims}")
    for axis in range(batch_dims):
        message = f"batch axis {axis} has size {{}} in the data, but {{}} in the indices"
        b.require_equal(x.shape[axis], indices.shape[axis], message)
    length = tuple_length(indices)
    if isinstance(length, int):
        return _gather_tuples(b, x, indices, batch_dims, length)
    longest = x.rank - batch_dims
    b.require_at_most(length, longest, "a tuple of {} indices does not fit {} axes")
    b.require_at_most(1, length, "a tuple needs at least one index")

    def with_at_most(most: int) -> list[Any]:
        if most == 1:
            return [_gather_tuples(b, x, indices, batch_dims, 1)]
        return b.branch(
            maximum(length - most + 1, 0),
            lambda: [_gather_tuples(b, x, indices, batch_dims, most)],
            lambda: with_at_most(most - 1),
        )

    return with_at_most(longest)[0]


def _gather_tuples(b: Builder, x: Tensor, indices: Tensor, batch_dims: int, length: int) -> Tensor:
    read_tuple = tuple_reader(b, indices, length, x.shape[batch_dims:])
    outer = indices.rank - 1

    def element(*at: Size) -> Scalar:
        return x[*at[:batch_dims], *read_tuple(*at[:outer]), *at[outer:]]

    return b.map([*indices.shape[:outer], *x.shape[batch_dims + length :]], x.dtype, element)
