"""Det, by Gaussian elimination with partial pivoting."""

from __future__ import annotations

from typing import Any

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.tensor import Tensor
from ...dtypes import f64, i64
from ...errors import ModelError


@built_in("", "Det")
def det(b: Builder, x: Tensor) -> Tensor:
    if x.rank < 2:
        raise ModelError(f"the input must have rank 2 or more, not {x.rank}")
    size = b.require_equal(x.shape[-2], x.shape[-1], "a matrix of {} by {} is not square")

    def eliminate(*arguments: Any) -> None:
        *at, a, result = arguments
        with b.repeat(size) as k:
            best = b.variable(k, i64)
            with b.repeat(size - k) as n:
                entry = a[*at, k + n, k]
                wins = (abs(entry) > abs(a[*at, best.value, k])) | b.not_equal(entry, entry)
                best.value = b.where(wins, k + n, best.value)
            other = b.index(best.value, size)
            with b.repeat(size - k) as n:
                lower = a[*at, other, k + n]
                upper = a[*at, k, k + n]
                a[*at, k, k + n] = lower
                a[*at, other, k + n] = upper
            pivot = a[*at, k, k]
            result[at] *= b.where(b.equal(best.value, k), pivot, -pivot)
            with b.repeat(size - k - 1) as below:
                row = k + 1 + below
                factor = b.where(b.equal(pivot, 0), 0, a[*at, row, k] / pivot)
                with b.repeat(size - k) as n:
                    a[*at, row, k + n] -= factor * a[*at, k, k + n]

    batch = x.shape[:-2]
    return b.routine([x.cast(f64), b.full(batch, 1, f64)], eliminate, batch)[1].cast(x.dtype)
