"""Replaces float32 exp, logistic, erf and tanh with polynomials, which vectorise.

Needs unscheduled kernels. NaN passes through, and infinities give the functions' limits. The
coefficients are minimax fits of the relative error. Float64 keeps the C library's functions.

    %y = math.exp %x : f32      ->      ... math.fma ... arith.shli ... %y = arith.mulf ...
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects import builtin
from xdsl.dialects.math import ErfOp, ExpOp, TanhOp
from xdsl.ir import Operation

from ..dialects.kern import KernelOp
from ..dialects.lin.functions import Functions
from ..dialects.lin.ops import LogisticOp
from ..dialects.lin.scalars import Scalar, building_before
from ..dialects.rewriting import erase
from ..dtypes import f32, i32
from ..target import Target
from .base import KernelPass

f = Functions

# exp(r) for |r| <= ln(2)/2
EXP = (1.0, 0.9999997, 0.49999142, 0.16667645, 0.04189887, 0.00829015)
# The numerator and denominator of f(x)/x in x**2, and the x from which f(x) rounds to 1.
ERF = (
    (1.1283791, 0.19040713, 0.052748818, 0.0037656468, 0.00028488366, 2.0500854e-06),
    (1.0, 0.5020767, 0.11410939, 0.014969276, 0.0011625433, 3.8091744e-05),
    3.92,
)
TANH = (
    (1.0, 0.13381027, 0.0034955887, 2.0609092e-05, 1.3354673e-08),
    (1.0, 0.46714342, 0.025876984, 0.00032856356, 7.776563e-07),
    9.0,
)
# Adding this rounds to an integer, and leaves that integer in the low bits.
ROUNDER = 1.5 * 2**23
MANTISSA_BITS, EXPONENT_BIAS = 23, 127
# Has few enough bits that its product with any exponent is exact.
LN2_HIGH = 355 / 512


def polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    *lower, value = coefficients
    for coefficient in reversed(lower):
        value = f.fma(value, x, coefficient)
    assert isinstance(value, Scalar)
    return value


def power_of_two(biased_exponent: Scalar) -> Scalar:
    return (biased_exponent << MANTISSA_BITS).bitcast(f32)


def exp(x: Scalar) -> Scalar:
    """`exp(r) * 2**n`, scaled in two steps so that overflow and underflow come out right."""
    vanishes = x < -104.0  # computing these would take the processor's slow path for underflow
    x = f.minimum(f.where(vanishes, 0.0, x), 89.0)
    rounded = f.fma(x, 1 / math.log(2), ROUNDER + 2 * EXPONENT_BIAS)
    n = rounded - (ROUNDER + 2 * EXPONENT_BIAS)
    r = f.fma(n, LN2_HIGH - math.log(2), f.fma(n, -LN2_HIGH, x))
    both = rounded.bitcast(i32)
    half = both >> 1
    return f.where(
        vanishes, 0.0, polynomial(r, EXP) * power_of_two(half) * power_of_two(both - half)
    )


def logistic(x: Scalar) -> Scalar:
    """At the low end `2**n` becomes infinite, which gives exactly 0."""
    x = f.clip(x, -89.0, 87.0)
    rounded = f.fma(x, -1 / math.log(2), ROUNDER + EXPONENT_BIAS)
    minus_r = f.fma(rounded - (ROUNDER + EXPONENT_BIAS), math.log(2), x)
    mirrored = [(-1) ** degree * coefficient for degree, coefficient in enumerate(EXP)]
    return 1 / f.fma(polynomial(minus_r, mirrored), power_of_two(rounded.bitcast(i32)), 1.0)


def saturating(x: Scalar, top: Sequence[float], bottom: Sequence[float], limit: float) -> Scalar:
    """An odd function that tends to 1."""
    square = x * x
    ratio = x * polynomial(square, top) / polynomial(square, bottom)
    return f.clip(f.where(square >= limit * limit, x, ratio), -1.0, 1.0)


APPROXIMATIONS: dict[type[Operation], Callable[[Scalar], Scalar]] = {
    ExpOp: exp,
    LogisticOp: logistic,
    ErfOp: lambda x: saturating(x, *ERF),
    TanhOp: lambda x: saturating(x, *TANH),
}


@dataclass(frozen=True)
class ApproximateMath(KernelPass):
    """Replace float32 exp, logistic, erf and tanh with polynomials."""

    name = "approximate-math"

    def rewrite(self, kernel: KernelOp, target: Target) -> None:
        for op in list(kernel.walk()):
            if type(op) in APPROXIMATIONS and op.results[0].type == builtin.f32:
                with building_before(op):
                    value = APPROXIMATIONS[type(op)](Scalar(f32, op.operands[0])).value
                op.results[0].replace_all_uses_with(value)
                erase(op)
