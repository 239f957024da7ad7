"""Races unmodified libraries on onnxruntime against the same after `replace_onnxruntime()`.

python benchmarks/libraries.py [NAME...]      # it needs `pip install '.[libraries]'`
"""

import argparse
import logging
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from workloads import WORKLOADS

FOLDER = Path(os.environ.get("STEPWELL_ZOO") or "~/.cache/stepwell-zoo").expanduser() / "libraries"
ROUNDS = 5
ROUND_SECONDS = 0.5

_work: Callable[[], Any]


class Worker(ProcessPoolExecutor):
    """A process that has one workload open on one engine."""

    def __init__(self) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        super().__init__(1, get_context("spawn"))

    def __call__(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.submit(function, *arguments).result()


class RefuseFallback(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        raise AssertionError(record.getMessage())


def start(name: str, engine: str) -> Any:
    """Open a workload, and return its result. "alone" is Stepwell without onnxruntime."""
    global _work
    folder = FOLDER / name.partition(":")[0]
    if engine != "onnxruntime":
        import stepwell

        if engine == "alone":
            sys.modules["onnxruntime"] = None
        stepwell.replace_onnxruntime()
        logging.getLogger("stepwell").addHandler(RefuseFallback())
    elif not (folder / "ready").exists():
        folder.mkdir(parents=True, exist_ok=True)
        WORKLOADS[name].prepare(folder)
        (folder / "ready").touch()
    _work = WORKLOADS[name].open(folder)
    return _work()


def median_seconds() -> float:
    time.sleep(0.2)  # lets the other engine's threads stop spinning
    times: list[float] = []
    while sum(times) < ROUND_SECONDS:
        begin = time.perf_counter()
        _work()
        times.append(time.perf_counter() - begin)
    return statistics.median(times)


def race(name: str) -> tuple[float, float]:
    """The best round of onnxruntime and of Stepwell. They take turns."""
    with Worker() as theirs, Worker() as ours:
        theirs(start, name, "onnxruntime")
        ours(start, name, "stepwell")
        rounds = [(theirs(median_seconds), ours(median_seconds)) for _ in range(ROUNDS)]
    return tuple(map(min, zip(*rounds, strict=True)))


def main() -> None:
    from stepwell.api.peers import import_peer
    from stepwell.instruments.machine import processor_name

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=WORKLOADS, metavar="NAME")
    for name in parser.parse_args().names:
        theirs, ours = race(name)
        print(
            f"| {name} | {1e3 * theirs:.1f} | {1e3 * ours:.1f} | {theirs / ours:.2f} |", flush=True
        )
    version = import_peer("onnxruntime").__version__
    print(f"\nMeasured on {processor_name()}, against onnxruntime {version}.")


if __name__ == "__main__":
    main()
