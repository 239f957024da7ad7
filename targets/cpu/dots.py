"""Dot products: instructions that sum several products of narrow numbers into each lane."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import arith, builtin
from xdsl.ir import SSAValue

from ...analysis.generics import constant_number, factors, integer_factors, read_of
from ...dialects import loop
from ...dialects.lin.ops import ReadOp, ReduceOp
from ...dialects.loop import element_of
from ...dialects.sym.types import shaped_type
from ...dtypes import DType, bf16, i8, i16, i32, u8
from ...lowering.kernels_to_loops.loop_builder import LoopBuilder
from ...processors import Cpu

# By the types of the factors, the products in a lane.
DOT_TERMS: dict[object, int] = {
    **dict.fromkeys([(i16, i16), (bf16, bf16)], 2),
    **dict.fromkeys([(i8, i8), (u8, i8), (i8, u8)], 4),
}


def dot_factors(reduce: ReduceOp, cpu: Cpu) -> tuple[DType, ...] | None:
    """The types of a sum's factors, if both are narrow reads that a dot product might take."""
    pair = factors(reduce)
    if pair and cpu.multiplies_bfloat16 and all(map(bfloat16_read, pair)):
        return bf16, bf16
    return integer_factors(reduce)


def bfloat16_read(factor: SSAValue) -> ReadOp | None:
    """The read that a factor is, before narrow types are expanded or after."""
    op = factor.owner
    if isinstance(op, ReadOp):
        return op if shaped_type(op.source).dtype is bf16 else None
    shift = op.input.owner if isinstance(op, arith.BitcastOp) else None
    if not isinstance(shift, arith.ShLIOp) or constant_number(shift.rhs) != 16:
        return None
    read = read_of(shift.lhs)
    return read if read and read.result.type == builtin.i16 else None


def terms_per_step(reduce: ReduceOp, cpu: Cpu) -> int:
    """How many of the sum's products one instruction of this processor takes."""
    types = dot_factors(reduce, cpu)
    if types is None:
        return 1
    if bf16 in types:
        return DOT_TERMS[types]
    has_instruction = cpu.multiplies_pairs if i16 in types else {*types} == {cpu.byte_factor, i8}
    return DOT_TERMS.get(types, 1) if has_instruction else 1


def code_types(greatest: int, cpu: Cpu) -> tuple[DType, DType] | None:
    """How the processor multiplies signed bytes by codes from 0 to `greatest`, if it can.

    These are the type that it takes the codes as, and the type of its sums.
    """
    if cpu.byte_factor and greatest <= cpu.byte_factor.limits[1]:
        return cpu.byte_factor, i32
    if cpu.has("ssse3") and steps_in_16_bits(greatest):
        return u8, i16
    return None


def steps_in_16_bits(greatest: int) -> int:
    """How many pairs of such products a sum of 16 bits is sure to hold."""
    return 2**15 // (2 * 128 * greatest + 1)


def add_dot(
    b: LoopBuilder, left: SSAValue, right: SSAValue, total: SSAValue, types: Sequence[DType]
) -> SSAValue:
    """`types` are those of the elements of `left` and `right`. Sums of 16 bits take two bytes."""
    if bf16 in types:
        return b.pure(loop.BfloatDotOp, [total, left, right], total.type)
    if i16 in types:
        return b.apply(arith.AddiOp, total, b.pure(loop.DotOp, [left, right], total.type))
    unsigned_first = [right, left] if types[1] is u8 else [left, right]
    if element_of(total.type) == builtin.i16:
        return b.apply(arith.AddiOp, total, b.pure(loop.PairDotOp, unsigned_first, total.type))
    op_type = loop.MixedDotOp if u8 in types else loop.SignedDotOp
    return b.pure(op_type, [total, *unsigned_first], total.type)
