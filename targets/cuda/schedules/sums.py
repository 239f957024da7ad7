"""The loops in which threads add up floats. Long ones go in blocks, as on the CPU."""

from __future__ import annotations

from collections.abc import Callable

from ....dialects.sym.size import Size
from ....lowering.kernels_to_loops.loop_builder import LoopBuilder, Values
from ....lowering.kernels_to_loops.sums import Blocks, Limits

FMA_LIMITS = Limits(plain=512, block=128)
# Tensor cores add eight or sixteen terms at once, whose factors have only about three digits.
MATRIX_LIMITS = Limits(plain=8192, block=1024)


def blocks_for(b: LoopBuilder, steps: Size, limits: Limits) -> Blocks | None:
    """None if the builder knows that there are few steps."""
    return None if b.ranges.is_within(steps, limits.plain + 1) else Blocks.of([steps], limits)


def add_block(
    b: LoopBuilder, blocks: Blocks, partials: Values, totals: Values
) -> tuple[Values, Values]:
    """What the next block starts from, and the new totals."""
    added = [blocks.add(b, *pair) for pair in zip(totals, partials, strict=True)]
    return [remainder for _, remainder in added], [total for total, _ in added]


def add_up(
    b: LoopBuilder,
    blocks: Blocks | None,
    steps: Size,
    zeros: Values,
    step: Callable[[Size, Values], Values],
) -> Values:
    """Like `b.fold`, for a `step` that adds to each of its values."""
    if blocks is None:
        return b.fold(steps, zeros, step)
    count = len(zeros)

    def block(first: Size, length: Size, carried: Values) -> Values:
        partials = b.fold(length, carried[:count], lambda n, values: step(first + n, values))
        remainders, totals = add_block(b, blocks, partials, carried[count:])
        return [*remainders, *totals]

    return blocks.fold(b, b.let(steps), [*zeros, *zeros], block)[count:]
