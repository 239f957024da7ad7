"""Turns the generics of each kernel into loops, divided into tasks.

Needs kernels whose math and narrow types are expanded. Leaves `scf`, `arith`, `vector`, `loop` and
`simt` ops on flat memrefs. `cpu/` and `gpu/` have the schedules. With `tile=false` contractions
take the general one, and with `vectorize=false` that makes plain loops on a CPU.

    kern.kernel @k [n0] (%in: !kern.buffer<[n0], f32>, %out: ...) { lin.generic [i0 < n0] ... }

    kern.kernel @k [n0] (%in: memref<?xf32>, %out: ..., %n0: index, %task: index) tasks ... {
      scf.for ... { vector.load ... vector.store ... }
      loop.return %status
    }
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from xdsl.dialects.builtin import i8, i64
from xdsl.ir import Block, SSAValue

from ..dialects import loop
from ..dialects.kern import KernelOp, buffer_type
from ..dialects.lin.ops import AssertOp, GenericOp
from ..dialects.lin.products import Attention, attend_in
from ..dialects.lin.routines import RoutineOp
from ..dialects.lin.winograd import winograd_in
from ..dialects.locations import OpError
from ..dialects.rewriting import erase, insert_before
from ..dialects.sym.size import Size, ceil_div, estimate, maximum, minimum, product
from ..dialects.sym.types import scalar_type, storage_type
from ..passes.base import KernelPass
from ..target import Target
from .body import Body
from .cpu import attention_schedule as cpu_attention
from .cpu.routine_schedule import RoutineSchedule
from .cpu.tile_schedule import TileSchedule, marked_contraction
from .cpu.vector_schedule import VectorSchedule
from .cpu.winograd_schedule import WinogradSchedule
from .generic_info import GenericInfo
from .gpu import attention_schedule as gpu_attention
from .gpu.builder import BlockOfThreads
from .gpu.matrix_schedule import MatrixSchedule, tiled_product
from .gpu.thread_schedule import ThreadSchedule
from .loop_builder import INDEX, LoopBuilder, memory_of

# Scalar ops in a task that multiplies in registers: about five microseconds.
MIN_PRODUCT_WORK = 1 << 20


class Schedule(Protocol):
    tasks: Size

    def emit(self, body: Body, task: Size) -> None: ...


@dataclass(frozen=True)
class ScheduleKernels(KernelPass):
    """Tile and vectorise each kernel, and divide it into tasks or blocks."""

    name = "schedule-kernels"

    tile: bool = True
    vectorize: bool = True

    def rewrite(self, kernel: KernelOp, target: Target) -> None:
        nests = _loop_nests(kernel)
        block, buffers = scheduled_block(kernel), len(kernel.body.args)
        misaligned = [block.args[estimate(n)] for n in kernel.misaligned_buffers]
        b = BlockOfThreads(block, misaligned) if target.gpu else LoopBuilder(block)
        for name, value in zip(kernel.symbols_inside(), block.args[buffers:], strict=False):
            b.define(name, value)
        task, status = b.bind(block.args[-1]), None
        if any(isinstance(op, AssertOp) for op in kernel.walk()):
            status = b.stack(i64, 1)
            b.store(b.zero(i64), status, 0)

        in_vectors = self.vectorize and not target.gpu
        infos = [GenericInfo(nest, _lanes(nest, target) if in_vectors else 1) for nest in nests]
        schedules = [self._choose(info, target) for info in infos]
        tasks = maximum(_worthwhile(schedules[0], infos[0]), int(len(nests) > 1)) if nests else 0
        memory: dict[SSAValue, SSAValue] = dict(zip(kernel.body.args, block.args, strict=False))
        for info, schedule in zip(infos, schedules, strict=True):
            _emit_share(schedule, Body(b, info, status, {**memory}, info.ranges), task, tasks)
        block.add_op(loop.ReturnOp.create(operands=[b.load(status, 0) if status else b.zero(i64)]))
        threads = (b.threads, b.shared_bytes) if isinstance(b, BlockOfThreads) else ()
        insert_before(kernel, kernel.scheduled(block, (tasks, *threads)))
        erase(kernel)

    def _choose(self, info: GenericInfo, target: Target) -> Schedule:
        generic = info.generic
        if isinstance(generic, RoutineOp):
            return RoutineSchedule(info)
        if attend := attend_in(generic):
            found = Attention.of(generic, attend, info.nest(generic))
            if not found or not found.queries or not found.features:
                raise OpError(attend, "only the forms that fuse-attention makes can be scheduled")
            schedules = gpu_attention if target.gpu else cpu_attention
            return schedules.AttentionSchedule(info, found, target)
        if winograd := winograd_in(generic):
            return WinogradSchedule(info, winograd, target.host)
        if target.gpu:
            found = tiled_product(info) if self.tile else None
            return (
                MatrixSchedule(info, found, target.gpu)
                if found
                else ThreadSchedule(info, target.gpu)
            )
        reduce = marked_contraction(info) if self.tile else None
        return TileSchedule(info, reduce, target) if reduce else VectorSchedule(info)


def _lanes(nest: GenericOp | RoutineOp, target: Target) -> int:
    """A body that has only bytes fills a vector with them."""
    types = {type for op in nest.walk() for type in op.result_types}
    return target.vector_bytes if types == {i8} else target.lanes


def _worthwhile(schedule: Schedule, info: GenericInfo) -> Size:
    """The tasks to launch. A product of few terms would not repay waking another core."""
    if not isinstance(schedule, TileSchedule | WinogradSchedule | cpu_attention.AttentionSchedule):
        return schedule.tasks
    work = estimate(sum(map(info.work, info.generic.body.ops)))
    elements = product(extent for _, extent in info.generic.loops)
    return minimum(schedule.tasks, elements // max(MIN_PRODUCT_WORK // max(work, 1), 1) + 1)


def _emit_share(schedule: Schedule, body: Body, task: Size, tasks: Size) -> None:
    """Spreads a schedule's tasks evenly over the kernel's, so that halos stay near their image."""
    b = body.b
    if schedule.tasks == 0:
        return
    if schedule.tasks == tasks:
        schedule.emit(body, b.let(task, tasks))
        return
    own, all = b.let(schedule.tasks), b.let(tasks)
    first, end = (b.let(ceil_div(number * own, all)) for number in (task, task + 1))
    with b.when(b.compare("ult", first, end)):
        b.repeat(end - first, lambda n: schedule.emit(body, b.let(first + n, schedule.tasks)))


def _loop_nests(kernel: KernelOp) -> list[GenericOp | RoutineOp]:
    for argument in kernel.body.args:
        dtype = buffer_type(argument).dtype
        if storage_type(dtype) != scalar_type(dtype):
            raise OpError(kernel, f"cannot schedule {dtype}; run expand-narrow-types first")
    nests = [op for op in kernel.body.ops if isinstance(op, GenericOp | RoutineOp)]
    if len(nests) < len(kernel.body.ops):
        raise OpError(kernel, "a kernel holds only lin.generic and lin.routine")
    if kernel.gpu and [type(nest) for nest in nests] != [GenericOp]:
        raise OpError(kernel, "a kernel on the GPU holds exactly one lin.generic")
    return nests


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
