"""Races single ops, small patterns and forests against onnxruntime.

python benchmarks/operators.py                 # all cases, in about three minutes
python benchmarks/operators.py conv --open     # those whose names match, with first sizes open
"""

import argparse
import re
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import onnx
import stepwell
from cases import forests, patterns, single
from stepwell.api.peers import PEERS, import_peer
from stepwell.instruments.comparison import relative_error
from stepwell.instruments.machine import processor_name
from stepwell.instruments.timing import time_in_rounds

GROUPS = {"single ops": single.CASES, "patterns": patterns.CASES, "forests": forests.CASES}
ROUNDS = 4
ROUND_SECONDS = 0.05
# onnxruntime's transforms and determinants are about this far from the exact ones.
TOLERANCE = 2e-3
SLOW = 0.9


def open_first_sizes(model: onnx.ModelProto) -> None:
    for value in model.graph.input:
        for dim in value.type.tensor_type.shape.dim[:1]:
            dim.dim_param = dim.dim_param or f"size_{dim.dim_value}"
    for value in model.graph.output:
        value.type.tensor_type.ClearField("shape")
    del model.graph.value_info[:]


def race(name: str, model: onnx.ModelProto, feeds: dict, threads: int) -> float:
    """onnxruntime's time over Stepwell's."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(model, path)
        ours = partial(stepwell.compile(path, threads=threads).run, feeds)
        theirs = partial(PEERS["onnxruntime"](path, threads), feeds)
    error = max(map(relative_error, ours().values(), theirs()))
    if error > TOLERANCE:
        sys.exit(f"{name}: the result is {error:.1e} off onnxruntime's")
    times = time_in_rounds({"ours": ours, "theirs": theirs}, ROUNDS, ROUND_SECONDS)
    return min(times["theirs"].rounds) / min(times["ours"].rounds)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("only", nargs="?", default="", help="a regular expression")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--open", action="store_true", help="leave the inputs' first sizes open")
    arguments = parser.parse_args()
    rows = ["| cases | number | geometric mean | under 0.9 |", "| --- | --- | --- | --- |"]
    for group, cases in GROUPS.items():
        ratios = {}
        for name in filter(re.compile(arguments.only).search, cases):
            model, feeds = cases[name]()
            if arguments.open:
                open_first_sizes(model)
            ratios[name] = race(name, model, feeds, arguments.threads)
            print(f"{ratios[name]:6.2f}  {name}", file=sys.stderr)
        if ratios:
            mean = statistics.geometric_mean(ratios.values())
            slow = ", ".join(f"`{name}` {x:.2f}" for name, x in ratios.items() if x < SLOW)
            rows.append(f"| {group} | {len(ratios)} | {mean:.2f} | {slow or 'none'} |")
    version = import_peer("onnxruntime").__version__
    print(*rows, f"\nMeasured on {processor_name()}, against onnxruntime {version}.", sep="\n")


if __name__ == "__main__":
    main()
