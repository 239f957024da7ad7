"""What a schedule is: the decisions that turn one loop nest into loops, as an attribute.

`select` decides, and may estimate. `emit` only follows the fields. So whatever `check` accepts
gives the same values, and a user or a tuner may set any of them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self

from ..analysis.declined import Declined
from ..analysis.kernel_info import KernelInfo
from ..dialects.lin.ops import Loops
from ..dialects.lin.schedules import FieldValue, ScheduleAttr
from ..dialects.sym.size import Size
from ..errors import ModelError
from ..lowering.kernels_to_loops.body import Body


class IllegalScheduleError(ModelError):
    """The reason alone. The pass that meets it adds the schedule and the nodes."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise IllegalScheduleError(reason)


def require_loop(field: str, name: str | None, loops: Loops) -> None:
    """Require that a field names one of these loops, or none."""
    if name is not None and name not in dict(loops):
        choices = ", ".join(f"{other} < {extent}" for other, extent in loops) or "none"
        raise IllegalScheduleError(f"{field} names {name}, but the loops are {choices}")


class Schedule(ScheduleAttr):
    """A subclass has a `name` such as "cpu.vector", and a class attribute for each field.

    In its methods, `target` is the `Target` that runs the kernel.
    """

    # Whether `tile=false` passes it over for the general schedule.
    is_tile: ClassVar[bool] = False

    @classmethod
    def select(cls, kernel: KernelInfo, target: Any, given: Any) -> Self | Declined:
        """Fill in what `given`, one of this class, lacks. If it is None, decline unless it pays."""
        raise NotImplementedError

    def check(self, kernel: KernelInfo, target: Any) -> None:
        """`require` all that `emit` relies on. Every field is set."""
        raise NotImplementedError

    def tasks(self, kernel: KernelInfo) -> Size:
        """Into how many independent parts the work falls."""
        raise NotImplementedError

    def emit(self, body: Body, task: Size) -> None:
        """Build the loops of one task."""
        raise NotImplementedError

    def launched_tasks(self, kernel: KernelInfo) -> Size:
        """If these are fewer than `tasks`, each runs several of those."""
        return self.tasks(kernel)

    @classmethod
    def without_vectors(cls) -> Self | None:
        """What `vectorize=false` starts the selection from, if that matters to this schedule."""
        return None

    def choices(self, kernel: KernelInfo) -> Mapping[str, Iterable[FieldValue]]:
        """For some fields, the values that are worth trying. They need not be legal."""
        return {}

    def is_legal(self, kernel: KernelInfo, target: Any) -> bool:
        try:
            self.check(kernel, target)
        except IllegalScheduleError:
            return False
        return True

    def alternatives(self, kernel: KernelInfo, target: Any) -> Iterator[Self]:
        """The legal schedules that differ from this one in one field."""
        for name, values in self.choices(kernel).items():
            for value in values:
                other = self.changed(**{name: value})
                if other != self and other.is_legal(kernel, target):
                    yield other
