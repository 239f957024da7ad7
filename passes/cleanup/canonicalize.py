"""Brings IR to a simpler form that computes the same bits.

Needs nothing. Puts constants on the right of commutative ops, and runs the canonicalisation
patterns of every dialect, which fold constants and trivial loops. Simplifies indices by the ranges
of their loops, and drops the padding and the checks that can never matter. Ends as `dce` does.

    lin.generic [i0 < 8] ... {                      lin.generic [i0 < 8] ... {
      %v = lin.read %x[i0 mod 8] else %zero           %v = lin.read %x[i0]
      %c = arith.addf %one, %two              ->      %c = arith.constant 3.0
      %p = arith.mulf %c, %v                          %p = arith.mulf %v, %c
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.transforms.canonicalize import CanonicalizationRewritePattern

from ...analysis.generics import constant_number
from ...dialects.lin.ops import AccessOp, AssertOp, ReadOp, ranges_at
from ...dialects.lin.winograd import WinogradOp
from ...dialects.rewriting import erase, remove_dead_ops
from ...dialects.sym.ops import CheckOp
from ...dialects.sym.ranges import Ranges
from ...dialects.sym.types import SizesAttr, shaped_type
from ...dialects.traits import is_commutative
from ..base import Machine, Pass
from .effects import is_needless_if_unused


@dataclass(frozen=True)
class Canonicalize(Pass):
    """Fold constants, simplify indices, and drop what cannot matter."""

    name = "canonicalize"

    def run(self, module: ModuleOp, target: Machine) -> None:
        PatternRewriteWalker(_Fold()).rewrite_module(module)
        for op in list(module.walk()):
            if _always_holds(op):
                erase(op)
            elif isinstance(op, AccessOp) and not isinstance(op.parent_op(), WinogradOp):
                _simplify_access(op)  # a Winograd tile's reads say where the tile starts
        remove_dead_ops(module.body.block, is_needless_if_unused)


class _Fold(RewritePattern):
    """xDSL's own pass also erases ops, by rules that know neither symbols nor checks."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if is_commutative(op):
            op.operands = sorted(op.operands, key=lambda x: isinstance(x.owner, arith.ConstantOp))
        CanonicalizationRewritePattern().match_and_rewrite(op, rewriter)


def _always_holds(op: Operation) -> bool:
    if isinstance(op, AssertOp):
        return bool(constant_number(op.condition))
    if not isinstance(op, CheckOp):
        return False
    left, right = op.sides.data
    return left == right or (op.relation.data == "<=" and Ranges().is_nonnegative(right - left))


def _simplify_access(op: AccessOp) -> None:
    ranges = ranges_at(op)
    op.at = SizesAttr(tuple(map(ranges.simplify, op.indices)))
    shape = shaped_type(op.source).shape
    if isinstance(op, ReadOp) and all(map(ranges.is_within, op.indices, shape)):
        op.operands = [op.source]
