"""Tensors whose rank is only known at run time.

They come from an If whose branches differ in rank, a Loop whose carried value changes its rank, and
a Squeeze without axes. No definition sees one: the evaluator runs a node once for each rank.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Self

from ..dialects.onnx.types import UnrankedType
from ..dialects.sym.indexing import reshape_indices
from ..dialects.sym.size import Shape, Size, maximum, minimum
from ..dtypes import DType
from ..errors import ModelError
from .parts import Compound, Part
from .scopes import is_lasting
from .sources import Sources
from .tensor import Tensor, TensorMaker


@dataclass(frozen=True, eq=False, repr=False)
class OpenRank(Compound):
    """The elements of `data`, in row-major order, in the shape `shapes[rank]`.

    `shapes` has every rank that is possible, in rising order. The shape of `data` means nothing.
    """

    rank: Size
    data: Tensor
    shapes: Mapping[int, Shape]

    @classmethod
    def of(cls, x: Tensor | OpenRank) -> OpenRank:
        return x if isinstance(x, OpenRank) else cls(x.rank, x, {x.rank: x.shape})

    @property
    def dtype(self) -> DType:
        return self.data.dtype

    @property
    def type(self) -> UnrankedType:
        return UnrankedType(self.dtype)

    def with_ranks(self, ranks: Sequence[int]) -> Tensor | OpenRank:
        """This value where its rank is known to be one of `ranks`."""
        if len(ranks) == 1:
            return _view(self.data, self.shapes[ranks[0]])
        return replace(self, shapes={rank: self.shapes[rank] for rank in ranks})

    def split(self) -> tuple[Size, Tensor | OpenRank, Tensor | OpenRank]:
        """Whether the rank is the highest, the value if it is, and the value if it is not."""
        *lower, highest = self.shapes
        is_highest = maximum(self.rank - highest + 1, 0)
        return is_highest, self.with_ranks([highest]), self.with_ranks(lower)

    def padded(self) -> Tensor:
        """A tensor of the highest rank, whose extra axes are in front and have size 1."""
        b = self.data.builder
        highest = max(self.shapes)
        shapes = [(1,) * (highest - rank) + shape for rank, shape in self.shapes.items()]
        flags = [_is_zero(self.rank - rank) for rank in self.shapes]
        return _view(self.data, [_choose(b, flags, sizes) for sizes in zip(*shapes, strict=True)])

    def admit(self, other: Any) -> Any:
        return OpenRank.of(other) if isinstance(other, Tensor) else other

    def widened(self, other: Any) -> Compound:
        wider = self.admit(other)
        if not isinstance(wider, OpenRank) or wider.dtype is not self.dtype:
            raise ModelError(f"a value is {self} on one path, and {other} on another")
        if wider.shapes.keys() <= self.shapes.keys():
            return self
        # The sizes of a rank that cannot occur are free. Those of the other path need no symbol.
        shapes = {
            rank: tuple(size if is_lasting(size) else 0 for size in shape)
            for rank, shape in wider.shapes.items()
        }
        shapes.update(self.shapes)
        return replace(self, shapes={rank: shapes[rank] for rank in sorted(shapes)})

    def parts(self) -> list[Part]:
        sizes = [size for shape in self.shapes.values() for size in shape]
        return [self.rank, _view(self.data, [self.data.count]), *sizes]

    def with_parts(self, parts: Iterator[Any]) -> Self:
        rank = next(parts)
        data = next(parts)
        shapes = {axes: tuple(next(parts) for _ in range(axes)) for axes in self.shapes}
        return replace(self, rank=rank, data=data, shapes=shapes)

    def __repr__(self) -> str:
        return " or ".join(repr(_view(self.data, shape)) for shape in self.shapes.values())


def broadcast_open_ranks(
    b: Sources, operands: Sequence[Tensor | OpenRank], function: Callable[..., Tensor]
) -> Tensor | OpenRank:
    """Apply a function that broadcasts its operands just once, for all their ranks."""
    values = [OpenRank.of(x) for x in operands]
    result = function(*(x.padded() for x in values))
    rank: Size = 0
    for x in values:
        rank = b.shortened(maximum(rank, x.rank))
    least = max(min(x.shapes) for x in values)
    ranks = sorted({axes for x in values for axes in x.shapes if axes >= least})
    shapes = {axes: result.shape[result.rank - axes :] for axes in ranks}
    return OpenRank(rank, result, shapes).with_ranks(ranks)


def require_open_rank(b: Sources, x: OpenRank, rank: int) -> Tensor | OpenRank:
    if rank not in x.shapes:
        raise ModelError(f"an input is {x}, but must have rank {rank}")
    b.require_equal(x.rank, rank, "an input has rank {}, but must have rank {}")
    return x.with_ranks([rank])


def without_ones(b: Sources, x: Tensor, open_axes: Sequence[int]) -> OpenRank:
    """`x` without those of the `open_axes` that turn out to have size 1."""
    kept = [
        b.named(1 - _is_zero(size - 1)) if axis in open_axes else 1
        for axis, size in enumerate(x.shape)
    ]
    *places, rank = accumulate(kept, initial=0)

    def size_at(place: int, dropped: int) -> Size:
        """The size of an axis of the result, if `dropped` axes are gone."""
        # It is the axis `place + before` of `x`, if so many can go before it and the rest after.
        axes = [
            place + before
            for before in range(dropped + 1)
            if sum(axis < place + before for axis in open_axes) >= before
            and sum(axis > place + before for axis in open_axes) >= dropped - before
        ]
        flags = [kept[axis] * _is_zero(places[axis] - place) for axis in axes]
        return _choose(b, flags, [x.shape[axis] for axis in axes])

    shapes = {
        axes: tuple(size_at(place, x.rank - axes) for place in range(axes))
        for axes in range(x.rank - len(open_axes), x.rank + 1)
    }
    return OpenRank(rank, x, shapes)


def _view(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """A reshape that needs no check."""
    shape = tuple(shape)
    if shape == x.shape:
        return x
    return x.builder.map(shape, x.dtype, lambda *at: x[reshape_indices(at, shape, x.shape)])


def _is_zero(size: Size) -> Size:
    return 1 - minimum(1, maximum(size, -size))


def _choose(b: TensorMaker, flags: Sequence[Size], sizes: Sequence[Size]) -> Size:
    """The size whose flag is 1. All the other flags are 0."""
    if len(set(sizes)) == 1:
        return sizes[0]
    return b.named(sum(flag * size for flag, size in zip(flags, sizes, strict=True)))
