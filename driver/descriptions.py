"""Describes kernels for traces and profiles, before scheduling hides what they do."""

from __future__ import annotations

from xdsl.dialects import builtin
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from ..dialects.kern import KernelOp, buffer_type
from ..dialects.lin.analysis import Dependencies, factors
from ..dialects.lin.attention import AttendOp
from ..dialects.lin.ops import AccessOp, LoopNestOp, ReduceOp, WriteOp, enclosing_loops
from ..dialects.lin.winograd import WinogradOp
from ..dialects.module import kernels
from ..dialects.sym.size import Size, ceil_div, minimum, product, substitute, symbols_of
from ..runtime.artifact import Description


def describe_kernels(module: ModuleOp) -> dict[str, Description]:
    return {
        kernel.sym_name.data: _describe(kernel) for kernel in kernels(module) if not kernel.tasks
    }


def _describe(kernel: KernelOp) -> Description:
    flops: Size = 0
    touched: dict[SSAValue, Size] = dict.fromkeys(kernel.body.args, 0)
    for nest in (op for op in kernel.body.ops if isinstance(op, LoopNestOp)):
        dependencies = Dependencies(nest)
        for op in nest.body.walk():
            if isinstance(op, AccessOp) and op.source in touched:
                touched[op.source] += _executions(op, dependencies)
            elif each := _flops(op):
                flops += each * _executions(op, dependencies)
    types = {buffer: buffer_type(buffer) for buffer in touched}
    moved = sum(minimum(touched[b], type.count) * type.dtype.bytes for b, type in types.items())
    written = {op.source for op in kernel.walk() if isinstance(op, WriteOp)}
    reads, writes = (
        [
            [type.dtype.numpy_name, *map(str, type.shape)]
            for b, type in types.items()
            if (b in written) == w
        ]
        for w in (False, True)
    )
    return Description(list(kernel.symbols_inside()), reads, writes, str(flops), str(moved))


def _flops(op: Operation) -> int:
    """An elementary function counts as one, and so does each term of a reduction."""
    if op.next_op is None and isinstance(parent := op.parent_op(), LoopNestOp):
        return 2 if isinstance(parent, AttendOp) else int(isinstance(parent, ReduceOp | WinogradOp))
    is_float = any(isinstance(type, builtin.AnyFloat) for type in op.result_types)
    is_product = isinstance(parent := op.parent_op(), ReduceOp) and bool(factors(parent))
    is_arithmetic = op.dialect_name() in ("arith", "math") or op.name == "lin.logistic"
    return int(bool(op.operands) and is_arithmetic and (is_float or is_product))


def _executions(op: Operation, dependencies: Dependencies) -> Size:
    """Given that the schedules repeat nothing along a loop that it does not vary along."""
    parent, loops = op.parent_op(), enclosing_loops(op)
    varying = dependencies.of(op).union(
        parent.symbols_inside() if op.next_op is None and isinstance(parent, LoopNestOp) else ()
    )
    extents = {name: extent for name, extent in loops if name in varying}
    if isinstance(parent, WinogradOp):
        for index, tile in zip(map(str, parent.along.data), parent.tile.data, strict=True):
            extents[index] = ceil_div(extents.get(index, 1), tile)
    count = product(extents.values())
    return substitute(count, dict.fromkeys(symbols_of(count) - _parameters(op), 0))


def _parameters(op: Operation) -> set[str]:
    parent = op.parent_op()
    assert parent is not None
    return set(parent.symbols_inside()) if isinstance(parent, KernelOp) else _parameters(parent)
