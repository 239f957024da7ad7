"""The schedule of a routine: scalar code, with its parallel loops shared among tasks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Self

from xdsl.ir import Operation

from ....analysis.declined import Declined
from ....analysis.kernel_info import KernelInfo
from ....analysis.products import count_of
from ....dialects.lin.routines import ForOp, RoutineOp
from ....dialects.lin.schedules import FieldValue, number
from ....dialects.sym.size import Size, ceil_div, estimate, minimum
from ....lowering.kernels_to_loops.body import Body
from ....passes.remarks import remark
from ....processors import Cpu
from ...base import Target
from ...schedule import require
from .. import cost_model
from .general import GeneralSchedule

_NO_ROUTINE = "it is no lin.routine"


class Routine(GeneralSchedule):
    """Sequential code as it is written."""

    name = "cpu.routine"

    share = number(1, 2**30, "the iterations of the parallel loops in a task")

    @classmethod
    def select(cls, kernel: KernelInfo, target: Target[Cpu], given: Self | None) -> Self | Declined:
        if not isinstance(kernel.generic, RoutineOp):
            return Declined(_NO_ROUTINE)
        remark(kernel.generic, "not vectorised", Declined("it is sequential code"))
        work = max(sum(map(_work, kernel.generic.body.ops)), 1)
        schedule = (given or cls.of()).with_reductions(kernel)
        return schedule.filled(share=max(cost_model.TASK_WORK // work, 1))

    def check(self, kernel: KernelInfo, target: Target[Cpu]) -> None:
        require(isinstance(kernel.generic, RoutineOp), _NO_ROUTINE)
        self.check_reductions(kernel)

    def choices(self, kernel: KernelInfo) -> Mapping[str, Iterable[FieldValue]]:
        return {"share": (1, 3, 64, 4096)}

    def tasks(self, kernel: KernelInfo) -> Size:
        return ceil_div(count_of(kernel.generic.loops), self.share)

    def emit(self, body: Body, task: Size) -> None:
        b = body.b
        routine = body.info.generic
        body = body.following(self.plan(body.info))
        first = task * self.share
        count = b.ranges.simplify(minimum(self.share, count_of(routine.loops) - first))
        b.repeat(
            count, lambda n: body.at(b.locate_in(first + n, routine.loops)).emit(routine.body.ops)
        )


def _work(op: Operation) -> int:
    if not isinstance(op, ForOp):
        return 1
    return estimate(count_of(op.loops)) * sum(map(_work, op.body.ops))
