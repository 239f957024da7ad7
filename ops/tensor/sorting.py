"""The heap that all sorting uses, and the ops that sort."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.routines import Buffer
from ...builder.scalars import Scalar
from ...builder.sources import replaced
from ...builder.tensor import Tensor
from ...dialects.sym.ranges import Ranges
from ...dialects.sym.size import Size, maximum, minimum, product
from ...dtypes import boolean, i64
from ...errors import ModelError
from .compaction import flat_unless_along, take, true_positions


@dataclass
class Heap:
    """A binary heap of positions in `slots[*row, :]`, for use inside a routine.

    `above(i, j)` says whether position `i` belongs nearer to the root than position `j`.
    """

    b: Builder
    slots: Buffer
    row: Sequence[Size]
    above: Callable[[Scalar, Scalar], Scalar]

    def __getitem__(self, slot: Size | Scalar) -> Scalar:
        return self.slots[*self.row, slot].cast(i64)

    def __setitem__(self, slot: Size | Scalar, position: Size | Scalar) -> None:
        self.slots[*self.row, slot] = position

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

    def sink(self, position: Scalar, slot: Size, count: Size) -> None:
        """Overwrite a slot with `position`, and move that down to where it belongs."""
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
            b.exit_if(self.above(position, child))
            self[hole.value] = child
            hole.value = b.where(goes_right, right, left)
        self[hole.value] = position


def first_positions(
    b: Builder, rows: Sequence[Size], length: Size, k: Size, precedes: Callable[..., Scalar]
) -> Tensor:
    """For each row, the `k` of `length` positions that come first, in order, in n log k steps.

    `precedes(*row, i, j)` must be a strict total order.
    """

    def select(*arguments: Any) -> None:
        *row, slots = arguments
        heap = Heap(b, slots, row, lambda i, j: precedes(*row, j, i))
        heap.arrange(k)
        with b.repeat((length - k) * minimum(k, 1)) as n:
            position = b.scalar(k + n)
            with b.when(precedes(*row, position, heap[0])):
                heap.sink(position, 0, k)
        with b.repeat(k) as n:
            heap[k - 1 - n] = heap.pop(k - n)

    return b.routine([b.map([*rows, k], i64, lambda *at: at[-1])], select, rows)[0]


def is_less(b: Builder, x: Scalar, y: Scalar) -> Scalar:
    """The order of numbers, with NaN after all others."""
    return ~(x >= y) & b.equal(x, x) if x.dtype.is_float else x < y


def stably(b: Builder, x: Scalar, y: Scalar, on_tie: Scalar) -> Scalar:
    """Whether `x` is less than `y`, or `on_tie` if neither is less."""
    return b.where(on_tie, ~is_less(b, y, x), is_less(b, x, y))


@built_in("", "TopK")
def top_k(
    b: Builder, x: Tensor, k: Tensor, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Tensor]:
    axis = x.axis(axis)
    b.require_equal(k.count, 1, "k must be one number, not {}", k.count)
    [count] = b.reshape(k, [1]).sizes("k")
    length = x.shape[axis]
    b.require_at_most(0, count, "k is {}, but cannot be negative", count)
    b.require_at_most(count, length, f"k is {{}}, but axis {axis} has only {{}} elements")
    count = Ranges().simplify(maximum(count, 0))

    def precedes(*at: Any) -> Scalar:
        *row, i, j = at
        first = x[*row[:axis], i, *row[axis:]]
        second = x[*row[:axis], j, *row[axis:]]
        if largest:
            return stably(b, second, first, i < j)
        return stably(b, first, second, i < j)

    best = first_positions(b, x.shape[:axis] + x.shape[axis + 1 :], length, count, precedes)
    shape = replaced(x.shape, axis, count)
    indices = b.map(shape, i64, lambda *at: best[*at[:axis], *at[axis + 1 :], at[axis]])
    return [b.map(shape, x.dtype, lambda *at: x[replaced(at, axis, indices[at])]), indices]


@built_in("", "Unique")
def unique(b: Builder, x: Tensor, *, axis: int | None = None, sorted: int = 1) -> list[Tensor]:
    if sorted not in (0, 1):
        raise ModelError(f"sorted must be 0 or 1, not {sorted}")
    x, axis = flat_unless_along(b, x, axis)
    length = x.shape[axis]
    others = [a for a in range(x.rank) if a != axis]
    rows = b.reshape(b.transpose(x, [axis, *others]), [length, product(x.shape[a] for a in others)])
    compare = partial(_row_precedes, b, rows)
    order = first_positions(b, [], length, length, lambda i, j: compare(i, j, i < j))

    def number_groups(begins: Buffer, groups: Buffer) -> None:
        group = b.variable(0, i64)
        with b.repeat(maximum(length - 1, 0)) as n:
            differs = compare(order[n], order[n + 1], b.scalar(0, boolean))
            begins[n + 1] = differs
            group.value += differs.cast(i64)
            groups[order[n + 1]] = group.value

    initial = [b.full([length], 1, boolean), b.full([length], 0, i64)]
    begins, inverse = b.routine(initial, number_groups)
    starts = true_positions(b, begins)
    count = starts.count
    indices = take(b, order, 0, starts)
    counts = b.map([count], i64, lambda n: starts.read([n + 1], length) - starts[n])
    if not sorted:
        firsts = indices
        by_first = first_positions(b, [], count, count, lambda i, j: firsts[i] < firsts[j])
        indices = take(b, indices, 0, by_first)
        counts = take(b, counts, 0, by_first)
        inverse = take(b, _inverted(b, by_first), 0, inverse)
    return [take(b, x, axis, indices), indices, inverse, counts]


def _row_precedes(b: Builder, rows: Tensor, i: Scalar, j: Scalar, on_tie: Scalar) -> Scalar:
    if rows.shape[1] == 1:
        return stably(b, rows[i, 0], rows[j, 0], on_tie)
    result = b.variable(on_tie, boolean)
    with b.repeat(rows.shape[1]) as n:
        less = is_less(b, rows[i, n], rows[j, n])
        greater = is_less(b, rows[j, n], rows[i, n])
        result.value = less | (on_tie & ~greater)
        b.exit_if(less | greater)
    return result.value


def _inverted(b: Builder, permutation: Tensor) -> Tensor:
    def place(n: Size, inverse: Buffer) -> None:
        inverse[permutation[n]] = n

    return b.routine([b.full(permutation.shape, 0, i64)], place, permutation.shape)[0]
