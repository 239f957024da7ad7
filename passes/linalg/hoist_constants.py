"""Moves what depends only on weights into `@init`, which runs once, when the artifact is built.

Needs the linalg level, and a module without `@init`. This is how weights are packed and
BatchNormalization is folded: by the same generated code as everything else.

    %w = sym.constant stored "w"              func.func @init() { ...; func.return %p }
    %p = lin.generic ... %w ...         ->
    %y = lin.generic ... %x, %p ...           %p = sym.constant computed 0
                                              %y = lin.generic ... %x, %p ...
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import Block, Operation, SSAValue

from ...analysis.generics import constant_tensors, tensors_used
from ...dialects.flow import ControlOp, host_ops
from ...dialects.levels import Level
from ...dialects.module import INIT, find_function, main_function, new_function
from ...dialects.rewriting import clone, insert_before, remove_dead_ops
from ...dialects.sym.ops import ConstantOp
from ...dialects.sym.size import estimate
from ...dialects.sym.types import tensor_type
from ...passes.base import Machine
from ..base import Pass

# A tensor that is larger than this, and much larger than its sources, is not worth storing.
MAX_EXPANDED_BYTES = 64 << 20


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
        constants = constant_tensors(op for op in host_ops(block) if not _expands(op))
        hoisted = [op for op in host_ops(block) if constants.intersection(op.results)]
        inside = {inner for op in hoisted for inner in op.walk()}
        init, values = Block(), dict[SSAValue, SSAValue]()
        results: list[SSAValue] = []
        for op in hoisted:
            init.add_op(clone(op, values, lambda size: size))
        for op in (op for op in hoisted if not isinstance(op, ConstantOp)):
            for result in op.results:
                if any(use.operation not in inside for use in result.uses):
                    computed = insert_before(
                        op, ConstantOp.of(IntegerAttr(len(results), i64), result.type)
                    )
                    results.append(values[result])
                    result.replace_all_uses_with(computed.results[0])
        function = new_function(INIT, init, results)
        remove_dead_ops(init)
        remove_dead_ops(block)
        if results:
            insert_before(main, function)


def _expands(op: Operation) -> bool:
    if isinstance(op, ConstantOp | ControlOp) or not op.results:
        return False
    read = sum(estimate(tensor_type(source).bytes) for source in tensors_used(op))
    return estimate(tensor_type(op.results[0]).bytes) > max(MAX_EXPANDED_BYTES, 16 * read)
