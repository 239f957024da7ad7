"""Range."""

from __future__ import annotations

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, ceil_div, maximum
from ...dtypes import f64, i64
from ...errors import ModelError

_ZERO_STEP = "delta must not be 0"


@built_in("", "Range")
def arange(
    b: Builder, start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1
) -> Tensor:
    for x in start, limit, delta:
        b.require_equal(x.count, 1, "start, limit and delta must be scalars, not {} values")
    if delta.known == (0,):
        raise ModelError(_ZERO_STEP)

    def element(n: Size) -> Scalar:
        return start.item() + b.scalar(n).cast(delta.dtype.compute) * delta.item()

    return b.map([_length(b, start, limit, delta)], start.dtype, element)


def _length(b: Builder, start: Tensor, limit: Tensor, delta: Tensor) -> Size:
    if start.known and limit.known and delta.known and isinstance(step := delta.known[0], int):
        span = limit.sizes("limit")[0] - start.sizes("start")[0]
        return maximum(ceil_div(span if step > 0 else -span, abs(step)), 0)

    def from_data() -> Scalar:
        first = start.item()
        last = limit.item()
        step = delta.item()
        b.check(b.not_equal(step, 0), _ZERO_STEP)
        if step.dtype.is_float:
            count = b.ceil((last - first).cast(f64) / step.cast(f64))
            return b.where(count > 0, b.minimum(count, 2.0**62), 0).cast(i64)
        span = last.cast(i64) - first.cast(i64)
        step = step.cast(i64)
        span = b.where(step > 0, span, -span)
        return b.where(span > 0, (span - 1) / abs(step) + 1, 0)

    return b.size_from(from_data)
