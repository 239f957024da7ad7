"""Multiplies the vectors of a Winograd tile by the small matrices of its transforms."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i32
from xdsl.dialects.math import FmaOp
from xdsl.ir import SSAValue

from ....dialects.loop import element_of
from ....dialects.sym.size import Size
from ....lowering.kernels_to_loops.loop_builder import LoopBuilder, Values


def transform(
    b: LoopBuilder,
    matrices: Sequence[np.ndarray],
    read: Callable[..., SSAValue],
    write: Callable[..., None],
    between: SSAValue,
    lanes: int,
) -> None:
    """Apply a matrix along each axis, from `read(*place)` to `write(value, *place)`.

    With two axes, each is a loop over the lines of the other, and `between` holds what passes.
    """
    if len(matrices) == 1:
        for place, value in enumerate(_apply(b, matrices[0], read)):
            write(value, place)
        return
    down, across = matrices

    def at(row: Size, column: Size) -> Size:
        return (row * across.shape[1] + column) * lanes

    def along_a_column(column: Size) -> None:
        for row, value in enumerate(_apply(b, down, lambda row: read(row, column))):
            b.store(value, between, at(row, column))

    def along_a_row(row: Size) -> None:
        values = _apply(b, across, lambda column: b.load(between, at(row, column), lanes))
        for column, value in enumerate(values):
            write(value, row, column)

    b.repeat(across.shape[1], along_a_column)
    b.repeat(down.shape[0], along_a_row)


def _apply(b: LoopBuilder, matrix: np.ndarray, read: Callable[[int], SSAValue]) -> Values:
    """`matrix @ values`, without the products by 0 and 1."""
    values = [read(column) for column in range(matrix.shape[1])]
    results: Values = []
    for row in matrix.tolist():
        (factor, total), *rest = sorted(
            (term for term in zip(row, values, strict=True) if term[0]),
            key=lambda term: term[0] != 1,
        )
        total = total if factor == 1 else _scaled(b, factor, total)
        for factor, value in rest:
            total = _add_multiple(b, total, factor, value)
        results.append(total)
    return results


def _scaled(b: LoopBuilder, factor: float, value: SSAValue) -> SSAValue:
    type = element_of(value.type)
    if type == f32:
        return b.apply(arith.MulfOp, b.constant(factor, f32), value)
    return b.apply(arith.MuliOp, b.constant(int(factor), type), value)


def _add_multiple(b: LoopBuilder, total: SSAValue, factor: float, value: SSAValue) -> SSAValue:
    if element_of(total.type) != f32:
        term = value if abs(factor) == 1 else _scaled(b, abs(factor), value)
        return b.apply(arith.AddiOp if factor > 0 else arith.SubiOp, total, term)
    if abs(factor) == 1:
        return b.apply(arith.AddfOp if factor > 0 else arith.SubfOp, total, value)
    return b.apply(FmaOp, b.constant(factor, f32), value, total)


def exact_quotient(b: LoopBuilder, value: SSAValue, divisor: int) -> SSAValue:
    """Even of a sum that has wrapped around, an odd divisor has an inverse."""
    shift = (divisor & -divisor).bit_length() - 1
    if divisor >> shift > 1:
        value = _scaled(b, pow(divisor >> shift, -1, 2**32), value)
    return b.apply(arith.ShRSIOp, value, b.constant(shift, i32)) if shift else value
