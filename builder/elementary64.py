"""The common float64 elementary functions as arithmetic, within a few units in the last place.

NaN passes through, and infinities give the functions' limits. The polynomials are Taylor series.
"""

from __future__ import annotations

import math

from ..dtypes import f64, i32, i64
from .elementary import LN2, WIDE_ROUNDER, polynomial
from .functions import Functions as f
from .scalars import Scalar

MANTISSA_BITS = 52
EXPONENT_BIAS = 1023
# ln(2) in two parts. The product of the first with any exponent is exact.
LN2_HIGH = float.fromhex("0x1.62e42fee00000p-1")
LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
# pi/2 in parts. The product of each but the last with a whole number below 2**23 is exact.
HALF_PI = tuple(
    map(
        float.fromhex,
        ("0x1.921fb54p+0", "0x1.10b46118p-30", "0x1.313198ap-61", "0x1.701b839a25205p-92"),
    )
)
# Beyond this, `sin` and `cos` are not valid.
ORDINARY_ANGLES = 2.0**23
_ROOT_OF_HALF_BITS = 0x3FE6A09E667F3BCD


def _power_of_two(biased_exponent: Scalar) -> Scalar:
    return (biased_exponent << MANTISSA_BITS).bitcast(f64)


def _split(x: Scalar, bias: int) -> tuple[Scalar, Scalar]:
    """`exp(r) - 1`, and a word whose low bits are `n + bias`, for `x = r + n * ln(2)`."""
    rounded = f.fma(x, 1 / LN2, WIDE_ROUNDER + bias)
    n = rounded - (WIDE_ROUNDER + bias)
    r = f.fma(n, -LN2_LOW, f.fma(n, -LN2_HIGH, x))
    series = polynomial(r, [1 / math.factorial(degree) for degree in range(2, 14)])
    return f.fma(r * r, series, r), rounded.bitcast(i64)


def exp(x: Scalar) -> Scalar:
    """It is scaled in two steps, so that overflow and underflow come out right."""
    vanishes = x < -746.0
    excess, both = _split(f.minimum(f.where(vanishes, 0.0, x), 710.0), 2 * EXPONENT_BIAS)
    half = both >> 1
    value = (excess + 1) * _power_of_two(half) * _power_of_two(both - half)
    return f.where(vanishes, 0.0, value)


def expm1(x: Scalar) -> Scalar:
    """Half of `2**n` is finite for as long as the result is."""
    excess, exponent = _split(f.clip(x, -40.0, 710.0), EXPONENT_BIAS - 1)
    half = _power_of_two(exponent)
    return f.where(abs(x) < 2.0**-60, x, f.fma(excess, half, half - 0.5) * 2)


def tanh(x: Scalar) -> Scalar:
    grown = expm1(f.minimum(2 * abs(x), 40.0))
    return f.copysign(grown / (grown + 2), x)


def log(x: Scalar) -> Scalar:
    """`n*ln(2) + 2*atanh(s)` for `x = (1 + u) * 2**n` and `s = u/(2 + u)`, led by the exact `u`."""
    subnormal = x < 2.0 ** (1 - EXPONENT_BIAS)
    bits = f.where(subnormal, x * 2.0**54, x).bitcast(i64)
    exponent = (bits - _ROOT_OF_HALF_BITS) >> MANTISSA_BITS
    u = (bits - (exponent << MANTISSA_BITS)).bitcast(f64) - 1
    n = exponent.cast(i32).cast(f64)
    n = f.where(subnormal, n - 54, n)
    s = u / (2 + u)
    rest = s * s * polynomial(s * s, [2 / (2 * term + 1) for term in range(1, 11)])
    value = f.fma(n, LN2_HIGH, u + f.fma(s, rest - u, n * LN2_LOW))
    special = f.where(f.equal(x, 0), -math.inf, f.where(x < 0, math.nan, x))
    return f.where((x > 0) & (x < math.inf), value, special)


def log1p(x: Scalar) -> Scalar:
    """`log(1 + x)`, times a quotient that makes up for what rounding `1 + x` loses."""
    rounded = 1 + x
    kept = rounded - 1
    return f.where(f.equal(kept, 0), x, log(rounded) * f.where(f.equal(kept, x), 1.0, x / kept))


def _sine(x: Scalar, quarters: int) -> Scalar:
    """`sin(x + quarters * pi/2)`, from the angle `r` to the nearest quarter turn."""
    rounded = f.fma(x, 2 / math.pi, WIDE_ROUNDER)
    n = rounded - WIDE_ROUNDER
    r = x
    for part in HALF_PI:
        r = f.fma(n, -part, r)
    quadrant = rounded.bitcast(i64) + quarters
    sine = polynomial(r * r, [(-1) ** k / math.factorial(2 * k + 1) for k in range(9)])
    cosine = polynomial(r * r, [(-1) ** k / math.factorial(2 * k) for k in range(9)])
    value = f.where(f.equal(quadrant & 1, 0), r * sine, cosine)
    return f.where(f.equal(quadrant & 2, 0), value, -value)


def sin(x: Scalar) -> Scalar:
    return _sine(x, 0)


def cos(x: Scalar) -> Scalar:
    return _sine(x, 1)
