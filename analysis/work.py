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
        parent, varying = op.parent_op(), self._dependencies.of(op)
        if op.next_op is None and isinstance(parent, LoopNestOp):
            varying = varying.union(parent.symbols_inside())
        extents = {name: extent for name, extent in enclosing_loops(op) if name in varying}
        if isinstance(parent, WinogradOp):
            for index, tile in zip(map(str, parent.along.data), parent.tile.data, strict=True):
                extents[index] = ceil_div(extents.get(index, 1), tile)
        return substitute(product(extents.values()), self._first)


def _flops(op: Operation) -> int:
    parent = op.parent_op()
    if op.next_op is None:
        return 2 if isinstance(parent, AttendOp | WinogradOp) else int(isinstance(parent, ReduceOp))
    is_float = any(isinstance(type, builtin.AnyFloat) for type in op.result_types)
    is_product = (
        isinstance(parent, ReduceOp) and bool(factors(parent)) and op is parent.yielded.owner
    )
    is_arithmetic = op.dialect_name() in ("arith", "math") or isinstance(op, LogisticOp)
    return int(bool(op.operands) and is_arithmetic and (is_float or is_product))
