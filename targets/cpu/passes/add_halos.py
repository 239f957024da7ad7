"""Turns the zero padding of contractions into zeros in memory, so that their loops have no tests.

Needs the layouts of `block-channels`. A tensor that cannot have a halo, such as an input, is
copied into one that does. A concat and its parts get the same halo, so that they can share memory.

    %x = lin.generic ... : !sym.tensor<[1, 8, w], f32>
    ... lin.read %x[0, k0, i2 + k1 - 1] else %zero : f32

    %x = lin.generic ... : !sym.tensor<[1, 8, w], f32, halo [0:0, 0:0, 1:1]>
    ... lin.read %x[0, k0, i2 + k1 - 1] : f32
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from xdsl.ir import Block, SSAValue

from ....analysis.declined import Declined
from ....analysis.generics import constant_number, contraction_in, generics, ranges_in
from ....dialects.ctrl import host_ops
from ....dialects.levels import Level
from ....dialects.lin.concat import ConcatOp
from ....dialects.lin.ops import GenericOp, ReadOp
from ....dialects.rewriting import remove_dead_ops, retype
from ....dialects.sym.ranges import Ranges
from ....dialects.sym.types import Halo, TensorType, tensor_type
from ....passes.base import FunctionPass
from ....passes.linalg.layouts import insert_copy, why_layout_is_fixed
from ....passes.remarks import remark
from ....processors import Cpu

# Bounds the search for a margin, and the memory that it takes.
MAX_MARGIN = 4096


@dataclass(frozen=True)
class _PaddedRead:
    generic: GenericOp
    read: ReadOp
    halo: Halo


@dataclass(frozen=True)
class AddHalos(FunctionPass):
    """Replace the zero padding of contractions with halos in memory."""

    name = "add-halos"
    level = Level.LINALG
    optional = True
    runs_on = Cpu

    def rewrite(self, block: Block, cpu: Cpu) -> None:
        by_source: dict[SSAValue, list[_PaddedRead]] = defaultdict(list)
        for generic in generics(block):
            for padded in _padded_reads(generic):
                by_source[padded.read.source].append(padded)
        for source, reads in by_source.items():
            _read_from_halo(source, reads)
        _share_with_concats([op for op in host_ops(block) if isinstance(op, ConcatOp)])
        remove_dead_ops(block)


def _padded_reads(generic: GenericOp) -> Iterator[_PaddedRead]:
    """Those within a contraction's sum whose padding a halo can replace."""
    contraction = contraction_in(generic)
    if contraction is None:
        return
    ranges = ranges_in(generic)
    for read in generic.reads():
        if read.padding is None or not contraction.is_ancestor(read):
            continue
        halo = _halo_for(read, read.padding, ranges)
        if isinstance(halo, Declined):
            remark(generic, "padding tested in the innermost loop", halo)
        elif halo:
            yield _PaddedRead(generic, read, halo)


def _halo_for(read: ReadOp, padding: SSAValue, ranges: Ranges) -> Halo | Declined:
    if constant_number(padding) != 0:
        return Declined("it pads with something other than zero")
    margins = margins_of(read, ranges)
    if margins is None:
        return Declined(f"its padding is not known to be under {MAX_MARGIN} wide")
    return margins


def _read_from_halo(source: SSAValue, reads: list[_PaddedRead]) -> None:
    halo = _widest(*(padded.halo for padded in reads))
    if declined := _why_no_halo(source, halo):
        reader = reads[0].generic
        remark(reader, "operand copied to pad it", declined)
        type = tensor_type(source)
        source = insert_copy(source, TensorType.of(type.shape, type.dtype.compute), reader)
    source = _add_halo(source, halo)
    for padded in reads:
        padded.read.operands = [source]


def margins_of(read: ReadOp, ranges: Ranges) -> Halo | None:
    """The least margins that provably hold every index of a read."""
    halo: list[tuple[int, int]] = []
    for index, size in zip(read.indices, tensor_type(read.source).shape, strict=True):
        before = ranges.least_margin(index, MAX_MARGIN)
        after = ranges.least_margin(size - 1 - index, MAX_MARGIN)
        if before is None or after is None:
            return None
        halo.append((before, after))
    return tuple(halo)


def _why_no_halo(value: SSAValue, halo: Halo) -> Declined | None:
    if fixed := why_layout_is_fixed(value):
        return Declined(f"{fixed.reason}, so it has no room for margins")
    block = tensor_type(value).layout.block
    if block and any(halo[block[0]]):
        return Declined("the padded axis is stored in blocks")
    if isinstance(value.owner, ConcatOp) and any(halo[value.owner.axis]):
        return Declined("the padded axis is the one that a Concat joins")
    return None


def _add_halo(value: SSAValue, halo: Halo) -> SSAValue:
    type = tensor_type(value)
    halo = _widest(halo, type.layout.margins(type.shape))
    if not any(before or after for before, after in halo):
        halo = ()
    return retype(value, type.with_layout(replace(type.layout, halo=halo)))


def _widest(*halos: Halo) -> Halo:
    return tuple(
        (max(before for before, _ in axis), max(after for _, after in axis))
        for axis in zip(*halos, strict=True)
    )


def _share_with_concats(concats: list[ConcatOp]) -> None:
    """Pass halos from the parts to the whole, and then back to all parts."""
    for concat in concats:
        for part in concat.parts:
            _offer_halo(concat.result, tensor_type(part).halo)
    for concat in reversed(concats):
        for position in range(len(concat.operands)):  # a halo replaces the operand
            _offer_halo(concat.operands[position], tensor_type(concat.result).halo)


def _offer_halo(value: SSAValue, halo: Halo) -> None:
    if halo and not _why_no_halo(value, halo):
        _add_halo(value, halo)
