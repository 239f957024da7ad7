"""Emits `lin.drop_turns`, and the sines of float64. Huge angles are behind a branch.

A huge float32 is multiplied by 1/2pi in pieces. A piece has so few bits that its product with a
float32 is exact in float64, with or without FMA, so dropping the whole part loses nothing.
"""

from __future__ import annotations

import math

from xdsl.dialects.arith import SelectOp
from xdsl.dialects.math import SinOp
from xdsl.ir import Operation, SSAValue

from ...builder import elementary64
from ...builder.functions import Functions as f
from ...builder.scalars import Scalar
from ...dialects.loop import lanes_of
from ...dtypes import f64
from .formulas import apply_formula
from .loop_builder import LoopBuilder

# These add up to 1/2pi. All but the last have 29 bits.
PIECES = (
    "0x1.45f306ep-3",
    "-0x1.b1bbeacp-34",
    "-0x1.603d8a8p-62",
    "-0x1.705659p-93",
    "-0x1.1f924ecp-121",
    "0x1.5993c439041fep-150",
)
ORDINARY_ANGLES = 2.0**24


def drop_turns(b: LoopBuilder, angle: SSAValue) -> SSAValue:
    any_is_huge = apply_formula(b, _is_huge, angle)
    if lanes_of(any_is_huge.type):
        any_is_huge = b.reduce_lanes("or", any_is_huge)
    [smaller] = b.choose(
        any_is_huge,
        lambda: [apply_formula(b, _reduced, angle)],
        lambda: [apply_formula(b, lambda x: x.cast(f64), angle)],
    )
    return smaller


def wide_sine(b: LoopBuilder, op: Operation, angle: SSAValue) -> SSAValue:
    """`op` is a sine or a cosine. The C library takes the huge angles."""
    formula = elementary64.sin if isinstance(op, SinOp) else elementary64.cos
    value = apply_formula(b, formula, angle, f64)
    is_huge = apply_formula(b, lambda x: abs(x) > elementary64.ORDINARY_ANGLES, angle, f64)
    any_is_huge = b.reduce_lanes("or", is_huge) if lanes_of(is_huge.type) else is_huge

    def with_the_library() -> list[SSAValue]:
        return [b.apply(SelectOp, is_huge, b.apply_like(op, [angle]), value)]

    return b.choose(any_is_huge, with_the_library, lambda: [value])[0]


def _is_huge(angle: Scalar) -> Scalar:
    return abs(angle) > ORDINARY_ANGLES


def _reduced(angle: Scalar) -> Scalar:
    """An ordinary angle stays as it is, whatever its neighbours in the vector are."""
    first, *others = map(float.fromhex, PIECES)
    wide = angle.cast(f64)
    turns = wide * first
    for piece in others:
        turns = f.fma(wide, piece, turns - f.round(turns))
    return f.where(_is_huge(angle), turns * math.tau, wide)
