"""Times several functions against each other, on a machine that may be noisy."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

ROUNDS = 7
ROUND_SECONDS = 0.5
# Long enough for the last engine's threads to stop spinning.
PAUSE_SECONDS = 0.2


@dataclass(frozen=True)
class Timing:
    """The median seconds of a call in each round."""

    rounds: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)

    @property
    def spread(self) -> float:
        """From the fastest round to the slowest, as a fraction of the median."""
        return (max(self.rounds) - min(self.rounds)) / self.median


def time_in_rounds(
    functions: Mapping[str, Callable[[], object]],
    rounds: int = ROUNDS,
    seconds: float = ROUND_SECONDS,
) -> dict[str, Timing]:
    """The functions take turns, so that a slow spell of the machine hits them all."""
    timings = {name: Timing([]) for name in functions}
    for _ in range(rounds):
        for name, function in functions.items():
            if len(functions) > 1:
                time.sleep(min(PAUSE_SECONDS, seconds))
            timings[name].rounds.append(_median_seconds(function, seconds))
    return timings


def _median_seconds(function: Callable[[], object], seconds: float) -> float:
    function()  # warms the caches and wakes the threads
    times = list[float]()
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
