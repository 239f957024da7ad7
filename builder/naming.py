"""Names for sizes whose expressions have grown long, which they may do from node to node."""

from __future__ import annotations

import math

from ..dialects import flow
from ..dialects.sym.size import MAX_SIZE_LENGTH, Shape, Size, length_of, symbol_name, terms_of
from .scopes import Scopes
from .tensor import Tensor

# Bounds the terms of a tensor's count, which multiply from axis to axis.
MAX_COUNT_TERMS = 64


class Naming(Scopes):
    """Nothing is known of a name but that it is not negative, so more is checked at run time."""

    def named(self, size: Size) -> Size:
        """A symbol for a size that is not negative. Equal sizes get the same one."""
        if isinstance(size, int) or symbol_name(size):
            return size
        for scope in self._scopes:
            if size in scope.names:
                return scope.names[size]
        name = self.scope.names[size] = self.new_symbol()
        if self.emits:
            self._add(flow.LetOp.of(str(name), size))
        return name

    def shortened(self, size: Size) -> Size:
        return self.named(size) if length_of(size) > MAX_SIZE_LENGTH else size

    def with_short_sizes(self, x: Tensor) -> Tensor:
        """`x` with names for its long sizes, so that sizes do not grow from node to node."""
        shape = tuple(map(self.shortened, x.shape))
        if math.prod(len(terms_of(size)) for size in shape) > MAX_COUNT_TERMS:
            shape = tuple(map(self.named, shape))
        return _renamed(x, shape)

    def with_named_axis(self, x: Tensor, axis: int) -> Tensor:
        return _renamed(x, (*x.shape[:axis], self.named(x.shape[axis]), *x.shape[axis + 1 :]))


def _renamed(x: Tensor, shape: Shape) -> Tensor:
    return x if shape == x.shape else x.builder.map(shape, x.dtype, lambda *at: x[at])
