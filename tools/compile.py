"""Compile a model to a .stepwell artifact, or print it at some level."""

import argparse
from pathlib import Path

from . import options
from .progress import progress_line
from .translate import FORMATS, translate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an .onnx file, or an .mlir file at any level")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="default: the model's name with .stepwell, here; with --emit, stdout",
    )
    levels = ("onnx", "linalg", "kernels", "loops", *FORMATS)
    parser.add_argument("--emit", choices=levels, help="print this level instead of compiling")
    options.add_sizes(parser)
    options.add_target(parser)
    options.add_plugins(parser)


def run(arguments: argparse.Namespace) -> None:
    options.refuse_to_overwrite(arguments.model, arguments.output)
    with progress_line() as progress:
        from ..dialects.text import print_ir
        from ..driver.compiler import build, lower_to, open_module
        from ..runtime.artifact import write_artifact
        from ..runtime.cuda.driver import name_chip

        sizes = dict(arguments.dim), dict(arguments.shape)
        target = name_chip(arguments.target, None)
        module, emit = open_module(arguments.model, target, *sizes), arguments.emit
        if not emit:
            output = arguments.output or f"{Path(arguments.model).stem}.stepwell"
            write_artifact(build(module, progress), output)
            return
        lower_to("loops" if emit in FORMATS else emit, module, progress)
        text = translate(module, emit) if emit in FORMATS else print_ir(module)
    options.write_text(text, arguments.output or "-")
