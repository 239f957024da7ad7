"""Element types: how each is named, stored and computed with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Kind = Literal["float", "signed", "unsigned", "bool"]


@dataclass(frozen=True, eq=False)
class DType:
    """An element type. Types of fewer than 8 bits take a byte per element, as in `ml_dtypes`."""

    name: str
    numpy_name: str
    onnx_code: int
    kind: Kind
    bits: int

    @property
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
    if name in np.sctypeDict:
        return np.dtype(name)
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name))


f64 = DType("f64", "float64", 11, "float", 64)
f32 = DType("f32", "float32", 1, "float", 32)
f16 = DType("f16", "float16", 10, "float", 16)
bf16 = DType("bf16", "bfloat16", 16, "float", 16)
i64 = DType("i64", "int64", 7, "signed", 64)
i32 = DType("i32", "int32", 6, "signed", 32)
i16 = DType("i16", "int16", 5, "signed", 16)
i8 = DType("i8", "int8", 3, "signed", 8)
u64 = DType("u64", "uint64", 13, "unsigned", 64)
u32 = DType("u32", "uint32", 12, "unsigned", 32)
u16 = DType("u16", "uint16", 4, "unsigned", 16)
u8 = DType("u8", "uint8", 2, "unsigned", 8)
boolean = DType("bool", "bool", 9, "bool", 1)

ALL = (f64, f32, f16, bf16, i64, i32, i16, i8, u64, u32, u16, u8, boolean)
BY_NAME = {dtype.name: dtype for dtype in ALL}
BY_NUMPY_NAME = {dtype.numpy_name: dtype for dtype in ALL}
BY_ONNX_CODE = {dtype.onnx_code: dtype for dtype in ALL}
