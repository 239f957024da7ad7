"""Conditions on sizes: proved or refused while compiling, else checked at run time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import zip_longest

from ..dialects.sym import size as sizes
from ..dialects.sym.ops import CheckOp, count_fields, escape_message
from ..dialects.sym.ranges import Ranges
from ..dialects.sym.size import Shape, Size
from ..errors import ModelError
from .naming import Naming

# A broadcast of more sizes gets a name, as each of them is a parameter of every kernel after it.
MAX_BROADCAST_SIZES = 8


class Requirements(Naming):
    """Adds run-time checks that name the node being defined.

    The `{}` of a message are filled with `values`, or else with the two sizes that are compared.
    """

    def require_equal(self, left: Size, right: Size, message: str, *values: Size) -> Size:
        """Returns the simpler of the two sizes."""
        if left != right:
            broken = _is_greater(left, right) or _is_greater(right, left)
            self._require(left, "==", right, broken, message, values)
        return min(left, right, key=_complexity)

    def require_at_most(self, left: Size, right: Size, message: str, *values: Size) -> None:
        if not Ranges().is_nonnegative(right - left):
            self._require(left, "<=", right, _is_greater(left, right), message, values)

    def broadcast_sizes(self, left: Size, right: Size) -> Size:
        if left == 1:
            return right
        if right in (1, left):
            return left
        first, second = sorted((left, right), key=_complexity)
        if isinstance(first, int) or _is_one_only_with(first, second):
            result = first
        elif _is_one_only_with(second, first):
            result = second
        else:
            result = sizes.broadcast(left, right)
        for size in (left, right):
            if size != result:
                # This is 0 if the size is 1, or if it is the result.
                misfit = sizes.minimum(1, sizes.maximum(size - 1, 1 - size)) * (size - result)
                self.require_equal(misfit, 0, "cannot broadcast sizes {} and {}", left, right)
        atom = sizes.as_atom(result)
        if atom and atom.kind == "broadcast" and len(atom.args) > MAX_BROADCAST_SIZES:
            return self.named(result)
        return self.shortened(result)

    def broadcast_shapes(self, *shapes: Sequence[Size]) -> Shape:
        axes = zip_longest(*map(reversed, shapes), fillvalue=1)
        return tuple(reduce(self.broadcast_sizes, axis) for axis in axes)[::-1]

    def _require(
        self, left: Size, relation: str, right: Size, broken: bool, message: str, values: Shape
    ) -> None:
        values = values or (left, right)[: count_fields(message)]
        if broken:
            raise ModelError(message.format(*values))
        message = f"{escape_message(self.subject)}: {message}"
        self.scope.add(CheckOp.of(left, relation, right, message, values))


def broadcast_index(indices: Sequence[Size], shape: Sequence[Size], source: Shape) -> Shape:
    """Where an element of a broadcast tensor is in its source.

    Along an axis whose size may or may not be 1, the stride is 0 or 1.
    """
    first = len(shape) - len(source)
    axes = zip(indices[first:], shape[first:], source, strict=True)
    return tuple(
        index if size == whole else index * sizes.broadcast_stride(size)
        for index, whole, size in axes
    )


def _is_greater(left: Size, right: Size) -> bool:
    """Whether it is so for all values of the symbols."""
    return Ranges().is_nonnegative(left - right - 1)


def _is_one_only_with(size: Size, other: Size) -> bool:
    """Whether `size == 1` implies `other == 1`, so that broadcasting the two gives `size`."""
    offset = sizes.constant_term(size)
    name = sizes.symbol_name(size - offset)
    return name is not None and sizes.substitute(other, {name: 1 - offset}) == 1


def _complexity(size: Size) -> int:
    return 0 if isinstance(size, int) else len(str(size))
