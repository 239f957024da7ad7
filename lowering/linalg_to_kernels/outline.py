"""Moves each generic into a kernel, and launches it from where it stood.

Needs buffers. A kernel knows nothing of its surroundings: its sizes are `n0, n1, ...`, and the
node names and error messages stay with the launch.

    lin.generic [i0 < batch] { ... %x[i0] ... lin.write %v, %y[i0] } loc("neg")

    kern.kernel @map0 [n0] (%in: !kern.buffer<[n0], f32>, %out: !kern.buffer<[n0], f32>) { ... }
    kern.launch @map0 [batch] reads(%x) writes(%y) loc("neg")
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, UnknownLoc, i64
from xdsl.ir import Block, SSAValue

from ...analysis.generics import free_symbols, tensors_used
from ...analysis.kinds import kind_of
from ...dialects.ctrl import host_ops
from ...dialects.kern import KernelOp, LaunchOp, buffer_type
from ...dialects.levels import Level
from ...dialects.lin.ops import AssertOp, GenericOp, LoopNestOp, WriteOp
from ...dialects.lin.routines import RoutineOp
from ...dialects.module import functions, kernels
from ...dialects.rewriting import clone, erase, insert_before, map_sizes, substitution
from ...dialects.sym.indexing import numbered
from ...dialects.sym.size import symbol, symbols_of
from ...passes.base import Machine, Pass


@dataclass(frozen=True)
class OutlineKernels(Pass):
    """Move each generic into a kernel of its own."""

    name = "outline-kernels"
    level = Level.KERNELS

    def run(self, module: ModuleOp, target: Machine) -> None:
        number = len(kernels(module))
        for function in functions(module):
            for generic in list(host_ops(function.body.block)):
                if isinstance(generic, GenericOp | RoutineOp) and not generic.results:
                    insert_before(function, _outline(generic, f"{kind_of(generic)}{number}"))
                    number += 1


def _outline(generic: LoopNestOp, name: str) -> KernelOp:
    changed = {op.source for op in generic.walk() if isinstance(op, WriteOp)}
    used = tensors_used(generic)
    read = [buffer for buffer in used if buffer not in changed]
    written = [buffer for buffer in used if buffer in changed]
    types = [buffer_type(buffer) for buffer in read + written]
    sizes = sorted(free_symbols(generic).union(*(symbols_of(*type.sizes()) for type in types)))
    parameters = numbered("n", len(sizes))
    rename = substitution(dict(zip(sizes, parameters, strict=True)))

    body = Block(arg_types=[map_sizes(type, rename) for type in types])
    for position, argument in enumerate(body.args):
        argument.name_hint = f"in{position}" if position < len(read) else "out"
    values: dict[SSAValue, SSAValue] = dict(zip(read + written, body.args, strict=True))
    body.add_op(clone(generic, values, rename))
    errors: list[str] = []
    for op in body.walk():
        op.location = UnknownLoc()
        if isinstance(op, AssertOp) and isinstance(op.message, StringAttr):
            errors.append(op.message.data)
            op.properties["message"] = IntegerAttr(len(errors) - 1, i64)

    launch = LaunchOp.of(name, tuple(map(symbol, sizes)), read, written, errors)
    insert_before(generic, launch).location = generic.location
    erase(generic)
    return KernelOp.of(name, list(map(str, parameters)), body)
