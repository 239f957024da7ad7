"""Times each kernel of a run. The code is the same: only the runtime's table is swapped."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..runtime.artifact import Launch
from ..runtime.control import RunOptions
from ..runtime.model import Model, require_compiled
from .launches import work_of

MIN_RUNS = 3
MAX_RUNS = 200


@dataclass
class Row:
    """One launch of the host function, with all its repetitions in a loop."""

    kind: str
    nodes: Sequence[str]
    sizes: str
    calls: int = 0
    flops: int = 0
    bytes: int = 0
    seconds: float = 0
    plain_tiles: int = 0  # of a Winograd convolution, which its guard did not let it filter

    @property
    def label(self) -> str:
        return self.nodes[0] if self.nodes else "(copy)"

    def rate(self, amount: int) -> float:
        """In billions per second."""
        return amount / max(self.seconds, 1e-9) / 1e9


@dataclass(frozen=True)
class Event:
    row: Row
    start: float
    seconds: float


@dataclass
class Profile:
    """A row's time is its median over the runs. The events are those of the median run."""

    runs: int
    rows: list[Row] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)

    @cached_property
    def seconds(self) -> float:
        return sum(row.seconds for row in self.rows)

    def share(self, seconds: float) -> float:
        return seconds / max(self.seconds, 1e-12)


_Sample = tuple[Launch, Sequence[int], float, float, int]


def profile(model: Model, inputs: Mapping[str, Any], seconds: float = 1.0) -> Profile:
    model = require_compiled(model.variant_for(inputs))
    runs = list[list[_Sample]]()
    model.run(inputs)

    def observe(launch: Launch, arguments: Sequence[int], run: Callable[[], int | None]) -> None:
        start = time.perf_counter()
        plain_tiles = run() or 0
        runs[-1].append((launch, arguments, start, time.perf_counter() - start, plain_tiles))

    end = time.perf_counter() + seconds
    while len(runs) < MIN_RUNS or (time.perf_counter() < end and len(runs) < MAX_RUNS):
        runs.append([])
        model.run_with(inputs, RunOptions(observer=observe))
    typical = sorted(runs, key=lambda run: sum(sample[3] for sample in run))[len(runs) // 2]

    rows: dict[int, Row] = {}
    result = Profile(len(runs))
    for launch, arguments, start, duration, plain_tiles in typical:
        work = work_of(model.artifact.program, launch, arguments)
        row = rows.setdefault(id(launch), Row(work.kind, launch.nodes, work.sizes))
        row.calls += 1
        row.flops += work.flops
        row.bytes += work.bytes
        row.plain_tiles += plain_tiles
        result.events.append(Event(row, start - typical[0][2], duration))
    totals = {key: [0.0] * len(runs) for key in rows}
    for number, run in enumerate(runs):
        for launch, _, _, duration, _ in run:
            totals.get(id(launch), [0.0] * len(runs))[number] += duration
    for key, row in rows.items():
        row.seconds = statistics.median(totals[key])
    result.rows = list(rows.values())
    return result
