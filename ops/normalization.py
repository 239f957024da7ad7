"""Softmax and the normalization layers."""

from __future__ import annotations

from collections.abc import Callable

from ..dialects.lin.scalars import Scalar
from ..dialects.sym.size import Size
from ..errors import ModelError
from .builder import Builder
from .convolution import per_channel
from .elementwise import element_type
from .registry import op
from .tensor import Tensor


def _exponential_rows(
    b: Builder, x: Tensor, axis: int, to_end: int, finish: Callable[[Scalar, Scalar], Scalar]
) -> Tensor:
    """`finish(x - max, sum(exp(x - max)))`, with the maximum and the sum taken along an axis."""
    start = x.axis(axis)
    end = x.rank if to_end else start + 1
    row = x.shape[start:end]

    def element(*at: Size) -> Scalar:
        def along(*position: Size) -> Scalar:
            return x[*at[:start], *position, *at[end:]]

        peak = b.fold("max", row, along, x.dtype)
        total = b.fold("add", row, lambda *position: b.exp(along(*position) - peak), x.dtype)
        return finish(x[at] - peak, total)

    return b.map(x.shape, x.dtype, element)


@op("", "Softmax")
def softmax(b: Builder, x: Tensor, *, axis: int = -1, through_last_axis: int = 0) -> Tensor:
    return _exponential_rows(b, x, axis, through_last_axis, lambda x, total: b.exp(x) * (1 / total))


@op("", "LogSoftmax")
def log_softmax(b: Builder, x: Tensor, *, axis: int = -1, through_last_axis: int = 0) -> Tensor:
    return _exponential_rows(b, x, axis, through_last_axis, lambda x, total: x - b.log(total))


@op("", "LayerNormalization")
def layer_normalization(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    axes, wide = range(x.axis(axis), x.rank), x.cast(x.dtype.compute)
    mean = b.mean(wide, axes)
    deviation = wide - mean
    inverse = 1 / b.sqrt(b.mean(deviation * deviation, axes) + epsilon)
    y = deviation * inverse * scale
    stash = element_type(stash_type)
    return (y if bias is None else y + bias).cast(x.dtype), mean.cast(stash), inverse.cast(stash)


@op("", "BatchNormalization")
def batch_normalization(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Tensor:
    if training_mode or x.rank < 2:
        raise ModelError("only inference on an input with a channel axis is supported")
    wide = x.dtype.compute
    scale, bias, mean, variance = (value.cast(wide) for value in (scale, bias, mean, variance))
    gain = scale / b.sqrt(variance + epsilon)
    shift = bias - mean * gain
    return b.elementwise(
        lambda x, g, s: x * g + s, x, per_channel(b, gain, x), per_channel(b, shift, x)
    )
