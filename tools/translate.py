"""Translate IR at the loops level to LLVM IR, PTX or assembly."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from ..errors import Error
from ..target import hosts_of
from . import options

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

FORMATS = ("llvm", "ptx", "asm")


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
    """With a GPU, `ptx` is its kernels, `asm` the host's code, and `llvm` a module for each."""
    from ..dialects.module import target_of
    from ..driver.llvm import generate
    from ..lowering.llvm.module import emit_llvm

    target = target_of(module)
    if to == "ptx" and not target.gpu:
        raise Error("only IR for a GPU has PTX; lower it with --target cuda")
    on_gpu = [op for op in module.ops if getattr(op, "gpu", None)]
    host = hosts_of(target)[0], [op for op in module.ops if op not in on_gpu]
    parts = {"ptx": [(target, on_gpu)], "asm": [host]}.get(
        to, [(target, on_gpu)] * bool(on_gpu) + [host]
    )
    texts = ((emit_llvm(ops, machine), machine) for machine, ops in parts)
    return "\n; -----\n\n".join(
        text if to == "llvm" else generate(text, machine, as_assembly=True).decode()
        for text, machine in texts
    )
