"""Time a model, alone or against other engines."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..api.peers import PEERS, first_line, import_peer
from ..errors import InputError
from ..instruments.timing import ROUND_SECONDS, ROUNDS, time_in_rounds
from . import options, session
from .table import format_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    session.add_arguments(parser)
    options.add_fallback(parser)
    parser.add_argument(
        "--against", type=_peers, default=[], metavar="PEERS", help=f"from {','.join(PEERS)}"
    )
    parser.add_argument(
        "--rounds", type=options.positive(int), default=ROUNDS, help=f"default: {ROUNDS}"
    )
    parser.add_argument(
        "--seconds",
        type=options.positive(float),
        default=ROUND_SECONDS,
        help=f"for each engine in each round (default: {ROUND_SECONDS})",
    )


def _peers(text: str) -> list[str]:
    names = list(dict.fromkeys(name.strip().lower() for name in text.split(",") if name.strip()))
    if not names or not set(names) <= PEERS.keys():
        raise argparse.ArgumentTypeError(f"expected some of {','.join(PEERS)}, not {text!r}")
    return names


def _is_onnx(path: str) -> bool:
    from ..runtime.artifact import is_artifact

    return not is_artifact(path) and Path(path).suffix != ".mlir"


def run(arguments: argparse.Namespace) -> None:
    from ..instruments.comparison import relative_error
    from ..runtime.model import thread_count

    if arguments.against and not _is_onnx(arguments.model):
        raise InputError(f"other engines cannot run {arguments.model}; give the .onnx file")
    for name in arguments.against:
        import_peer(name)
    model = session.open_model(arguments)
    threads = thread_count(arguments.threads)
    feeds = session.gather_inputs(arguments, model.inputs)
    ours = list(model.run(feeds).values())
    engines: dict[str, Callable[[], object]] = {"stepwell": partial(model.run, feeds)}
    errors = {"stepwell": ""}
    for name in arguments.against:
        try:
            runner = PEERS[name](arguments.model, threads, arguments.target.startswith("cuda"))
            errors[name] = f"{max(map(relative_error, ours, runner(feeds)), default=0):.1e}"
            engines[name] = partial(runner, feeds)
        except Exception as error:
            print(f"{name} cannot run the model: {first_line(error)}", file=sys.stderr)
    times = time_in_rounds(engines, arguments.rounds, arguments.seconds)
    rows = [
        [
            name,
            f"{time.median * 1e3:.4g}",
            f"{time.spread:.0%}",
            f"{time.median / times['stepwell'].median:.2f}",
            errors[name],
        ]
        for name, time in times.items()
    ]
    print(format_table(["engine", "median ms", "spread", "ratio", "difference"], rows, "<>>>>"))
    print(f"threads: {threads}, rounds: {arguments.rounds}. A ratio is a time over Stepwell's.")
