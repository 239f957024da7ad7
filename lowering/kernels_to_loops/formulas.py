"""Lets a schedule use a formula of the scalar builder, on scalars or on vectors."""

from __future__ import annotations

import math
from collections.abc import Callable

from xdsl.ir import Block, SSAValue

from ...builder.blocks import BlockBuilder
from ...builder.functions import Functions as f
from ...builder.scalars import Scalar, building
from ...dialects.sym.types import scalar_type
from ...dtypes import DType, f32, i32
from .loop_builder import LoopBuilder


def apply_formula(
    b: LoopBuilder, formula: Callable[[Scalar], Scalar], x: SSAValue, dtype: DType = f32
) -> SSAValue:
    """`formula` of a number, or of each lane."""
    block = Block(arg_types=[scalar_type(dtype)])
    with building(BlockBuilder(block)):
        result = formula(Scalar(dtype, block.args[0])).value
    values: dict[SSAValue, SSAValue] = {block.args[0]: x}
    for op in block.ops:
        values[op.results[0]] = b.apply_like(op, [values[operand] for operand in op.operands])
    return values[result]


def headroom(count: Scalar) -> Scalar:
    """A power of two that is below `1 / count`. A sum of values times this cannot overflow."""
    exponent_bits = f.maximum(count, 1.0).bitcast(i32) & 0x7F800000
    return 0.25 / exponent_bits.bitcast(f32)


def finite_peak(peak: Scalar) -> Scalar:
    """What a softmax subtracts. While every score is -infinity, 0 keeps the weights at 0."""
    return f.where(f.equal(peak, -math.inf), 0, peak)
