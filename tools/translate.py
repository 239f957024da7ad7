"""Translate IR at the loops level to LLVM IR, PTX, assembly or upstream MLIR."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from ..errors import Error
from ..files import read_text
from . import options

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

FORMATS = ("llvm", "ptx", "asm", "mlir")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default="-", help="default: stdin")
    parser.add_argument("--to", choices=FORMATS, default="llvm", help="default: llvm")
    options.add_text_output(parser)
    options.add_target(parser)
    options.add_plugins(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..dialects.locations import OpError
    from ..dialects.text import Source
    from ..driver.registry import ParsingContext, set_target

    name = "<stdin>" if arguments.file == "-" else arguments.file
    source = Source(read_text(arguments.file), name)
    module = source.parse(ParsingContext())
    if arguments.target != "cpu":
        set_target(module, arguments.target)
    try:
        options.write_text(translate(module, arguments.to), arguments.output)
    except OpError as error:
        raise source.explain(error) from None


def translate(module: ModuleOp, to: str) -> str:
    """With a GPU, `ptx` is its kernels, `asm` the host's code, and `llvm` a module for each."""
    from ..driver.llvm import generate
    from ..driver.machines import hosts_of, is_on_device
    from ..driver.registry import target_of
    from ..lowering.loops_to_mlir.module import mlir_module

    target = target_of(module)
    if to == "mlir":
        return mlir_module(module, target.processor)
    host = hosts_of(target)[0]
    on_device = [op for op in module.ops if is_on_device(op)]
    on_host = [op for op in module.ops if not is_on_device(op)]
    if to == "ptx":
        if target.host is target:
            raise Error("only IR for a GPU has PTX; lower it with --target cuda")
        return generate(target.translate(*on_device), target.processor, as_assembly=True).decode()
    if to == "asm":
        return generate(host.translate(*on_host), host.processor, as_assembly=True).decode()
    if not on_device:
        return host.translate(*on_host)
    return f"{target.translate(*on_device)}\n; -----\n\n{host.translate(*on_host)}"
