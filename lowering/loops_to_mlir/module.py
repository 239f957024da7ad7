"""Writes a module's kernels as functions of upstream MLIR. The host's functions are left out.

    kern.kernel @k [n0] (%x: memref<?xf32>, %n0: index, %task: index) tasks (n0 + 63)/64 { ... }

    func.func @k(%x: memref<?xf32>, %n0: index, %task: index, %scratch: memref<...xi8>) -> i64
    func.func @k.tasks(%n0: index) -> index

`@k.tasks` gives the number of tasks, and `@k` runs one and returns its status. A kernel on the GPU
is a `gpu.func`, and its block's number is the task's. It takes `%status: memref<1xi64>` last, where
it leaves the greatest status of its tasks.
"""

from __future__ import annotations

from collections.abc import Sequence
from textwrap import indent

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    IndexType,
    IntegerAttr,
    ModuleOp,
    i32,
    i64,
)
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Attribute, Block, BuiltinAttribute, SSAValue

from ...analysis.generics import constant_number
from ...dialects import loop
from ...dialects.kern import Grid, KernelOp
from ...dialects.levels import Level, level_of
from ...dialects.locations import OpError
from ...dialects.module import kernels
from ...processors import Gpu, Processor
from ..kernels_to_loops.loop_builder import LoopBuilder
from . import arithmetic, gpu
from .memory import SCRATCH, SCRATCH_TYPE, buffers_with_origins, find_origin, view_type
from .writer import MlirWriter

# Importing the modules of emitters registers them.
__all__ = ["arithmetic", "gpu", "mlir_module"]

_STATUS = "%status"
_STATUS_TYPE = "memref<1xi64>"


def mlir_module(module: ModuleOp, processor: Processor) -> str:
    if level_of(module) is not Level.LOOPS:
        reason = f"cannot translate IR at the {level_of(module)} level; run kernels-to-loops first"
        raise OpError(module, reason)
    on_host: list[str] = []
    on_device: list[str] = []
    for kernel in kernels(module):
        grid = kernel.grid
        if grid is None or not isinstance(kernel.body.last_op, loop.ReturnOp):
            raise OpError(kernel, "cannot translate this kernel; run kernels-to-loops first")
        if not kernel.on_device:
            on_host.append(_cpu_function(kernel, processor))
        elif isinstance(processor, Gpu):
            on_device.append(_gpu_function(kernel, grid, processor))
        else:
            raise OpError(kernel, f"this kernel is not scheduled for {processor.cpu}")
        on_host.append(_count_function(kernel, grid, processor))
    if not on_device:
        return _enclose("module", on_host) + "\n"
    device = _enclose(f'gpu.module @device [#nvvm.target<chip = "{processor.cpu}">]', on_device)
    return _enclose("module attributes {gpu.container_module}", [device, *on_host]) + "\n"


def _enclose(header: str, parts: Sequence[str]) -> str:
    body = indent("\n\n".join(parts), "  ")
    return f"{header} {{\n{body}\n}}"


def _cpu_function(kernel: KernelOp, processor: Processor) -> str:
    *ops, end = kernel.body.ops
    views = buffers_with_origins(kernel)
    w = MlirWriter(processor)
    w.print_string("func.func ")
    w.print_symbol_name(kernel.sym_name)
    _write_arguments(w, kernel.body.args, views, f"{SCRATCH}: {SCRATCH_TYPE}")
    w.print_string(" -> i64")
    w.print_op_attributes(_builtin_attributes(kernel), print_keyword=True)
    with w.body():
        for view in views:
            find_origin(w, view)
        w.ops(ops)
        w.do(f"func.return {w[end.operands[0]]} : i64")
    return w.text()


def _gpu_function(kernel: KernelOp, grid: Grid, processor: Gpu) -> str:
    *arguments, task = kernel.body.args
    *ops, end = kernel.body.ops
    views = buffers_with_origins(kernel)
    w = MlirWriter(processor, grid.shared_bytes)
    w.print_string("gpu.func ")
    w.print_symbol_name(kernel.sym_name)
    _write_arguments(w, arguments, views, f"{_STATUS}: {_STATUS_TYPE}")
    w.print_string(" kernel")
    launch = {
        "known_block_size": DenseArrayBase.from_list(i32, [grid.threads, 1, 1]),
        "stepwell.shared_bytes": IntegerAttr(grid.shared_bytes, i64),
    }
    w.print_op_attributes(_builtin_attributes(kernel) | launch, print_keyword=True)
    with w.body():
        w.define(task, w.let("gpu.block_id x"))
        for view in views:
            find_origin(w, view)
        w.ops(ops)
        if constant_number(end.operands[0]) != 0:
            _report(w, w[end.operands[0]])
        w.do("gpu.return")
    return w.text()


def _report(w: MlirWriter, status: str) -> None:
    has_failed = w.let(f"arith.cmpi ne, {status}, {w.constant(0, 'i64')} : i64")
    w.do(f"scf.if {has_failed}")
    with w.body():
        word = f"{_STATUS}[{w.constant(0)}]"
        w.let(f"memref.atomic_rmw maxu {status}, {word} : (i64, {_STATUS_TYPE}) -> i64")


def _count_function(kernel: KernelOp, grid: Grid, processor: Processor) -> str:
    names = kernel.symbols_inside()
    block = Block(arg_types=[IndexType()] * len(names))
    b = LoopBuilder(block)
    for name, argument in zip(names, block.args, strict=True):
        argument.name_hint = name
        b.define(name, argument)
    block.add_op(ReturnOp(b.size(grid.tasks)))
    w = MlirWriter(processor)
    w.print_string("func.func ")
    w.print_symbol_name(f"{kernel.sym_name.data}.tasks")
    _write_arguments(w, block.args, ())
    w.print_string(" -> index")
    with w.body():
        w.ops(block.ops)
    return w.text()


def _write_arguments(
    w: MlirWriter, arguments: Sequence[SSAValue], views: Sequence[SSAValue], *more: str
) -> None:
    def write(argument: SSAValue | str) -> None:
        if isinstance(argument, str):
            w.print_string(argument)
        else:
            w.print_ssa_value(argument)
            w.print_string(f": {view_type(argument) if argument in views else argument.type}")

    with w.in_parens():
        w.print_list([*arguments, *more], write)


def _builtin_attributes(kernel: KernelOp) -> dict[str, Attribute]:
    """A value of another dialect would keep upstream from reading the text."""
    return {name: value for name, value in kernel.attributes.items() if _is_builtin(value)}


def _is_builtin(attribute: Attribute) -> bool:
    if isinstance(attribute, ArrayAttr):
        return all(map(_is_builtin, attribute.data))
    if isinstance(attribute, DictionaryAttr):
        return all(map(_is_builtin, attribute.data.values()))
    return isinstance(attribute, BuiltinAttribute)
