"""Ops of early models that the standard has dropped, and old forms that it cannot express.

The first were once called experimental. `frontend/upgrades.py` writes the second, in our domain.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.sources import replaced
from ...builder.tensor import Tensor
from ...errors import ModelError
from ..math.elementwise import softplus
from .convolution import per_channel
from .window import per_axis


def _require_floats(x: Tensor) -> None:
    if not x.dtype.is_float:
        raise ModelError(f"the input must be floats, not {x.dtype.numpy_name}")


@built_in("", "Affine")
def affine(b: Builder, x: Tensor, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    _require_floats(x)
    return b.elementwise(lambda x: alpha * x + beta, x)


@built_in("", "Scale")
def scale_(b: Builder, x: Tensor, *, scale: float = 1.0) -> Tensor:
    _require_floats(x)
    return x * scale


@built_in("", "ScaledTanh")
def scaled_tanh(b: Builder, x: Tensor, *, alpha: float, beta: float) -> Tensor:
    _require_floats(x)
    return b.elementwise(lambda x: alpha * b.tanh(beta * x), x)


@built_in("", "ParametricSoftplus")
def parametric_softplus(b: Builder, x: Tensor, *, alpha: float, beta: float) -> Tensor:
    _require_floats(x)
    return b.elementwise(lambda x: alpha * softplus(beta * x), x)


@built_in("", "ImageScaler")
def image_scaler(
    b: Builder, x: Tensor, *, scale: float = 1.0, bias: Sequence[float] = ()
) -> Tensor:
    b.require_rank(x, 4, "the input")
    scaled = scale_(b, x, scale=scale)
    return scaled + per_channel(b, b.table(bias, x.dtype), x) if bias else scaled


@built_in("", "Crop")
def crop(b: Builder, x: Tensor, *, border: Sequence[int], scale: Sequence[int] = ()) -> Tensor:
    """`border` is left, top, right and bottom. `scale` is the result's height and width."""
    b.require_rank(x, 4, "the input")
    left, top, right, bottom = per_axis("border", border, 4, 0)
    height = x.shape[2] - top - bottom
    width = x.shape[3] - left - right
    if scale:
        height, width = per_axis("scale", scale, 2, 0)
    for axis, start, count in (2, top, height), (3, left, width):
        message = f"the border and scale do not fit axis {axis}, which has size {{}}"
        b.require_at_most(0, count, message, x.shape[axis])
        b.require_at_most(start + count, x.shape[axis], message, x.shape[axis])
        x = b.slice(x, axis, start, count)
    return x


@built_in("", "DynamicSlice")
def dynamic_slice(
    b: Builder, x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None
) -> Tensor:
    if not all(given.dtype.is_integer for given in (starts, ends, axes) if given is not None):
        raise ModelError("the starts, ends and axes must be integers")
    return b.standard("Slice", x, starts, ends, axes)


@built_in("stepwell", "AlignAxes")
def align_axes(b: Builder, x: Tensor, like: Tensor, *, axis: int) -> Tensor:
    """Reshape `x` to match the axes of `like` from `axis` on, as ops before opset 7 broadcast."""
    if x.count == 1:
        return b.reshape(x, [])
    later = like.rank - like.axis(axis) - x.rank
    if later < 0:
        raise ModelError(f"{x} does not fit {like} from axis {axis} on")
    return b.reshape(x, [*x.shape, *[1] * later])


@built_in("stepwell", "AlignWithChannels")
def align_with_channels(b: Builder, x: Tensor, like: Tensor) -> Tensor:
    """Reshape a vector to lie along the channels, as PRelu's slopes did before opset 7."""
    return align_axes(b, x, like, axis=1) if x.rank == 1 and like.rank > 2 else x


@built_in("stepwell", "TileAlong")
def tile_along(b: Builder, x: Tensor, count: Tensor, axis: Tensor) -> Tensor:
    """Tile of opset 1."""
    [along] = b.reshape(axis, []).numbers("the axis")
    [repeats] = b.reshape(count, []).sizes("the number of tiles")
    return b.standard("Tile", x, b.constant(replaced([1] * x.rank, x.axis(int(along)), repeats)))


@built_in("stepwell", "ChannelNormalization")
def channel_normalization(
    b: Builder, x: Tensor, *, across_channels: int = 0, normalize_variance: int = 1
) -> Tensor:
    """MeanVarianceNormalization before opset 9. As in onnxruntime, a batch shares its moments."""
    _require_floats(x)
    axes = [axis for axis in range(x.rank) if across_channels or axis != 1]
    if normalize_variance:
        return b.standard("MeanVarianceNormalization", x, axes=axes)
    wide = x.cast(x.dtype.compute)
    return (wide - b.mean(wide, axes)).cast(x.dtype)
