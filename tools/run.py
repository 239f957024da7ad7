"""Run a model, and summarise its outputs."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from ..errors import InputError
from . import options
from .progress import progress_line

if TYPE_CHECKING:
    from ..runtime.model import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an .onnx, .mlir or .stepwell file")
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME=FILE.npy",
        help="one input, or one item of a sequence; a model with a single input needs no NAME=",
    )
    parser.add_argument("--inputs", metavar="FILE.npz", help="inputs by name")
    parser.add_argument("-o", dest="output_file", metavar="FILE.npz", help="save the outputs")
    parser.add_argument("--seed", type=int, default=0, help="for random inputs (default: 0)")
    parser.add_argument("--threads", type=int, metavar="N", help="default: one for each core")
    parser.add_argument("--device", type=int, metavar="N", help="the GPU to run on (default: 0)")
    options.add_sizes(parser)
    options.add_target(parser)
    options.add_plugins(parser)


def run(arguments: argparse.Namespace) -> None:
    from . import arrays

    options.refuse_to_overwrite(arguments.model, arguments.output_file)
    feeds = arrays.read_npz(arguments.inputs) if arguments.inputs else {}
    model = _open(arguments)
    names = [info.name for info in model.inputs]
    feeds = arrays.gather_sequences(feeds, model.inputs)
    for text in arguments.input:
        name, path = _split_input(text, names)
        array = arrays.read_npy(path)
        is_sequence = model.inputs[names.index(name)].kind == "sequence"
        feeds[name] = [*feeds.get(name, ()), array] if is_sequence else array
    if names and not arguments.inputs and not arguments.input:
        sizes = dict(arguments.dim), dict(arguments.shape)
        feeds = arrays.random_inputs(model.inputs, *sizes, arguments.seed)
        made = ", ".join(f"{name} {arrays.describe(array)}" for name, array in feeds.items())
        print(
            f"no inputs given; using random ones (seed {arguments.seed}): {made}", file=sys.stderr
        )
    outputs = model.run(arrays.restore_narrow_types(feeds, model.inputs))
    if arguments.output_file:
        arrays.write_npz(outputs, arguments.output_file)
    for name, array in outputs.items():
        print(f"{name}: {arrays.summarize(array)}")


def _open(arguments: argparse.Namespace) -> Model:
    from ..runtime.artifact import is_artifact
    from ..runtime.model import load, thread_count

    threads = thread_count(arguments.threads)
    if is_artifact(arguments.model):
        return load(arguments.model, threads, arguments.device)
    with progress_line() as progress:
        from ..driver.compiler import compile_model

        sizes = dict(arguments.dim), dict(arguments.shape)
        return compile_model(
            arguments.model, arguments.target, *sizes, threads, arguments.device, (), progress
        )


def _split_input(text: str, names: list[str]) -> tuple[str, str]:
    """Both a name and a path may hold "=", so the model's names decide where to split."""
    if matches := [name for name in names if text.startswith(f"{name}=")]:
        name = max(matches, key=len)
        return name, text[len(name) + 1 :]
    if len(names) == 1 and "=" not in text:
        return names[0], text
    raise InputError(f"--input {text} names no input; the inputs are: {', '.join(names) or 'none'}")
