"""Reductions along axes."""

from __future__ import annotations

from collections.abc import Callable

from .builder import Builder
from .registry import op
from .tensor import Tensor

Reduction = Callable[[Builder, Tensor, list[int], bool], Tensor]

REDUCTIONS: dict[str, Reduction] = {
    "ReduceMax": lambda b, x, *along: b.reduce("max", x, *along),
    "ReduceMean": lambda b, x, *along: b.mean(x, *along),
    "ReduceMin": lambda b, x, *along: b.reduce("min", x, *along),
    "ReduceProd": lambda b, x, *along: b.reduce("mul", x, *along),
    "ReduceSum": lambda b, x, *along: b.reduce("add", x, *along),
    "ReduceSumSquare": lambda b, x, *along: b.reduce("add", x * x, *along),
    "ReduceL1": lambda b, x, *along: b.reduce("add", abs(x), *along),
}


def _define(name: str, reduction: Reduction) -> None:
    @op("", name)
    def reduce(
        b: Builder,
        x: Tensor,
        axes: Tensor | None = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        along = [] if axes is None else x.axes(axes.numbers("the axes"))
        if not along and not noop_with_empty_axes:
            along = list(range(x.rank))
        return reduction(b, x.cast(x.dtype.compute), along, bool(keepdims)).cast(x.dtype)


for _name, _reduction in REDUCTIONS.items():
    _define(_name, _reduction)
