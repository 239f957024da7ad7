"""Time other schedules on this machine, and write the winners for --schedules."""

from __future__ import annotations

import argparse
from dataclasses import replace

from ..api.progress import progress_line
from ..errors import InputError
from . import options, session
from .table import format_table, printable

SHOWN_WINNERS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    session.add_arguments(parser, ".onnx")
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="the schedule file")
    parser.add_argument(
        "--seconds", type=options.positive(float), default=120.0, help="to search (default: 120)"
    )


def run(arguments: argparse.Namespace) -> None:
    from ..api.modules import is_text
    from ..frontend.model_file import ModelFile
    from ..instruments.tune import tune
    from ..runtime.artifact import is_artifact
    from ..runtime.cuda.driver import name_chip

    if is_artifact(arguments.model) or is_text(arguments.model):
        raise InputError(f"tuning needs the .onnx file, not {arguments.model}")
    options.refuse_to_overwrite(arguments.model, arguments.output)
    options.require_writable(arguments.output)
    settings = session.settings_of(arguments)
    settings = replace(settings, target=name_chip(settings.target, settings.device))
    feeds = session.gather_inputs(arguments, session.open_model(arguments).inputs)
    with progress_line() as progress:
        result = tune(ModelFile.open(arguments.model), settings, feeds, arguments.seconds, progress)
    options.write_text(result.text, arguments.output)
    if arguments.output == "-":
        return
    winners = sorted(result.winners, key=lambda winner: winner.after - winner.before)
    rows = [
        [printable(w.labels[0], 60), str(len(w.labels)), *map(_milliseconds, (w.before, w.after))]
        for w in winners[:SHOWN_WINNERS]
    ]
    if rows:
        print(format_table(["kernel", "launches", "default ms", "tuned ms"], rows, "<>>>"))
    if result.rejected:
        print(f"{result.rejected} trials were dropped, since their outputs differed")
    times = f"{_milliseconds(result.before)} ms to {_milliseconds(result.after)} ms"
    outcome = f"{len(winners)} kernels gain, from {times} in all" if winners else "no kernel gains"
    print(f"{arguments.output}: after {result.trials} trials, {outcome}")


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.4g}"
