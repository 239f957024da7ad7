"""Searches for faster schedules, by timing them in the whole model.

A trial compiles the model with one change in each of its slow kernels, and profiles it in turns
with the best model so far. Algorithms and layouts are tried first, and then the other fields, one
at a time. At the end each winner must beat the default once more.
"""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest
from typing import Any

from ..analysis.kernel_info import KernelInfo
from ..api.artifacts import compile_variant, with_names_if_possible
from ..api.modules import open_with
from ..api.settings import Settings
from ..dialects.kern import KernelOp
from ..driver.compiler import selected_sites
from ..driver.options import Progress, ScheduleFile, no_progress
from ..driver.registry import target_of
from ..driver.schedule_files import Site, label_sites, line_kind
from ..errors import ScheduleError
from ..frontend.bindings import Bindings
from ..frontend.model_file import ModelFile
from ..runtime.model import CompiledModel
from ..targets.base import Target
from ..targets.schedule import Schedule
from .comparison import relative_error
from .profile import profile

# A kernel with a smaller share of the time is left alone.
LEAST_SHARE = 0.005
# What a change must gain in its trial, and at the end. Less is noise.
TRIAL_GAIN = 1.04
FINAL_GAIN = 1.02
# Each model is profiled so often in a trial, for so many seconds.
ROUNDS = 3
ROUND_SECONDS = 0.05
# Schedules only reorder sums, but rounding to a narrow type amplifies that.
FLOAT32_TOLERANCE = 1e-3
NARROW_TOLERANCE = 0.1
_NARROW_TYPES = {"float16", "bfloat16", "int8", "uint8", "int16"}
_FILE_NAME = "the tuned schedules"

Nodes = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class _Kernel:
    """One kernel, with the label and the nodes of each launch."""

    labels: Sequence[str]
    nodes: frozenset[Nodes]
    kind: str
    info: KernelInfo
    target: Target[Any]
    schedule: Schedule

    def seconds(self, times: Mapping[tuple[Nodes, str], float]) -> float:
        """With the other kernels of its nodes, since an algorithm may need copies."""
        return sum(seconds for (nodes, _), seconds in times.items() if nodes in self.nodes)


@dataclass(frozen=True)
class Winner:
    labels: Sequence[str]
    schedule: Schedule
    before: float
    after: float


@dataclass
class Tuning:
    """`rejected` counts the trials whose outputs differed from the default's."""

    text: str = ""
    winners: list[Winner] = field(default_factory=list)
    trials: int = 0
    rejected: int = 0
    before: float = 0
    after: float = 0


def tune(
    source: ModelFile,
    settings: Settings,
    inputs: Mapping[str, Any],
    seconds: float,
    progress: Progress = no_progress,
) -> Tuning:
    """No trial starts that would end after so many seconds."""
    return _Tuner(source, settings, inputs, seconds, progress).run()


class _Tuner:
    def __init__(
        self,
        source: ModelFile,
        settings: Settings,
        inputs: Mapping[str, Any],
        seconds: float,
        progress: Progress,
    ) -> None:
        self._start = time.monotonic()
        self._source = source
        self._settings = settings
        self._inputs = inputs
        self._seconds = seconds
        self._progress = progress
        self._result = Tuning()
        self._lines: dict[str, Schedule] = {}
        self._default = self._best = self._compile({})
        self._expected = list(self._default.run(inputs).values())
        self._trial_seconds = 0.0

    def run(self) -> Tuning:
        originals = self._slow_kernels()
        algorithms = {k: iter(k.target.algorithms(k.schedule, k.info)) for k in originals}
        self._search(algorithms, self._seconds / 3)
        kernels = self._slow_kernels() if self._lines else originals
        self._search({kernel: self._neighbours(kernel) for kernel in kernels}, self._seconds)
        self._confirm([*kernels, *originals])
        return self._result

    def _with(self, lines: Mapping[str, Schedule]) -> Settings:
        return replace(self._settings, schedules=ScheduleFile(_FILE_NAME, self._text(lines)))

    def _text(self, lines: Mapping[str, Schedule]) -> str:
        given = self._settings.schedules
        start = f"{given.text.rstrip()}\n" if given else ""
        return start + "".join(f"{label}: {schedule}\n" for label, schedule in lines.items())

    def _compile(self, lines: Mapping[str, Schedule]) -> CompiledModel:
        settings = self._with(lines) if lines else self._settings
        artifact = compile_variant(self._source, settings, Bindings())
        return CompiledModel(artifact, settings.threads, settings.device)

    def _slow_kernels(self) -> list[_Kernel]:
        """Those of the best model, the slowest first."""
        settings = self._with(self._lines)

        def listing(bindings: Bindings) -> list[_Kernel]:
            module = open_with(self._source, settings, bindings)
            return _kernels_of(selected_sites(module, settings.options), target_of(module))

        kernels, _ = with_names_if_possible(listing, self._source, settings, Bindings())
        [times] = self._measure(self._best)
        own = {k: sum(times.get((nodes, k.kind), 0) for nodes in k.nodes) for k in kernels}
        slow = [kernel for kernel in kernels if own[kernel] > LEAST_SHARE * sum(times.values())]
        return sorted(slow, key=own.__getitem__, reverse=True)

    def _neighbours(self, kernel: _Kernel) -> Iterator[Schedule]:
        """Each differs in one field from the kernel's best schedule at that time."""
        for name, value in _changes(kernel):
            changed = self._lines.get(kernel.labels[0], kernel.schedule)
            changed = changed.filled(**kernel.schedule.values).changed(**{name: value})
            if changed.is_legal(kernel.info, kernel.target):
                yield changed

    def _search(self, candidates: Mapping[_Kernel, Iterator[Schedule]], until: float) -> None:
        while self._elapsed() + 2 * self._trial_seconds < until:
            self._progress("trying schedules", int(self._elapsed()), math.ceil(self._seconds))
            changes: dict[_Kernel, Schedule] = {}
            for kernel, schedules in candidates.items():
                is_apart = all(kernel.nodes.isdisjoint(other.nodes) for other in changes)
                if is_apart and (schedule := next(schedules, None)):
                    changes[kernel] = schedule
            if not changes:
                return
            start = self._elapsed()
            self._try(changes)
            self._trial_seconds = self._elapsed() - start

    def _elapsed(self) -> float:
        return time.monotonic() - self._start

    def _try(self, changes: dict[_Kernel, Schedule]) -> None:
        model = self._compile_those_that_fit(changes)
        if model is None:
            return
        self._result.trials += 1
        if not self._is_right(model):
            self._result.rejected += 1
            return
        old, new = self._measure(self._best, model)
        winners = [k for k in changes if k.seconds(old) > TRIAL_GAIN * k.seconds(new)]
        if winners:
            self._lines |= _lines_of({kernel: changes[kernel] for kernel in winners})
            self._best = model if len(winners) == len(changes) else self._compile(self._lines)

    def _compile_those_that_fit(self, changes: dict[_Kernel, Schedule]) -> CompiledModel | None:
        """Whether an algorithm fits shows only as it is compiled. Drops those that do not."""
        while changes:
            lines = self._lines | _lines_of(changes)
            try:
                return self._compile(lines)
            except ScheduleError as error:
                text = self._text(lines).splitlines()
                blamed = [x for n, x in enumerate(text, 1) if f"{_FILE_NAME}:{n}:" in str(error)]
                misfits = [k for k in changes if any(map(partial(_is_line_of, k), blamed))]
                for kernel in misfits or list(changes):
                    del changes[kernel]
        return None

    def _is_right(self, model: CompiledModel) -> bool:
        descriptions = self._default.artifact.program.kernels.values()
        types = {buffer[0] for kernel in descriptions for buffer in kernel.writes}
        tolerance = NARROW_TOLERANCE if types & _NARROW_TYPES else FLOAT32_TOLERANCE
        errors = map(relative_error, model.run(self._inputs).values(), self._expected)
        return max(errors, default=0) <= tolerance

    def _measure(self, *models: CompiledModel) -> list[dict[tuple[Nodes, str], float]]:
        """For each model, the seconds by nodes and kind, in their best round."""
        times: list[dict[tuple[Nodes, str], float]] = [{} for _ in models]
        for _ in range(ROUNDS):
            for model, best in zip(models, times, strict=True):
                sums: defaultdict[tuple[Nodes, str], float] = defaultdict(float)
                for row in profile(model, self._inputs, ROUND_SECONDS).rows:
                    sums[tuple(row.nodes), line_kind(row.kind)] += row.seconds
                best.update((key, min(value, best.get(key, value))) for key, value in sums.items())
        return times

    def _confirm(self, kernels: Sequence[_Kernel]) -> None:
        """Keep the lines that beat the default again, if the model as a whole does."""
        result = self._result
        self._progress("checking the winners", math.ceil(self._seconds), math.ceil(self._seconds))
        old, new = self._measure(self._default, self._best)
        result.before = result.after = sum(old.values())
        kept: dict[str, Schedule] = {}
        is_better = self._lines and sum(new.values()) < result.before and self._is_right(self._best)
        for kernel in kernels if is_better else ():
            labels = [x for x in kernel.labels if x in self._lines and x not in kept]
            before, after = kernel.seconds(old), kernel.seconds(new)
            if labels and before > FINAL_GAIN * after:
                kept |= {label: self._lines[label] for label in labels}
                result.winners.append(Winner(labels, self._lines[labels[0]], before, after))
        improved = {nodes for k in kernels if k.labels[0] in kept for nodes in k.nodes}
        result.after += sum(seconds for (nodes, _), seconds in new.items() if nodes in improved)
        result.after -= sum(seconds for (nodes, _), seconds in old.items() if nodes in improved)
        result.text = self._text(kept)


def _kernels_of(sites: Sequence[Site], target: Target[Any]) -> list[_Kernel]:
    launches: defaultdict[Any, list[tuple[str, Site]]] = defaultdict(list)
    for label, site in zip(label_sites(sites), sites, strict=True):
        launches[site.op].append((label, site))
    kernels: list[_Kernel] = []
    for op, its_launches in launches.items():
        labels, its_sites = zip(*its_launches, strict=True)
        kernel = op.parent_op()
        assert isinstance(kernel, KernelOp) and isinstance(op.schedule, Schedule)
        machine = target.for_kernel(kernel)
        nodes = frozenset(site.nodes for site in its_sites)
        info = KernelInfo(op, machine.processor)
        kernels.append(_Kernel(labels, nodes, its_sites[0].kind, info, machine, op.schedule))
    return kernels


def _changes(kernel: _Kernel) -> list[tuple[str, Any]]:
    """The fields take turns, and each starts with the values that are nearest to its own."""
    own = kernel.schedule.values
    by_field: list[list[tuple[str, Any]]] = []
    for name, values in kernel.schedule.choices(kernel.info).items():
        others = [value for value in values if value != own[name]]
        by_field.append([(name, x) for x in sorted(others, key=partial(_distance, own[name]))])
    return [change for turn in zip_longest(*by_field) for change in turn if change]


def _distance(first: object, second: object) -> float:
    if isinstance(first, int) and isinstance(second, int):
        return abs(math.log((first + 1) / (second + 1)))
    return 0


def _lines_of(changes: Mapping[_Kernel, Schedule]) -> dict[str, Schedule]:
    return {label: schedule for kernel, schedule in changes.items() for label in kernel.labels}


def _is_line_of(kernel: _Kernel, line: str) -> bool:
    return any(line.startswith(f"{label}:") for label in kernel.labels)
