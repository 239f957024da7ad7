"""Checks of indices that come from data."""

from __future__ import annotations

from ..builder.builder import Builder
from ..builder.scalars import Scalar
from ..builder.tensor import Tensor
from ..dialects.sym.size import Size, minimum
from ..dtypes import i64


def checked_index(b: Builder, index: Scalar, size: Size) -> Scalar:
    """An index from data, counted from the end if it is negative, and checked against `size`."""
    index = index.cast(i64)
    index = b.where(index < 0, index + size, index)
    b.check((index >= 0) & (index < size), f"an index is out of range for an axis of size {size}")
    return index


def require_indexable(b: Builder, indices: Tensor, size: Size) -> None:
    """Refuse indices into an empty axis, which has no element to clamp them to."""
    b.require_at_most(minimum(indices.count, 1), size, "cannot index an axis of size 0")
