"""Reductions of integers: exact where the result fits its type, and else the nearest limit."""

from __future__ import annotations

from collections.abc import Callable

from ...builder.builder import Builder
from ...builder.functions import Functions as f
from ...builder.scalars import Scalar, scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, maximum, product
from ...dtypes import DType, f64, i64, u64

# Sums of 32-bit numbers are taken in 64 bits.
MAX_TERMS = 2**32
LOW_HALF = 2**32 - 1


def saturating(b: Builder, reduction: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """A sum or product that saturates. One that has wrapped is far from the one in float64."""
    least, greatest = x.dtype.limits

    def choose(wrapped: Scalar, estimate: Scalar) -> Scalar:
        has_wrapped = abs(estimate - wrapped.cast(f64)) > 2.0 ** (x.dtype.bits - 1)
        limit = f.where(estimate < 0, least, scalar(greatest, x.dtype))
        return f.where(has_wrapped, limit, wrapped)

    return b.elementwise(choose, reduction(x), reduction(x.cast(f64)))


def truncated(b: Builder, real: Tensor, dtype: DType) -> Tensor:
    """Float64 results, rounded towards zero."""
    least, greatest = dtype.limits

    def convert(value: Scalar) -> Scalar:
        inside = f.where(value <= least, least, value.cast(dtype))
        return f.where(value >= greatest, greatest, inside)

    return b.elementwise(convert, real, dtype=dtype)


def mean(b: Builder, x: Tensor, axes: list[int], keepdims: bool) -> Tensor:
    """The mean, rounded towards zero."""
    count = maximum(product(x.shape[axis] for axis in axes), 1)
    message = "cannot take the mean of {} integers; the most is {}"
    b.require_at_most(count, MAX_TERMS, message)
    wide = x.cast(i64 if x.dtype.kind == "signed" else u64)
    if x.dtype.bits < 64:
        return b.mean(wide, axes, keepdims)
    highs = b.reduce("add", wide >> 32, axes, keepdims)
    lows = b.reduce("add", (wide & LOW_HALF).cast(u64), axes, keepdims)
    return b.elementwise(lambda high, low: _long_quotient(high, low, count), highs, lows)


def _long_quotient(high: Scalar, low: Scalar, count: Size) -> Scalar:
    """`(high * 2**32 + low) / count`, by long division with digits of 32 bits."""
    dtype = high.dtype
    high = high + (low >> 32).cast(dtype)
    high_rest = f.modulo(high, count)
    first_digit = high / count - (f.remainder(high, count) < 0).cast(dtype)
    rest = (high_rest.cast(u64) << 32) | (low & LOW_HALF)
    floor = (first_digit << 32) + (rest / count).cast(dtype)
    rounds_up = (floor < 0) & f.not_equal(f.remainder(rest, count), 0)
    return floor + rounds_up.cast(dtype)
