"""Run a model, and summarise its outputs."""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from . import options, session
from .table import printable

if TYPE_CHECKING:
    from ..runtime.artifact import Launch, Program
    from ..runtime.control import Observer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    session.add_arguments(parser)
    options.add_fallback(parser)
    parser.add_argument("-o", dest="output_file", metavar="FILE.npz", help="save the outputs")
    parser.add_argument(
        "--output",
        dest="outputs",
        action="append",
        metavar="NAME",
        help="fetch this tensor, or this node's results, in place of the model's outputs",
    )
    parser.add_argument("--trace", action="store_true", help="print each kernel before it starts")
    parser.add_argument(
        "--timeout",
        type=options.positive(float),
        metavar="SECONDS",
        help="stop the run after this long",
    )
    parser.add_argument("--guard", action="store_true", help="put guard pages round every buffer")


def run(arguments: argparse.Namespace) -> None:
    from ..instruments import arrays
    from ..runtime.control import RunOptions
    from ..runtime.guard import run_guarded

    options.refuse_to_overwrite(arguments.model, arguments.output_file)
    arguments.disable += ["plan-memory"] * arguments.guard
    model = session.open_model(arguments)
    feeds = session.gather_inputs(arguments, model.inputs)
    model = model.variant_for(feeds)
    observer = _tracer(model.artifact.program) if arguments.trace else None
    if arguments.guard:
        outputs = run_guarded(model.artifact, feeds)
    else:
        outputs = model.run_with(feeds, RunOptions(timeout=arguments.timeout, observer=observer))
    if arguments.output_file:
        arrays.write_npz(outputs, arguments.output_file)
    for name, array in outputs.items():
        print(f"{printable(name)}: {arrays.summarize(array)}")


def _tracer(program: Program) -> Observer:
    from ..instruments.launches import kind_of, work_of

    spent = [0.0]

    def trace(launch: Launch, arguments: Sequence[int], run: Callable[[], object]) -> None:
        nodes = printable(", ".join(launch.nodes))
        sizes = work_of(program, launch, arguments).sizes
        print(
            f"{spent[0] * 1e3:9.3f} ms  {kind_of(launch)} [{nodes}]  {sizes}",
            file=sys.stderr,
            flush=True,
        )
        start = time.perf_counter()
        run()
        spent[0] += time.perf_counter() - start

    return trace
