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
STRIP = 1024
# Fewer do not fill a vector.
MIN_STRIP = 8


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

    def advance(before: Scalar, y: Buffer, row: Size, n: Size, column: Size) -> Scalar:
        at = row, length - 1 - n if reverse else n, column
        after = combine(before, source[at].cast(wide))
        y[at] = (before if exclusive else after).cast(x.dtype.compute)
        return after

    def one_by_one(row: Size, column: Size, y: Buffer) -> None:
        total = b.variable(start, wide)
        with b.repeat(length) as n:
            total.value = advance(total.value, y, row, n, column)

    def in_strips(row: Size, strip: Size, y: Buffer, totals: Buffer) -> None:
        first = strip * STRIP
        with b.repeat(length) as n, b.each(minimum(STRIP, inner - first)) as k:
            totals[row, first + k] = advance(totals[row, first + k], y, row, n, first + k)

    y = b.blank(source.shape, x.dtype)
    if isinstance(inner, int) and inner < MIN_STRIP:
        [y] = b.routine([y], one_by_one, [outer, inner])
    else:
        totals = b.full([outer, inner], start, wide)
        y, _ = b.routine([y, totals], in_strips, [outer, ceil_div(inner, STRIP)])
    return b.reshape(y, x.shape)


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
