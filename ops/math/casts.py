"""Conversions between element types."""

from __future__ import annotations

import math
from typing import Any

from ... import dtypes
from ...builder.builder import Builder
from ...builder.encodings import decode, encode
from ...builder.registry import built_in, taking_strings_and_maps
from ...builder.scalars import Scalar
from ...builder.strings import Strings, require_strings
from ...builder.tensor import Tensor
from ...dtypes import DType, f32, f64, i64, u64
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
@taking_strings_and_maps
def cast(
    b: Builder, x: Tensor | Strings, *, to: int, saturate: int = 1, round_mode: str = "up"
) -> Tensor | Strings:
    if to == dtypes.string.onnx_code:
        return _formatted(b, x) if isinstance(x, Tensor) else require_strings(x)
    dtype = element_type(to)
    numbers = x if isinstance(x, Tensor) else _parsed(b, require_strings(x), dtype)
    return _cast_numbers(b, numbers, dtype, saturate, round_mode)


def _formatted(b: Builder, x: Tensor) -> Strings:
    function, wide = {
        "float": ("format_floats", f64),
        "signed": ("format_signed", i64),
    }.get(x.dtype.kind, ("format_unsigned", u64))
    return Strings.from_call(b, x.shape, function, [], x.cast(wide))


def _parsed(b: Builder, x: Strings, to: DType) -> Tensor:
    """The numbers in a wide type of the kind of `to`."""
    function = "parse_floats" if to.is_float else "parse_integers"
    [numbers] = b.call(function, [], *x.packed())
    return b.reshape(numbers, x.shape)


def _cast_numbers(b: Builder, x: Tensor, dtype: DType, saturate: int, round_mode: str) -> Tensor:
    one_of("round_mode", round_mode, _ROUNDING)
    if dtype is x.dtype:
        return x

    def converted(value: Scalar) -> Scalar:
        if x.dtype in dtypes.HALVES:  # which may have been computed in float32
            value = value.cast(x.dtype)
        return convert(b, value, dtype, saturate, round_mode)

    return b.elementwise(converted, x, dtype=dtype)


@built_in("", "CastLike")
@taking_strings_and_maps
def cast_like(
    b: Builder, x: Tensor | Strings, like: Any, *, saturate: int = 1, round_mode: str = "up"
) -> Tensor | Strings:
    if not isinstance(like, Tensor):
        require_strings(like, "the second input")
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
