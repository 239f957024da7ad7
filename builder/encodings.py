"""Converts between the bits that store an element and the scalar that is computed with."""

from __future__ import annotations

from .. import dtypes
from ..dtypes import DType, FloatFormat, boolean, f32, u32
from .functions import Functions as f
from .scalars import Scalar, scalar, wrap_integer

# The fields of float32.
_MANTISSA = 23
_BIAS = 127
_MAGNITUDE = 0x7FFFFFFF
_INFINITY = 0x7F800000
_NAN = 0x7FC00000


def bits_type(dtype: DType) -> DType:
    """The unsigned type that an element is stored in."""
    return dtypes.BY_NAME[f"u{8 * dtype.bytes}"]


def decode(bits: Scalar, dtype: DType) -> Scalar:
    """The element of `dtype` that a scalar of its `bits_type` stands for."""
    if dtype is boolean:
        return bits.cast(boolean)
    if dtype.format:
        return _decode_float(bits.cast(u32), dtype.format).bitcast(f32)
    return wrap_integer(bits.bitcast(dtype.compute), dtype)


def encode(value: Scalar, dtype: DType) -> Scalar:
    """The bits of an element. Floats round to the nearest value, and ties to even."""
    if dtype is boolean:
        return value.cast(dtypes.u8)
    if dtype.format:
        return _encode_float(value, dtype.format).cast(bits_type(dtype))
    bits = value.bitcast(bits_type(dtype))
    return bits & (2**dtype.bits - 1) if dtype.bits < 8 else bits


def _decode_float(bits: Scalar, format: FloatFormat) -> Scalar:
    shift = _MANTISSA - format.mantissa
    sign_bit = format.sign_bit
    if format.specials == "scale":
        return f.where(f.equal(bits, 0xFF), _NAN, f.maximum(bits << shift, 1 << (shift - 1)))
    if format.bias == _BIAS:
        return bits << shift
    code = bits & (sign_bit - 1)
    step = 2.0 ** (1 - format.bias - format.mantissa)
    subnormal = (code.cast(dtypes.i32).cast(f32) * step).bitcast(u32)
    normal = (code << shift) + ((_BIAS - format.bias) << _MANTISSA)
    magnitude = f.where(code < (1 << format.mantissa), subnormal, normal)
    if format.specials == "ieee":
        magnitude = f.where(code > format.greatest_code, (code << shift) | _INFINITY, magnitude)
    elif format.specials == "fn":
        magnitude = f.where(code > format.greatest_code, _NAN, magnitude)
    elif format.specials == "fnuz":
        magnitude = f.where(f.equal(bits, sign_bit), _NAN, magnitude)
    return magnitude | ((bits & sign_bit) << (31 - format.exponent - format.mantissa))


def _encode_float(value: Scalar, format: FloatFormat) -> Scalar:
    bits = value.bitcast(u32)
    is_nan = f.not_equal(value, value)
    shift = _MANTISSA - format.mantissa
    sign_bit = format.sign_bit
    if format.specials == "scale":
        code = f.where(value <= 2.0**-_BIAS, 0, (bits + (1 << (shift - 1))) >> shift)
        return f.where(value > 0, code, 0xFF)
    if format.bias == _BIAS:  # it has the exponents of float32
        rounded = bits + ((1 << (shift - 1)) - 1) + ((bits >> shift) & 1)
        # A NaN keeps its payload, and gains a bit if it loses any, so it stays a NaN.
        lost = (1 << shift) - 1
        return f.where(is_nan, bits | ((bits & lost) + lost), rounded) >> shift
    magnitude = bits & _MAGNITUDE
    code = (magnitude + ((1 << (shift - 1)) - 1) + ((magnitude >> shift) & 1)) >> shift
    # Next to this number, float32 has the steps that the format has next to zero.
    anchor = 2.0 ** (shift + 1 - format.bias)
    subnormal = (abs(value) + anchor).bitcast(u32) & ((2 << format.mantissa) - 1)
    normal = code - ((_BIAS - format.bias) << format.mantissa)
    code = f.where(abs(value) < 2.0 ** (1 - format.bias), subnormal, normal)
    # What follows the greatest number, if anything does, is infinity or NaN.
    overflow = format.greatest_code if format.specials == "none" else format.greatest_code + 1
    code = f.minimum(code, overflow)
    sign = (bits >> (31 - format.exponent - format.mantissa)) & sign_bit
    if format.specials == "ieee":
        payload = f.maximum((bits >> shift) & ((1 << format.mantissa) - 1), 1)
        code = f.where(is_nan, payload | (format.greatest_code + 1), code)
    elif format.specials == "fnuz":
        sign = f.where(f.equal(code, 0), 0, sign)
    elif format.specials == "none":
        return f.where(is_nan, scalar(sign_bit, u32) ^ sign, code | sign)
    return code | sign
