"""The steps of a running softmax that both forms of attention take."""

from __future__ import annotations

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i64
from xdsl.ir import SSAValue

from ....builder.elementary import softmax_weight
from ....dialects.sym.size import Size
from ....lowering.kernels_to_loops.formulas import apply_formula, headroom
from ....lowering.kernels_to_loops.loop_builder import LoopBuilder


def weight_of(b: LoopBuilder, score: SSAValue, shift: SSAValue) -> SSAValue:
    return apply_formula(b, softmax_weight, b.apply(arith.SubfOp, score, shift))


def greater(b: LoopBuilder, score: SSAValue, peak: SSAValue) -> SSAValue:
    """One instruction, which may drop a NaN. Its weight is NaN all the same."""
    return b.apply(arith.SelectOp, b.compare_floats("ogt", score, peak), score, peak)


def scale_of_values(b: LoopBuilder, keys: Size) -> SSAValue:
    """What keeps a sum of so many values from overflowing."""
    count = b.apply(arith.IndexCastOp, b.size(keys), element=i64)
    return apply_formula(b, headroom, b.apply(arith.SIToFPOp, count, element=f32))
