"""Adds up long sums of floats in blocks, so that their error does not grow with their length.

The loops are these:

    for each block:
        partial = what the last addition to the total rounded away
        for each of a few hundred steps: partial += term
        total += partial
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.math import AbsFOp
from xdsl.ir import SSAValue

from ...dialects.loop import element_of, lanes_of
from ...dialects.sym.size import Size, ceil_div, minimum, product
from .loop_builder import LoopBuilder, Values

# Adding up so few blocks loses less than adding up the steps of one.
MAX_UNCOMPENSATED_BLOCKS = 16


@dataclass(frozen=True)
class Limits:
    """A sum of more than `plain` terms is added up in blocks of `block` terms.

    They bound the error, so no schedule may change them.
    """

    plain: int
    block: int

    def in_steps_of(self, terms: int) -> Limits:
        return Limits(self.plain // terms, self.block // terms)


# For each lane of a reduction that no tile runs.
GENERAL_LIMITS = Limits(plain=256, block=128)


@dataclass(frozen=True)
class Blocks:
    """The loop at `depth` in a nest is cut into blocks of `length` iterations."""

    depth: int
    length: int
    is_compensated: bool

    @classmethod
    def of(cls, extents: Sequence[Size], limits: Limits) -> Blocks | None:
        """None for a sum that is short enough."""
        total = product(extents)
        if isinstance(total, int) and total <= limits.plain:
            return None
        steps = limits.block
        has_few_blocks = isinstance(total, int) and total <= steps * MAX_UNCOMPENSATED_BLOCKS
        for depth, extent in reversed(list(enumerate(extents))):
            if not isinstance(extent, int) or extent > steps:
                return cls(depth, _even_length(extent, steps), not has_few_blocks)
            steps //= max(extent, 1)
        return None

    def fold(
        self,
        b: LoopBuilder,
        extent: Size,
        carried: Values,
        run: Callable[[Size, Size, Values], Values],
        unit: int = 1,
    ) -> Values:
        """Passes on what `run(first, count, carried)` returns. An iteration spans `unit`."""
        length = self.length * unit

        def block(number: Size, carried: Values) -> Values:
            first = number * length
            if extent % length == 0:
                return run(first, length, carried)
            return run(first, b.let(minimum(extent - first, length), length + 1), carried)

        return b.fold(ceil_div(extent, length), carried, block)

    def add(self, b: LoopBuilder, total: SSAValue, partial: SSAValue) -> tuple[SSAValue, SSAValue]:
        """The total after a block, and what the next block starts from."""
        element = element_of(total.type)
        zero = b.zero(element, lanes_of(total.type))
        added = b.apply(arith.AddfOp, total, partial)
        if not self.is_compensated:
            return added, zero
        lost = b.apply(arith.SubfOp, partial, b.apply(arith.SubfOp, added, total))
        is_finite = b.compare_floats("olt", b.apply(AbsFOp, added), b.constant(math.inf, element))
        return added, b.apply(arith.SelectOp, is_finite, lost, zero)


def _even_length(extent: Size, most: int) -> int:
    """A length that leaves no shorter block at the end, if that is not much less than `most`."""
    lengths = range(most, most // 2, -1)
    return next((length for length in lengths if extent % length == 0), most)
