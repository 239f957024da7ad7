"""Puts functions together into one LLVM module. The host function takes arrays of 64-bit words.

    i64 @stepwell_main(ptr %call, ptr %arguments, ptr %results)

It returns 0 on success. How a kernel is called is up to its target.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from ...processors import Processor
from ...runtime.abi import entry_point
from . import arithmetic, control, memory
from .host import HostWriter
from .writer import Writer, global_name

# Importing the modules of emitters registers them.
__all__ = ["Definition", "arithmetic", "control", "host_function", "llvm_module", "memory"]


@dataclass(frozen=True)
class Definition:
    """The text of a function, and the writer that knows what it refers to."""

    text: str
    writer: Writer


def llvm_module(definitions: Sequence[Definition], processor: Processor) -> str:
    defined = {global_name(definition.writer.name) for definition in definitions}
    declarations: dict[str, str] = {}
    for definition in definitions:
        declarations |= definition.writer.globals
    needed = "\n".join(text for name, text in declarations.items() if name not in defined)
    texts = [definition.text for definition in definitions]
    return "\n\n".join([f'target triple = "{processor.triple}"', *texts, needed]) + "\n"


def host_function(function: FuncOp, processor: Processor) -> Definition:
    name = entry_point(function.sym_name.data)
    writer = HostWriter(function, name, processor)
    writer.unpack(function.args)
    writer.ops(function.body.ops)
    header = f"i64 {global_name(name)}(ptr %call, ptr %arguments, ptr %results)"
    return Definition(writer.definition(header), writer)
