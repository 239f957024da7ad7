"""What the predictors of ai.onnx.ml share: their samples, tables, labels and final transforms."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from ...builder.builder import Builder
from ...builder.scalars import Scalar
from ...builder.strings import AnyTensor, Strings
from ...builder.tensor import Tensor
from ...dialects.sym.size import Shape, Size
from ...dtypes import DType, f32, i64
from ...errors import ModelError
from ..nn.normalization import softmax

ML = "ai.onnx.ml"
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


def choice(what: str, value: str | int, names: Sequence[str]) -> str:
    """One of `names`, which newer ops give by its number."""
    allowed = range(len(names)) if isinstance(value, int) else names
    if value not in allowed:
        raise ModelError(f"{what} must be one of {', '.join(map(str, allowed))}, not {value!r}")
    return names[value] if isinstance(value, int) else value


def samples(b: Builder, x: Tensor, dtype: DType = f32) -> Tensor:
    """A matrix with a row of features for each sample."""
    if x.rank not in (1, 2):
        raise ModelError(f"the input must have rank 1 or 2, not {x.rank}")
    return b.reshape(x, (1, *x.shape)[-2:]).cast(dtype)


def matrix(b: Builder, what: str, values: Sequence[float], rows: int) -> Tensor:
    if rows < 1 or not values or len(values) % rows:
        raise ModelError(f"the {len(values)} values of '{what}' do not make {rows} rows")
    return b.table(np.reshape(values, (rows, -1)), f32)


def vector(
    b: Builder, what: str, values: Tensor | Sequence[float], count: Size, dtype: DType = f32
) -> Tensor:
    """An attribute, which may be a list or a tensor, with `count` elements."""
    tensor = values.cast(dtype) if isinstance(values, Tensor) else b.table(values, dtype)
    b.require_equal(tensor.count, count, f"'{what}' has {{}} values instead of {{}}")
    return b.reshape(tensor, [tensor.count])


def transformed(b: Builder, scores: Tensor, post_transform: str | int) -> Tensor:
    match choice("post_transform", post_transform, TRANSFORMS):
        case "SOFTMAX":
            return softmax(b, scores)
        case "LOGISTIC":
            return b.sigmoid(scores)
        case "SOFTMAX_ZERO":
            return softmax(b, b.where(abs(scores) <= 1e-7, -math.inf, scores))
        case "PROBIT":
            return b.elementwise(lambda p: _probit(b, p), scores)
        case _:
            return scores


def _probit(b: Builder, p: Scalar) -> Scalar:
    """Winitzki's approximation of the inverse error function, which the standard's results use."""
    x = 2 * p - 1
    a = 0.147
    logarithm = b.log((1 - x) * (1 + x))
    middle = 2 / (math.pi * a) + logarithm / 2
    return b.copysign(b.sqrt(2 * (b.sqrt(middle * middle - logarithm / a) - middle)), x)


def class_labels(b: Builder, labels: Sequence[int], strings: Sequence[str]) -> AnyTensor:
    if not labels and not strings:
        raise ModelError("a classifier needs class labels")
    return Strings.constant(b, strings) if strings else b.table(labels, i64)


def chosen_labels(
    b: Builder, labels: AnyTensor, shape: Shape, number: Callable[..., Scalar]
) -> AnyTensor:
    """The label whose number is `number(*indices)`, for each element of a shape."""
    table = labels.spans if isinstance(labels, Strings) else labels
    chosen = b.map(shape, table.dtype, lambda *at: table[number(*at)])
    return labels.with_spans(chosen) if isinstance(labels, Strings) else chosen


def best_label(b: Builder, labels: AnyTensor, scores: Tensor) -> AnyTensor:
    """The label of the first of each row's highest scores."""
    rows, count = scores.shape
    b.require_equal(labels.count, count, "there are {} class labels for {} scores")

    def first(row: Size) -> Scalar:
        peak = b.fold("max", [count], lambda k: scores[row, k], scores.dtype)
        return b.fold("min", [count], lambda k: b.where(scores[row, k] < peak, count, k), i64)

    return chosen_labels(b, labels, (rows,), first)


def binary_label(b: Builder, labels: AnyTensor, is_second: Tensor) -> AnyTensor:
    """The first or the second label for each row, by a column of booleans."""
    return chosen_labels(b, labels, is_second.shape[:1], lambda n: is_second[n, 0].cast(i64))
