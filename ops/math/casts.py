"""Conversions between element types."""

from __future__ import annotations

import math

from ... import dtypes
from ...builder.builder import Builder
from ...builder.encodings import decode, encode
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dtypes import DType, f32, f64, u64
from ...errors import ModelError
from ..attributes import element_type, one_of

# What to add to the bits of a float64, so that dropping its mantissa rounds in each way.
_ROUNDING = {"up": 2**52 - 1, "nearest": 2**51, "down": 0}


def convert(b: Builder, x: Scalar, to: DType, saturate: int = 1, round_mode: str = "up") -> Scalar:
    """Cast. With `saturate`, what is too large for a float8 type becomes its greatest number."""
    if to is dtypes.f8e8m0:
        return _power_of_two(b, x, saturate, round_mode)
    if saturate and to.format and to.bits == 8:
        x = b.clip(x.cast(f32), -to.format.greatest, to.format.greatest)
    return x.cast(to)


def _power_of_two(b: Builder, x: Scalar, saturate: int, round_mode: str) -> Scalar:
    least = 2.0**-127
    greatest = 2.0**127
    magnitude = abs(x.cast(f64))
    bits = b.clip(magnitude, least, greatest).bitcast(u64) + _ROUNDING[round_mode]
    power = ((bits >> 52) << 52).bitcast(f64).cast(f32)
    is_valid = b.equal(x, x) if saturate else (magnitude >= least) & (magnitude <= greatest)
    return b.where(is_valid, power, math.nan)


@built_in("", "Cast")
def cast(b: Builder, x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    dtype = element_type(to)
    one_of("round_mode", round_mode, _ROUNDING)
    if dtype is x.dtype:
        return x

    def converted(value: Scalar) -> Scalar:
        if x.dtype in dtypes.HALVES:  # which may have been computed in float32
            value = value.cast(x.dtype)
        return convert(b, value, dtype, saturate, round_mode)

    return b.elementwise(converted, x, dtype=dtype)


@built_in("", "CastLike")
def cast_like(
    b: Builder, x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up"
) -> Tensor:
    return cast(b, x, to=like.dtype.onnx_code, saturate=saturate, round_mode=round_mode)


def _stored_bits(dtype: DType) -> int:
    return 8 if dtype is dtypes.boolean else dtype.bits


@built_in("", "BitCast")
def bit_cast(b: Builder, x: Tensor, *, to: int) -> Tensor:
    dtype = element_type(to)
    have = _stored_bits(x.dtype)
    want = _stored_bits(dtype)
    if have != want:
        raise ModelError(f"{dtype.numpy_name} has {want} bits, but must have the input's {have}")
    return b.elementwise(lambda value: decode(encode(value, x.dtype), dtype), x, dtype=dtype)
