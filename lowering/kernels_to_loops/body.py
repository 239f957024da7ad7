"""Emits the ops of a generic's body for one element, or for one vector of elements."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, IntegerType, i1, i64
from xdsl.dialects.math import FmaOp
from xdsl.ir import Operation, OpResult, SSAValue

from ...analysis.generics import factors
from ...analysis.kernel_info import KernelInfo
from ...analysis.nests import Nest
from ...dialects.lin import ops as lin
from ...dialects.lin import routines
from ...dialects.lin.float_ops import DropTurnsOp, LogisticOp, RoundOp
from ...dialects.locations import OpError
from ...dialects.loop import element_of, lanes_of
from ...dialects.sym.ops import SizeOp
from ...dialects.sym.ranges import Ranges
from ...dialects.sym.size import Size, ceil_div, maximum, substitute, symbol, symbols_of
from ...dialects.sym.types import shaped_type, storage_type
from .angles import drop_turns
from .lanes import Lanes, lanes_for, load, store, vector_fold
from .loop_builder import INDEX, LoopBuilder, Values
from .sums import GENERAL_LIMITS, Blocks

_COMBINERS: dict[str, tuple[type[Operation] | None, type[Operation] | None]] = {
    "add": (arith.AddfOp, arith.AddiOp),
    "mul": (arith.MulfOp, arith.MuliOp),
    "maximumf": (arith.MaximumfOp, None),
    "minimumf": (arith.MinimumfOp, None),
    "maxsi": (None, arith.MaxSIOp),
    "minsi": (None, arith.MinSIOp),
    "maxui": (None, arith.MaxUIOp),
    "minui": (None, arith.MinUIOp),
    "and": (None, arith.AndIOp),
    "or": (None, arith.OrIOp),
}


@dataclass(frozen=True)
class ReductionPlan:
    """How a schedule wants the reductions of a body run. By default they are plain loops.

    One of the `vector_loops` takes vectors of `lanes`, and so many `accumulators` side by side if
    its length allows. Inner loops are unrolled while that gives at most `unrolled_ops`.
    """

    vector_loops: Mapping[Operation, str | None] = field(default_factory=dict)
    lanes: int = 1
    accumulators: int = 1
    unrolled_ops: int = 0


@dataclass(frozen=True)
class Body:
    """A place in the generated loops: which indices are bound, and which ops are emitted.

    An index of the generic becomes an expression in the loops of its `Nest`, and those become
    expressions of the builder. Going into a loop makes a new `Body`.
    """

    b: LoopBuilder
    info: KernelInfo
    status: SSAValue | None
    values: dict[SSAValue, SSAValue]
    ranges: Ranges
    reshaped: Mapping[str, Size] = field(default_factory=dict)
    bound: dict[str, Size] = field(default_factory=dict)
    emitted: set[Operation] = field(default_factory=set)
    lanes: Lanes | None = None
    plan: ReductionPlan = field(default_factory=ReductionPlan)

    def following(self, plan: ReductionPlan) -> Body:
        return replace(self, plan=plan)

    def entering(self, nest: Nest) -> Body:
        reshaped = {**self.reshaped, **nest.indices}
        return replace(self, reshaped=reshaped, ranges=self.ranges.within(nest.loops))

    def entering_loops(self, loops: lin.Loops) -> Body:
        """Enter loops as they are."""
        return replace(
            self, reshaped={**self.reshaped, **{name: symbol(name) for name, _ in loops}}
        )

    def at(self, indices: Mapping[str, Size], lanes: Lanes | None = None) -> Body:
        return replace(
            self,
            values=dict(self.values),
            bound={**self.bound, **indices},
            emitted=set(self.emitted),
            lanes=lanes or self.lanes,
        )

    def resolve(self, size: Size) -> Size:
        reshaped = self.ranges.simplify(substitute(size, self.reshaped))
        return self.b.ranges.simplify(substitute(reshaped, self.bound))

    def emit(self, ops: Iterable[Operation]) -> None:
        """Emit those of the ops that are not emitted yet."""
        for op in ops:
            if op not in self.emitted:
                self.emitted.add(op)
                if (value := _EMITTERS.get(type(op), Body._arithmetic)(self, op)) is not None:
                    self.values[op.results[0]] = value

    def evaluate(self, value: SSAValue) -> SSAValue:
        """Emit only what one value of the generic is computed by, and return that value here."""
        self.emit(self.info.ops_behind(value))
        return self.values[value]

    def finish(self, results: Mapping[SSAValue, SSAValue]) -> None:
        """Emit the rest of the generic's body, given the values of the op that a schedule runs."""
        self.values.update(results)
        self.emitted.update(result.owner for result in results if isinstance(result, OpResult))
        self.emit(self.info.generic.body.ops)

    def emit_ready(self) -> None:
        """Emit all that does not vary along the loops that are still to come."""
        ops = list(self.info.generic.body.ops)[:-1]
        self.emit(
            op for op in ops if op not in self.emitted and self._loops_of(op) <= self.bound.keys()
        )

    def _loops_of(self, op: Operation) -> frozenset[str]:
        indices = (self.reshaped.get(name, 0) for name in self.info.dependencies.of(op))
        return symbols_of(*indices).intersection(self.ranges.extents)

    def _arithmetic(self, op: Operation) -> SSAValue | None:
        if isinstance(op, lin.YieldOp):
            return None
        if isinstance(op, LogisticOp | RoundOp):
            hint = "run approximate-math and expand-narrow-types first"
            raise OpError(op, f"cannot schedule '{op.name}'; {hint}")
        if op.regions or len(op.results) != 1:
            raise OpError(op, f"cannot schedule '{op.name}' here; expected an op on scalars")
        operands = [self.values[operand] for operand in op.operands]
        type = op.results[0].type
        return self.b.apply(op.__class__, *operands, element=type, properties=op.properties)

    def _size(self, op: SizeOp) -> SSAValue:
        return self.b.apply(arith.IndexCastOp, self.b.size(self.resolve(op.size)), element=i64)

    def _index(self, op: lin.IndexOp) -> None:
        b, (name, extent) = self.b, op.loop
        extent = self.resolve(extent)
        value = b.apply(arith.IndexCastOp, self.values[op.value], element=INDEX)
        below = b.apply(arith.MinSIOp, value, b.size(maximum(extent - 1, 0)))
        self.bound[name] = b.bind(b.apply(arith.MaxSIOp, below, b.size(0)), extent)

    def _read(self, op: lin.ReadOp) -> SSAValue:
        b, memory = self.b, self.values[op.source]
        tests = [
            b.compare("ult", *map(self.resolve, axis)) for axis in self.info.bounds_to_test(op)
        ]
        valid = reduce(lambda x, y: b.apply(arith.AndIOp, x, y), tests) if tests else None
        padding = self.values[op.operands[1]] if tests else None
        return load(b, memory, self.resolve(self.info.address(op)), self.lanes, valid, padding)

    def _write(self, op: lin.WriteOp) -> None:
        at = self.resolve(self.info.address(op))
        store(self.b, self.values[op.value], self.values[op.source], at, self.lanes)

    def _load(self, op: routines.LoadOp) -> SSAValue:
        return self.b.load(self.values[op.source], self.resolve(self.info.address(op)))

    def _variable(self, op: routines.VariableOp) -> SSAValue:
        return self.b.stack(storage_type(shaped_type(op.result).dtype), 1)

    def _for(self, op: routines.ForOp) -> None:
        if op.condition:
            with self.b.when(self.values[op.condition]):
                self.at({}).emit(op.body.ops)
            return
        [(name, extent)], ops = op.loops, list(op.body.ops)
        self.b.fold_while(
            self.resolve(extent), (), lambda i, _: self.at({name: i})._until_exit(ops)
        )

    def _until_exit(self, ops: list[Operation]) -> Values:
        """Emit an iteration, and return whether the loop goes on."""
        for position, op in enumerate(ops, 1):
            if isinstance(op, routines.ExitOp):
                rest = partial(self._until_exit, ops[position:])
                return self.b.choose(self.values[op.condition], lambda: [self.b.zero(i1)], rest)
            self.emit([op])
        return [self.b.constant(1, i1)]

    def _assert(self, op: lin.AssertOp) -> None:
        b, holds = self.b, self.values[op.condition]
        assert self.status is not None
        if not isinstance(op.message, IntegerAttr):
            raise OpError(op, "inside a kernel, the message of an assertion is a number")
        if lanes_of(holds.type):
            holds = b.reduce_lanes(
                "and", self._where_active(holds, b.constant(1, op.condition.type))
            )
        failed = b.constant(op.message.value.data + 1, i64)
        b.store(b.apply(arith.SelectOp, holds, b.load(self.status, 0), failed), self.status, 0)

    def _where_active(self, value: SSAValue, otherwise: SSAValue) -> SSAValue:
        mask = self.lanes and self.lanes.mask
        return self.b.apply(arith.SelectOp, mask, value, otherwise) if mask else value

    def _reduce(self, op: lin.ReduceOp) -> SSAValue:
        """Runs in the lanes of the loop around it if it varies along them, else in its own."""
        b, nest = self.b, self.info.nest(op)
        varies = any(b.is_vector(self.bound[name]) for name in self._loops_of(op))
        along = None if varies else self.plan.vector_loops.get(op)
        loops = sorted(nest.loops, key=lambda loop: loop[0] == along)
        count = lanes_for(loops[-1][1], self.plan.lanes) if along else None
        if count and loops[-1][1] % (self.plan.accumulators * count) == 0:
            count *= self.plan.accumulators
        start = b.splat(identity_of(b, op), self.lanes.count if varies and self.lanes else count)
        units = [count if count and name == along else 1 for name, _ in loops]
        steps = [ceil_div(extent, unit) for (_, extent), unit in zip(loops, units, strict=True)]
        blocks = Blocks.of(steps, GENERAL_LIMITS) if is_float_sum(op) else None

        def run(body: Body, depth: int, totals: Values) -> Values:
            """Outside the loop that is cut into blocks, `totals` is a partial sum and a total."""
            if depth == len(loops):
                return [body.accumulate(op, totals[0])]
            extent = body.resolve(loops[depth][1])
            if not blocks or depth != blocks.depth:
                return stretch(body, depth, 0, extent, totals)

            def block(blocks: Blocks, first: Size, length: Size, totals: Values) -> Values:
                [own] = stretch(body, depth, first, length, totals[:1])
                total, remainder = blocks.add(b, totals[1], own)
                return [remainder, total]

            return blocks.fold(b, extent, totals, partial(block, blocks), units[depth])

        def stretch(body: Body, depth: int, first: Size, length: Size, totals: Values) -> Values:
            name, extent = loops[depth]

            def step(index: Size, totals: Values) -> Values:
                return run(body.at({name: first + index}), depth + 1, totals)

            def masked(index: Size, lanes: Lanes, totals: Values) -> Values:
                inner = body.at({name: first + index}, lanes)
                return [inner._where_active(inner.accumulate(op, totals[0]), totals[0])]

            if name == along and count:
                return vector_fold(b, length, count, totals, masked, whole=extent % count == 0)
            if not along and self._is_short(op, loops[depth:]) and isinstance(length, int):
                for index in range(length):
                    totals = step(index, totals)
                return totals
            return b.fold(length, totals, step)

        total = run(self.entering(nest).at({}), 0, [start, start] if blocks else [start])[-1]
        return b.reduce_lanes(op.kind.data, total) if along else total

    def _is_short(self, op: lin.ReduceOp, loops: Iterable[lin.Loop]) -> bool:
        work = sum(map(self.info.work, op.body.ops))
        for _, extent in loops:
            work *= extent
        return isinstance(work, int) and work <= self.plan.unrolled_ops

    def accumulate(self, op: lin.ReduceOp, total: SSAValue) -> SSAValue:
        pair = factors(op)
        if pair and op.yielded.has_one_use() and op.is_ancestor(op.yielded.owner):
            self.emit(inner for inner in op.body.ops if inner is not op.yielded.owner)
            return multiply_add(self.b, self.values[pair[0]], self.values[pair[1]], total)
        self.emit(op.body.ops)
        return combine(self.b, op, total, self.values[op.yielded])


def is_float_sum(op: lin.ReduceOp) -> bool:
    return op.kind.data == "add" and not isinstance(op.result.type, IntegerType)


def combine(b: LoopBuilder, op: lin.ReduceOp, total: SSAValue, term: SSAValue) -> SSAValue:
    combiner = _COMBINERS[op.kind.data][isinstance(op.result.type, IntegerType)]
    assert combiner is not None
    return b.apply(combiner, total, term)


def multiply_add(b: LoopBuilder, left: SSAValue, right: SSAValue, total: SSAValue) -> SSAValue:
    if isinstance(element_of(total.type), IntegerType):
        return b.apply(arith.AddiOp, total, b.apply(arith.MuliOp, left, right))
    return b.apply(FmaOp, left, right, total)


def identity_of(b: LoopBuilder, op: lin.ReduceOp) -> SSAValue:
    type = op.result.type
    half = 1 << (type.bitwidth - 1) if isinstance(type, IntegerType) else 0
    others = {"mul": 1, "maximumf": -math.inf, "minimumf": math.inf, "and": -1, "minui": -1}
    return b.constant({**others, "maxsi": -half, "minsi": half - 1}.get(op.kind.data, 0), type)


_EMITTERS: dict[type[Operation], Callable[..., SSAValue | None]] = {
    SizeOp: Body._size,
    lin.IndexOp: Body._index,
    lin.ReadOp: Body._read,
    lin.WriteOp: Body._write,
    lin.AssertOp: Body._assert,
    lin.ReduceOp: lambda body, op: body._reduce(op),  # which a GPU's groups override
    DropTurnsOp: lambda body, op: drop_turns(body.b, body.values[op.angle]),
    routines.LoadOp: Body._load,
    routines.VariableOp: Body._variable,
    routines.ForOp: Body._for,
}
