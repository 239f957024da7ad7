"""Translate IR at the loops level to LLVM IR or assembly."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from . import options

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

FORMATS = ("llvm", "asm")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default="-", help="default: stdin")
    parser.add_argument("--to", choices=FORMATS, default="llvm", help="default: llvm")
    options.add_text_output(parser)
    options.add_target(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..dialects.locations import OpError
    from ..dialects.module import set_target
    from ..dialects.text import Source, read_text

    source = Source(
        read_text(arguments.file), "<stdin>" if arguments.file == "-" else arguments.file
    )
    module = source.parse()
    if arguments.target != "cpu":
        set_target(module, arguments.target)
    try:
        options.write_text(translate(module, arguments.to), arguments.output)
    except OpError as error:
        raise source.explain(error) from None


def translate(module: ModuleOp, to: str) -> str:
    from ..dialects.module import target_of
    from ..driver.llvm import generate
    from ..lowering.llvm.module import emit_llvm

    target = target_of(module)
    text = emit_llvm(module.ops, target)
    return text if to == "llvm" else generate(text, target, as_assembly=True).decode()
