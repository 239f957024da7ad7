"""The loss functions."""

from __future__ import annotations

from typing import Any

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, minimum
from ...dtypes import i64
from ...errors import ModelError
from ..attributes import one_of
from .normalization import log_softmax


@built_in("", "NegativeLogLikelihoodLoss")
def negative_log_likelihood(
    b: Builder,
    x: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Tensor:
    one_of("reduction", reduction, ("none", "sum", "mean"))
    if x.rank < 2 or labels.rank != x.rank - 1:
        raise ModelError("the labels must have the input's axes, without axis 1 for the classes")
    for have, want in zip(labels.shape, (x.shape[0], *x.shape[2:]), strict=True):
        b.require_equal(have, want, "the labels have a size of {} where the input has {}")
    classes = x.shape[1]
    real = x.dtype.compute
    b.require_at_most(minimum(labels.count, 1), classes, "there are no classes")
    weights = b.full([classes], 1, real) if weights is None else b.reshape(weights, [classes])

    def unless_ignored(label: Scalar, value: Scalar) -> Scalar:
        return value if ignore_index is None else b.where(b.equal(label, ignore_index), 0, value)

    def loss(*at: Size) -> Scalar:
        label = labels[at].cast(i64)
        is_wrong = unless_ignored(label, (label < 0) | (label >= classes))
        b.check(~is_wrong, "a label is no class of the input")
        return unless_ignored(label, -x[at[0], label, *at[1:]] * weights[label])

    losses = b.map(labels.shape, real, loss)
    if reduction != "none":
        losses = b.reduce("add", losses, keepdims=False)
    if reduction == "mean":
        used = b.elementwise(lambda n: unless_ignored(n, weights[n]), labels.cast(i64), dtype=real)
        losses = losses / b.reduce("add", used, keepdims=False)
    return losses.cast(x.dtype)


@built_in("", "SoftmaxCrossEntropyLoss")
def softmax_cross_entropy(
    b: Builder, x: Tensor, labels: Tensor, weights: Tensor | None = None, **attributes: Any
) -> tuple[Tensor, Tensor]:
    logs = log_softmax(b, x.cast(x.dtype.compute), axis=1)
    loss = negative_log_likelihood(b, logs, labels, weights, **attributes)
    return loss.cast(x.dtype), logs.cast(x.dtype)
