"""The schedule of a routine: its own loops as tasks, and its independent loops in vectors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Self

from xdsl.ir import Operation

from ....analysis.declined import Declined
from ....analysis.kernel_info import KernelInfo
from ....analysis.products import count_of
from ....dialects.lin.ops import IndexOp, LoopNestOp, ReduceOp
from ....dialects.lin.routines import ExitOp, ForOp, RoutineOp, VariableOp
from ....dialects.lin.schedules import FieldValue, number
from ....dialects.sym.size import Size, ceil_div, estimate, minimum, symbols_of
from ....lowering.kernels_to_loops.body import Body, ReductionPlan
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
        if not _loops_for_vectors(kernel):
            remark(kernel.generic, "not vectorised", Declined("it is sequential code"))
        work = max(sum(map(_work, kernel.generic.body.ops)), 1)
        schedule = (given or cls.of()).with_reductions(kernel)
        return schedule.filled(share=max(cost_model.TASK_WORK // work, 1))

    def check(self, kernel: KernelInfo, target: Target[Cpu]) -> None:
        require(isinstance(kernel.generic, RoutineOp), _NO_ROUTINE)
        self.check_reductions(kernel)

    def choices(self, kernel: KernelInfo) -> Mapping[str, Iterable[FieldValue]]:
        return {"share": (1, 3, 64, 4096), "lanes": (1, 4, 8, 16, 32)}

    def plan(self, kernel: KernelInfo) -> ReductionPlan:
        plan = super().plan(kernel)
        loops = _loops_for_vectors(kernel) if self.lanes > 1 else []
        names = {op: op.loops[0][0] for op in loops}
        return replace(plan, vector_loops={**plan.vector_loops, **names})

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


def _loops_for_vectors(kernel: KernelInfo) -> list[ForOp]:
    """The innermost independent loops, where all lanes take the same path through the body."""
    loops = [op for op in kernel.generic.walk() if isinstance(op, ForOp) and op.independent]
    return [op for op in loops if not any(_diverges(inner, op) for inner in op.body.walk())]


def _diverges(op: Operation, loop: ForOp) -> bool:
    if isinstance(op, ExitOp) or (isinstance(op, ForOp) and (op.condition or op.independent)):
        return True
    if not isinstance(op, LoopNestOp):
        return False
    # A variable may differ from lane to lane, but dependencies are not traced through one.
    inside = list(loop.body.walk())
    has_variables = any(isinstance(inner, VariableOp) for inner in inside)
    if has_variables and isinstance(op, ReduceOp):
        return True
    from_data = [inner.loop[0] for inner in inside if isinstance(inner, IndexOp)]
    return not symbols_of(count_of(op.loops)).isdisjoint([*loop.symbols_inside(), *from_data])


def _work(op: Operation) -> int:
    if not isinstance(op, ForOp):
        return 1
    return estimate(count_of(op.loops)) * sum(map(_work, op.body.ops))
