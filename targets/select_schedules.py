"""Completes and checks the schedule of each generic and routine in each kernel.

Needs kernels whose math and narrow types are expanded, since selection counts their ops. Leaves
every field set. With `tile=false` contractions take the general schedule, and with
`vectorize=false` that makes plain loops on a CPU.

    lin.generic [i0 < 128, i1 < 192] schedule #cpu.register_tile<columns = i1, width = 16> {

    lin.generic [i0 < 128, i1 < 192]
        schedule #cpu.register_tile<columns = i1, width = 16, lanes = 8, rows = 6, ...> {
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import VerifyException

from ..analysis.declined import Declined
from ..analysis.kernel_info import KernelInfo
from ..dialects.kern import KernelOp, buffer_type
from ..dialects.levels import Level
from ..dialects.lin.ops import ScheduledOp
from ..dialects.locations import OpError, describe_nodes
from ..dialects.module import kernels, nodes_behind
from ..dialects.sym.types import scalar_type, storage_type
from ..errors import ScheduleError
from ..passes.base import Pass
from .schedule import IllegalScheduleError, Schedule, require


class MisfitError(OpError, ScheduleError):
    """A schedule does not fit the kernel of these nodes."""

    def __init__(self, op: ScheduledOp, reason: str) -> None:
        self.nodes = next(iter(nodes_behind(op)), [])
        subject = f"#{op.schedule.name} does not fit" if op.schedule else "no schedule fits"
        place = describe_nodes(self.nodes) if self.nodes else f"this {op.name}"
        super().__init__(op, f"{subject} {place}: {reason}")


@contextmanager
def blaming_the_schedule(op: ScheduledOp) -> Iterator[None]:
    try:
        yield
    except (IllegalScheduleError, VerifyException) as error:
        raise MisfitError(op, str(error)) from None


@dataclass(frozen=True)
class SelectSchedules(Pass):
    """Fill in each kernel's schedule, and refuse one that is illegal."""

    name = "select-schedules"
    level = Level.KERNELS

    tile: bool = True
    vectorize: bool = True

    def run(self, module: ModuleOp, target: Any) -> None:
        for kernel in kernels(module):
            if kernel.tasks is None:
                self.select_all(kernel, target.for_kernel(kernel))

    def select_all(self, kernel: KernelOp, target: Any) -> list[tuple[KernelInfo, Schedule]]:
        selected: list[tuple[KernelInfo, Schedule]] = []
        for op in _loop_nests(kernel):
            info = KernelInfo(op, target.processor)
            with blaming_the_schedule(op):
                schedule = self._select(info, target)
                op.set_schedule(schedule)
                schedule.check(info, target)
            selected.append((info, schedule))
        return selected

    def _select(self, kernel: KernelInfo, target: Any) -> Schedule:
        given = kernel.generic.schedule
        if given is not None:
            names = ", ".join(f"#{kind.name}" for kind in target.schedules)
            require(type(given) in target.schedules, f"{target.full_name} has only {names}")
            assert isinstance(given, Schedule)
            if self.tile or not given.is_tile:
                return self._complete(kernel, target, given)
        reasons: list[str] = []
        for kind in target.schedules:
            if self.tile or not kind.is_tile:
                start = None if self.vectorize else kind.without_vectors()
                schedule = kind.select(kernel, target, start)
                if not isinstance(schedule, Declined):
                    return schedule
                reasons.append(f"for #{kind.name}, {schedule.reason}")
        raise IllegalScheduleError("; ".join(reasons))

    def _complete(self, kernel: KernelInfo, target: Any, given: Schedule) -> Schedule:
        schedule = given if given.is_complete else given.select(kernel, target, given)
        if isinstance(schedule, Declined):
            raise IllegalScheduleError(schedule.reason)
        return schedule


def _loop_nests(kernel: KernelOp) -> list[ScheduledOp]:
    for argument in kernel.body.args:
        dtype = buffer_type(argument).dtype
        if storage_type(dtype) != scalar_type(dtype):
            raise OpError(kernel, f"cannot schedule {dtype}; run expand-narrow-types first")
    nests = [op for op in kernel.body.ops if isinstance(op, ScheduledOp)]
    if len(nests) < len(kernel.body.ops):
        raise OpError(kernel, "a kernel holds only lin.generic and lin.routine")
    return nests
