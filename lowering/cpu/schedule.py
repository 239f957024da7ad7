"""Turns the generics of each kernel into loops over vectors, divided into tasks.

Needs kernels whose math and narrow types are expanded. Leaves `scf`, `arith`, `vector` and `loop`
ops on flat memrefs. With `tile=false` contractions take the general schedule, and with
`vectorize=false` that makes plain loops.

    kern.kernel @k [n0] (%in: !kern.buffer<[n0], f32>, %out: ...) { lin.generic [i0 < n0] ... }

    kern.kernel @k [n0] (%in: memref<?xf32>, %out: ..., %n0: index, %task: index) tasks ... {
      scf.for ... { vector.load ... vector.store ... }
      loop.return %status
    }
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import i64
from xdsl.ir import Block

from ...dialects import loop
from ...dialects.kern import KernelOp, buffer_type
from ...dialects.lin.ops import AssertOp, GenericOp
from ...dialects.lin.routines import RoutineOp
from ...dialects.locations import OpError
from ...dialects.rewriting import erase, insert_before
from ...dialects.sym.size import Size
from ...dialects.sym.types import scalar_type, storage_type
from ...passes.base import KernelPass
from ...target import Target
from ..loop_builder import INDEX, LoopBuilder, memory_of
from .body import Body
from .generic_info import GenericInfo
from .routine_schedule import RoutineSchedule
from .tile_schedule import TileSchedule, marked_contraction
from .vector_schedule import VectorSchedule


@dataclass(frozen=True)
class ScheduleKernels(KernelPass):
    """Tile, vectorise and divide each kernel into tasks."""

    name = "schedule-kernels"

    tile: bool = True
    vectorize: bool = True

    def rewrite(self, kernel: KernelOp, target: Target) -> None:
        for argument in kernel.body.args:
            dtype = buffer_type(argument).dtype
            if storage_type(dtype) != scalar_type(dtype):
                raise OpError(kernel, f"cannot schedule {dtype}; run expand-narrow-types first")
        block, sizes = scheduled_block(kernel), kernel.symbols_inside()
        b, buffers = LoopBuilder(block), len(kernel.body.args)
        for name, value in zip(sizes, block.args[buffers:], strict=False):
            b.define(name, value)
        task, status = b.bind(block.args[-1]), None
        if any(isinstance(op, AssertOp) for op in kernel.walk()):
            status = b.stack(i64, 1)
            b.store(b.zero(i64), status, 0)

        nests = [op for op in kernel.body.ops if isinstance(op, GenericOp | RoutineOp)]
        if len(nests) < len(kernel.body.ops):
            raise OpError(kernel, "a kernel holds only lin.generic and lin.routine")
        tasks: Size = 0
        for generic in nests:
            info = GenericInfo(generic, target.lanes if self.vectorize else 1)
            schedule = self._choose(info, target)
            memory = dict(zip(kernel.body.args, block.args, strict=False))
            body = Body(b, info, status, {**memory}, info.ranges)
            if len(nests) == 1:
                schedule.emit(body, b.let(task, schedule.tasks))
            else:
                with b.when(b.compare("ult", task - tasks, schedule.tasks)):
                    schedule.emit(body, b.let(task - tasks, schedule.tasks))
            tasks += schedule.tasks
        block.add_op(loop.ReturnOp.create(operands=[b.load(status, 0) if status else b.zero(i64)]))
        insert_before(kernel, KernelOp.of(kernel.sym_name.data, sizes, block, tasks))
        erase(kernel)

    def _choose(
        self, info: GenericInfo, target: Target
    ) -> TileSchedule | VectorSchedule | RoutineSchedule:
        if isinstance(info.generic, RoutineOp):
            return RoutineSchedule(info)
        reduce = marked_contraction(info) if self.tile else None
        return TileSchedule(info, reduce, target) if reduce else VectorSchedule(info)


def scheduled_block(kernel: KernelOp) -> Block:
    """An empty body with the arguments that the kernel has once it is scheduled."""
    memories = [
        memory_of(storage_type(buffer_type(argument).dtype)) for argument in kernel.body.args
    ]
    block = Block(arg_types=[*memories, *[INDEX] * (len(kernel.parameters) + 1)])
    hints = [
        *(argument.name_hint for argument in kernel.body.args),
        *kernel.symbols_inside(),
        "task",
    ]
    for argument, hint in zip(block.args, hints, strict=True):
        argument.name_hint = hint
    return block
