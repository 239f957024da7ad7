"""Element types: how each is named, stored and computed with."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

Kind = Literal["float", "signed", "unsigned", "bool", "string"]


@dataclass(frozen=True)
class FloatFormat:
    """The fields of a float type that is narrower than float32, and which codes are no numbers.

    - "ieee": the greatest exponent is for infinity and NaN.
    - "fn": all ones is NaN, and there is no infinity.
    - "fnuz": the code of -0 is NaN, and there is no infinity.
    - "none": all codes are numbers.
    - "scale": as "fn", but with no sign and no zero.
    """

    exponent: int
    mantissa: int
    bias: int
    specials: Literal["ieee", "fn", "fnuz", "none", "scale"]

    @property
    def sign_bit(self) -> int:
        return 1 << (self.exponent + self.mantissa)

    @property
    def greatest_code(self) -> int:
        reserved = {"ieee": 1 << self.mantissa, "fn": 1, "scale": 1}.get(self.specials, 0)
        return self.sign_bit - 1 - reserved

    @property
    def greatest(self) -> float:
        """The greatest finite value."""
        exponent, fraction = divmod(self.greatest_code, 1 << self.mantissa)
        return (1 + fraction / 2**self.mantissa) * 2.0 ** (exponent - self.bias)


@dataclass(frozen=True, eq=False)
class DType:
    """An element type. Types of fewer than 8 bits take a byte per element, as in `ml_dtypes`."""

    name: str
    numpy_name: str
    onnx_code: int
    kind: Kind
    bits: int
    format: FloatFormat | None = None

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        return numpy_dtype(self.numpy_name)

    @property
    def bytes(self) -> int:
        return max(self.bits // 8, 1)

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @property
    def compute(self) -> DType:
        """The type that an element has between being read and being written."""
        if self.is_float and self.bits < 32:
            return f32
        if self.is_integer and self.bits < 8:
            return i8 if self.kind == "signed" else u8
        return self

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value; infinite for floats."""
        if self.is_float:
            return -np.inf, np.inf
        if self.kind == "signed":
            return -(2 ** (self.bits - 1)), 2 ** (self.bits - 1) - 1
        return 0, 2**self.bits - 1

    def __repr__(self) -> str:
        return self.name


def numpy_dtype(name: str) -> np.dtype[Any]:
    """Look up a NumPy type. `ml_dtypes` is slow to import, so only narrow types load it."""
    if name == "string":
        return np.dtype(object)
    if name in np.sctypeDict:
        return np.dtype(name)
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name))


f64 = DType("f64", "float64", 11, "float", 64)
f32 = DType("f32", "float32", 1, "float", 32)
f16 = DType("f16", "float16", 10, "float", 16, FloatFormat(5, 10, 15, "ieee"))
bf16 = DType("bf16", "bfloat16", 16, "float", 16, FloatFormat(8, 7, 127, "ieee"))
f8e4m3fn = DType("f8e4m3fn", "float8_e4m3fn", 17, "float", 8, FloatFormat(4, 3, 7, "fn"))
f8e4m3fnuz = DType("f8e4m3fnuz", "float8_e4m3fnuz", 18, "float", 8, FloatFormat(4, 3, 8, "fnuz"))
f8e5m2 = DType("f8e5m2", "float8_e5m2", 19, "float", 8, FloatFormat(5, 2, 15, "ieee"))
f8e5m2fnuz = DType("f8e5m2fnuz", "float8_e5m2fnuz", 20, "float", 8, FloatFormat(5, 2, 16, "fnuz"))
f8e8m0 = DType("f8e8m0", "float8_e8m0fnu", 24, "float", 8, FloatFormat(8, 0, 127, "scale"))
f6e2m3 = DType("f6e2m3", "float6_e2m3fn", 27, "float", 6, FloatFormat(2, 3, 1, "none"))
f6e3m2 = DType("f6e3m2", "float6_e3m2fn", 28, "float", 6, FloatFormat(3, 2, 3, "none"))
f4e2m1 = DType("f4e2m1", "float4_e2m1fn", 23, "float", 4, FloatFormat(2, 1, 1, "none"))
i64 = DType("i64", "int64", 7, "signed", 64)
i32 = DType("i32", "int32", 6, "signed", 32)
i16 = DType("i16", "int16", 5, "signed", 16)
i8 = DType("i8", "int8", 3, "signed", 8)
i4 = DType("i4", "int4", 22, "signed", 4)
i2 = DType("i2", "int2", 26, "signed", 2)
u64 = DType("u64", "uint64", 13, "unsigned", 64)
u32 = DType("u32", "uint32", 12, "unsigned", 32)
u16 = DType("u16", "uint16", 4, "unsigned", 16)
u8 = DType("u8", "uint8", 2, "unsigned", 8)
u4 = DType("u4", "uint4", 21, "unsigned", 4)
u2 = DType("u2", "uint2", 25, "unsigned", 2)
boolean = DType("bool", "bool", 9, "bool", 1)
# No tensor of the IR has this type, so it is not among `ALL`. It describes what holds strings.
string = DType("string", "string", 8, "string", 64)

ALL = (
    *(f64, f32, f16, bf16, i64, i32, i16, i8, u64, u32, u16, u8, boolean, i4, i2, u4, u2),
    *(f8e4m3fn, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, f8e8m0, f6e2m3, f6e3m2, f4e2m1),
)
# The narrow types that have arithmetic. The others are only converted and moved.
HALVES = (f16, bf16)
BY_NAME = {dtype.name: dtype for dtype in ALL}
BY_NUMPY_NAME = {dtype.numpy_name: dtype for dtype in ALL}
BY_ONNX_CODE = {dtype.onnx_code: dtype for dtype in ALL}
