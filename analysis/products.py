"""Sees a contraction as a batch of matrix products, and attention as two of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from ..dialects.lin.attention import AttendOp
from ..dialects.lin.ops import LoopNestOp, Loops, ReadOp, ReduceOp
from ..dialects.sym.ops import mentioned_sizes
from ..dialects.sym.size import Size, product, substitute, symbols_of
from .generics import factors, ops_behind, ranges_in
from .nests import Nest


def count_of(loops: Loops) -> Size:
    return product(extent for _, extent in loops)


def only_read(value: SSAValue, generic: LoopNestOp) -> ReadOp | None:
    """The read that a value is computed from, if there is just one."""
    reads = [op for op in ops_behind(value, generic) if isinstance(op, ReadOp)]
    return reads[0] if len(reads) == 1 else None


def sizes_in(ops: Iterable[Operation]) -> Iterator[Size]:
    return (size for op in ops for size in mentioned_sizes(op))


def split_nest(generic: LoopNestOp) -> Nest:
    """The generic's loops, with those split whose index is divided, as by a group's size."""
    sizes = sizes_in(generic.body.walk())
    return Nest.of(generic.loops, dict.fromkeys(sizes), ranges_in(generic)).split()


def loops_under(sizes: Iterable[Size], nest: Nest) -> frozenset[str]:
    """The symbols that these sizes vary along, in terms of `nest`."""
    return symbols_of(*(nest.ranges.simplify(substitute(size, nest.indices)) for size in sizes))


def loops_behind(value: SSAValue, generic: LoopNestOp, nest: Nest) -> frozenset[str]:
    """The symbols that a value varies along, in terms of `nest`."""
    return loops_under(sizes_in(ops_behind(value, generic)), nest)


def loops_of_attention(
    nest: Nest, of_score: frozenset[str], of_key: frozenset[str], of_value: frozenset[str]
) -> tuple[Loops, Loops, Loops]:
    """The batch, the queries and the features, from the loops that each part varies along."""
    only_of_query = of_score - of_key - of_value
    queries = tuple(loop for loop in nest.loops if loop[0] in only_of_query)
    features = tuple(loop for loop in nest.loops if loop[0] not in of_score)
    batch = tuple(loop for loop in nest.loops if loop not in queries + features)
    return batch, queries, features


@dataclass(frozen=True)
class Product:
    """`left` varies along `rows`, `right` along `columns`, and both may along `batch`."""

    reduce: ReduceOp
    left: SSAValue
    right: SSAValue
    batch: Loops
    rows: Loops
    columns: Loops

    @classmethod
    def of(cls, generic: LoopNestOp, reduce: ReduceOp, nest: Nest) -> Product:
        pair = factors(reduce)
        assert pair is not None
        left, right = pair
        of_left = loops_behind(left, generic, nest)
        of_right = loops_behind(right, generic, nest)
        rows = tuple(loop for loop in nest.loops if loop[0] not in of_right)
        columns = tuple(loop for loop in nest.loops if loop[0] in of_right - of_left)
        batch = tuple(loop for loop in nest.loops if loop[0] in of_right & of_left)
        return cls(reduce, left, right, batch, rows, columns)

    def transposed(self) -> Product:
        return Product(self.reduce, self.right, self.left, self.batch, self.columns, self.rows)


@dataclass(frozen=True)
class Attention:
    """`query` varies along `queries`, and the value along `features`. Both sizes are fixed."""

    attend: AttendOp
    reduce: ReduceOp
    query: SSAValue
    key: SSAValue
    batch: Loops
    queries: Loops
    features: Loops

    @classmethod
    def of(cls, generic: LoopNestOp, attend: AttendOp, nest: Nest) -> Attention | None:
        """None unless the score comes from one product, of a query and a key."""
        sums = [op for op in attend.body.walk() if isinstance(op, ReduceOp)]
        if len(sums) != 1:
            return None
        [dot] = sums
        pair = factors(dot)
        if pair is None or dot in ops_behind(attend.value, generic):
            return None

        def loops_of(value: SSAValue) -> frozenset[str]:
            return loops_behind(value, generic, nest)

        [position] = attend.symbols_inside()
        query, key = sorted(pair, key=lambda factor: position in loops_of(factor))
        if position in loops_of(query):
            return None
        batch, queries, features = loops_of_attention(
            nest, loops_of(attend.score), loops_of(key), loops_of(attend.value)
        )
        if not isinstance(count_of(features), int) or not isinstance(count_of(dot.loops), int):
            return None
        return cls(attend, dot, query, key, batch, queries, features)


def attend_in(generic: LoopNestOp) -> AttendOp | None:
    return next((op for op in generic.body.ops if isinstance(op, AttendOp)), None)
