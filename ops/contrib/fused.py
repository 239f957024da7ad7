"""The fused activations, normalizations and products that onnxruntime's optimisers write."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from ...builder.builder import Builder
from ...builder.registry import DEFINITIONS, built_in
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size
from ...dtypes import f32, i32, i64
from ...errors import ModelError
from ...evaluator.arguments import call_checked
from ..attributes import one_of

MICROSOFT = "com.microsoft"


def _biased(b: Builder, x: Tensor, bias: Tensor | None) -> Tensor:
    """`x + bias`, in the type that `x` is computed in."""
    wide = x.cast(x.dtype.compute)
    return wide if bias is None else wide + b.require_shape(bias, x.shape[-1:], "the bias")


@built_in(MICROSOFT, "Gelu")
@built_in(MICROSOFT, "BiasGelu")
def gelu(b: Builder, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return b.standard("Gelu", _biased(b, x, bias)).cast(x.dtype)


@built_in(MICROSOFT, "FastGelu")
def fast_gelu(b: Builder, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return b.standard("Gelu", _biased(b, x, bias), approximate="tanh").cast(x.dtype)


@built_in(MICROSOFT, "QuickGelu")
def quick_gelu(b: Builder, x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return b.elementwise(lambda x: x * b.sigmoid(alpha * x), x)


@built_in("", "MemcpyFromHost")
@built_in("", "MemcpyToHost")
def copy_between_devices(b: Builder, x: Tensor) -> Tensor:
    """The identity. A model that was optimised for a GPU has these."""
    return x


@built_in("", "SimplifiedLayerNormalization")
def simplified_layer_normalization(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Tensor]:
    wide = x.cast(x.dtype.compute)
    inverse = 1 / b.sqrt(b.mean(wide * wide, range(x.axis(axis), x.rank)) + epsilon)
    y = wide * inverse * scale.cast(wide.dtype)
    return [y.cast(scale.dtype), inverse if stash_type != 1 else inverse.cast(f32)]


def _skip_sum(b: Builder, x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None) -> Tensor:
    b.require_shape(gamma, x.shape[-1:], "gamma")
    return b.require_shape(_biased(b, x, bias) + skip, x.shape, "the sum with skip")


@built_in(MICROSOFT, "SkipLayerNormalization")
def skip_layer_normalization(
    b: Builder,
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Tensor]:
    total = _skip_sum(b, x, skip, gamma, bias)
    y, mean, inverse = b.standard("LayerNormalization", total, gamma, beta, epsilon=epsilon)
    return [y.cast(x.dtype), mean, inverse, total.cast(x.dtype)]


@built_in(MICROSOFT, "SkipSimplifiedLayerNormalization")
def skip_simplified_layer_normalization(
    b: Builder,
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Tensor]:
    total = _skip_sum(b, x, skip, gamma, bias)
    y, inverse = simplified_layer_normalization(b, total, gamma, epsilon=epsilon)
    return [y, b.full(inverse.shape, 0, f32), inverse, total.cast(x.dtype)]


@built_in(MICROSOFT, "EmbedLayerNormalization")
def embed_layer_normalization(
    b: Builder,
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Tensor]:
    if (ids.rank, words.rank) != (2, 2) or (segment_ids is None) != (segments is None):
        raise ModelError("expected matrices of ids and embeddings, and segments with their ids")
    if position_ids is None:
        position_ids = b.map(ids.shape[1:], i64, lambda position: position)
    total = b.standard("Gather", words, ids).cast(words.dtype.compute)
    total = total + b.standard("Gather", positions, position_ids)
    if segments is not None and segment_ids is not None:
        total = total + b.standard("Gather", segments, segment_ids)
    y = b.standard("LayerNormalization", total, gamma, beta, epsilon=epsilon)[0]
    lengths = b.full(ids.shape[:1], 0, i32)
    if mask is not None:
        present = b.equal(b.require_shape(mask, ids.shape, "the mask"), 1)
        lengths = b.reduce("add", present.cast(i32), [1], keepdims=False)
    return [y.cast(words.dtype), lengths, total.cast(words.dtype)]


# Each formula, and how many of the activation_params it takes.
_CONV_ACTIVATIONS: dict[str, tuple[Any, int]] = {
    "": (lambda b, x: x, 0),
    "Relu": (lambda b, x: b.maximum(x, 0), 0),
    "Tanh": (lambda b, x: b.tanh(x), 0),
    "Sigmoid": (lambda b, x: b.sigmoid(x), 0),
    "LeakyRelu": (lambda b, x, alpha: b.where(x < 0, alpha * x, x), 1),
    "Clip": (lambda b, x, low, high: b.clip(x, low, high), 2),
    "HardSigmoid": (lambda b, x, alpha, beta: b.clip(alpha * x + beta, 0, 1), 2),
    "HardSwish": (lambda b, x: x * b.clip(x / 6 + 0.5, 0, 1), 0),
}


@built_in(MICROSOFT, "FusedConv")
def fused_conv(
    b: Builder,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    addend: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    group: int = 1,
    auto_pad: str = "NOTSET",
    kernel_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
) -> Tensor:
    if activation not in _CONV_ACTIVATIONS:
        names = ", ".join(filter(None, _CONV_ACTIVATIONS))
        raise ModelError(f"the activation '{activation}' is not one of {names}")
    formula, count = _CONV_ACTIVATIONS[activation]
    if len(activation_params) < count:
        raise ModelError(f"{activation} takes {count} activation_params")
    window = {"pads": pads, "strides": strides, "dilations": dilations}
    y = b.standard(
        "Conv", x, w, bias, group=group, kernel_shape=kernel_shape, auto_pad=auto_pad, **window
    )
    if addend is not None:
        y = y + addend
    return formula(b, y, *activation_params[:count])


_GEMM_ACTIVATIONS = [
    *("Celu", "Elu", "HardSigmoid", "LeakyRelu", "ParametricSoftplus", "Relu", "ScaledTanh"),
    *("Selu", "Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"),
]


@built_in(MICROSOFT, "FusedGemm")
def fused_gemm(
    b: Builder,
    left: Tensor,
    right: Tensor,
    bias: Tensor | None = None,
    *,
    activation: str,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    """An activation takes those of its attributes that it knows, as in onnxruntime."""
    one_of("activation", activation, _GEMM_ACTIVATIONS)
    types = {x.dtype for x in (left, right, bias) if x is not None}
    if not left.dtype.is_float or len(types) > 1:
        raise ModelError("the inputs must be floats of one type")
    y = b.standard("Gemm", left, right, bias, alpha=alpha, beta=beta, transA=transA, transB=transB)
    definition = DEFINITIONS["", activation]
    known = inspect.signature(definition).parameters
    given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    numbers = {name: value for name, value in given.items() if name in known and value is not None}
    return call_checked(definition, b, [y], numbers)


@built_in(MICROSOFT, "FusedMatMul")
@built_in(MICROSOFT, "TransposeMatMul")
def fused_matmul(
    b: Builder,
    left: Tensor,
    right: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def arranged(x: Tensor, transposed: int, rows_first: int) -> Tensor:
        order = list(range(x.rank))
        if rows_first and x.rank > 2:
            order.insert(-1, order.pop(0))
        if transposed:
            order[-2:] = order[-2:][::-1]
        return b.transpose(x, order)

    factors = arranged(left, transA, transBatchA), arranged(right, transB, transBatchB)
    return b.standard("MatMul", *factors) * alpha


@built_in(MICROSOFT, "RotaryEmbedding")
def rotary_embedding(
    b: Builder,
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1.0,
) -> Tensor:
    if x.rank not in (3, 4) or (cos.rank, sin.rank) != (2, 2):
        raise ModelError("the input must have rank 3 or 4, and the caches rank 2")
    if scale != 1:
        raise ModelError(f"scale must be 1, not {scale}")
    if positions.rank < 2:  # just the first position
        first = positions
        positions = b.map([x.shape[-2]], first.dtype, lambda p: first.item() + p)
    b.require_shape(sin, cos.shape, "the sine cache")
    b.require_at_most(1, cos.shape[1], "a cache needs {} column, but has {}")
    if half := rotary_embedding_dim // 2:
        head_size = x.shape[3] if x.rank == 4 else x.shape[2] // max(num_heads, 1)
        cos = _rotated_part(b, cos, half, head_size // 2)
        sin = _rotated_part(b, sin, half, head_size // 2)
    heads: Size | None = num_heads or None
    if not num_heads and not half:  # the caches tell the size of a head
        heads = x.shape[-1] // (2 * cos.shape[1])
    return b.standard(
        "RotaryEmbedding",
        *(x, cos, sin, positions),
        interleaved=interleaved,
        num_heads=heads,
        rotary_embedding_dim=rotary_embedding_dim,
    )


def _rotated_part(b: Builder, cache: Tensor, pairs: int, head_pairs: Size) -> Tensor:
    """The cache for heads of which only `pairs` pairs are rotated.

    It may still have a column for each pair of a head. onnxruntime then takes the rows to follow
    one another without a gap, and leaves the end of the cache unread.
    """
    rows, columns = cache.shape
    message = "a cache has {} columns, but must have {}, or {} for a whole head"
    misfit = (columns - pairs) * (columns - head_pairs)
    b.require_equal(misfit, 0, message, columns, pairs, head_pairs)
    b.require_at_most(pairs, columns, "a cache needs {} columns, but has {}")
    if columns == pairs:
        return cache
    start = b.slice(b.reshape(cache, [cache.count]), 0, 0, rows * pairs)
    return b.reshape(start, [rows, pairs])
