"""Sees a contraction as a batch of matrix products, and attention as two of them."""

from __future__ import annotations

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


def split_nest(generic: LoopNestOp) -> Nest:
    """The generic's loops, with those split whose index is divided, as by a group's size."""
    sizes = (size for op in generic.body.walk() for size in mentioned_sizes(op))
    return Nest.of(generic.loops, dict.fromkeys(sizes), ranges_in(generic)).split()


def loops_behind(value: SSAValue, generic: LoopNestOp, nest: Nest) -> frozenset[str]:
    """The symbols that a value varies along, in terms of `nest`."""
    ops: list[Operation] = ops_behind(value, generic)
    sizes = (size for op in ops for size in mentioned_sizes(op))
    return symbols_of(*(nest.ranges.simplify(substitute(size, nest.indices)) for size in sizes))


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
        left, right = (loops_behind(factor, generic, nest) for factor in pair)
        rows = tuple(loop for loop in nest.loops if loop[0] not in right)
        columns = tuple(loop for loop in nest.loops if loop[0] in right - left)
        batch = tuple(loop for loop in nest.loops if loop[0] in right & left)
        return cls(reduce, *pair, batch, rows, columns)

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
        reductions = [op for op in attend.body.walk() if isinstance(op, ReduceOp)]
        if len(reductions) != 1 or (pair := factors(reductions[0])) is None:
            return None
        [position] = attend.symbols_inside()
        query, key = sorted(pair, key=lambda f: position in loops_behind(f, generic, nest))
        of_query, of_key, of_value, of_score = (
            loops_behind(value, generic, nest) for value in (query, key, attend.value, attend.score)
        )
        features = tuple(loop for loop in nest.loops if loop[0] not in of_score)
        queries = tuple(loop for loop in nest.loops if loop[0] in of_score - of_key - of_value)
        batch = tuple(loop for loop in nest.loops if loop not in features + queries)
        fixed = all(isinstance(count_of(loops), int) for loops in (features, reductions[0].loops))
        if position in of_query or not fixed or reductions[0] in ops_behind(attend.value, generic):
            return None
        return cls(attend, reductions[0], query, key, batch, queries, features)


def attend_in(generic: LoopNestOp) -> AttendOp | None:
    return next((op for op in generic.body.ops if isinstance(op, AttendOp)), None)
