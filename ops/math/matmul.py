"""Matrix products."""

from __future__ import annotations

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size
from ...dtypes import DType, f64
from ...errors import ModelError
from ..indices import checked_index, require_indexable


@built_in("", "MatMul")
def matmul(b: Builder, left: Tensor, right: Tensor) -> Tensor:
    return matrix_product(b, left, right)


def matrix_product(b: Builder, left: Tensor, right: Tensor, dtype: DType | None = None) -> Tensor:
    if not left.rank or not right.rank:
        raise ModelError("a scalar cannot be a factor of a matrix product")
    rows = ["m"] if left.rank > 1 else []
    columns = ["n"] if right.rank > 1 else []
    # A batch axis is labelled by its distance from the end, so that the two factors line up.
    left_batch = list(range(2 - left.rank, 0))
    right_batch = list(range(2 - right.rank, 0))
    operands = (left, [*left_batch, *rows, "k"]), (right, [*right_batch, "k", *columns])
    return b.contract(operands, [*max(left_batch, right_batch, key=len), *rows, *columns], dtype)


@built_in("", "Gemm")
def gemm(
    b: Builder,
    left: Tensor,
    right: Tensor,
    bias: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    if left.rank < 1 or right.rank != 2:
        raise ModelError("the first factor needs at least 1 axis, and the second exactly 2")
    if transA and left.rank > 1:
        left = b.transpose(left, [*range(left.rank - 2), -1, -2])
    if transB:
        right = b.transpose(right, [1, 0])
    y = _scaled(matrix_product(b, left, right, left.dtype.compute), alpha)
    if bias is not None and beta != 0:
        y = y + _scaled(bias.cast(y.dtype), beta)
    return b.narrow(y, left.dtype)


def _scaled(x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    return x * factor if x.dtype.is_float else (x.cast(f64) * factor).cast(x.dtype)


@built_in("", "GroupedMatMul")
def grouped_matmul(
    b: Builder, x: Tensor, w: Tensor, groups: Tensor, bias: Tensor | None = None, *, transB: int = 0
) -> Tensor:
    """Reads each matrix in place, where the function body copies one for every row."""
    if (x.rank, w.rank, groups.rank) != (2, 3, 2):
        raise ModelError("the input and the indices must have rank 2, and the weights rank 3")
    if transB:
        w = b.transpose(w, [0, 2, 1])
    count, depth, width = w.shape
    b.require_shape(x, [groups.shape[0], depth], "the input")
    require_indexable(b, groups, count)
    if bias is not None:
        b.require_shape(bias, [count, width], "the bias")

    def element(row: Size, choice: Size, column: Size) -> Scalar:
        group = b.index(checked_index(b, groups[row, choice], count), count)
        y = b.fold("add", [depth], lambda k: x[row, k] * w[group, k, column], x.dtype)
        return y if bias is None else y + bias[group, column]

    return b.map([*groups.shape, width], x.dtype, element)
