"""Ops that carry a running value along an axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ..dialects.lin.scalars import Scalar
from ..dtypes import f64
from ..errors import ModelError
from .builder import Builder
from .registry import op
from .tensor import Tensor


def running(
    b: Builder,
    x: Tensor,
    axis: int,
    combine: Callable[[Scalar, Scalar], Scalar],
    start: float,
    exclusive: int = 0,
    reverse: int = 0,
) -> Tensor:
    """Each element combined with those before it along an axis."""
    axis = x.axis(axis)
    length = x.shape[axis]

    def run(*arguments: Any) -> None:
        *row, y = arguments
        total = b.variable(start, x.dtype)
        with b.repeat(length) as n:
            at = *row[:axis], length - 1 - n if reverse else n, *row[axis:]
            before = total.value
            total.value = combine(before, x[at])
            y[at] = before if exclusive else total.value

    return b.routine([b.full(x.shape, 0, x.dtype)], run, x.shape[:axis] + x.shape[axis + 1 :])[0]


def _only_axis(axis: Tensor) -> int:
    axes = axis.numbers("the axis")
    if len(axes) != 1:
        raise ModelError(f"expected one axis, not {len(axes)}")
    return axes[0]


@op("", "CumSum")
def cum_sum(b: Builder, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    return running(b, x, _only_axis(axis), lambda p, q: p + q, 0, exclusive, reverse)


@op("", "CumProd")
def cum_prod(
    b: Builder, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0
) -> Tensor:
    return running(b, x, _only_axis(axis), lambda p, q: p * q, 1, exclusive, reverse)


@op("", "LogCumSumExp")
def log_cum_sum_exp(b: Builder, x: Tensor, *, axis: int = 0) -> Tensor:
    """In float32, a large logarithm would round away the small terms of a long axis."""

    def add_exponentials(p: Scalar, q: Scalar) -> Scalar:
        greater = b.maximum(p, q)
        return b.where(abs(greater) < math.inf, greater + b.log1p(b.exp(-abs(p - q))), greater)

    return running(b, x.cast(f64), axis, add_exponentials, -math.inf).cast(x.dtype)
