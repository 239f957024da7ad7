"""The float32 elementary functions as arithmetic, within a few units in the last place.

NaN passes through, and infinities give the functions' limits.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..dialects.lin.float_ops import DropTurnsOp
from ..dtypes import f32, f64, i32, i64
from .functions import Functions as f
from .scalars import Scalar, emit

# These three are minimax fits of the relative error. The other polynomials are Taylor series.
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
WIDE_ROUNDER = 1.5 * 2**52
MANTISSA_BITS = 23
EXPONENT_BIAS = 127
LN2 = math.log(2)
# Has few enough bits that its product with any exponent is exact.
LN2_HIGH = 355 / 512
# pi/2 in two parts. The product of the first with a whole number below 2**24 is exact in float64.
HALF_PI_HIGH = 421657428 / 2**28
HALF_PI_LOW = 9.920935796805404e-10
# From here on, x**2 + 1 rounds to x**2.
HUGE = 2.0**20


def polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    *lower, value = coefficients
    for coefficient in reversed(lower):
        value = f.fma(value, x, coefficient)
    assert isinstance(value, Scalar)
    return value


def _power_of_two(biased_exponent: Scalar) -> Scalar:
    return (biased_exponent << MANTISSA_BITS).bitcast(f32)


def exp(x: Scalar) -> Scalar:
    """`exp(r) * 2**n`, scaled in two steps so that overflow and underflow come out right."""
    vanishes = x < -104.0  # computing these would take the processor's slow path for underflow
    x = f.minimum(f.where(vanishes, 0.0, x), 89.0)
    rounded = f.fma(x, 1 / LN2, ROUNDER + 2 * EXPONENT_BIAS)
    n = rounded - (ROUNDER + 2 * EXPONENT_BIAS)
    r = f.fma(n, LN2_HIGH - LN2, f.fma(n, -LN2_HIGH, x))
    both = rounded.bitcast(i32)
    half = both >> 1
    value = polynomial(r, EXP) * _power_of_two(half) * _power_of_two(both - half)
    return f.where(vanishes, 0.0, value)


def softmax_weight(x: Scalar) -> Scalar:
    """`exp(x)` for `x <= 0`. At the low end `2**n` becomes exactly 0."""
    x = f.maximum(x, -88.0)
    rounded = f.fma(x, 1 / LN2, ROUNDER + EXPONENT_BIAS)
    r = f.fma(rounded - (ROUNDER + EXPONENT_BIAS), -LN2, x)
    return polynomial(r, EXP) * _power_of_two(rounded.bitcast(i32))


def logistic(x: Scalar) -> Scalar:
    """`1 / (1 + exp(-x))`. At the low end `2**n` becomes infinite, which gives exactly 0."""
    x = f.clip(x, -89.0, 87.0)
    rounded = f.fma(x, -1 / LN2, ROUNDER + EXPONENT_BIAS)
    minus_r = f.fma(rounded - (ROUNDER + EXPONENT_BIAS), LN2, x)
    mirrored = [(-1) ** degree * coefficient for degree, coefficient in enumerate(EXP)]
    return 1 / f.fma(polynomial(minus_r, mirrored), _power_of_two(rounded.bitcast(i32)), 1.0)


def _saturating(x: Scalar, top: Sequence[float], bottom: Sequence[float], limit: float) -> Scalar:
    """An odd function that tends to 1."""
    square = x * x
    ratio = x * polynomial(square, top) / polynomial(square, bottom)
    return f.clip(f.where(square >= limit * limit, x, ratio), -1.0, 1.0)


def erf(x: Scalar) -> Scalar:
    return _saturating(x, *ERF)


def tanh(x: Scalar) -> Scalar:
    return _saturating(x, *TANH)


def expm1(x: Scalar) -> Scalar:
    series = x * polynomial(x, [1 / math.factorial(n + 1) for n in range(8)])
    return f.where(abs(x) < 0.5, series, exp(x) - 1)


def log(x: Scalar, wide: bool = False) -> Scalar:
    """`n*ln(2) + 2*atanh((m - 1)/(m + 1))` for `x = m * 2**n`. The `wide` result is a float64."""
    dtype = f64 if wide else f32
    terms = 8 if wide else 5
    subnormal = x < 2.0 ** (1 - EXPONENT_BIAS)
    bits = f.where(subnormal, x * 2.0**24, x).bitcast(i32)
    n = (bits - 0x3F3504F3) >> MANTISSA_BITS  # the bits of sqrt(1/2), where m starts
    m = (bits - (n << MANTISSA_BITS)).bitcast(f32).cast(dtype)
    s = (m - 1) / (m + 1)
    series = s * polynomial(s * s, [2 / (2 * term + 1) for term in range(terms)])
    value = f.fma(f.where(subnormal, n - 24, n).cast(dtype), LN2, series)
    special = f.where(f.equal(x, 0), -math.inf, f.where(x < 0, math.nan, x))
    return f.where((x > 0) & (x < math.inf), value, special.cast(dtype))


def log1p(x: Scalar) -> Scalar:
    """`log(1 + x)`, times a quotient that makes up for what rounding `1 + x` loses."""
    rounded = 1 + x
    kept = rounded - 1
    return f.where(f.equal(kept, 0), x, log(rounded) * f.where(f.equal(kept, x), 1.0, x / kept))


def power(x: Scalar, y: Scalar) -> Scalar:
    """`exp(y * log(x))` in float64, so that a result which float32 can hold comes out exactly."""
    t = f.clip(y.cast(f64) * log(abs(x), wide=True), -200.0, 200.0)
    n = f.round(t * (1 / LN2))
    scale = ((n.cast(i32).cast(i64) + 1023) << 52).bitcast(f64)
    series = polynomial(f.fma(n, -LN2, t), [1 / math.factorial(k) for k in range(11)])
    size = f.where(f.equal(y, 0) | f.equal(abs(x), 1), 1.0, (series * scale).cast(f32))
    is_whole = f.equal(f.floor(y), y)
    is_odd = is_whole & f.not_equal(f.floor(y * 0.5), y * 0.5)
    is_complex = (x < 0) & (x > -math.inf) & ~is_whole
    return f.where(is_complex, math.nan, f.where(is_odd, f.copysign(size, x), size))


def _sine(x: Scalar, quarters: int) -> Scalar:
    """`sin(x + quarters * pi/2)`, from the angle `r` to the nearest quarter turn."""
    angle = emit(DropTurnsOp, [x], f64)
    rounded = f.fma(angle, 2 / math.pi, WIDE_ROUNDER)
    n = rounded - WIDE_ROUNDER
    r = f.fma(n, -HALF_PI_LOW, f.fma(n, -HALF_PI_HIGH, angle)).cast(f32)
    quadrant = rounded.bitcast(i64).cast(i32) + quarters
    sine = polynomial(r * r, [(-1) ** k / math.factorial(2 * k + 1) for k in range(5)])
    cosine = polynomial(r * r, [(-1) ** k / math.factorial(2 * k) for k in range(6)])
    value = f.where(f.equal(quadrant & 1, 0), r * sine, cosine)
    return f.where(f.equal(quadrant & 2, 0), value, -value)


def sin(x: Scalar) -> Scalar:
    return _sine(x, 0)


def cos(x: Scalar) -> Scalar:
    return _sine(x, 1)


def tan(x: Scalar) -> Scalar:
    return sin(x) / cos(x)


def atan(x: Scalar) -> Scalar:
    """Turns by pi/4 or pi/2 to get within pi/8 of zero."""
    size = abs(x)
    steep = size > math.tan(3 * math.pi / 8)
    middle = size > math.tan(math.pi / 8)
    top = f.where(steep, -1.0, f.where(middle, size - 1, size))
    t = top / f.where(steep, size, f.where(middle, size + 1, 1.0))
    turn = f.where(steep, math.pi / 2, f.where(middle, math.pi / 4, 0.0))
    series = polynomial(t * t, [(-1) ** k / (2 * k + 1) for k in range(9)])
    return f.copysign(f.fma(t, series, turn), x)


def asin(x: Scalar) -> Scalar:
    return atan(x / f.sqrt((1 - x) * (1 + x)))


def acos(x: Scalar) -> Scalar:
    return 2 * atan(f.sqrt((1 - x) / (1 + x)))


def sinh(x: Scalar) -> Scalar:
    grown = expm1(abs(x))
    root = exp(0.5 * abs(x))
    size = f.where(abs(x) < 20, 0.5 * (grown + grown / (grown + 1)), 0.5 * root * root)
    return f.copysign(size, x)


def asinh(x: Scalar) -> Scalar:
    size = abs(x)
    excess = size + x * x / (1 + f.sqrt(1 + x * x))
    return f.copysign(log1p(f.where(size > HUGE, size, excess)) + f.where(size > HUGE, LN2, 0.0), x)


def acosh(x: Scalar) -> Scalar:
    excess = f.where(x > HUGE, x - 1, x - 1 + f.sqrt(x - 1) * f.sqrt(x + 1))
    return log1p(excess) + f.where(x > HUGE, LN2, 0.0)


def atanh(x: Scalar) -> Scalar:
    return f.copysign(0.5 * log1p(2 * abs(x) / (1 - abs(x))), x)
