"""Compile a model to a C library."""

import argparse
from pathlib import Path

from ..api.progress import progress_line
from ..errors import InputError
from . import options, session


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an .onnx file, or an .mlir file at any level")
    parser.add_argument("-o", "--output", metavar="DIR", required=True, help="the folder to fill")
    parser.add_argument(
        "--name", help="what the C functions and the files are called (default: the model's name)"
    )
    options.add_general(parser)
    options.add_carry(parser)
    options.add_compiling(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..interop.c.export import export, library_name

    name = library_name(arguments.model, arguments.name)
    folder = Path(arguments.output)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; -o takes a folder")
    with progress_line() as progress:
        settings = session.settings_of(arguments)
        lines = export(arguments.model, folder, name, settings, progress, arguments.general)
    print("\n".join(lines))
