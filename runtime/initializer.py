"""Runs `@init` so that little but its results is ever in memory.

A source is read just before the first launch that needs it, and dropped after the last. Until then
its address is 0, so the launch's argument is an offset into it. A result is allocated in its place.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from ctypes import CFUNCTYPE, c_int64
from dataclasses import dataclass

import numpy as np

from .artifact import Program
from .control import PLAIN_RUN
from .executable import Executable, address_of

_ALLOCATE = CFUNCTYPE(c_int64, c_int64, c_int64)
_LAUNCH = CFUNCTYPE(c_int64, *[c_int64] * 5)


@dataclass(frozen=True)
class InitPlan:
    """What is known of `@init` before it runs. Sources are numbered as its table of constants is.

    `reads` has, for each launch, the source behind each argument that has one. The other sources
    are in memory throughout. `allocations` has the results by the number of their `allocate` call.
    """

    program: Program
    source_count: int
    reads: Sequence[Mapping[int, int]]
    allocations: Mapping[int, int]


class Initializer(Executable):
    """`read` gives the bytes of a source."""

    def __init__(self, plan: InitPlan, read: Callable[[int], np.ndarray], threads: int) -> None:
        self._plan = plan
        self._read = read
        self._last_launches = {
            source: launch for launch, reads in enumerate(plan.reads) for source in reads.values()
        }
        sources = range(plan.source_count)
        self._resident = {n: read(n) for n in sources if n not in self._last_launches}
        addresses = [address_of(self._resident[n]) if n in self._resident else 0 for n in sources]
        super().__init__(plan.program, addresses, threads)

    def compute(self, places: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
        """The results by their numbers. One that could be computed in its place is that array."""
        context = self._new_context()
        native_allocate = _ALLOCATE(self._native.table.allocate)
        native_launch = _LAUNCH(self._native.table.launch)
        placed: dict[int, np.ndarray] = {}
        allocation_count = 0

        def allocate(size: int) -> int:
            nonlocal allocation_count
            result = self._plan.allocations.get(allocation_count)
            allocation_count += 1
            if result is None or result not in places or len(places[result]) != size:
                return native_allocate(context.address, size)
            placed[result] = places[result]
            return address_of(places[result])

        def launch(kernel: int, arguments: int, tasks: int, number: int) -> int:
            if context.call.stopped:
                return 0
            reads = self._plan.reads[number]
            for position, source in reads.items():
                if source not in self._resident:
                    self._resident[source] = self._read(source)
                argument = c_int64.from_address(arguments + 8 * position)
                argument.value += address_of(self._resident[source])
            status = native_launch(context.address, kernel, arguments, tasks, number)
            for source in set(reads.values()):
                if self._last_launches[source] == number:
                    del self._resident[source]
            return status

        _, sizes = self._bind({})
        words = self._call(context, (), sizes, PLAIN_RUN, {"allocate": allocate, "launch": launch})
        # Only the other results are blocks, which must be freed.
        others = [number for number in range(len(self.outputs)) if number not in placed]
        self.outputs = [self.outputs[number] for number in others]
        return placed | dict(zip(others, self._results(words, ()), strict=True))
