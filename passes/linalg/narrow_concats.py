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

from ...analysis.generics import enclosing_generic
from ...dialects.attributes import inherit_attributes
from ...dialects.flow import host_ops
from ...dialects.levels import Level
from ...dialects.lin.concat import ConcatOp
from ...dialects.lin.ops import GenericOp, LoopsAttr, ReadOp
from ...dialects.rewriting import clone, erase, insert_before, retype
from ...dialects.sym.ops import mentioned_symbols
from ...dialects.sym.types import Layout, SizesAttr, TensorType, tensor_type
from ...processors import Processor
from ..base import FunctionPass

# Each part may become a kernel.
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
            for generic in _narrowing_maps(concat) if len(concat.parts) <= MAX_PARTS else ():
                concat = _move_ahead(generic, concat)


def _narrowing_maps(concat: ConcatOp) -> list[GenericOp]:
    """Up to the last one that gives codes."""
    maps, value, count = list[GenericOp](), concat.results[0], 0
    while generic := _only_map_of(value, concat):
        maps.append(generic)
        value, dtype = generic.results[0], generic.type.dtype
        count = len(maps) if dtype.is_integer and dtype.bits <= 16 else count
    return maps[:count]


def _only_map_of(value: SSAValue, concat: ConcatOp) -> GenericOp | None:
    """Its one reader, if that treats every index along the concat's axis alike."""
    read = value.get_user_of_unique_use()
    generic = enclosing_generic(read) if isinstance(read, ReadOp) else None
    if not isinstance(read, ReadOp) or not generic or generic.parent is not concat.parent:
        return None
    type = tensor_type(value)
    if (generic.type.shape, generic.indices) != (type.shape, read.indices) or read.padding:
        return None
    name, others = generic.loops[concat.axis][0], (op for op in generic.body.ops if op is not read)
    is_alike = not any(op.regions or name in mentioned_symbols(op) for op in others)
    return generic if is_alike and generic.type.layout == type.layout == Layout() else None


def _move_ahead(generic: GenericOp, concat: ConcatOp) -> ConcatOp:
    """Returns the concat that takes the place of both."""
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
