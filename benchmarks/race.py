"""Races Stepwell against onnxruntime on models of the zoo, and prints a Markdown table.

python benchmarks/race.py yolov5s minilm --threads 2
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime
import stepwell

ZOO = Path(os.environ.get("STEPWELL_ZOO") or "~/.cache/stepwell-zoo").expanduser()
ROUND_SECONDS = 0.5


def median_seconds(run: Callable[[], object]) -> float:
    time.sleep(0.2)  # lets the other engine's threads stop spinning
    run()
    times, end = [], time.perf_counter() + ROUND_SECONDS
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def race(name: str, threads: int, rounds: int) -> str:
    script = Path(__file__).parent / "zoo" / "zoo.py"
    subprocess.run(
        [sys.executable, script, "get", name, "--dir", ZOO], check=True, stdout=sys.stderr
    )
    path, feeds = ZOO / name / "model.onnx", dict(np.load(ZOO / name / "case0.npz"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    session = onnxruntime.InferenceSession(path, options)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["STEPWELL_CACHE"], start = cache, time.perf_counter()
        model = stepwell.compile(path, threads=threads)
        model.run(feeds)
        first = time.perf_counter() - start
    engines = (lambda: model.run(feeds)), (lambda: session.run(None, feeds))
    ours, theirs = np.min([list(map(median_seconds, engines)) for _ in range(rounds)], axis=0)
    return f"| `{name}` | {theirs / ours:.2f} | {ours * 1e3:.3g} | {first:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description="Race Stepwell against onnxruntime.")
    parser.add_argument("names", nargs="+", metavar="MODEL")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    print("| model | ratio | ms | s to first result |\n| --- | --- | --- | --- |")
    for name in arguments.names:
        print(race(name, arguments.threads, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
