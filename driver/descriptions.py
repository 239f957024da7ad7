"""Describes kernels for traces and profiles, before scheduling hides what they do."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from ..analysis.kinds import kind_of
from ..analysis.work import Work
from ..dialects.kern import KernelOp, buffer_type
from ..dialects.lin.ops import LoopNestOp, ScheduledOp, WriteOp
from ..dialects.module import kernels
from ..dialects.sym.size import minimum
from ..runtime.artifact import UNKNOWN_KIND, Description


def describe_kernels(module: ModuleOp) -> dict[str, Description]:
    return {
        kernel.sym_name.data: _describe(kernel) for kernel in kernels(module) if not kernel.tasks
    }


def _describe(kernel: KernelOp) -> Description:
    nests = [op for op in kernel.body.ops if isinstance(op, ScheduledOp)]
    works = [Work(op) for op in kernel.body.ops if isinstance(op, LoopNestOp)]
    written = {op.source for op in kernel.walk() if isinstance(op, WriteOp)}
    reads: list[list[str]] = []
    writes: list[list[str]] = []
    moved = 0
    for buffer in kernel.body.args:
        type = buffer_type(buffer)
        side = writes if buffer in written else reads
        side.append([type.dtype.numpy_name, *map(str, type.shape)])
        accesses = sum(work.accesses.get(buffer, 0) for work in works)
        moved += minimum(accesses, type.count) * type.dtype.bytes
    flops = sum(work.flops for work in works)
    kind = kind_of(nests[0]) if nests else UNKNOWN_KIND
    return Description(list(kernel.symbols_inside()), reads, writes, str(flops), str(moved), kind)
