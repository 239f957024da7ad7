"""Attention, as two contractions around a softmax, and rotary position embeddings."""

from __future__ import annotations

from collections.abc import Callable
from math import inf

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, maximum
from ...dtypes import DType, boolean, i64
from ...errors import ModelError
from ...evaluator.graph import Graph
from ..attributes import element_type, one_of


def attend(
    b: Builder,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float | None,
    weigh: Callable[[Tensor], Tensor],
) -> Tensor:
    """`weigh(scale * q @ k^T) @ v`, on tensors of [batch, heads, positions, features].

    Neighbouring heads of `q` may share a head of `k` and `v`.
    """
    if (q.rank, k.rank, v.rank) != (4, 4, 4):
        raise ModelError("the query, the key and the value must have rank 4")
    batch, heads, _, depth = q.shape
    _, shared, keys, _ = k.shape
    k = b.require_shape(k, [batch, shared, keys, depth], "the key")
    v = b.require_shape(v, [batch, shared, keys, v.shape[3]], "the value")
    group = 1 if heads == shared else heads // maximum(shared, 1)
    b.require_equal(
        group * shared, heads, "{} query heads cannot share {} key heads", heads, shared
    )

    def for_each_head(x: Tensor) -> Tensor:
        """A view, which is never stored."""
        if group == 1:
            return x
        return b.map([batch, heads, *x.shape[2:]], x.dtype, lambda n, h, *at: x[n, h // group, *at])

    def product(left: Tensor, right: Tensor, labels: str) -> Tensor:
        return b.contract([(left, "bhmk"), (for_each_head(right.cast(left.dtype)), labels)], "bhmn")

    def scaled(score: Scalar) -> Scalar:
        if scale is not None:
            return score * scale
        return score * (1 / b.sqrt(b.scalar(depth, score.dtype)))

    scores = b.elementwise(scaled, product(q.cast(q.dtype.compute), k, "bhnk"))
    weights = weigh(scores)
    return product(weights.cast(v.dtype.compute), v, "bhkn").cast(q.dtype)


def masked_softmax(b: Builder, x: Tensor) -> Tensor:
    """Softmax along the last axis. A row in which everything is masked gives zeros."""

    def element(*at: Size) -> Scalar:
        peak = b.fold("max", x.shape[-1:], lambda n: x[*at[:-1], n], x.dtype)
        peak = b.where(b.equal(peak, -inf), 0, peak)
        total = b.fold("add", x.shape[-1:], lambda n: b.exp(x[*at[:-1], n] - peak), x.dtype)
        return b.exp(x[at] - peak) * b.where(b.equal(total, 0), 0, 1 / total)

    return b.map(x.shape, x.dtype, element)


def _precision(code: int | None, default: DType) -> DType:
    dtype = default if code is None else element_type(code)
    if not dtype.is_float:
        raise ModelError(f"softmax_precision must be a float type, not {dtype.numpy_name}")
    return dtype


def split_heads(b: Builder, x: Tensor, heads: Size | None) -> Tensor:
    """From [batch, positions, heads * features] to [batch, heads, positions, features]."""
    if x.rank != 3:
        raise ModelError(f"expected rank 3 to split into heads, but got {x}")
    if heads is None:
        raise ModelError("inputs of rank 3 need the number of heads as an attribute")
    b.require_at_most(1, heads, "the number of heads must be at least {}, not {}")
    b.require_equal(x.shape[2] % heads, 0, "{} features do not make {} heads", x.shape[2], heads)
    size = x.shape[2] // heads
    shape = [x.shape[0], heads, x.shape[1], size]
    return b.map(shape, x.dtype, lambda n, h, p, f: x[n, p, h * size + f])


def merge_heads(b: Builder, x: Tensor) -> Tensor:
    batch, heads, positions, size = x.shape
    return b.reshape(b.transpose(x, [0, 2, 1, 3]), [batch, positions, heads * size])


def _masked(b: Builder, scores: Tensor, mask: Tensor) -> Tensor:
    """Apply a mask of booleans or floats. It also hides the keys that lie beyond its last axis."""
    if mask.rank:
        short = mask
        keys = scores.shape[3]
        b.require_at_most(short.shape[-1], keys, "the mask covers {} keys, but there are {}")
        if mask.dtype is not boolean:
            short = short.cast(scores.dtype)
        hidden = 0 if mask.dtype is boolean else -inf
        mask = b.map([*mask.shape[:-1], keys], short.dtype, lambda *at: short.read(at, hidden))
    mask = b.require_shape(b.expand(mask, scores.shape), scores.shape, "the broadcast mask")
    if mask.dtype is boolean:
        return b.where(mask, scores, -inf)
    return b.elementwise(
        lambda s, m: b.where(b.equal(m, -inf), m, s + m), scores, mask.cast(scores.dtype)
    )


def _windowed(
    b: Builder, scores: Tensor, past: Size, lengths: Tensor | None, before: int, after: int
) -> Tensor:
    """Hide padding, and the keys that lie too far before or after a query's own position."""
    if lengths is None and before == after == -1:
        return scores
    if lengths is not None:
        b.require_shape(lengths, scores.shape[:1], "nonpad_kv_seqlen")

    def element(n: Size, head: Size, query: Size, key: Size) -> Scalar:
        score = scores[n, head, query, key]
        distance = b.scalar(key - query - past, i64)
        if lengths is not None:
            score = b.where(lengths[n] > key, score, -inf)
            distance = distance + scores.shape[2] - lengths[n]
        if before != -1:
            score = b.where(distance >= -before, score, -inf)
        if after != -1:
            score = b.where(distance <= after, score, -inf)
        return score

    return b.map(scores.shape, scores.dtype, element)


@built_in("", "Attention")
def attention(
    b: Builder,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    scale: float | None = None,
    is_causal: int = 0,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    softcap: float = 0.0,
    softmax_precision: int | None = None,
    qk_matmul_output_mode: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> list[Tensor]:
    one_of("qk_matmul_output_mode", qk_matmul_output_mode, range(4))
    if min(left_window_size, right_window_size) < -1:
        raise ModelError("a window size must be at least 0, or -1 for no limit")
    has_merged_heads = q.rank == 3
    if has_merged_heads:
        q = split_heads(b, q, q_num_heads)
        k = split_heads(b, k, kv_num_heads)
        v = split_heads(b, v, kv_num_heads)
    past = 0
    if past_key is not None or past_value is not None:
        if past_key is None or past_value is None or lengths is not None:
            raise ModelError("past_key and past_value go together, and without nonpad_kv_seqlen")
        k = b.concat([past_key, k], 2)
        v = b.concat([past_value, v], 2)
        past = past_key.shape[2]
    stages: list[Tensor] = []

    def weigh(scores: Tensor) -> Tensor:
        capped = b.tanh(scores / softcap) * softcap if softcap > 0 else scores
        biased = capped if mask is None else _masked(b, capped, mask)
        after = 0 if is_causal else right_window_size
        biased = _windowed(b, biased, past, lengths, left_window_size, after)
        weights = masked_softmax(b, biased.cast(_precision(softmax_precision, biased.dtype)))
        stages.extend([scores, capped, biased, weights])
        return weights

    y = attend(b, q, k, v, scale, weigh)
    if has_merged_heads:
        y = merge_heads(b, y)
    return [y, k, v, stages[qk_matmul_output_mode].cast(q.dtype)]


@built_in("ai.onnx.preview", "FlexAttention")
def flex_attention(
    b: Builder,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = None,
    softmax_precision: int | None = None,
    score_mod: Graph | None = None,
    prob_mod: Graph | None = None,
) -> Tensor:
    def modified(x: Tensor, graph: Graph | None, name: str) -> Tensor:
        results = [x] if graph is None else graph(b, x)
        if len(results) != 1 or not isinstance(results[0], Tensor):
            raise ModelError(f"{name} must have one output, a tensor")
        return b.require_shape(results[0], x.shape, f"the output of {name}").cast(x.dtype)

    def weigh(scores: Tensor) -> Tensor:
        scores = scores.cast(_precision(softmax_precision, scores.dtype))
        weights = b.standard("Softmax", modified(scores, score_mod, "score_mod"))
        return modified(weights, prob_mod, "prob_mod")

    return attend(b, q, k, v, scale, weigh)


@built_in("", "RotaryEmbedding")
def rotary_embedding(
    b: Builder,
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: Size | None = None,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    heads = x if x.rank == 4 else split_heads(b, x, num_heads)
    if rotary_embedding_dim < 0:
        raise ModelError(f"rotary_embedding_dim must be at least 0, not {rotary_embedding_dim}")
    width = rotary_embedding_dim or heads.shape[3]
    y = rotate(b, heads, cos, sin, positions, width, bool(interleaved))
    return y if x.rank == 4 else merge_heads(b, y)


def rotate(
    b: Builder,
    heads: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None,
    width: Size,
    interleaved: bool,
) -> Tensor:
    """Turn the first `width` features of [batch, heads, positions, features], pair by pair."""
    batch, _, length, size = heads.shape
    b.require_at_most(width, size, "cannot rotate {} of a head's {} features")
    b.require_equal(width % 2, 0, "cannot rotate an odd number of features, {}", width)
    half = width // 2
    cos = _angles(b, cos, positions, batch, length, half)
    sin = _angles(b, sin, positions, batch, length, half)

    def feature(side: Size, pair: Size) -> Size:
        return 2 * pair + side if interleaved else side * half + pair

    def element(n: Size, h: Size, p: Size, side: Size, pair: Size) -> Scalar:
        turn = sin[n, p, pair] * (2 * side - 1)
        kept = heads[n, h, p, feature(side, pair)] * cos[n, p, pair]
        return kept + heads[n, h, p, feature(1 - side, pair)] * turn

    y = b.map([*heads.shape[:3], 2, half], heads.dtype, element)
    if interleaved:
        y = b.transpose(y, [0, 1, 2, 4, 3])
    y = b.reshape(y, [*heads.shape[:3], width])
    return b.concat([y, b.slice(heads, 3, width, size - width)], 3)


def _angles(b: Builder, table: Tensor, positions: Tensor | None, *shape: Size) -> Tensor:
    """The cosines or the sines, as [batch, positions, pairs]."""
    if positions is None:
        return b.require_shape(b.expand(table, shape), shape, "a cache")
    if table.rank != 2:
        raise ModelError("with position_ids, the caches must have rank 2")
    b.require_equal(table.shape[1], shape[2], "a cache has {} columns, but must have {}")
    positions = b.require_shape(b.expand(positions, shape[:2]), shape[:2], "position_ids")
    return b.standard("Gather", table, positions)
