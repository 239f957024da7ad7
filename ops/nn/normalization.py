"""Softmax and the normalization layers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.sources import replaced
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size
from ...errors import ModelError
from ..attributes import element_type, one_of
from .convolution import per_channel

RowSum = Callable[[Callable[[Scalar], Scalar]], Scalar]


def _exponential_rows(
    b: Builder, x: Tensor, axis: int, to_end: int, finish: Callable[[Scalar, RowSum], Scalar]
) -> Tensor:
    """`finish(x - max, sum_of)`, where `sum_of(f)` adds up `f(x - max)` along an axis."""
    start = x.axis(axis)
    end = x.rank if to_end else start + 1
    row = x.shape[start:end]

    def element(*at: Size) -> Scalar:
        def along(*position: Size) -> Scalar:
            return x[*at[:start], *position, *at[end:]]

        def sum_of(term: Callable[[Scalar], Scalar]) -> Scalar:
            return b.fold("add", row, lambda *position: term(along(*position) - peak), x.dtype)

        peak = b.fold("max", row, along, x.dtype)
        return finish(x[at] - peak, sum_of)

    return b.map(x.shape, x.dtype, element)


@built_in("", "Softmax")
def softmax(b: Builder, x: Tensor, *, axis: int = -1, through_last_axis: int = 0) -> Tensor:
    def finish(x: Scalar, sum_of: RowSum) -> Scalar:
        inverse = 1 / sum_of(b.exp)
        return b.exp(x) * inverse

    return _exponential_rows(b, x, axis, through_last_axis, finish)


@built_in("", "LogSoftmax")
def log_softmax(b: Builder, x: Tensor, *, axis: int = -1, through_last_axis: int = 0) -> Tensor:
    def finish(x: Scalar, sum_of: RowSum) -> Scalar:
        """The peak's own term, 1, stays out of the sum, where it would absorb small ones."""
        peaks = sum_of(lambda x: b.equal(x, 0).cast(x.dtype))
        others = sum_of(lambda x: b.where(b.equal(x, 0), 0, b.exp(x)))
        return x - b.log1p(others + (peaks - 1))

    return _exponential_rows(b, x, axis, through_last_axis, finish)


def _standardized(
    b: Builder, x: Tensor, axes: Iterable[int], epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """`x` with a mean of 0 and a variance of 1, its former mean, and the factor that it got."""
    mean, deviation, variance = _moments(b, x, axes)
    inverse = 1 / b.sqrt(variance + epsilon)
    return deviation * inverse, mean, inverse


def _moments(b: Builder, x: Tensor, axes: Iterable[int]) -> tuple[Tensor, Tensor, Tensor]:
    """The mean along axes, the deviations from it, and the variance, in at least float32."""
    wide = x.cast(x.dtype.compute)
    mean = b.mean(wide, axes)
    deviation = wide - mean
    return mean, deviation, b.mean(deviation * deviation, axes)


def _channels(x: Tensor) -> Size:
    if x.rank < 2:
        raise ModelError("the input needs a batch axis and a channel axis")
    return x.shape[1]


@built_in("", "LayerNormalization")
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
    y, mean, inverse = _standardized(b, x, range(x.axis(axis), x.rank), epsilon)
    y = y * scale
    stash = element_type(stash_type)
    if bias is not None:
        y = y + bias
    return y.cast(x.dtype), mean.cast(stash), inverse.cast(stash)


@built_in("", "BatchNormalization")
@built_in("stepwell", "BatchNormalizationWithStatistics")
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
    is_test: int = 0,
) -> list[Tensor]:
    """With the old `spatial = 0`, the parameters have all axes of `x` but the first.

    The last two results are those of opsets before 14: the mean that is taken off, and, as in
    onnxruntime, the inverse of the standard deviation.
    """
    shape = x.shape
    if x.rank == 1:
        x = b.reshape(x, [x.count, 1])
    _channels(x)
    wide = x.dtype.compute
    is_spatial = scale.rank <= 1

    def spread(values: Tensor) -> Tensor:
        return per_channel(b, values, x) if is_spatial else b.reshape(values, x.shape[1:])

    running = [mean, variance]
    if training_mode or (b.output_count > 1 and not is_test):
        axes = [0, *range(2, x.rank)] if is_spatial else [0]
        batch_mean, _, batch_variance = _moments(b, x, axes)
        mean = b.reshape(batch_mean, mean.shape)
        variance = b.reshape(batch_variance, variance.shape)
        running = [
            (old.cast(wide) * momentum + new * (1 - momentum)).cast(old.dtype)
            for old, new in zip(running, (mean, variance), strict=True)
        ]
    scale, bias, mean, variance = (value.cast(wide) for value in (scale, bias, mean, variance))
    deviation = b.sqrt(variance + epsilon)
    gain = scale / deviation
    shift = bias - mean * gain
    y = b.elementwise(lambda x, g, s: x * g + s, x, spread(gain), spread(shift))
    return [b.reshape(y, shape), *running, mean.cast(x.dtype), (1 / deviation).cast(x.dtype)]


@built_in("", "InstanceNormalization")
def instance_normalization(
    b: Builder, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    _channels(x)
    y = _standardized(b, x, range(2, x.rank), epsilon)[0]
    return (y * per_channel(b, scale, x) + per_channel(b, bias, x)).cast(x.dtype)


@built_in("", "GroupNormalization")
def group_normalization(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    scales_groups: int = 0,
) -> Tensor:
    if num_groups < 1:
        raise ModelError(f"num_groups is {num_groups}, but must be at least 1")
    channels = _channels(x)
    message = f"{{}} channels do not make {num_groups} equal groups"
    b.require_equal(channels % num_groups, 0, message, channels)
    groups = b.reshape(x, [x.shape[0], num_groups, channels // num_groups, *x.shape[2:]])
    y = _standardized(b, groups, range(2, groups.rank), epsilon)[0]
    shape = [num_groups, 1 if scales_groups else channels // num_groups] + [1] * (x.rank - 2)
    y = y * b.reshape(scale, shape) + b.reshape(bias, shape)
    return b.reshape(y.cast(x.dtype), x.shape)


@built_in("", "RMSNormalization")
def rms_normalization(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    wide = x.cast(x.dtype.compute)
    inverse = 1 / b.sqrt(b.mean(wide * wide, range(x.axis(axis), x.rank)) + epsilon)
    return ((wide * inverse).cast(scale.dtype.compute) * scale).cast(scale.dtype)


@built_in("", "MeanVarianceNormalization")
def mean_variance_normalization(
    b: Builder, x: Tensor, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9
) -> Tensor:
    _, deviation, variance = _moments(b, x, axes or range(x.rank))
    return (deviation / (b.sqrt(variance) + epsilon)).cast(x.dtype)


@built_in("", "LpNormalization")
def lp_normalization(b: Builder, x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    one_of("p", p, (1, 2))
    wide = x.cast(x.dtype.compute)
    if p == 1:
        norm = b.reduce("add", abs(wide), [axis])
    else:
        norm = b.sqrt(b.reduce("add", wide * wide, [axis]))
    return b.elementwise(lambda x, norm: b.where(b.equal(norm, 0), 0, x / norm), x, norm)


@built_in("", "LRN")
def local_response_normalization(
    b: Builder, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    if size < 1:
        raise ModelError(f"size is {size}, but must be at least 1")
    _channels(x)

    def element(*at: Size) -> Scalar:
        def square(k: Size) -> Scalar:
            neighbour = x.read(replaced(at, 1, at[1] + k - (size - 1) // 2), 0)
            return neighbour * neighbour

        energy = bias + alpha / size * b.fold("add", [size], square, x.dtype)
        if beta == 0.75:  # as in nearly all models; roots are vector instructions, and pow is not
            return x[at] / (b.sqrt(energy) * b.sqrt(b.sqrt(energy)))
        return x[at] / b.pow(energy, beta)

    return b.map(x.shape, x.dtype, element)
