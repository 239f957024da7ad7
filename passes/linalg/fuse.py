"""Inlines generics into the generics that read them, in one sweep from the last to the first.

Needs tensors without layouts. Leaves one generic for each kernel; `fusion_rules` decides which.

    %t = lin.generic [i0 < n] { lin.yield exp(%x[i0]) }
    %y = lin.generic [i0 < n] { lin.yield %t[i0] + 1 }

    %y = lin.generic [i0 < n] { lin.yield exp(%x[i0]) + 1 }
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from xdsl.ir import Block, SSAValue

from ...analysis.declined import Declined
from ...analysis.generics import generics, ranges_in, unused_names
from ...dialects.attributes import inherit_attributes
from ...dialects.levels import Level
from ...dialects.lin.ops import GenericOp, IndexOp, ReduceOp, YieldOp
from ...dialects.locations import locate, nodes_of
from ...dialects.rewriting import (
    Change,
    clone,
    erase,
    insert_before,
    merge_repeated_ops,
    remove_dead_ops,
    substitution,
)
from ...dialects.sym.size import Shape, Size, symbol
from ...processors import Processor
from ..base import FunctionPass
from ..remarks import wants_remarks
from .fusion_remarks import reader_nodes, remark_unfused
from .fusion_rules import FusionRules, Site


@dataclass(frozen=True)
class Fuse(FunctionPass):
    """Inline views, elementwise ops and reductions into the generics that read them."""

    name = "fuse"
    level = Level.LINALG
    optional = True

    # A kernel with fewer tasks than this would leave the processor idle.
    least_tasks: int = 1
    # Such a kernel is made only if each of its tasks has at most so many elements.
    max_serial_elements: int = 0

    def rewrite(self, block: Block, processor: Processor) -> None:
        remove_dead_ops(block)
        rules = FusionRules(block, self.least_tasks, self.max_serial_elements)
        readers = reader_nodes(block) if wants_remarks() else None
        declined = _inline_all(block, rules)
        remove_dead_ops(block)
        if readers is None:
            return
        for producer in generics(block):
            if producer in declined:
                remark_unfused(producer, readers[producer], declined[producer], rules.constants)


def _inline_all(block: Block, rules: FusionRules) -> dict[GenericOp, Declined]:
    """Returns the generics that were inlined nowhere."""
    declined: dict[GenericOp, Declined] = {}
    absorbed_nodes: dict[GenericOp, list[str]] = defaultdict(list)
    for producer in reversed(generics(block)):
        sites = rules.sites_to_fuse(producer)
        if isinstance(sites, Declined):
            declined[producer] = sites
        else:
            for site in sites:
                inline(producer, site)
                absorbed_nodes[site.consumer][:0] = nodes_of(producer)
        if producer.results[0].first_use is None:
            erase(producer)
    for generic, nodes in absorbed_nodes.items():
        generic.location = locate(nodes + nodes_of(generic))
        merge_repeated_ops(generic.body)
    return declined


def inline(producer: GenericOp, site: Site) -> None:
    """Compute one element of the producer where the site reads it."""
    change = sizes_when_inlined(producer, site.consumer, site.indices)
    values: dict[SSAValue, SSAValue] = {}
    for op in producer.body.ops:
        if not isinstance(op, YieldOp):
            insert_before(site.anchor, clone(op, values, change))
    inherit_attributes(site.consumer, producer)
    element = values.get(producer.yielded, producer.yielded)
    for read in site.reads:
        read.result.replace_all_uses_with(element)
        erase(read)


def sizes_when_inlined(producer: GenericOp, consumer: GenericOp, indices: Shape) -> Change:
    """Puts `indices` for the producer's own, and gives its inner indices names that are free."""
    ranges = ranges_in(consumer)
    symbols: dict[str, Size] = dict(zip(producer.symbols_inside(), indices, strict=True))
    for binder in producer.walk():
        if not isinstance(binder, ReduceOp | IndexOp):
            continue
        prefix = "k" if isinstance(binder, ReduceOp) else "j"
        for name, extent in binder.nest.data:
            fresh = next(unused_names(prefix, ranges.extents))
            symbols[name] = symbol(fresh)
            ranges = ranges.within([(fresh, extent)])
    return substitution(symbols, ranges)
