"""Brings IR text of an earlier version up to date, as it is read.

Text that names no version is of version 1, or is written by hand. It differs as follows.

- It names no level, and perhaps no target.
- `panel i1 by 16` on a sum stands for the generic's schedule.
- `matrix f16` on a sum says what the factors show anyway.
- A `lin.winograd` ends by yielding a product, whose first factor is the sample.
- The `ctrl` dialect is called `flow`, a name that IREE's tools take for their own dialect.
- A kernel's stack is a `memref.alloca`, which upstream MLIR allows only in ops that it knows.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, MemRefType, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from .ctrl import host_ops
from .kern import BufferType, KernelOp
from .levels import LEVEL_KEY, Level, level_of
from .lin.ops import GenericOp, LoopNestOp, YieldOp
from .lin.schedules import ScheduleAttr
from .lin.winograd import FilterOp, WinogradOp
from .locations import OpError
from .loop import AllocaOp
from .module import SIGNATURE_KEY, VERSION, VERSION_KEY, declare, functions, kernels
from .rewriting import erase, remove_dead_ops

# Strings and comments match too, so that nothing inside them is taken for a mark.
_MARKS = re.compile(
    r"""
    "(?:[^"\\\n]|\\.)*" | //[^\n]*
    | (?<=\]) \s* panel \s+ (?P<columns>\w+) \s+ by \s+ (?P<width>\d+)
    | (?<=\]) \s* matrix \s+ (?P<type>f16|bf16|tf32) \b
    | (?<![\w.%@$-]) flow \. (?P<control>bind|let|draw|yield|if|loop) \b
    """,
    re.VERBOSE,
)
# The vectors of a tile that was made for an unknown processor have at most this many lanes.
_MOST_LANES = 16


class Migration:
    """`text` is what the parser can read. Every character keeps its place, for error messages."""

    def __init__(self, text: str) -> None:
        self._panels: list[re.Match[str]] = []
        self.text = _MARKS.sub(self._rewrite, text)

    def _rewrite(self, match: re.Match[str]) -> str:
        if match["control"]:
            return f"ctrl.{match['control']}"
        if match["columns"]:
            self._panels.append(match)
        if match["columns"] or match["type"]:
            return re.sub(r"\S", " ", match[0])
        return match[0]

    def finish(
        self,
        module: ModuleOp,
        positions: dict[Operation, int],
        schedule_named: Callable[[str], type[ScheduleAttr]],
    ) -> None:
        """Update the module that was parsed from `text`, whose ops start at `positions`."""
        version = module.attributes.get(VERSION_KEY)
        if version is not None:
            if not isinstance(version, IntegerAttr) or not 1 <= version.value.data <= VERSION:
                reason = f"this Stepwell reads IR up to version {VERSION}, not {version}"
                raise OpError(module, f"{reason}; upgrade it")
        nests = [op for op in module.walk() if isinstance(op, LoopNestOp) and op in positions]
        for mark in self._panels:
            before = [op for op in nests if positions[op] < mark.start()]
            marked = before[-1] if before else module
            _add_schedule(marked, mark["columns"], int(mark["width"]), schedule_named)
        for kernel in kernels(module):
            _replace_allocas(kernel, positions)
        declare(module, level_of(module) if LEVEL_KEY in module.attributes else _level(module))


def _replace_allocas(kernel: KernelOp, positions: dict[Operation, int]) -> None:
    for old in list(kernel.walk()):
        if old.name == "memref.alloca" and not old.operands:
            new = AllocaOp.create(result_types=old.result_types, location=old.location)
            positions[new] = positions[old]
            Rewriter.replace_op(old, new)


def _add_schedule(
    marked: Operation, columns: str, width: int, schedule_named: Callable[[str], type[ScheduleAttr]]
) -> None:
    generic = marked.parent_op()
    if not isinstance(generic, GenericOp):
        raise OpError(marked, "only a sum directly inside a lin.generic can have a panel")
    if not width:
        raise OpError(marked, "a panel has at least one column")
    if isinstance(marked, WinogradOp):
        _name_the_factors(marked)
        generic.set_schedule(schedule_named("cpu.winograd").of(columns=columns, width=width))
        return
    schedule = schedule_named("cpu.register_tile").of(columns=columns, width=width)
    lanes = width & -width
    if lanes < min(width, _MOST_LANES):  # such as 24, which does not fill wider vectors
        schedule = schedule.filled(lanes=lanes)
    generic.set_schedule(schedule)


def _name_the_factors(op: WinogradOp) -> None:
    end = op.body.last_op
    if isinstance(end, YieldOp) and isinstance(end.value.owner, arith.MulfOp | arith.MuliOp):
        factors = [_unwidened(factor) for factor in end.value.owner.operands]
        erase(end)
        op.body.add_op(FilterOp.create(operands=factors))
        remove_dead_ops(op.body)


def _unwidened(value: SSAValue) -> SSAValue:
    return value.owner.input if isinstance(value.owner, arith.ExtSIOp) else value


def _level(module: ModuleOp) -> Level:
    """The level that the ops and the types show."""
    if any(kernel.tasks is not None for kernel in kernels(module)):
        return Level.LOOPS
    lowest = Level.KERNELS if kernels(module) else Level.ONNX
    return max([lowest, *map(_level_of_function, functions(module))])


def _level_of_function(function: FuncOp) -> Level:
    ops = list(host_ops(function.body.block))
    types = [*function.function_type.inputs, *(type for op in ops for type in op.result_types)]
    dialects = {op.dialect_name() for op in ops}
    if "onnx" in dialects:
        return Level.ONNX
    if SIGNATURE_KEY in function.attributes or any(isinstance(t, MemRefType) for t in types):
        return Level.LOOPS
    if any(isinstance(type, BufferType) for type in types):
        return Level.KERNELS
    return Level.ONNX if dialects <= {"sym", "func"} else Level.LINALG
