"""Reading between the elements of a tensor, for resizing and sampling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add
from typing import TypeAlias

from ...builder.builder import Builder
from ...builder.scalars import Scalar
from ...builder.tensor import Index
from ...dialects.sym.size import Size
from ...dtypes import DType, f32, f64, i64

# Along one axis: the places to read, which are whole floats, and their weights.
Taps: TypeAlias = list[tuple[Scalar, Scalar]]

_FAR = 2.0**40


def whole(b: Builder, place: Scalar) -> Scalar:
    """A float as an integer that is safe to add to. NaN lies far below 0."""
    return b.where(place > -_FAR, b.minimum(place, _FAR), -_FAR).cast(i64)


def triangle(b: Builder, distance: Scalar) -> Scalar:
    return b.maximum(1 - abs(distance), 0.0)


def cubic(b: Builder, distance: Scalar, a: float = -0.75) -> Scalar:
    """Keys' cubic convolution kernel."""
    d = b.minimum(abs(distance), 2.0)
    return (d - 1) * b.where(d < 1, ((a + 2) * d - 1) * d - 1, a * (d - 2) * (d - 2))


def nearest_taps(b: Builder, place: Scalar) -> Taps:
    return [(b.round(place), b.scalar(1, place.dtype))]


def linear_taps(b: Builder, place: Scalar) -> Taps:
    below = b.floor(place)
    return [(below, 1 - (place - below)), (below + 1, place - below)]


def cubic_taps(b: Builder, place: Scalar) -> Taps:
    below = b.floor(place)
    return [(below + step, cubic(b, place - below - step)) for step in range(-1, 3)]


def zero_outside(b: Builder, taps: Taps, size: Size) -> list[tuple[Size, Scalar]]:
    """The taps for a padded read: their indices are at most one beyond either end."""
    return [(b.index(whole(b, place) + 1, size + 2) - 1, weight) for place, weight in taps]


def weighted(b: Builder, value: Scalar, weight: Scalar) -> Scalar:
    """`value * weight`, but 0 if the weight is: an infinity or NaN there is not in the window."""
    return b.where(b.equal(weight, 0), 0, value * weight)


def blend(
    b: Builder, axes: Sequence[Sequence[tuple[Index, Scalar]]], read: Callable[..., Scalar]
) -> Scalar:
    """The weighted sum of `read(*indices)` over one tap of each axis."""
    if not axes:
        return read()
    terms = (weighted(b, blend(b, axes[1:], partial(read, i)), weight) for i, weight in axes[0])
    return reduce(add, terms)


def stored(b: Builder, value: Scalar, dtype: DType) -> Scalar:
    """An interpolated value as an element. Integers round and saturate."""
    if dtype.is_float:
        return value
    return b.clip(b.round(value), *map(float, dtype.limits)).cast(dtype)


def working_type(dtype: DType) -> DType:
    """The float type in which elements of `dtype` are interpolated."""
    if dtype.is_float:
        return dtype.compute
    return f64 if dtype.bits > 16 else f32
