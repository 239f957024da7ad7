"""Moves what depends only on weights into `@init`, which runs once, when the artifact is built.

Needs the linalg level, and a module without `@init`. This is how weights are packed and
BatchNormalization is folded: by the same generated code as everything else.

    %w = sym.constant stored "w"              func.func @init() { ...; func.return %p }
    %p = lin.generic ... %w ...         ->
    %y = lin.generic ... %x, %p ...           %p = sym.constant computed 0
                                              %y = lin.generic ... %x, %p ...
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, ModuleOp, i64
from xdsl.ir import Block, Operation, OpResult, SSAValue

from ...analysis.declined import Declined
from ...analysis.generics import constant_tensors, free_symbols, tensors_used
from ...dialects.ctrl import ControlOp, RepeatOp, YieldOp, host_ops
from ...dialects.levels import Level
from ...dialects.module import INIT, find_function, main_function, new_function
from ...dialects.rewriting import clone, insert_before, remove_dead_ops
from ...dialects.sym.constants import ConstantValue, of_each_layer
from ...dialects.sym.ops import ConstantOp
from ...dialects.sym.size import estimate
from ...dialects.sym.types import tensor_type
from ..base import Machine, Pass
from ..remarks import remark

# Bound the size of an artifact: a tensor that is larger than this, and so many times larger than
# its sources, is computed on each run.
MAX_EXPANDED_BYTES = 64 << 20
MAX_EXPANSION = 16


@dataclass(frozen=True)
class HoistConstants(Pass):
    """Move computations on weights into @init, which runs at compile time."""

    name = "hoist-constants"
    level = Level.LINALG
    optional = True

    def run(self, module: ModuleOp, target: Machine) -> None:
        if find_function(module, INIT):
            return
        main = main_function(module)
        block = main.body.block
        hoisted = _ops_to_hoist(block)
        results = _computed_for_others(hoisted)
        init = _Init(hoisted, results)
        for result in results:
            computed = ConstantOp.of(init.numbers_of(result), result.type)
            result.replace_all_uses_with(insert_before(result.op, computed).results[0])
        function = new_function(INIT, init.block, init.results)
        remove_dead_ops(init.block)
        remove_dead_ops(block)
        if results:
            insert_before(main, function)


class _Init:
    """The body of `@init`. What differs from layer to layer is in a `ctrl.repeat` there too."""

    def __init__(self, hoisted: list[Operation], needed: list[OpResult]) -> None:
        self.block = Block()
        self.results: list[SSAValue] = []
        copies: dict[SSAValue, SSAValue] = {}
        bodies: dict[RepeatOp, Block] = defaultdict(Block)
        of_layers: set[SSAValue] = set()
        for op in hoisted:
            repeat = op.parent_op()
            is_listed = isinstance(op, ConstantOp) and of_each_layer(op.value)
            differs = is_listed or not of_layers.isdisjoint(tensors_used(op))
            if isinstance(repeat, RepeatOp) and differs:
                of_layers.update(op.results)
                bodies[repeat].add_op(clone(op, copies, lambda size: size))
            else:
                self.block.add_op(clone(op, copies, lambda size: size))

        self._values = {value: [copies[value]] for value in needed if value not in of_layers}
        self._is_listed = of_layers.__contains__
        for repeat, body in bodies.items():
            own = [x for x in needed if x in of_layers and x.op.parent_op() is repeat]
            body.add_op(YieldOp.of([copies[value] for value in own], ()))
            copy = RepeatOp.of(repeat.count, (), (), repeat.node_names, body)
            self.block.add_op(copy)
            self._values.update(zip(own, map(list, copy.results_of_each()), strict=True))

    def numbers_of(self, value: OpResult) -> ConstantValue:
        """Make a hoisted value a result, or one for each layer."""
        first = len(self.results)
        self.results += self._values[value]
        numbers = [IntegerAttr(number, i64) for number in range(first, len(self.results))]
        return ArrayAttr(numbers) if self._is_listed(value) else numbers[0]


def _ops_to_hoist(block: Block) -> list[Operation]:
    ops = list(host_ops(block))
    too_large = dict.fromkeys(op for op in ops if _expands(op))
    constants = constant_tensors(op for op in ops if op not in too_large)
    for op in too_large:
        if constants.issuperset(tensors_used(op)) and not free_symbols(op):
            size = estimate(tensor_type(op.results[0]).bytes) >> 20
            reason = f"it would add {size} MiB to the artifact"
            remark(op, "not computed at compile time", Declined(reason))
    return [op for op in ops if constants.intersection(op.results)]


def _expands(op: Operation) -> bool:
    if isinstance(op, ConstantOp | ControlOp) or not op.results:
        return False
    bytes_read = sum(estimate(tensor_type(source).bytes) for source in tensors_used(op))
    bytes_written = estimate(tensor_type(op.results[0]).bytes)
    return bytes_written > max(MAX_EXPANDED_BYTES, MAX_EXPANSION * bytes_read)


def _computed_for_others(hoisted: list[Operation]) -> list[OpResult]:
    """The results of these ops that other ops use, but for those that are constants already."""
    inside = {inner for op in hoisted for inner in op.walk()}
    computed = (result for op in hoisted if not isinstance(op, ConstantOp) for result in op.results)
    return [value for value in computed if any(use.operation not in inside for use in value.uses)]
