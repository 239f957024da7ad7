"""Quantizes the parts of a concat rather than the whole, so that what is joined is small.

Needs generics that are not fused yet. A run of maps that ends in integers of at most 16 bits moves
ahead of the concat, if nothing else reads what lies between. Each part's can then be its epilogue.

    %c = lin.concat(%a, %b) axis 0                   %p = lin.generic ... quantize(%a[i0])
    %y = lin.generic ... quantize(%c[i0])      ->    %q = lin.generic ... quantize(%b[i0])
                                                     %y = lin.concat(%p, %q) axis 0
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Block, SSAValue

from ...analysis.declined import Declined
from ...analysis.generics import enclosing_generic
from ...dialects.attributes import inherit_attributes
from ...dialects.ctrl import host_ops
from ...dialects.levels import Level
from ...dialects.lin.concat import ConcatOp
from ...dialects.lin.ops import GenericOp, LoopsAttr, ReadOp
from ...dialects.rewriting import clone, erase, insert_before, retype
from ...dialects.sym.ops import mentioned_symbols
from ...dialects.sym.types import Layout, SizesAttr, TensorType, tensor_type
from ...dtypes import DType
from ...processors import Processor
from ..base import FunctionPass
from ..remarks import remark

# Bounds the number of kernels, since each part may become one.
MAX_PARTS = 16


@dataclass(frozen=True)
class NarrowConcats(FunctionPass):
    """Move quantization ahead of concats."""

    name = "narrow-concats"
    level = Level.LINALG
    optional = True

    def rewrite(self, block: Block, processor: Processor) -> None:
        # From the last, so that the maps go on through a concat of concats.
        for concat in reversed([op for op in host_ops(block) if isinstance(op, ConcatOp)]):
            maps = _narrowing_maps(concat)
            if maps and len(concat.parts) > MAX_PARTS:
                reason = f"it has {len(concat.parts)} parts, and each might become a kernel"
                remark(concat, "not quantized part by part", Declined(reason))
                continue
            for generic in maps:
                concat = _move_before(generic, concat)


def _narrowing_maps(concat: ConcatOp) -> list[GenericOp]:
    """The run of maps after a concat, up to the last one that gives narrow integers."""
    maps: list[GenericOp] = []
    value = concat.result
    while generic := _only_map_of(value, concat):
        maps.append(generic)
        value = generic.results[0]
    while maps and not _is_narrow_integer(maps[-1].type.dtype):
        maps.pop()
    return maps


def _is_narrow_integer(dtype: DType) -> bool:
    return dtype.is_integer and dtype.bits <= 16


def _only_map_of(value: SSAValue, concat: ConcatOp) -> GenericOp | None:
    """Its one reader, if that treats every index along the concat's axis alike."""
    read = value.get_user_of_unique_use()
    if not isinstance(read, ReadOp) or read.padding is not None:
        return None
    generic = enclosing_generic(read)
    if generic is None or generic.parent is not concat.parent:
        return None
    type = tensor_type(value)
    if generic.type.shape != type.shape or generic.indices != read.indices:
        return None
    if generic.type.layout != Layout() or type.layout != Layout():
        return None
    along, _ = generic.loops[concat.axis]
    others = (op for op in generic.body.ops if op is not read)
    if any(op.regions or along in mentioned_symbols(op) for op in others):
        return None
    return generic


def _move_before(generic: GenericOp, concat: ConcatOp) -> ConcatOp:
    """Apply a map to each part. Returns the concat that takes the place of both ops."""
    parts: list[SSAValue] = []
    for part in concat.parts:
        copy = insert_before(generic, clone(generic, {concat.result: part}, lambda size: size))
        assert isinstance(copy, GenericOp)
        shape = tensor_type(part).shape
        copy.properties["nest"] = LoopsAttr(tuple(zip(copy.symbols_inside(), shape, strict=True)))
        for read in copy.reads():
            if read.source is part and read.indices == generic.indices:
                read.properties["at"] = SizesAttr(copy.indices)
        parts.append(retype(copy.results[0], TensorType.of(shape, generic.type.dtype)))
    joined = ConcatOp.of(parts, concat.axis, generic.type)
    insert_before(generic, joined).location = concat.location
    inherit_attributes(joined, concat)
    joined.result.name_hint = generic.results[0].name_hint
    generic.results[0].replace_all_uses_with(joined.result)
    erase(generic)
    erase(concat)
    return joined
