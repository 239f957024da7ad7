"""Inlines generics into the generics that read them, in one sweep from the last to the first.

Needs tensors without layouts. Leaves one generic for each kernel; `fusion_rules` decides which.

    %t = lin.generic [i0 < n] { lin.yield exp(%x[i0]) }
    %y = lin.generic [i0 < n] { lin.yield %t[i0] + 1 }

    %y = lin.generic [i0 < n] { lin.yield exp(%x[i0]) + 1 }
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import count

from xdsl.ir import Block, Operation, SSAValue

from ...analysis.generics import generics, ranges_in
from ...dialects.attributes import inherit_attributes
from ...dialects.levels import Level
from ...dialects.lin.ops import GenericOp, IndexOp, ReduceOp, YieldOp
from ...dialects.locations import locate, nodes_of
from ...dialects.rewriting import (
    clone,
    erase,
    insert_before,
    merge_repeated_ops,
    remove_dead_ops,
    substitution,
)
from ...dialects.sym.size import Size, symbol
from ...processors import Processor
from ..base import FunctionPass
from .fusion_rules import Roles, Site, sites_to_fuse


@dataclass(frozen=True)
class Fuse(FunctionPass):
    """Inline views, elementwise ops and reductions into the generics that read them."""

    name = "fuse"
    level = Level.LINALG
    optional = True

    # A kernel with fewer tasks than this would leave the processor idle.
    least_tasks: int = 2

    def rewrite(self, block: Block, processor: Processor) -> None:
        remove_dead_ops(block)
        roles = Roles(block, self.least_tasks)
        absorbed: dict[GenericOp, list[str]] = defaultdict(list)
        for producer in reversed(generics(block)):
            for site in sites_to_fuse(producer, roles):
                inline(producer, site)
                absorbed[site.consumer][:0] = nodes_of(producer)
            if producer.results[0].first_use is None:
                erase(producer)
        for generic, nodes in absorbed.items():
            generic.location = locate(nodes + nodes_of(generic))
            merge_repeated_ops(generic.body)
        remove_dead_ops(block)


def inline(producer: GenericOp, site: Site) -> None:
    """Compute one element of the producer where the site reads it."""
    ranges = ranges_in(site.consumer)
    symbols: dict[str, Size] = dict(zip(producer.symbols_inside(), site.indices, strict=True))
    for binder in producer.walk():
        if isinstance(binder, ReduceOp | IndexOp):
            prefix = "k" if isinstance(binder, ReduceOp) else "j"
            for name, extent in binder.nest.data:
                fresh = next(
                    f"{prefix}{n}" for n in count() if f"{prefix}{n}" not in ranges.extents
                )
                symbols[name] = symbol(fresh)
                ranges = ranges.within([(fresh, extent)])
    values: dict[SSAValue, SSAValue] = {}
    anchor: Operation = site.anchor
    for op in producer.body.ops:
        if not isinstance(op, YieldOp):
            insert_before(anchor, clone(op, values, substitution(symbols, ranges)))
    inherit_attributes(site.consumer, producer)
    for read in site.reads:
        read.result.replace_all_uses_with(values.get(producer.yielded, producer.yielded))
        erase(read)
