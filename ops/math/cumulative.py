"""Ops that carry a running value along an axis."""

from __future__ import annotations

import math
from collections.abc import Callable

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.routines import Buffer
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, ceil_div, minimum, product
from ...dtypes import f64
from ...errors import ModelError

# So many neighbours in memory advance along the axis together.
STRIP = 256


def running(
    b: Builder,
    x: Tensor,
    axis: int,
    combine: Callable[[Scalar, Scalar], Scalar],
    start: float,
    exclusive: int = 0,
    reverse: int = 0,
) -> Tensor:
    """Each element combined with those before it along an axis. Floats are carried in float64,
    so that a long axis does not drift."""
    wide = f64 if x.dtype.is_float else x.dtype.compute
    axis = x.axis(axis)
    outer = product(x.shape[:axis])
    length = x.shape[axis]
    inner = product(x.shape[axis + 1 :])
    source = b.reshape(x, [outer, length, inner])

    def run(row: Size, strip: Size, y: Buffer, totals: Buffer) -> None:
        first = strip * STRIP
        with b.repeat(length) as n, b.repeat(minimum(STRIP, inner - first)) as k:
            position = length - 1 - n if reverse else n
            at = row, position, first + k
            before = totals[row, first + k]
            after = combine(before, source[at].cast(wide))
            totals[row, first + k] = after
            y[at] = (before if exclusive else after).cast(x.dtype.compute)

    initial = [b.full(source.shape, 0, x.dtype), b.full([outer, inner], start, wide)]
    return b.reshape(b.routine(initial, run, [outer, ceil_div(inner, STRIP)])[0], x.shape)


def _only_axis(axis: Tensor) -> int:
    axes = axis.numbers("the axis")
    if len(axes) != 1:
        raise ModelError(f"expected one axis, not {len(axes)}")
    return axes[0]


@built_in("", "CumSum")
def cum_sum(b: Builder, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return running(b, x, _only_axis(axis), lambda p, q: p + q, 0, exclusive, reverse)


@built_in("", "CumProd")
def cum_prod(
    b: Builder, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0
) -> Tensor:
    return running(b, x, _only_axis(axis), lambda p, q: p * q, 1, exclusive, reverse)


@built_in("", "LogCumSumExp")
def log_cum_sum_exp(b: Builder, x: Tensor, *, axis: int = 0) -> Tensor:
    """Computed in float64. In float32, a large logarithm would round away the small terms."""

    def add_exponentials(p: Scalar, q: Scalar) -> Scalar:
        greater = b.maximum(p, q)
        return b.where(abs(greater) < math.inf, greater + b.log1p(b.exp(-abs(p - q))), greater)

    return running(b, x.cast(f64), axis, add_exponentials, -math.inf).cast(x.dtype)
