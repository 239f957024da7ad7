"""Opens the model and gathers the inputs, for the subcommands that run one."""

from __future__ import annotations

import argparse
import os
import sys
from typing import TYPE_CHECKING, Any

from ..api.progress import progress_line
from ..api.settings import Settings
from ..driver.options import ScheduleFile
from ..errors import InputError
from . import options

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ..runtime.model import Model
    from ..runtime.signature import ValueInfo

# The options that come too late for an artifact.
_SETTLED = {
    "outputs": "--output",
    "guard": "--guard",
    "fallback": "--fallback",
    "deny": "--deny",
    "schedules": "--schedules",
    "carry": "--carry",
    "precision": "--precision",
}


def add_arguments(
    parser: argparse.ArgumentParser, kinds: str = ".onnx, .mlir or .stepwell"
) -> None:
    parser.add_argument("model", help=f"an {kinds} file")
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME=FILE",
        help="one input, or one item of a sequence, as .npy, .pb or .json; "
        "a sole input needs no NAME=",
    )
    parser.add_argument("--inputs", metavar="FILE.npz", help="inputs by name")
    parser.add_argument("--seed", type=int, default=0, help="for random inputs (default: 0)")
    parser.add_argument("--threads", type=int, metavar="N", help="default: one for each core")
    parser.add_argument("--device", type=int, metavar="N", help="the GPU to run on (default: 0)")
    options.add_carry(parser)
    options.add_compiling(parser)


def open_model(arguments: argparse.Namespace, source: Any = None) -> Model:
    """Load or compile the model. `source` stands in for its file."""
    from ..runtime.artifact import is_artifact
    from ..runtime.model import load

    if source is None and is_artifact(arguments.model):
        for key, flag in _SETTLED.items():
            if getattr(arguments, key, None):
                raise InputError(f"{flag} needs the .onnx file, not an artifact")
        return load(arguments.model, arguments.threads, arguments.device)
    from ..api.compile import compile_with

    with progress_line() as progress:
        return compile_with(source or arguments.model, settings_of(arguments), progress)


def settings_of(arguments: argparse.Namespace) -> Settings:
    given = vars(arguments)
    return Settings(
        target=arguments.target,
        dims=dict(arguments.dim),
        shapes=dict(arguments.shape),
        threads=given.get("threads"),
        device=given.get("device"),
        disable=tuple(arguments.disable),
        outputs=given.get("outputs"),
        dump_dir=given.get("dump_dir"),
        fallback=given.get("fallback"),
        deny=tuple(given.get("deny", ())),
        schedules=ScheduleFile.read(arguments.schedules) if arguments.schedules else None,
        remarks=given.get("remarks", False),
        carry=options.carry_of(arguments),
        precision=arguments.precision or "float32",
    )


def gather_inputs(arguments: argparse.Namespace, inputs: Sequence[ValueInfo]) -> dict[str, Any]:
    """The inputs from the files that are named, or else random ones."""
    from ..instruments import arrays

    feeds = arrays.read_npz(arguments.inputs) if arguments.inputs else {}
    names = [info.name for info in inputs]
    feeds = arrays.gather_sequences(feeds, inputs)
    for text in arguments.input:
        name, path = _split_input(text, names)
        info = inputs[names.index(name)]
        value = arrays.read_input(path, info)
        feeds[name] = [*feeds.get(name, ()), value] if info.kind == "sequence" else value
    if names and not arguments.inputs and not arguments.input:
        sizes = dict(arguments.dim), dict(arguments.shape)
        feeds = arrays.random_inputs(inputs, *sizes, arguments.seed)
        made = ", ".join(f"{name} {arrays.describe(array)}" for name, array in feeds.items())
        print(
            f"no inputs given; using random ones (seed {arguments.seed}): {made}", file=sys.stderr
        )
    return arrays.restore_narrow_types(feeds, inputs)


def _split_input(text: str, names: list[str]) -> tuple[str, str]:
    """The name and the path. Both may hold "=", so the model's names and the files decide."""
    matches = sorted((name for name in names if text.startswith(f"{name}=")), key=len, reverse=True)
    readings = [(name, text[len(name) + 1 :]) for name in matches]
    bare = [(names[0], text)] if len(names) == 1 else []
    for name, path in [*readings, *bare]:
        if os.path.exists(path):  # noqa: PTH110 (`Path.exists` raises on a name that is too long)
            return name, path
    if readings:
        return readings[0]
    if bare and "=" not in text:
        return bare[0]
    if bare:
        raise InputError(
            f"--input {text} is no file, and names no input; the inputs are: {names[0]}"
        )
    raise InputError(f"--input {text} names no input; the inputs are: {', '.join(names) or 'none'}")
