"""The schedule of a routine: scalar code, with its parallel loops shared among tasks."""

from __future__ import annotations

from xdsl.ir import Operation

from ...dialects.lin.routines import ForOp
from ...dialects.sym.indexing import delinearize
from ...dialects.sym.size import Size, ceil_div, estimate, minimum, product
from ..body import Body
from ..generic_info import GenericInfo
from .vector_schedule import TASK_WORK


class RoutineSchedule:
    def __init__(self, info: GenericInfo) -> None:
        self._routine = info.generic
        self._extents = [extent for _, extent in self._routine.loops]
        self._share = max(1, TASK_WORK // max(1, sum(map(_work, self._routine.body.ops))))
        self.tasks = ceil_div(product(self._extents), self._share)

    def emit(self, body: Body, task: Size) -> None:
        b, first = body.b, task * self._share

        def run(number: Size) -> None:
            position = zip(delinearize(first + number, self._extents), self._extents, strict=True)
            indices = [b.let(*index) for index in position]
            inner = body.at(dict(zip(self._routine.symbols_inside(), indices, strict=True)))
            inner.emit(self._routine.body.ops)

        b.repeat(b.ranges.simplify(minimum(self._share, product(self._extents) - first)), run)


def _work(op: Operation) -> int:
    if not isinstance(op, ForOp):
        return 1
    return estimate(product(extent for _, extent in op.loops)) * sum(map(_work, op.body.ops))
