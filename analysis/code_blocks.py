"""Recognises a sum over blocks, in each of which small codes are multiplied by signed bytes.

lin.reduce add [k0 < 18] : f32 {                                  # the blocks
  %dot = lin.reduce add [k1 < 16, k2 < 2] : i32 {                 # the terms of a block
    ((%w[i1, k0, k1] >> 4*k2) & 15) * %x[i0, k0, k2, k1]
  }
  lin.yield ... %dot ...
}
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import i8, i32
from xdsl.ir import SSAValue

from ..dialects.lin.ops import AssertOp, IndexOp, LoopNestOp, ReadOp, ReduceOp
from ..dialects.sym.ops import mentioned_symbols
from ..dialects.sym.size import stride
from .generics import constant_number, factors, ops_behind, read_of, reductions


@dataclass(frozen=True)
class CodeBlocks:
    """`codes` are unsigned bytes, which are computed from `code_read` and reach `greatest`."""

    blocks: ReduceOp
    terms: ReduceOp
    byte_read: ReadOp
    code_read: ReadOp
    codes: SSAValue
    greatest: int

    @classmethod
    def of(cls, blocks: ReduceOp, generic: LoopNestOp) -> CodeBlocks | None:
        inner = reductions(blocks)
        if len(inner) != 1 or blocks.kind.data != "add":
            return None
        [terms] = inner
        pair = factors(terms)
        is_plain = not any(isinstance(op, AssertOp | IndexOp) for op in blocks.walk())
        if not (pair and is_plain) or reductions(terms) or terms.result.type != i32:
            return None
        if not all(isinstance(extent, int) for _, extent in (*blocks.loops, *terms.loops)):
            return None
        signed, unsigned = sorted(pair, key=lambda x: isinstance(x.owner, arith.ExtUIOp))
        if not isinstance(signed.owner, arith.ExtSIOp):
            return None
        if not isinstance(unsigned.owner, arith.ExtUIOp):
            return None
        codes = unsigned.owner.input
        behind = ops_behind(codes, generic)
        reads = [read_of(signed), *(op for op in behind if isinstance(op, ReadOp))]
        byte_reads = [x for x in reads if x and x.result.type == i8 and x.padding is None]
        if len(reads) != 2 or len(byte_reads) != 2 or codes.type != i8:
            return None
        if not _lie_in_fours(terms, *byte_reads):
            return None
        # The same arithmetic must serve all bytes of a vector.
        of_others = (mentioned_symbols(op) for op in behind if op is not byte_reads[1])
        if any(names & mentioned_symbols(byte_reads[1]) for names in of_others):
            return None
        return cls(blocks, terms, byte_reads[0], byte_reads[1], codes, _greatest(codes))


def _lie_in_fours(terms: ReduceOp, byte_read: ReadOp, code_read: ReadOp) -> bool:
    """Whether the codes are read along one loop, in which four signed bytes are neighbours."""
    along = [loop for loop in terms.loops if loop[0] in mentioned_symbols(code_read)]
    if len(along) != 1:
        return False
    [(name, extent)] = along
    return extent % 4 == 0 and stride(byte_read.address, name) == 1


def _greatest(codes: SSAValue) -> int:
    op = codes.owner
    masks = map(constant_number, op.operands) if isinstance(op, arith.AndIOp) else ()
    return min((int(mask) % 256 for mask in masks if mask), default=255)
