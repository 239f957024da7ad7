"""Computes a product in the kernel of another, whose epilogue is all that reads it.

Needs the panels of `pack-operands`. Both must multiply the same tensor with the same schedule, as
the gate and the projection of a decoder's feed-forward layer do. A tile then takes both sums in
turn, and the first is never stored.

    %g = lin.generic [i0 < n, i1 < 1536] { lin.yield sum(%x * %a) }
    %y = lin.generic [i0 < n, i1 < 1536] { lin.yield silu(%g[i0, i1]) * sum(%x * %b) }

    %y = lin.generic [i0 < n, i1 < 1536] { lin.yield silu(sum(%x * %a)) * sum(%x * %b) }
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.ir import Block

from ....analysis.columns import loops_of_sum, outermost
from ....analysis.generics import count_ops, generics, ops_behind, read_of
from ....dialects.levels import Level
from ....dialects.lin.float_ops import BalancedOp
from ....dialects.lin.ops import GenericOp, ReadOp
from ....dialects.locations import locate, nodes_of
from ....dialects.rewriting import erase, merge_repeated_ops
from ....dialects.sym.size import symbols_of
from ....passes.base import FunctionPass
from ....passes.linalg.fuse import inline
from ....passes.linalg.fusion_rules import MAX_BODY_OPS, Site
from ....passes.remarks import withdraw_remarks
from ....processors import Cpu
from .tiling import Tiling, tiling_of


@dataclass(frozen=True)
class PairProducts(FunctionPass):
    """Fuse a product into the epilogue of another of the same tensor."""

    name = "pair-products"
    level = Level.LINALG
    optional = True
    runs_on = Cpu

    def rewrite(self, block: Block, cpu: Cpu) -> None:
        for generic in generics(block):
            read = generic.results[0].get_user_of_unique_use()
            reader = read and read.parent_op()
            if not isinstance(read, ReadOp) or not isinstance(reader, GenericOp):
                continue
            if _can_pair(generic, read, reader):
                inline(generic, Site(reader, read.indices, [read]))
                reader.location = locate(nodes_of(generic, reader))
                merge_repeated_ops(reader.body)
                withdraw_remarks(generic)
                erase(generic)


def _can_pair(generic: GenericOp, read: ReadOp, reader: GenericOp) -> bool:
    if read.padding or read.indices != generic.indices or generic.parent is not reader.parent:
        return False
    if (generic.loops, generic.schedule) != (reader.loops, reader.schedule):
        return False
    first = tiling_of(generic)
    second = tiling_of(reader)
    if not (first and second) or _form(first, generic) != _form(second, reader):
        return False
    if isinstance(first.packed.owner, BalancedOp):  # each stages the rows for itself
        return False
    is_a_factor = read in ops_behind(outermost(second.reduce).result, reader)
    return not is_a_factor and count_ops(generic) + count_ops(reader) <= MAX_BODY_OPS


def _form(tiling: Tiling, generic: GenericOp) -> Hashable:
    """What one schedule needs two products to have in common."""
    streamed = read_of(tiling.streamed)
    source = (streamed.source, streamed.indices) if streamed else generic
    weights = [(x.source.type, symbols_of(*x.indices)) for x in tiling.reads]
    return source, loops_of_sum(tiling.reduce), tiling.reduce.result.type, *weights
