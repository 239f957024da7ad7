"""Reshapes a loop nest to suit the addresses that it accesses."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

from ..dialects.lin.ops import Loops
from ..dialects.sym.ranges import Ranges
from ..dialects.sym.size import (
    Size,
    atoms_of,
    estimate,
    exact_quotient,
    stride,
    substitute,
    symbol,
    symbol_name,
    symbols_of,
)

# Stands for the stride along an index that an address does not grow evenly with.
IRREGULAR = 1 << 40


@dataclass(frozen=True)
class Nest:
    """Loops, the original indices in terms of them, and the sizes that vary along them."""

    loops: Loops
    indices: dict[str, Size]
    sizes: tuple[Size, ...]
    outer: Ranges

    @classmethod
    def of(cls, loops: Loops, sizes: Iterable[Size], outer: Ranges) -> Nest:
        indices: dict[str, Size] = {name: symbol(name) for name, _ in loops}
        nest = cls(loops, indices, tuple(sizes), outer)
        kept = [(name, extent) for name, extent in loops if extent != 1]
        dropped: dict[str, Size] = {name: 0 for name, extent in loops if extent == 1}
        return nest._change(kept, dropped)

    @cached_property
    def ranges(self) -> Ranges:
        return self.outer.within(self.loops)

    def split(self) -> Nest:
        """Split each loop whose index is divided, as in `c/16` and `c mod 16`, into two."""
        for position, (name, extent) in enumerate(self.loops):
            for divisor in _divisors(self.sizes, name):
                count = exact_quotient(extent, divisor)
                if count is not None and 1 not in (count, divisor):
                    return self._split_loop(position, count, divisor).split()
        return self

    def _split_loop(self, position: int, count: Size, run: Size) -> Nest:
        name = self.loops[position][0]
        outer = f"{name}o"
        inner = f"{name}i"
        loops = [*self.loops[:position], (outer, count), (inner, run), *self.loops[position + 1 :]]
        return self._change(loops, {name: symbol(outer) * run + symbol(inner)})

    def merge(self) -> Nest:
        """Join each two loops that every size runs through as if they were one."""
        for (outer, count), (inner, run) in permutations(self.loops, 2):
            if run != 0 and all(_is_contiguous(size, outer, inner, run) for size in self.sizes):
                extents = dict(self.loops)
                del extents[outer]
                extents[inner] = count * run
                both = symbol(inner)
                values = {outer: both // run, inner: both % run}
                return self._change(list(extents.items()), values).merge()
        return self

    def ordered_by(self, address: Size) -> Nest:
        """Put the loops with the longest strides in `address` outermost."""
        loops = sorted(self.loops, key=lambda loop: -typical_stride(address, loop[0]))
        return Nest(tuple(loops), self.indices, self.sizes, self.outer)

    def _change(self, loops: Sequence[tuple[str, Size]], values: dict[str, Size]) -> Nest:
        ranges = self.outer.within(loops)

        def changed(size: Size) -> Size:
            return ranges.simplify(substitute(size, values))

        indices = {name: changed(index) for name, index in self.indices.items()}
        return Nest(tuple(loops), indices, tuple(map(changed, self.sizes)), self.outer)


def typical_stride(address: Size, name: str) -> int:
    step = stride(address, name)
    return IRREGULAR if step is None else abs(estimate(step))


def _is_contiguous(size: Size, outer: str, inner: str, run: Size) -> bool:
    inner_stride = stride(size, inner)
    if inner_stride is None or outer in symbols_of(inner_stride):
        return False
    return stride(size, outer) == inner_stride * run


def _divisors(sizes: Iterable[Size], name: str) -> Iterable[Size]:
    for size in sizes:
        for atom in atoms_of(size):
            if name in atom.symbols:
                if atom.kind in ("div", "mod") and symbol_name(atom.args[0]) == name:
                    yield atom.args[1]
                yield from _divisors(atom.args, name)
