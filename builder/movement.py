"""The builder's layer that moves elements without changing them."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation

from ..dialects.lin.concat import ConcatOp
from ..dialects.sym import size as sizes
from ..dialects.sym.indexing import reshape_indices
from ..dialects.sym.ranges import Ranges
from ..dialects.sym.size import Size
from ..dialects.sym.types import TensorType
from ..errors import ModelError
from .requirements import broadcast_index
from .scalars import NotConstant, Scalar
from .sources import Sources, replaced
from .tensor import Tensor

# Each part's place mentions the sizes of all the others, so more are joined in groups.
MAX_OPEN_PARTS = 16


class Movement(Sources):
    def reshape(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        shape = tuple(shape)
        if shape == x.shape:
            return x
        self.require_equal(x.count, sizes.product(shape), "cannot reshape {} elements into {}")
        return self.map(shape, x.dtype, lambda *at: x[reshape_indices(at, shape, x.shape)])

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        """Axis `n` of the result is axis `order[n]` of `x`."""
        order = x.axes(order)
        if len(order) != x.rank:
            raise ModelError(f"{order} is no permutation of {x.rank} axes")
        shape = [x.shape[axis] for axis in order]
        inverse = [order.index(axis) for axis in range(x.rank)]
        return self.map(shape, x.dtype, lambda *at: x[[at[axis] for axis in inverse]])

    def expand(self, x: Tensor, shape: Sequence[Size]) -> Tensor:
        """Broadcast `x` and `shape` against each other."""
        shape = self.broadcast_shapes(x.shape, shape)
        if shape == x.shape:
            return x
        return self.map(shape, x.dtype, lambda *at: x[broadcast_index(at, shape, x.shape)])

    def slice(self, x: Tensor, axis: int, start: Size, count: Size, step: Size = 1) -> Tensor:
        """`count` elements along an axis, which must all be in range."""
        if (start, count, step) == (0, x.shape[axis], 1):
            return x
        shape = replaced(x.shape, axis, count)
        return self.map(shape, x.dtype, lambda *at: x[replaced(at, axis, start + at[axis] * step)])

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        first = parts[0]
        axis = first.axis(axis)
        shape = list(first.shape)
        for number, part in enumerate(parts):
            if part.rank != first.rank:
                raise ModelError(
                    f"input {number} has rank {part.rank}, but input 0 has {first.rank}"
                )
            for other in range(first.rank):
                if other != axis:
                    message = f"axis {other} has size {{}} in input 0, but {{}} in input {number}"
                    shape[other] = self.require_equal(shape[other], part.shape[other], message)
        shape[axis] = sum(part.shape[axis] for part in parts)
        parts = [part for part in parts if part.shape[axis] != 0] or [first]
        if len(parts) == 1:
            return parts[0]
        if len(parts) > MAX_OPEN_PARTS and sizes.length_of(shape[axis]) > sizes.MAX_SIZE_LENGTH:
            starts = range(0, len(parts), MAX_OPEN_PARTS)
            groups = [self.concat(parts[at : at + MAX_OPEN_PARTS], axis) for at in starts]
            return self.concat([self.with_named_axis(group, axis) for group in groups], axis)

        def known_element(*indices: Size) -> Scalar:
            position = indices[axis]
            for part in parts:
                if Ranges().is_within(position, part.shape[axis]):
                    return part[replaced(indices, axis, position)]
                position -= part.shape[axis]
            raise NotConstant

        def build() -> Operation:
            values = [part.value for part in parts]
            return ConcatOp.of(values, axis, TensorType.of(shape, first.dtype))

        return Tensor(self, shape, first.dtype, known_element, build)
