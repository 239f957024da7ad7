"""Matrix products."""

from __future__ import annotations

from ..dtypes import f64
from ..errors import ModelError
from .builder import Builder
from .registry import op
from .tensor import Tensor


@op("", "MatMul")
def matmul(b: Builder, left: Tensor, right: Tensor) -> Tensor:
    if not left.rank or not right.rank:
        raise ModelError("a scalar cannot be a factor of a matrix product")
    rows, columns = ["m"] * (left.rank > 1), ["n"] * (right.rank > 1)
    left_batch, right_batch = (list(range(2 - x.rank, 0)) for x in (left, right))
    operands = (left, [*left_batch, *rows, "k"]), (right, [*right_batch, "k", *columns])
    return b.contract(operands, [*max(left_batch, right_batch, key=len), *rows, *columns])


@op("", "Gemm")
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
    if (left.rank, right.rank) != (2, 2):
        raise ModelError("both factors must be matrices")
    y = b.contract([(left, "km" if transA else "mk"), (right, "nk" if transB else "kn")], "mn")
    y = _scaled(y, alpha)
    return y if bias is None or beta == 0 else y + _scaled(bias, beta)


def _scaled(x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    return x * factor if x.dtype.is_float else (x.cast(f64) * factor).cast(x.dtype)
