"""Reductions along axes, and the positions of extremes."""

from __future__ import annotations

import math
from collections.abc import Callable

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.sources import replaced
from ...builder.tensor import Tensor
from ...dialects.sym.size import Expr, Size, minimum, product
from ...dtypes import f64, i64
from . import integer_reductions

Reduction = Callable[[Builder, Tensor, list[int], bool], Tensor]


def _log_sum_exp(b: Builder, x: Tensor, axes: list[int], keepdims: bool) -> Tensor:
    peak = b.reduce("max", x, axes)
    shift = b.elementwise(lambda peak: b.where(abs(peak) < math.inf, peak, 0), peak)
    total = b.reduce("add", b.exp(x - shift), axes, keepdims)
    return b.log(total) + b.reshape(shift, total.shape)


REDUCTIONS: dict[str, Reduction] = {
    "ReduceMax": lambda b, x, *along: b.reduce("max", x, *along),
    "ReduceMean": lambda b, x, *along: b.mean(x, *along),
    "ReduceMin": lambda b, x, *along: b.reduce("min", x, *along),
    "ReduceProd": lambda b, x, *along: b.reduce("mul", x, *along),
    "ReduceSum": lambda b, x, *along: b.reduce("add", x, *along),
    "ReduceSumSquare": lambda b, x, *along: b.reduce("add", x * x, *along),
    "ReduceL1": lambda b, x, *along: b.reduce("add", abs(x), *along),
    "ReduceL2": lambda b, x, *along: b.sqrt(b.reduce("add", x * x, *along)),
    "ReduceLogSum": lambda b, x, *along: b.log(b.reduce("add", x, *along)),
    "ReduceLogSumExp": _log_sum_exp,
}


def _reduce_integers(name: str, b: Builder, x: Tensor, axes: list[int], keepdims: bool) -> Tensor:
    def reduction(x: Tensor) -> Tensor:
        return REDUCTIONS[name](b, x, axes, keepdims)

    if name in ("ReduceL2", "ReduceLogSum", "ReduceLogSumExp"):
        return integer_reductions.truncated(b, reduction(x.cast(f64)), x.dtype)
    # Sizes are too small to wrap, and their plain sum or product is a size again.
    holds_sizes = any(isinstance(element, Expr) for element in x.known or ())
    if holds_sizes or name in ("ReduceMax", "ReduceMin"):
        return reduction(x)
    if name == "ReduceMean":
        return integer_reductions.mean(b, x, axes, keepdims)
    return integer_reductions.saturating(b, reduction, x)


def _define(name: str, reduction: Reduction) -> None:
    @built_in("", name)
    def reduce(
        b: Builder,
        x: Tensor,
        axes: Tensor | None = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        along = [] if axes is None else sorted({x.axis(n) for n in axes.numbers("the axes")})
        if not along and not noop_with_empty_axes:
            along = list(range(x.rank))
        if x.dtype.is_integer:
            return _reduce_integers(name, b, x, along, bool(keepdims)).cast(x.dtype)
        return b.narrow(reduction(b, x.cast(x.dtype.compute), along, bool(keepdims)), x.dtype)


for _name, _reduction in REDUCTIONS.items():
    _define(_name, _reduction)


def _position_of(b: Builder, extreme: str, x: Tensor, axis: int, last: int = 0) -> Tensor:
    """Where the "max" or "min" is along an axis, which is kept. NaN counts as the extreme."""
    length = x.shape[axis]

    def element(*at: Size) -> Scalar:
        best = b.fold(extreme, [length], lambda k: x[replaced(at, axis, k)], x.dtype)

        def candidate(k: Size) -> Scalar:
            value = x[replaced(at, axis, k)]
            is_best = b.equal(value, best) | b.not_equal(value, value)
            return b.where(is_best, b.scalar(k), 0 if last else length)

        return b.fold("max" if last else "min", [length], candidate, i64)

    return b.map(replaced(x.shape, axis, 1), i64, element)


def _arg_extreme(
    extreme: str,
    b: Builder,
    x: Tensor,
    *,
    axis: int = 0,
    keepdims: int = 1,
    select_last_index: int = 0,
) -> Tensor:
    axis = x.axis(axis)
    others = x.shape[:axis] + x.shape[axis + 1 :]
    b.require_at_most(minimum(product(others), 1), x.shape[axis], f"axis {axis} is empty")
    y = _position_of(b, extreme, x, axis, select_last_index)
    return y if keepdims else b.reshape(y, others)


@built_in("", "ArgMax")
def arg_max(b: Builder, x: Tensor, **attributes: int) -> Tensor:
    return _arg_extreme("max", b, x, **attributes)


@built_in("", "ArgMin")
def arg_min(b: Builder, x: Tensor, **attributes: int) -> Tensor:
    return _arg_extreme("min", b, x, **attributes)


@built_in("", "Hardmax")
def hardmax(b: Builder, x: Tensor, *, axis: int = -1, through_last_axis: int = 0) -> Tensor:
    axis = x.axis(axis)
    rows = b.reshape(x, [*x.shape[:axis], product(x.shape[axis:])]) if through_last_axis else x
    first = _position_of(b, "max", rows, axis)
    y = b.map(rows.shape, x.dtype, lambda *at: b.equal(first[replaced(at, axis, 0)], at[axis]))
    return b.reshape(y, x.shape)
