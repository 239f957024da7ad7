"""Races Stepwell against onnxruntime and OpenVINO, and writes the table and chart of the docs.

python benchmarks/race.py            # all of it, in about 25 minutes; prints the table
python benchmarks/race.py --write    # and updates docs/performance.md and docs/speed.svg
python benchmarks/race.py minilm     # some models only
"""

import argparse
import os
import re
import statistics
import sys
import tempfile
import time
from functools import partial
from html import escape
from pathlib import Path

import onnx
import stepwell
from models import fetch
from stepwell.api.peers import PEERS, first_line, import_peer
from stepwell.instruments.comparison import relative_error
from stepwell.instruments.machine import processor_name
from stepwell.instruments.timing import ROUNDS, time_in_rounds

DOCS = Path(__file__).parents[1] / "docs"
MODELS = [
    *("yolov5s", "ssd-mobilenetv2", "superpoint-lightglue", "resnet50", "mobilenetv2", "vit-base"),
    *("minilm", "gpt2", "whisper-tiny-encoder", "conv-ana-syn-512", "silero-vad"),
]
# Each column's threads, and whether the sizes stay open.
COLUMNS = {"1 thread": (1, False), "2 threads": (2, False), "2 threads, open sizes": (2, True)}
COLOURS = ["#3b6fb6", "#1f9688", "#d98324"]
# onnxruntime refuses it with fixed sizes.
ALWAYS_OPEN = {"silero-vad"}


def race(name: str, threads: int, is_open: bool, rounds: int) -> tuple[float, float]:
    """The faster peer's time over Stepwell's, and the seconds to a first result from nothing."""
    path, feeds = fetch(name)
    with tempfile.TemporaryDirectory() as folder:
        if not is_open and name not in ALWAYS_OPEN:
            path = with_fixed_sizes(path, feeds, Path(folder, "model.onnx"))
        os.environ["STEPWELL_CACHE"], start = folder, time.perf_counter()
        model = stepwell.compile(path, threads=threads)
        ours = list(model.run(feeds).values())
        first, engines = time.perf_counter() - start, {"stepwell": partial(model.run, feeds)}
        for peer, open_with in PEERS.items():
            try:
                run = partial(open_with(path, threads), feeds)
                error = max(map(relative_error, ours, run()))
            except Exception as failure:
                print(f"{name}: {peer} failed: {first_line(failure)[:80]}", file=sys.stderr)
                continue
            if peer == "onnxruntime" and error > 1e-4:
                sys.exit(f"{name}: the result is {error:.1e} off onnxruntime's")
            engines[peer] = run
        best = {key: min(time.rounds) for key, time in time_in_rounds(engines, rounds).items()}
    own = best.pop("stepwell")
    return min(best.values()) / own, first


def with_fixed_sizes(path: Path, feeds: dict, copy: Path) -> Path:
    model = onnx.load(path)
    for value in model.graph.input:
        shape = feeds[value.name].shape if value.name in feeds else ()
        for dim, size in zip(value.type.tensor_type.shape.dim, shape, strict=False):
            dim.dim_value = size
    onnx.save(model, copy)
    return copy


def table(ratios: dict[str, list[float]], firsts: dict[str, float]) -> str:
    means = [statistics.geometric_mean(column) for column in zip(*ratios.values(), strict=True)]
    rows = [["model", *COLUMNS, "seconds to compile and run once"], ["---"] * (len(COLUMNS) + 2)]
    rows += [
        [f"`{n}`", *(f"{r:.2f}" for r in row), f"{firsts[n]:.1f}"] for n, row in ratios.items()
    ]
    rows.append(["**geometric mean**", *(f"**{mean:.2f}**" for mean in means), ""])
    peers = (f"{name} {import_peer(name).__version__.partition('-')[0]}" for name in PEERS)
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"{lines}\n\nMeasured on {processor_name()}, against {' and '.join(peers)}.\n"


def chart(ratios: dict[str, list[float]]) -> str:
    left, top, step = 150, 34, 42
    unit, bottom = 500 / max(max(row) for row in ratios.values()), top + step * len(ratios)
    parts = [f'<rect width="700" height="{bottom + 26}" fill="white"/>']
    for n, (column, colour) in enumerate(zip(COLUMNS, COLOURS, strict=True)):
        parts.append(f'<rect x="{left + 110 * n}" y="10" width="11" height="11" fill="{colour}"/>')
        parts.append(f'<text x="{left + 110 * n + 16}" y="20">{column}</text>')
    for number, (name, row) in enumerate(ratios.items()):
        y = top + step * number
        parts.append(f'<text x="{left - 8}" y="{y + 21}" text-anchor="end">{escape(name)}</text>')
        for n, (ratio, colour) in enumerate(zip(row, COLOURS, strict=True)):
            width, at = round(ratio * unit), y + 11 * n
            parts.append(f'<rect x="{left}" y="{at}" width="{width}" height="10" fill="{colour}"/>')
            parts.append(
                f'<text x="{left + width + 4}" y="{at + 9}" font-size="10">{ratio:.2f}</text>'
            )
    even = round(left + unit)
    parts.append(f'<path d="M{even} {top - 4}V{bottom}" stroke="black" stroke-dasharray="3"/>')
    parts.append(f'<text x="{even}" y="{bottom + 16}" text-anchor="middle">the faster peer</text>')
    head = f'viewBox="0 0 700 {bottom + 26}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {head}>', *parts, "</svg>\n"])


def write_docs(ratios: dict[str, list[float]], firsts: dict[str, float]) -> None:
    page = DOCS / "performance.md"
    marked = r"(?s)(?<=<!-- race -->\n).*(?=<!-- /race -->)"
    page.write_text(re.sub(marked, lambda _: table(ratios, firsts), page.read_text()))
    (DOCS / "speed.svg").write_text(chart(ratios))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=MODELS, metavar="MODEL")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    ratios, firsts = {}, {}
    for name in arguments.names:
        results = [race(name, *column, arguments.rounds) for column in COLUMNS.values()]
        ratios[name], firsts[name] = [ratio for ratio, _ in results], results[1][1]
        print(name, *(f"{ratio:.2f}" for ratio in ratios[name]), file=sys.stderr)
    print(table(ratios, firsts))
    if arguments.write:
        write_docs(ratios, firsts)


if __name__ == "__main__":
    main()
