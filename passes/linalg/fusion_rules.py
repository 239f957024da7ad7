"""Decides where a generic is inlined.

- Nothing is inlined at indices that have grown long. Each substitution may multiply their length.
- Otherwise a view is, as it only changes the indices, unless it heads a chain with many readers.
- Any other generic is inlined into all of its readers or into none, and only if that computes no
  element twice, or if doing so is cheaper than storing it.
- A contraction takes the elementwise ops after it as its epilogue, in preference to a reduction
  that follows them, and nothing but views as its factors.
- Where the epilogues of two contractions meet, the earlier one is stored as bytes if it has any.
- A reduction with very few results stays apart from a large map, which it would make serial.
- What depends only on weights stays apart, for `hoist-constants`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue

from ...analysis.generics import (
    Dependencies,
    arithmetic,
    constant_tensors,
    contraction_in,
    enclosing_generic,
    generics,
    is_view,
    reductions,
)
from ...dialects.flow import host_ops
from ...dialects.lin.ops import GenericOp, IndexOp, ReadOp, ReduceOp, enclosing_loops
from ...dialects.sym.size import Shape, estimate, length_of, product, symbol_name, symbols_of
from ...dialects.sym.types import Layout, shaped_type

# Bounds the size of a kernel, and with it the time that this pass and LLVM take.
MAX_BODY_OPS = 200
# Bounds the size of an address. Those of common networks have under half of this.
MAX_INDEX_LENGTH = 24
# Bounds how many reads are moved through one view after another.
MAX_CHAINED_SITES = 64
MAX_SERIAL_ELEMENTS = 8192
_CHEAP_OPS = arith.AddfOp | arith.SubfOp | arith.MulfOp


@dataclass
class Site:
    """All reads of one element of the producer, within one consumer."""

    consumer: GenericOp
    indices: Shape
    reads: list[ReadOp]

    @cached_property
    def anchor(self) -> Operation:
        """The op before which the element is computed: outside all reductions that it can be."""
        anchor: Operation = next(op for op in self.consumer.walk() if op in self.reads)
        used = symbols_of(*self.indices)
        while isinstance(reduce := anchor.parent_op(), ReduceOp):
            from_data = [op.loop[0] for op in reduce.body.ops if isinstance(op, IndexOp)]
            if not used.isdisjoint([*reduce.symbols_inside(), *from_data]):
                break
            anchor = reduce
        return anchor

    def evaluations(self) -> int:
        """How often the element is computed, given that loops only repeat what varies in them."""
        dependencies, parent = Dependencies(self.consumer), self.anchor.parent_op()
        varying = dependencies.of(self.reads[0])
        if isinstance(parent, ReduceOp):
            varying |= dependencies.of(parent).union(parent.symbols_inside())
        extents = 1
        for loops in self.consumer.loops, enclosing_loops(self.anchor)[len(self.consumer.loops) :]:
            last = max((n for n, (name, _) in enumerate(loops) if name in varying), default=-1)
            extents *= estimate(product(extent for _, extent in loops[: last + 1]))
        return extents


class Roles:
    """What is known of each tensor before anything is inlined."""

    def __init__(self, block: Block, least_tasks: int) -> None:
        # One task does all that follows from one result of a reduction.
        self.least_tasks = least_tasks
        self.constants = constant_tensors(host_ops(block))
        # For each generic that may be part of an epilogue, the last contraction that leads to it.
        self.epilogues: dict[GenericOp, int] = {}
        for number, generic in enumerate(generics(block), 1):
            if generic in self.epilogues or contraction_in(generic):
                readers, own = _readers(generic.results[0]), self.epilogues.get(generic, number)
                if all(not reductions(r) and not _rearranges(r) for r in readers):
                    for reader in (r for r in readers if r.type.shape == generic.type.shape):
                        self.epilogues[reader] = max(own, self.epilogues.get(reader, own))


def sites_to_fuse(producer: GenericOp, roles: Roles) -> list[Site]:
    result = producer.results[0]
    if producer.type.layout != Layout() or any(map(_is_scheduled, (producer, *_readers(result)))):
        return []
    users = [use.operation for use in result.uses]
    reads = [op for op in users if isinstance(op, ReadOp) and op.padding is None]
    sites: dict[tuple[GenericOp, Shape], Site] = {}
    for read in reads:
        if consumer := enclosing_generic(read):
            sites.setdefault(
                (consumer, read.indices), Site(consumer, read.indices, [])
            ).reads.append(read)
    found = [site for site in sites.values() if _has_short_indices(site)]
    if is_view(producer):
        return [] if len(found) > MAX_CHAINED_SITES and _reads_a_view(producer) else found
    if sum(len(site.reads) for site in found) < len(users):
        return []
    if not all(_accepts(site, producer, roles) for site in found):
        return []
    if reductions(producer):
        fits = len(found) == 1 and _keeps_reductions(found[0], producer)
        return found if fits and _leaves_enough_tasks(found[0], producer, roles) else []
    evaluations, count = sum(site.evaluations() for site in found), estimate(producer.type.count)
    return found if evaluations <= count * (2 if _is_cheap_to_repeat(producer) else 1) else []


def _has_short_indices(site: Site) -> bool:
    return all(length_of(index) <= MAX_INDEX_LENGTH for index in site.indices)


def _reads_a_view(generic: GenericOp) -> bool:
    sources = (read.source.owner for read in generic.reads())
    return any(isinstance(source, GenericOp) and is_view(source) for source in sources)


def _readers(tensor: SSAValue) -> set[GenericOp]:
    users = (use.operation for use in tensor.uses)
    return set(filter(None, (enclosing_generic(op) for op in users if isinstance(op, ReadOp))))


def _rearranges(generic: GenericOp) -> bool:
    return is_view(generic) and any(read.indices != generic.indices for read in generic.reads())


def _is_scheduled(generic: GenericOp) -> bool:
    return generic.schedule is not None


def _accepts(site: Site, producer: GenericOp, roles: Roles) -> bool:
    consumer, constants = site.consumer, roles.constants
    if producer.parent is not consumer.parent:  # it would be repeated, in a loop
        return False
    if producer.results[0] in constants and consumer.results[0] not in constants:
        return False
    if sum(1 for generic in (producer, consumer) for _ in generic.walk()) > MAX_BODY_OPS:
        return False
    own = roles.epilogues.get(producer)
    if producer.type.dtype.bytes == 1 and own and own != roles.epilogues.get(consumer, own):
        return False
    contraction = contraction_in(consumer)
    if contraction is None:
        return producer not in roles.epilogues or not reductions(consumer)
    return not reductions(producer) and not any(map(contraction.is_ancestor, site.reads))


def _keeps_reductions(site: Site, producer: GenericOp) -> bool:
    """Whether the producer's reductions would run as often as before, and keep their schedule."""
    consumer, names = site.consumer, [symbol_name(index) for index in site.indices]
    renamed = dict(zip(producer.symbols_inside(), names, strict=True))
    moving = [(renamed[name], extent) for name, extent in producer.loops if extent != 1]
    if len(set(moving)) < len(moving) or not set(moving) <= set(consumer.loops):
        return False
    if contraction_in(producer):
        return not reductions(consumer) and producer.type.count == consumer.type.count
    if site.evaluations() > estimate(producer.type.count):
        return False
    inner, outer = Dependencies(producer), Dependencies(consumer)
    varying = [{renamed[name] for name in inner.of(op)} for op in reductions(producer)]
    return _can_nest([*varying, *(set(outer.of(op)) for op in reductions(consumer))])


def _leaves_enough_tasks(site: Site, producer: GenericOp, roles: Roles) -> bool:
    results, elements = estimate(producer.type.count), estimate(site.consumer.type.count)
    return results >= roles.least_tasks or elements <= max(results, 1) * MAX_SERIAL_ELEMENTS


def _can_nest(index_sets: Sequence[set[str] | set[str | None]]) -> bool:
    """Whether one order of loops has each set of indices outermost."""
    return all(a <= b or b <= a for a, b in combinations(index_sets, 2))


def _is_cheap_to_repeat(producer: GenericOp) -> bool:
    """An operation or two on one tensor that is stored anyway, like `x - mean` in a LayerNorm."""
    work = arithmetic(producer)
    if len(work) > 2 or not all(isinstance(op, _CHEAP_OPS) for op in work):
        return False
    sources = {read.source for read in producer.reads()}
    large = [source for source in sources if shaped_type(source).count == producer.type.count]
    return len(large) == 1 and (
        not isinstance(large[0].owner, GenericOp)
        or any(not producer.is_ancestor(use.operation) for use in large[0].uses)
    )
