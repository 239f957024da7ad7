"""Recognises a generic that holds the bytes of a weight as 32-bit words, the first byte lowest.

It has this form:

    %words = lin.generic [i0 < 900, i1 < 4] { %w[i0, 4*i1] | %w[i0, 4*i1 + 1] << 8 | ... }
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.ir import SSAValue

from ....analysis.generics import constant_number, enclosing_generic, ranges_in
from ....builder.body import indices_of
from ....builder.scalars import Scalar, building_before, scalar
from ....dialects.lin.ops import GenericOp, ReadOp
from ....dialects.rewriting import erase, insert_before
from ....dialects.sym.indexing import linearize, reshape_indices
from ....dialects.sym.size import product
from ....dialects.sym.types import Layout, SizesAttr, scalar_type, tensor_type
from ....dtypes import i32, u8


@dataclass(frozen=True)
class Words:
    generic: GenericOp
    bytes: SSAValue

    @classmethod
    def of(cls, generic: GenericOp) -> Words | None:
        reads = list(generic.reads())
        if len(reads) != 4 or generic.type.dtype is not i32 or generic.type.layout != Layout():
            return None
        source = reads[0].source
        type = tensor_type(source)
        if type.dtype is not u8 or product(type.shape) != 4 * product(generic.type.shape):
            return None
        first = 4 * linearize(indices_of(generic.loops), generic.type.shape)
        terms = _terms_of(generic.yielded)
        for place, term in enumerate(terms):
            read = _byte_shifted_by(term, 8 * place)
            if read is None or read.source is not source:
                return None
            if ranges_in(generic).simplify(linearize(read.indices, type.shape) - first) != place:
                return None
        return cls(generic, source) if len(terms) == 4 else None

    def redirect(self, read: ReadOp) -> ReadOp:
        """Make a read of a byte take it out of its word. Returns the read of that word."""
        reader = enclosing_generic(read)
        assert reader is not None
        shape = (*self.generic.type.shape, 4)
        indices = reshape_indices(read.indices, tensor_type(self.bytes).shape, shape)
        *at, place = map(ranges_in(reader).simplify, indices)
        word = ReadOp.create(
            operands=self.generic.results,
            properties={"at": SizesAttr(tuple(at))},
            result_types=[scalar_type(i32)],
        )
        insert_before(read, word)
        with building_before(read):
            byte = (Scalar(i32, word.result) >> scalar(8 * place, i32)).cast(u8)
            read.result.replace_all_uses_with(byte.value)
        erase(read)
        return word


def _terms_of(value: SSAValue) -> list[SSAValue]:
    """`a`, `b` and `c` of `a | b | c`."""
    op = value.owner
    return [*_terms_of(op.lhs), *_terms_of(op.rhs)] if isinstance(op, arith.OrIOp) else [value]


def _byte_shifted_by(value: SSAValue, bits: int) -> ReadOp | None:
    op = value.owner
    shift = 0
    if isinstance(op, arith.ShLIOp):
        shift = constant_number(op.rhs)
        op = op.lhs.owner
    if shift != bits or not isinstance(op, arith.ExtUIOp):
        return None
    return op.input.owner if isinstance(op.input.owner, ReadOp) else None
