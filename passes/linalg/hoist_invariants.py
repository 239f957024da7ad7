"""Computes what all layers of a `ctrl.repeat` have in common once, before the first.

Needs fused generics, since what it moves can no longer be inlined. A check that moves names the
first layer's node, where it would have failed anyway.

    ctrl.repeat 30 ... {                                %cos = lin.generic ... %table, %positions
      %cos = lin.generic ... %table, %positions   ->    ctrl.repeat 30 ... {
      %q = lin.generic ... %x, %cos                       %q = lin.generic ... %x, %cos
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Block, Operation

from ...analysis.generics import free_symbols, tensors_used
from ...dialects.ctrl import BindOp, LetOp, RepeatOp, host_ops
from ...dialects.levels import Level
from ...dialects.lin.concat import ConcatOp
from ...dialects.lin.ops import GenericOp
from ...dialects.rewriting import insert_before
from ...dialects.sym.constants import of_each_layer
from ...dialects.sym.ops import BindsSymbols, CheckOp, ConstantOp
from ...processors import Processor
from ..base import FunctionPass

_MOVABLE = GenericOp | ConcatOp | ConstantOp | CheckOp | BindOp | LetOp


@dataclass(frozen=True)
class HoistInvariants(FunctionPass):
    """Move what is the same in every layer out of a ctrl.repeat."""

    name = "hoist-invariants"
    level = Level.LINALG
    optional = True

    def rewrite(self, block: Block, processor: Processor) -> None:
        for repeat in [op for op in host_ops(block) if isinstance(op, RepeatOp)]:
            _hoist_from(repeat)


def _hoist_from(repeat: RepeatOp) -> None:
    bound_inside: set[str] = set()
    is_checked_inside = False
    for op in list(repeat.body.ops):
        # What follows a check that stays may rely on it.
        if not is_checked_inside and _is_invariant(op, repeat, bound_inside):
            op.detach()
            insert_before(repeat, op)
        elif isinstance(op, CheckOp):
            is_checked_inside = True
        elif isinstance(op, BindsSymbols):
            bound_inside.update(op.symbols_after())


def _is_invariant(op: Operation, repeat: RepeatOp, bound_inside: set[str]) -> bool:
    if not isinstance(op, _MOVABLE) or (isinstance(op, ConstantOp) and of_each_layer(op.value)):
        return False
    if any(repeat.is_ancestor(tensor.owner) for tensor in tensors_used(op)):
        return False
    if isinstance(op, ConcatOp | GenericOp) and op.results[0] in repeat.yields()[0].operands:
        return False  # each layer's result needs memory of its own
    return bound_inside.isdisjoint(free_symbols(op))
