"""Values for symbols, at which a false claim about sizes fails without a search for proof."""

from __future__ import annotations

import math
from collections.abc import Mapping

from .size import Atom, Size


class _OutOfRangeError(Exception):
    """A range is empty here, or a divisor is not positive, so that the sample shows nothing."""


class Sample:
    """One value for each symbol: an end of its range if it has an extent, else `free`."""

    def __init__(self, extents: Mapping[str, Size], free: int, at_last: bool) -> None:
        self._extents = extents
        self._free = free
        self._at_last = at_last
        self._values: dict[Atom, int] = {}

    def is_negative(self, size: Size) -> bool:
        try:
            return self._value(size) < 0
        except _OutOfRangeError:
            return False

    def _value(self, size: Size) -> int:
        if isinstance(size, int):
            return size
        total = 0
        for monomial, factor in size.terms.items():
            total += factor * math.prod(map(self._value_of_atom, monomial))
        return total

    def _value_of_atom(self, atom: Atom) -> int:
        if atom not in self._values:
            is_symbol = atom.kind == "symbol"
            self._values[atom] = self._choose(atom.text) if is_symbol else self._apply(atom)
        return self._values[atom]

    def _choose(self, name: str) -> int:
        if name not in self._extents:
            return self._free
        extent = self._value(self._extents[name])
        if extent < 1:
            raise _OutOfRangeError
        return extent - 1 if self._at_last else 0

    def _apply(self, atom: Atom) -> int:
        args = [self._value(arg) for arg in atom.args]
        if atom.kind == "min":
            return min(args)
        if atom.kind == "max":
            return max(args)
        if atom.kind == "broadcast":
            return max(args) if min(args) > 0 else 0
        if args[1] < 1:
            raise _OutOfRangeError
        return args[0] // args[1] if atom.kind == "div" else args[0] % args[1]


def samples(extents: Mapping[str, Size]) -> list[Sample]:
    """The corners, where most false claims fail."""
    ends = (False, True) if extents else (False,)
    return [Sample(extents, free, at_last) for free in (1009, 1, 0) for at_last in ends]
