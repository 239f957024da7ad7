"""Unsigned integers that are in the same order as the numbers that they stand for.

Both zeros have one key, and NaN has the greatest. No float has the key 0.
"""

from __future__ import annotations

import math

import numpy as np

from ...builder.functions import Functions as f
from ...builder.scalars import Scalar
from ...dtypes import DType, u32, u64


def key_type(dtype: DType) -> DType:
    return u64 if dtype.bits > 32 else u32


def order_key(x: Scalar) -> Scalar:
    keys = key_type(x.dtype)
    middle = 1 << (keys.bits - 1)
    if not x.dtype.is_float:
        return x.cast(keys) ^ middle if x.dtype.kind == "signed" else x.cast(keys)
    magnitude = x.bitcast(keys) & (middle - 1)
    key = f.where(x < 0, middle - magnitude, middle + magnitude)
    return f.where(x <= math.inf, key, 2 * middle - 1)


def is_less(x: Scalar, y: Scalar) -> Scalar:
    """The same order, without keys."""
    return ~(x >= y) & f.equal(x, x) if x.dtype.is_float else x < y


def order_keys(floats: np.ndarray) -> np.ndarray:
    """The same for floats that are known while compiling."""
    unsigned = np.dtype(f"u{floats.itemsize}")
    middle = unsigned.type(1 << (8 * floats.itemsize - 1))
    magnitudes = np.abs(floats).view(unsigned)
    keys = np.where(floats < 0, middle - magnitudes, middle + magnitudes)
    return np.where(np.isnan(floats), np.iinfo(unsigned).max, keys)
