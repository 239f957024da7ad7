"""Counts the arithmetic and the accesses of a loop nest."""

from __future__ import annotations

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue

from ..dialects.lin.attention import AttendOp
from ..dialects.lin.float_ops import LogisticOp
from ..dialects.lin.ops import AccessOp, LoopNestOp, ReduceOp, enclosing_loops
from ..dialects.lin.winograd import WinogradOp
from ..dialects.sym.size import Size, ceil_div, product, substitute
from .generics import Dependencies, factors, ranges_in


class Work:
    """Nothing counts twice for a loop that it does not vary along. An elementary function counts as
    one operation, and so does each term of a reduction."""

    def __init__(self, nest: LoopNestOp) -> None:
        self._dependencies = Dependencies(nest)
        self._first: dict[str, Size] = dict.fromkeys(ranges_in(nest).extents, 0)
        self.flops: Size = 0
        self.accesses: dict[SSAValue, Size] = {}
        for op in nest.body.walk():
            if isinstance(op, AccessOp):
                self.accesses[op.source] = self.accesses.get(op.source, 0) + self._executions(op)
            elif each := _flops(op):
                self.flops += each * self._executions(op)

    def _executions(self, op: Operation) -> Size:
        parent = op.parent_op()
        varying = self._dependencies.of(op)
        if op.next_op is None and isinstance(parent, LoopNestOp):
            varying = varying.union(parent.symbols_inside())
        extents = {name: extent for name, extent in enclosing_loops(op) if name in varying}
        if isinstance(parent, WinogradOp):
            for index, tile in zip(map(str, parent.along.data), parent.tile.data, strict=True):
                extents[index] = ceil_div(extents.get(index, 1), tile)
        return substitute(product(extents.values()), self._first)


def _flops(op: Operation) -> int:
    parent = op.parent_op()
    if op.next_op is None:  # the terminator stands for what its loop does with a term
        if isinstance(parent, AttendOp | WinogradOp):
            return 2
        return 1 if isinstance(parent, ReduceOp) else 0
    is_arithmetic = op.dialect_name() in ("arith", "math") or isinstance(op, LogisticOp)
    if not is_arithmetic or not op.operands:
        return 0
    if any(isinstance(type, builtin.AnyFloat) for type in op.result_types):
        return 1
    is_term = isinstance(parent, ReduceOp) and factors(parent) and op is parent.yielded.owner
    return 1 if is_term else 0
