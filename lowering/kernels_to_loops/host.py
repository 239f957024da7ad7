"""Lowers host functions to arithmetic on sizes and calls of the runtime.

Needs scheduled kernels, for their task counts. A function then takes the memory of each input and
the value of each symbol, and returns the memory of each output followed by its sizes. The
attribute `signature` keeps the types that it had.

    kern.launch @k [n] reads(%x) writes(%y)     ->     %tasks = arith.divui ...
                                                       host.launch @k tasks %tasks (%x, %y, %n)
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import singledispatchmethod

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import ModuleOp, f64, i1, i8, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ...builder.blocks import predicate
from ...dialects import flow, host, kern
from ...dialects.attributes import inherit_attributes
from ...dialects.kern import BufferType, KernelOp, buffer_type
from ...dialects.levels import Level
from ...dialects.locations import OpError
from ...dialects.module import (
    SIGNATURE_KEY,
    argument_symbols,
    functions,
    kernels,
    new_function,
)
from ...dialects.rewriting import erase, insert_before
from ...dialects.sym import ops as sym
from ...dialects.sym.size import (
    Shape,
    Size,
    ceil_div,
    estimate,
    product,
    substitute,
    symbol_name,
    symbols_of,
)
from ...dialects.sym.types import storage_type
from ...passes.base import Machine, Pass
from .loop_builder import INDEX, LoopBuilder, memory_of

SLOT_ALIGNMENT = 64


@dataclass(frozen=True)
class LowerHost(Pass):
    """Lower host functions to size arithmetic and calls of the runtime."""

    name = "lower-host"
    level = Level.LOOPS

    def run(self, module: ModuleOp, target: Machine) -> None:
        by_name = {kernel.sym_name.data: kernel for kernel in kernels(module)}
        for function in functions(module):
            if SIGNATURE_KEY not in function.attributes:
                insert_before(function, _Lowering(function, by_name).run())
                erase(function)


def _memory(value: SSAValue) -> Attribute:
    return memory_of(storage_type(buffer_type(value).dtype))


class _Lowering:
    def __init__(self, function: func.FuncOp, kernels: Mapping[str, KernelOp]) -> None:
        self._function, self._kernels = function, kernels
        for type in (*function.function_type.inputs, *function.function_type.outputs):
            if not isinstance(type, BufferType) or not type.data.is_dense:
                raise OpError(
                    function, f"expected row-major buffers, not {type}; run bufferize first"
                )
        for size in (size for argument in function.args for size in buffer_type(argument).shape):
            if not isinstance(size, int) and not symbol_name(size):
                raise OpError(function, f"the size of an input is a number or a symbol, not {size}")
        symbols = argument_symbols(function.function_type.inputs)
        self._block = Block(arg_types=[*map(_memory, function.args), *[INDEX] * len(symbols)])
        self._b, self._inputs = LoopBuilder(self._block), set(symbols)
        self._values: dict[SSAValue, SSAValue] = dict(
            zip(function.args, self._block.args, strict=False)
        )
        self._slots: dict[SSAValue, tuple[SSAValue, Size]] = {}
        for old, new in self._values.items():
            new.name_hint = old.name_hint
        for name, value in zip(symbols, self._block.args[len(function.args) :], strict=True):
            self._b.define(name, value)

    def run(self) -> func.FuncOp:
        terminator = self._lower_body(self._function.body.block)
        results: list[SSAValue] = []
        for position, value in enumerate(terminator.operands):
            if (
                not isinstance(value.owner, kern.AllocOp | flow.ControlOp)
                or value in terminator.operands[:position]
            ):
                raise OpError(terminator, "each result must have memory of its own")
            results += [self._values[value], *map(self._b.size, buffer_type(value).shape)]
        function = new_function(self._function.sym_name.data, self._block, results)
        function.attributes = {
            **self._function.attributes,
            SIGNATURE_KEY: self._function.function_type,
        }
        return function

    def _lower_body(self, block: Block) -> Operation:
        """Lower all but the terminator, which is returned."""
        *ops, terminator = block.ops
        for op in ops:
            self._lower(op)
            for value in filter(None, map(self._values.get, op.results)):
                if isinstance(value.owner, Operation):
                    inherit_attributes(value.owner, op)
        return terminator

    def _passed(self, buffers: Sequence[SSAValue], sizes: Shape) -> list[SSAValue]:
        return [*(self._values[buffer] for buffer in buffers), *map(self._b.size, sizes)]

    def _receive(
        self, op: flow.ControlOp, buffers: Sequence[SSAValue], values: Sequence[SSAValue]
    ) -> None:
        self._values.update(zip(buffers, values, strict=False))
        for name, value in zip(op.symbols_after(), values[len(buffers) :], strict=True):
            self._b.define(name, value)

    def _bytes(self, buffer: SSAValue) -> SSAValue:
        """Where sizes from data multiply to more than any memory, the largest number instead."""
        b, type = self._b, buffer_type(buffer)
        sizes = [size for size in type.shape if not isinstance(size, int)]
        if symbols_of(*sizes) <= self._inputs:
            return b.size(type.bytes)
        total = b.constant(
            float(estimate(product(s for s in type.shape if isinstance(s, int)))), f64
        )
        for size in sizes:
            whole = b.apply(arith.IndexCastOp, b.size(size), element=i64)
            total = b.apply(arith.MulfOp, total, b.apply(arith.UIToFPOp, whole, element=f64))
        limit = b.constant(2.0**56, f64)
        fits = b.apply(arith.CmpfOp, total, limit, element=i1, properties=predicate("olt", True))
        return b.apply(arith.SelectOp, fits, b.size(type.bytes), b.size(2**63 - 1))

    def _replace(self, old: Operation, new: Operation) -> None:
        self._b.add(new).location = old.location
        inherit_attributes(new, old)
        self._values.update(zip(old.results, new.results, strict=True))

    @singledispatchmethod
    def _lower(self, op: Operation) -> None:
        raise OpError(
            op, f"cannot lower '{op.name}' in a host function; run linalg-to-kernels first"
        )

    @_lower.register
    def _(self, op: sym.ConstantOp) -> None:
        size = estimate(buffer_type(op.result).bytes)
        self._replace(op, host.ConstantOp.of(op.value, size, _memory(op.result)))

    @_lower.register
    def _(self, op: sym.CheckOp) -> None:
        holds = self._b.compare("eq" if op.relation.data == "==" else "sle", *op.sides.data)
        operands = [holds, *map(self._b.size, op.values.data)]
        self._replace(
            op, host.CheckOp.create(operands=operands, properties={"message": op.message})
        )

    @_lower.register
    def _(self, op: kern.AllocOp) -> None:
        operands, types = [self._bytes(op.result)], [_memory(op.result)]
        self._replace(op, host.AllocateOp.create(operands=operands, result_types=types))

    @_lower.register
    def _(self, op: kern.ExtendOp) -> None:
        operands, types = [self._values[op.buffer], self._bytes(op.result)], [_memory(op.result)]
        self._replace(op, host.ExtendOp.create(operands=operands, result_types=types))

    @_lower.register
    def _(self, op: kern.DownloadOp) -> None:
        operands, types = [self._values[op.source], self._bytes(op.result)], [_memory(op.result)]
        self._replace(op, host.DownloadOp.create(operands=operands, result_types=types))

    @_lower.register
    def _(self, op: kern.UploadOp) -> None:
        operands = [self._values[op.source], self._values[op.target], self._bytes(op.source)]
        self._replace(op, host.UploadOp.create(operands=operands))

    @_lower.register
    def _(self, op: flow.BindOp) -> None:
        b = self._b
        for position, name in enumerate(op.symbols_after()):
            value = b.apply(
                arith.IndexCastOp, b.load(self._values[op.source], position), element=INDEX
            )
            self._define_clamped(name, value)

    @_lower.register
    def _(self, op: flow.LetOp) -> None:
        self._define_clamped(op.symbols_after()[0], self._b.size(op.size))

    def _define_clamped(self, name: str, value: SSAValue) -> None:
        b = self._b
        value = b.apply(arith.MinSIOp, value, b.size(flow.BindOp.LIMIT))
        b.define(name, b.apply(arith.MaxSIOp, value, b.size(0)))

    @_lower.register
    def _(self, op: flow.DrawOp) -> None:
        repeatable = self._b.constant(int(op.repeatable is not None), i1)
        draw = self._b.add(host.DrawOp.create(operands=[repeatable], result_types=[INDEX]))
        inherit_attributes(draw, op)
        self._b.define(op.symbols_after()[0], draw.results[0])

    @_lower.register
    def _(self, op: flow.IfOp) -> None:
        def branch(number: int) -> list[SSAValue]:
            self._lower_body(op.regions[number].block)
            return self._passed(op.yields()[number].operands, op.yields()[number].sizes.data)

        condition = self._b.compare("ne", op.condition.data[0], 0)
        self._receive(
            op, op.results, self._b.choose(condition, lambda: branch(0), lambda: branch(1))
        )

    @_lower.register
    def _(self, op: flow.LoopOp) -> None:
        def step(index: Size, carried: list[SSAValue]) -> list[SSAValue]:
            self._b.add(host.PollOp.create()).location = op.location
            self._b.define(op.index.data, self._b.size(index))
            self._receive(op, op.body.args, carried)
            self._lower_body(op.body)
            [end] = op.yields()
            return [
                self._b.compare("ne", end.proceed.data[0], 0),
                *self._passed(end.operands, end.sizes.data),
            ]

        initial = self._passed(op.operands, op.starts.data)
        self._receive(op, op.results, self._b.fold_while(op.count.data[0], initial, step))

    @_lower.register
    def _(self, op: kern.ReleaseOp) -> None:
        self._replace(op, host.ReleaseOp.create(operands=[self._values[op.buffer]]))

    @_lower.register
    def _(self, op: kern.ArenaOp) -> None:
        offsets: list[Size] = [0]
        for size in op.sizes.data:
            offsets.append(
                self._b.let(offsets[-1] + ceil_div(size, SLOT_ALIGNMENT) * SLOT_ALIGNMENT)
            )
        arena = host.ArenaOp.create(
            operands=[self._b.size(offsets[-1])], result_types=[memory_of(i8)]
        )
        inherit_attributes(self._b.add(arena), op)
        self._slots.update(
            (slot, (arena.result, at)) for slot, at in zip(op.slots, offsets, strict=False)
        )

    @_lower.register
    def _(self, op: kern.SlotOp) -> None:
        self._offset(op.result, *self._slots[op.slot])

    @_lower.register
    def _(self, op: kern.ViewOp) -> None:
        offset = op.offset.data[0] * buffer_type(op.result).dtype.bytes
        self._offset(op.result, self._values[op.source], offset)

    def _offset(self, result: SSAValue, base: SSAValue, offset: Size) -> None:
        if offset != 0 or base.type != _memory(result):
            operands = [base, self._b.size(offset)]
            base = self._b.add(
                host.OffsetOp.create(operands=operands, result_types=[_memory(result)])
            ).results[0]
        self._values[result] = base

    @_lower.register
    def _(self, op: kern.LaunchOp) -> None:
        kernel = self._kernels[op.kernel.data]
        if kernel.grid is None:
            raise OpError(op, f"@{op.kernel.data} has no task count; run schedule-kernels first")
        tasks = self._b.size(substitute(kernel.grid.tasks, kernel.sizes_for(op.sizes.data)))
        arguments = [*(self._values[v] for v in op.operands), *map(self._b.size, op.sizes.data)]
        launch = host.EnqueueOp if kernel.on_device else host.LaunchOp
        self._replace(op, launch.of(op.kernel.data, tasks, arguments, [e.data for e in op.errors]))
