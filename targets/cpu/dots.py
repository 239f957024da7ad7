"""Dot products: instructions that sum several products of small integers into each lane."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import arith, builtin
from xdsl.ir import SSAValue

from ...analysis.generics import integer_factors
from ...dialects import loop
from ...dialects.lin.ops import ReduceOp
from ...dialects.loop import element_of
from ...dtypes import DType, i8, i16, i32, u8
from ...lowering.kernels_to_loops.loop_builder import LoopBuilder
from ...processors import Cpu

# By the types of the factors, the products in a lane.
DOT_TERMS: dict[object, int] = {(i16, i16): 2, (i8, i8): 4, (u8, i8): 4, (i8, u8): 4}


def terms_per_step(reduce: ReduceOp, cpu: Cpu) -> int:
    """How many of the sum's products one instruction of this processor takes."""
    types = integer_factors(reduce)
    if types is None:
        return 1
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
    if i16 in types:
        return b.apply(arith.AddiOp, total, b.pure(loop.DotOp, [left, right], total.type))
    unsigned_first = [right, left] if types[1] is u8 else [left, right]
    if element_of(total.type) == builtin.i16:
        return b.apply(arith.AddiOp, total, b.pure(loop.PairDotOp, unsigned_first, total.type))
    op_type = loop.MixedDotOp if u8 in types else loop.SignedDotOp
    return b.pure(op_type, [total, *unsigned_first], total.type)
