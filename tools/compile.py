"""Compile a model to a .stepwell artifact, or print it at some level."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from ..api.progress import progress_line
from ..api.settings import Settings
from ..driver.options import Progress
from . import options, session
from .translate import FORMATS, translate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="an .onnx file, or an .mlir file at any level")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="default: the model's name with .stepwell, here; with --emit, stdout",
    )
    levels = ("onnx", "linalg", "kernels", "schedules", "loops", *FORMATS)
    parser.add_argument("--emit", choices=levels, help="print this level instead of compiling")
    parser.add_argument("--dump-dir", metavar="DIR", help="keep the IR after every pass there")
    parser.add_argument(
        "--remarks",
        action="store_true",
        help="say what was not fused, tiled or vectorised, and why",
    )
    options.add_general(parser)
    options.add_carry(parser)
    options.add_compiling(parser)


def run(arguments: argparse.Namespace) -> None:
    options.refuse_to_overwrite(arguments.model, arguments.output)
    if not arguments.remarks:
        _compile(arguments)
        return
    from ..passes.remarks import collecting_remarks

    with collecting_remarks() as remarks:
        _compile(arguments)
    is_stdout_taken = arguments.emit and arguments.output in (None, "-")
    stream = sys.stderr if is_stdout_taken else sys.stdout
    stream.writelines(f"{remark}\n" for remark in remarks)


def _compile(arguments: argparse.Namespace) -> None:
    from ..api.compile import compile_with

    settings = session.settings_of(arguments)
    if arguments.emit:
        with progress_line() as progress:
            text = _emit(arguments, settings, progress)
        options.write_text(text, arguments.output or "-")
        return
    output = arguments.output or f"{Path(arguments.model).stem}.stepwell"
    options.refuse_to_overwrite(arguments.model, output)
    with progress_line() as progress:
        compile_with(arguments.model, settings, progress).save(output, general=arguments.general)


def _emit(arguments: argparse.Namespace, settings: Settings, progress: Progress) -> str:
    from ..api.modules import explaining, is_text, open_with, read_source
    from ..dialects.levels import LEVELS_BY_NAME, Level
    from ..dialects.text import print_ir
    from ..driver.compiler import list_schedules, lower_to
    from ..frontend.bindings import Bindings
    from ..runtime.cuda.driver import name_chip

    target = name_chip(settings.target, None)
    bindings = Bindings(general=arguments.general)
    model = read_source(arguments.model) if is_text(arguments.model) else arguments.model
    module = open_with(model, replace(settings, target=target), bindings)
    level = LEVELS_BY_NAME.get(arguments.emit, Level.LOOPS)
    with explaining(model):
        if arguments.emit == "schedules":
            return list_schedules(module, progress, settings.options)
        lower_to(level, module, progress, settings.options)
        return translate(module, arguments.emit) if arguments.emit in FORMATS else print_ir(module)
