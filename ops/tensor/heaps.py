"""A binary heap, and choosing the first few of many with it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ...builder.builder import Builder
from ...builder.routines import Buffer
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, maximum, minimum
from ...dtypes import boolean, i64
from .compaction import each_where


@dataclass
class Heap:
    """A heap of int64 entries in `slots[*row, :]`, for use inside a routine.

    `above(x, y)` says whether the entry `x` belongs nearer to the root than `y`.
    """

    b: Builder
    slots: Buffer
    row: Sequence[Size]
    above: Callable[[Scalar, Scalar], Scalar]

    def __getitem__(self, slot: Size | Scalar) -> Scalar:
        return self.slots[*self.row, slot]

    def __setitem__(self, slot: Size | Scalar, entry: Size | Scalar) -> None:
        self.slots[*self.row, slot] = entry

    def arrange(self, count: Size) -> None:
        """Make a heap of the first `count` slots."""
        with self.b.repeat(count // 2) as n:
            slot = count // 2 - 1 - n
            self.sink(self[slot], slot, count)

    def pop(self, count: Size) -> Scalar:
        """Remove the root from a heap of `count` slots, which frees the last of them."""
        root = self[0]
        self.sink(self[count - 1], 0, count - 1)
        return root

    def sink(self, entry: Scalar, slot: Size, count: Size) -> None:
        """Overwrite a slot with `entry`, and move that down to where it belongs."""
        b = self.b
        hole = b.variable(slot, i64)
        with b.repeat(self.slots.shape[-1]):
            left = 2 * hole.value + 1
            b.exit_if(left >= count)
            right = b.minimum(left + 1, count - 1)
            first = self[left]
            second = self[right]
            goes_right = self.above(second, first)
            child = b.where(goes_right, second, first)
            b.exit_if(self.above(entry, child))
            self[hole.value] = child
            hole.value = b.where(goes_right, right, left)
        self[hole.value] = entry


def first_entries(
    b: Builder,
    rows: Sequence[Size],
    length: Size,
    k: Size,
    entry: Callable[..., Scalar],
    precedes: Callable[..., Scalar],
    may_precede: Callable[..., Scalar] | None = None,
) -> Tensor:
    """For each row, the `k` of `length` entries that come first, in order, in n log k steps.

    `entry(*row, n)` is an int64, and `precedes(*row, x, y)` a strict total order of those.
    `may_precede(*row, n, y)` is a quick test, without loops, of an entry that comes after `y`'s.
    """

    def select(*arguments: Any) -> None:
        *row, slots = arguments
        heap = Heap(b, slots, row, lambda x, y: precedes(*row, y, x))
        with b.repeat(k) as n:
            heap[n] = entry(*row, n)
        heap.arrange(k)

        def has_a_chance(n: Size) -> Scalar:
            return (
                b.scalar(1, boolean) if may_precede is None else may_precede(*row, k + n, heap[0])
            )

        with each_where(b, maximum(length - k, 0) * minimum(k, 1), has_a_chance) as n:
            candidate = entry(*row, k + n)
            with b.when(precedes(*row, candidate, heap[0])):
                heap.sink(candidate, 0, k)
        with b.repeat(k) as n:
            heap[k - 1 - n] = heap.pop(k - n)

    return b.routine([b.blank([*rows, k], i64)], select, rows)[0]
