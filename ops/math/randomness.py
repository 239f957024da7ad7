"""Dropout and the random ops.

A random element is a hash of the seed, of a number that differs for each draw, and of the element's
position. So elements can be computed in any order, on any thread, and more than once.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.routines import Buffer
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.indexing import linearize
from ...dialects.sym.size import Size, minimum
from ...dtypes import DType, boolean, f64, i32, i64, u64
from ...errors import ModelError
from ..attributes import element_type, element_type_or, one_of

Stream = Callable[[Size, DType], Scalar]


def _hash(key: Scalar, counter: Size) -> Scalar:
    """The number that SplitMix64 gives after `counter` others, when it is seeded with `key`."""
    bits = key + (Builder.scalar(counter).cast(u64) + 1) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def _significant_bits(dtype: DType) -> int:
    if dtype.format:
        return dtype.format.mantissa + 1
    return 53 if dtype is f64 else 24


def _stream(b: Builder, seed: float | None) -> Stream:
    """A new stream of floats from 0 up to 1, as a function of a position and a type."""
    draw = b.draw(repeatable=seed is not None)
    seed_bits = int.from_bytes(struct.pack("<d", seed or 0), "little")

    def uniform(position: Size, dtype: DType) -> Scalar:
        digits = _significant_bits(dtype)
        bits = _hash(_hash(b.scalar(seed_bits, u64), draw), position) >> (64 - digits)
        return bits.cast(i64 if digits > 31 else i32).cast(dtype.compute) * 2.0**-digits

    return uniform


def _checked(shape: Sequence[Size], code: int) -> DType:
    dtype = element_type(code)
    if not dtype.is_float or dtype.bits < 16:
        raise ModelError(f"dtype must be a float of 16 bits or more, not {dtype.numpy_name}")
    if any(isinstance(size, int) and size < 0 for size in shape):
        raise ModelError(f"shape must have no negative size, but is {list(shape)}")
    return dtype


@built_in("", "RandomUniform")
def random_uniform(
    b: Builder,
    *,
    shape: Sequence[Size],
    dtype: int = 1,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    type = _checked(shape, dtype)
    uniform = _stream(b, seed)
    return b.map(shape, type, lambda *at: low + (high - low) * uniform(linearize(at, shape), type))


@built_in("", "RandomNormal")
def random_normal(
    b: Builder,
    *,
    shape: Sequence[Size],
    dtype: int = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    type = _checked(shape, dtype)
    uniform = _stream(b, seed)

    def box_muller(*at: Size) -> Scalar:
        position = 2 * linearize(at, shape)
        radius = uniform(position, type.compute)
        turn = uniform(position + 1, type.compute)
        return mean + scale * b.sqrt(-2 * b.log(1 - radius)) * b.cos(math.tau * turn)

    return b.map(shape, type, box_muller)


@built_in("", "RandomUniformLike")
def random_uniform_like(b: Builder, x: Tensor, *, dtype: int = 0, **others: Any) -> Tensor:
    return random_uniform(b, shape=x.shape, dtype=dtype or x.dtype.onnx_code, **others)


@built_in("", "RandomNormalLike")
def random_normal_like(b: Builder, x: Tensor, *, dtype: int = 0, **others: Any) -> Tensor:
    return random_normal(b, shape=x.shape, dtype=dtype or x.dtype.onnx_code, **others)


@built_in("", "Bernoulli")
def bernoulli(b: Builder, x: Tensor, *, dtype: int = 0, seed: float | None = None) -> Tensor:
    chance = random_uniform_like(b, x, dtype=x.dtype.compute.onnx_code, seed=seed)
    return (chance < x).cast(element_type_or(dtype, x.dtype))


@built_in("", "Multinomial")
def multinomial(
    b: Builder, x: Tensor, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None
) -> Tensor:
    one_of("dtype", dtype, (i32.onnx_code, i64.onnx_code))
    if x.rank != 2 or sample_size < 1:
        raise ModelError("the input must be a matrix, and sample_size at least 1")
    rows, classes = x.shape
    uniform = _stream(b, seed)
    b.require_at_most(minimum(rows, 1), classes, "there are no classes")
    odds = b.exp(x.cast(f64) - b.reduce("max", x, [1]).cast(f64))

    def sample(row: Size, chosen: Buffer, sums: Buffer) -> None:
        total = b.variable(0, f64)
        with b.repeat(classes) as k:
            total.value += sums[row, k]
            sums[row, k] = total.value
        with b.repeat(sample_size) as n:
            mark = uniform(row * sample_size + n, f64) * total.value
            low = b.variable(0, i64)
            high = b.variable(classes - 1, i64)
            with b.repeat(64):
                b.exit_if(low.value >= high.value)
                middle = (low.value + high.value) >> 1
                is_after = sums[row, middle] <= mark
                low.value = b.where(is_after, middle + 1, low.value)
                high.value = b.where(is_after, high.value, middle)
            chosen[row, n] = low.value

    return b.routine([b.full([rows, sample_size], 0, element_type(dtype)), odds], sample, [rows])[0]


@built_in("", "Dropout")
def dropout(
    b: Builder,
    x: Tensor,
    ratio: Tensor | None = None,
    training: Tensor | None = None,
    *,
    seed: int | None = None,
    mask_like_input: int = 0,
) -> tuple[Tensor, Tensor]:
    if training is None or training.known == (0,):
        return x, b.full(x.shape, 1, x.dtype if mask_like_input else boolean)
    real = x.dtype.compute

    def dropped(training: Scalar, ratio: Scalar) -> Scalar:
        b.check(~training | ((ratio >= 0) & (ratio < 1)), "ratio must be at least 0 and below 1")
        return b.where(training, ratio, 0)

    ratio = b.full([], 0.5, real) if ratio is None else b.reshape(ratio, []).cast(real)
    ratio = b.elementwise(dropped, b.reshape(training, []), ratio, dtype=real)
    mask = random_uniform_like(b, x, dtype=real.onnx_code, seed=seed) >= ratio
    return b.where(mask, x.cast(real) * (1 / (1 - ratio)), 0).cast(x.dtype), mask
