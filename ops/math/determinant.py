"""Det, by Gaussian elimination with partial pivoting, in float64.

The columns are eliminated a panel at a time. What lies to the right of a panel is then updated
once, with all of its rows together.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.routines import Buffer
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, ceil_div, maximum, minimum
from ...dtypes import f64, i64
from ...errors import ModelError

PANEL = 8


@built_in("", "Det")
def det(b: Builder, x: Tensor) -> Tensor:
    if x.rank < 2:
        raise ModelError(f"the input must have rank 2 or more, not {x.rank}")
    size = b.require_equal(x.shape[-2], x.shape[-1], "a matrix of {} by {} is not square")
    is_small = isinstance(size, int) and size <= PANEL

    def eliminate(*arguments: Any) -> None:
        *at, elements, result = arguments
        matrix = _Matrix(b, elements, at, size, is_small)
        with b.repeat(ceil_div(size, PANEL)) as panel:
            first = panel * PANEL
            with b.repeat(minimum(size - first, PANEL)) as n:
                result[at] *= matrix.eliminate(first, first + n)
            if not is_small:
                with b.when(b.scalar(first + PANEL) < size):
                    matrix.update_right_of(first)

    # A row has an odd number of whole panels, so a column spreads over the sets of a cache.
    batch = x.shape[:-2]
    width = size if is_small else (2 * ceil_div(size - PANEL, 2 * PANEL) + 1) * PANEL
    padded = b.map([*batch, size, maximum(width, 0)], f64, lambda *at: x.read(at, 0).cast(f64))
    return b.routine([padded, b.full(batch, 1, f64)], eliminate, batch)[1].cast(x.dtype)


@dataclass
class _Matrix:
    b: Builder
    elements: Buffer
    at: Sequence[Size]
    size: Size
    is_small: bool

    def __getitem__(self, place: tuple[Any, Any]) -> Scalar:
        return self.elements[*self.at, *place]

    def __setitem__(self, place: tuple[Any, Any], value: Scalar) -> None:
        self.elements[*self.at, *place] = value

    def eliminate(self, first: Size, k: Size) -> Scalar:
        """Eliminate column `k` within its panel, and keep the factors in its place.

        Returns the pivot, negated if two rows were exchanged.
        """
        b = self.b
        each = b.repeat if self.is_small else b.each
        width = self.elements.shape[-1]
        other = self._pivot_row(k)
        with each(width - first) as n:
            lower = self[other, first + n]
            upper = self[k, first + n]
            self[k, first + n] = lower
            self[other, first + n] = upper
        pivot = self[k, k]
        with b.repeat(self.size - k - 1) as below:
            row = k + 1 + below
            factor = b.where(b.equal(pivot, 0), 0, self[row, k] / pivot)
            with each(self.size if self.is_small else PANEL) as n:
                column = b.scalar(first + n)
                old = self[row, first + n]
                new = b.where(column > k, old - factor * self[k, first + n], old)
                self[row, first + n] = b.where(b.equal(column, k), factor, new)
        return b.where(b.equal(other, k), pivot, -pivot)

    def _pivot_row(self, k: Size) -> Size:
        """That of the greatest magnitude in column `k`, or of a NaN."""
        b = self.b
        best = b.variable(k, i64)
        greatest = b.variable(-1, i64)
        with b.repeat(self.size - k) as n:
            magnitude = abs(self[k + n, k]).bitcast(i64)
            best.value = b.where(magnitude > greatest.value, k + n, best.value)
            greatest.value = b.maximum(magnitude, greatest.value)
        return b.index(best.value, self.size)

    def update_right_of(self, first: Size) -> None:
        b = self.b
        start = first + PANEL
        columns = self.elements.shape[-1] - start
        with b.repeat(PANEL) as above, b.repeat(PANEL - 1 - above) as n:
            row = first + above + 1 + n
            factor = self[row, first + above]
            with b.each(columns) as column:
                self[row, start + column] -= factor * self[first + above, start + column]
        with b.repeat(self.size - start) as below:
            factors = [-self[start + below, first + n] for n in range(PANEL)]
            with b.each(columns) as column:
                value = self[start + below, start + column]
                for n, factor in enumerate(factors):
                    value = b.fma(factor, self[first + n, start + column], value)
                self[start + below, start + column] = value
