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
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Block, Operation

from ...analysis.declined import Declined
from ...analysis.generics import (
    Dependencies,
    arithmetic,
    constant_tensors,
    contraction_in,
    count_ops,
    enclosing_generic,
    generics,
    is_view,
    readers_of,
    reductions,
)
from ...analysis.products import count_of
from ...dialects.ctrl import host_ops
from ...dialects.lin.concat import ConcatOp
from ...dialects.lin.ops import GenericOp, IndexOp, Loops, ReadOp, ReduceOp, enclosing_loops
from ...dialects.lin.update import UpdateOp
from ...dialects.sym.size import Shape, estimate, length_of, symbol_name, symbols_of
from ...dialects.sym.types import Layout, shaped_type

# Bounds the size of a kernel, and with it the time that this pass and LLVM take.
MAX_BODY_OPS = 200
# Bounds the size of an address. Those of common networks have under half of this.
MAX_INDEX_LENGTH = 24
# Bounds how many reads are moved through one view after another.
MAX_CHAINED_SITES = 64

_CHEAP_OPS = arith.AddfOp | arith.SubfOp | arith.MulfOp

_LONG_INDICES = Declined("after so many reshapes and transposes, its indices would be too long")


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
        dependencies = Dependencies(self.consumer)
        varying = dependencies.of(self.reads[0])
        parent = self.anchor.parent_op()
        if isinstance(parent, ReduceOp):
            varying |= dependencies.of(parent).union(parent.symbols_inside())
        parallel = self.consumer.loops
        reduced = enclosing_loops(self.anchor)[len(parallel) :]
        return _iterations(parallel, varying) * _iterations(reduced, varying)

    @property
    def has_short_indices(self) -> bool:
        return all(length_of(index) <= MAX_INDEX_LENGTH for index in self.indices)


class FusionRules:
    """Is made before anything is inlined. The two numbers are options of `Fuse`."""

    def __init__(self, block: Block, least_tasks: int, max_serial_elements: int) -> None:
        self.least_tasks = least_tasks
        self.max_serial_elements = max_serial_elements
        self.constants = constant_tensors(host_ops(block))
        self._contraction_before = _contractions_before_epilogues(block)

    def sites_to_fuse(self, producer: GenericOp) -> list[Site] | Declined:
        if producer.type.layout != Layout():
            return Declined("its layout is chosen already")
        if any(generic.schedule for generic in [producer, *readers_of(producer.results[0])]):
            return Declined("it or its reader has a schedule already")
        sites = _sites_of(producer)
        if is_view(producer):
            return _sites_for_a_view(producer, sites)
        return self._why_not_into_all(producer, sites) or sites

    def _why_not_into_all(self, producer: GenericOp, sites: list[Site]) -> Declined | None:
        if declined := _why_it_is_stored(producer):
            return declined
        if not all(site.has_short_indices for site in sites):
            return _LONG_INDICES
        for site in sites:
            if declined := self._why_not_into(producer, site):
                return declined
        if not reductions(producer):
            return _why_not_repeated(producer, sites)
        if len(sites) != 1:
            return Declined(f"it is read in {len(sites)} places, and each would compute it anew")
        [site] = sites
        return _why_reductions_suffer(producer, site) or self._why_too_serial(producer, site)

    def _why_not_into(self, producer: GenericOp, site: Site) -> Declined | None:
        consumer = site.consumer
        if producer.parent is not consumer.parent:
            return Declined("its reader is inside a loop or a branch, where it might be repeated")
        if producer.results[0] in self.constants and consumer.results[0] not in self.constants:
            return Declined("it depends only on weights, and is computed once")
        if count_ops(producer) + count_ops(consumer) > MAX_BODY_OPS:
            return Declined(f"the kernel would have more than {MAX_BODY_OPS} operations")
        if producer.type.dtype.bytes == 1 and self._follow_other_contractions(producer, consumer):
            return Declined("its reader joins a later product, and bytes are cheap to store")
        contraction = contraction_in(consumer)
        if contraction is None:
            joins_a_product = producer in self._contraction_before
            if reductions(consumer) and (joins_a_product or contraction_in(producer)):
                return Declined("the kernel of a product cannot hold a further reduction")
            return None
        if any(contraction.is_ancestor(read) for read in site.reads):
            return Declined("a product reads its factors many times, so they are stored first")
        if reductions(producer):
            return Declined("its reader is in the kernel of a product, which holds no other sum")
        return None

    def _follow_other_contractions(self, producer: GenericOp, consumer: GenericOp) -> bool:
        """Whether both are in epilogues, but not in that of the same contraction."""
        first = self._contraction_before.get(producer)
        second = self._contraction_before.get(consumer)
        return first is not None and second is not None and first != second

    def _why_too_serial(self, producer: GenericOp, site: Site) -> Declined | None:
        """One task does all that follows from one result of a reduction."""
        results = estimate(producer.type.count)
        elements = estimate(site.consumer.type.count)
        if results < self.least_tasks and elements > max(results, 1) * self.max_serial_elements:
            return Declined("it has so few results that its reader would leave the processor idle")
        return None


def _contractions_before_epilogues(block: Block) -> dict[GenericOp, int]:
    """For each generic that may be part of an epilogue, the number of the last contraction."""
    numbers: dict[GenericOp, int] = {}
    for position, generic in enumerate(generics(block)):
        if generic not in numbers and not contraction_in(generic):
            continue
        readers = readers_of(generic.results[0])
        if any(reductions(reader) or _rearranges(reader) for reader in readers):
            continue
        number = numbers.get(generic, position)
        for reader in readers:
            if reader.type.shape == generic.type.shape:
                numbers[reader] = max(number, numbers.get(reader, number))
    return numbers


def _rearranges(generic: GenericOp) -> bool:
    return is_view(generic) and any(read.indices != generic.indices for read in generic.reads())


def _sites_of(producer: GenericOp) -> list[Site]:
    """The places where generics read it without padding."""
    sites: dict[tuple[GenericOp, Shape], Site] = {}
    for use in producer.results[0].uses:
        read = use.operation
        if not isinstance(read, ReadOp) or read.padding is not None:
            continue
        if consumer := enclosing_generic(read):
            site = sites.setdefault((consumer, read.indices), Site(consumer, read.indices, []))
            site.reads.append(read)
    return list(sites.values())


def _sites_for_a_view(view: GenericOp, sites: list[Site]) -> list[Site] | Declined:
    """A view may be inlined into some of its readers, and stay for the others."""
    short = [site for site in sites if site.has_short_indices]
    if len(short) > MAX_CHAINED_SITES and _reads_a_view(view):
        return Declined(f"it ends a chain of views, and is read in {len(short)} places")
    if short:
        return short
    return _why_it_is_stored(view) or _LONG_INDICES


def _reads_a_view(generic: GenericOp) -> bool:
    sources = (read.source.owner for read in generic.reads())
    return any(isinstance(source, GenericOp) and is_view(source) for source in sources)


def _why_it_is_stored(producer: GenericOp) -> Declined | None:
    """A use that needs the tensor in memory, whatever is fused."""
    for use in producer.results[0].uses:
        user = use.operation
        if isinstance(user, ReturnOp):
            return Declined("it is also an output, so it is stored anyway")
        if isinstance(user, ConcatOp):
            return Declined("it is also part of a Concat, so it is stored anyway")
        if isinstance(user, UpdateOp):
            return Declined("it is also part of a carried state, so it is stored anyway")
        if not isinstance(user, ReadOp) or enclosing_generic(user) is None:
            return Declined("control flow or sequential code needs it, so it is stored anyway")
        if user.padding is not None:
            return Declined("a reader pads it")
    return None


def _why_not_repeated(producer: GenericOp, sites: list[Site]) -> Declined | None:
    """For an elementwise producer, of which the sites may compute an element several times."""
    evaluations = sum(site.evaluations() for site in sites)
    elements = estimate(producer.type.count)
    allowed = 2 * elements if _is_cheap_to_repeat(producer) else elements
    if evaluations <= allowed:
        return None
    if len(sites) > 1:
        return Declined(f"it would be computed in {len(sites)} places, and storing it is cheaper")
    return Declined("its reader would compute each of its elements several times")


def _is_cheap_to_repeat(producer: GenericOp) -> bool:
    """An operation or two on one tensor that is stored anyway, like `x - mean` in a LayerNorm."""
    work = arithmetic(producer)
    if len(work) > 2 or not all(isinstance(op, _CHEAP_OPS) for op in work):
        return False
    sources = {read.source for read in producer.reads()}
    large = [source for source in sources if shaped_type(source).count == producer.type.count]
    if len(large) != 1:
        return False
    [source] = large
    has_other_users = any(not producer.is_ancestor(use.operation) for use in source.uses)
    return has_other_users or not isinstance(source.owner, GenericOp)


def _why_reductions_suffer(producer: GenericOp, site: Site) -> Declined | None:
    """The producer's reductions must run as often as before, and keep their schedule."""
    consumer = site.consumer
    renamed = dict(zip(producer.symbols_inside(), map(symbol_name, site.indices), strict=True))
    loops = [(renamed[name], extent) for name, extent in producer.loops if extent != 1]
    if len(set(loops)) < len(loops) or not set(loops) <= set(consumer.loops):
        return Declined("its reader reshapes, slices or reduces what it has summed")
    if contraction_in(producer):
        if producer.type.count != consumer.type.count:
            return Declined("its reader broadcasts it, and would repeat the product")
        return None
    if site.evaluations() > estimate(producer.type.count):
        return Declined("its reader would repeat its reduction")

    # For each reduction of the fused generic, the parallel loops that it would vary along.
    varying: list[set[str | None]] = []
    of_producer = Dependencies(producer)
    for reduce in reductions(producer):
        varying.append({renamed[name] for name in of_producer.of(reduce)})
    of_consumer = Dependencies(consumer)
    for reduce in reductions(consumer):
        varying.append(set(of_consumer.of(reduce)))
    if not _can_nest(varying):
        return Declined("its reader has a reduction along other axes")
    return None


def _can_nest(index_sets: Sequence[set[str | None]]) -> bool:
    """Whether one order of loops has each set of indices outermost."""
    return all(a <= b or b <= a for a, b in combinations(index_sets, 2))


def _iterations(loops: Loops, varying: frozenset[str]) -> int:
    """Those of a nest, down to the innermost loop that is among `varying`."""
    depths = (depth for depth, (name, _) in enumerate(loops, 1) if name in varying)
    return estimate(count_of(loops[: max(depths, default=0)]))
