"""onnxruntime's GroupQueryAttention, the attention of today's decoders.

    normalise and rotate the queries and the new keys
    write the new keys and values into the cache, after each sequence's own past
    attend to the rows of the cache that each query may see

The present has `total_sequence_length` rows, or the past's if that is a longer buffer.
"""

from __future__ import annotations

from math import inf

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, maximum
from ...dtypes import i64
from ...errors import ModelError
from ..attributes import one_of
from ..nn.attention import attend, masked_softmax, merge_heads, rotate, split_heads
from .caches import Chunk, appended, chunk_of, evicted, fewest, rows_from, without_padding
from .fused import MICROSOFT

_BEFORE_SOFTMAX = 1


@built_in(MICROSOFT, "GroupQueryAttention")
def group_query_attention(
    b: Builder,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    seqlens_k: Tensor,
    total_sequence_length: Tensor,
    cos_cache: Tensor | None = None,
    sin_cache: Tensor | None = None,
    position_ids: Tensor | None = None,
    attention_bias: Tensor | None = None,
    head_sink: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    q_norm_weight: Tensor | None = None,
    k_norm_weight: Tensor | None = None,
    query_seqlens: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: int = 1,
    local_window_size: int = -1,
    sliding_window_cache: int = 0,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
    qk_output: int = 0,
    qk_norm_epsilon: float = 1e-6,
    q_norm_epsilon: float | None = None,
    k_norm_epsilon: float | None = None,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
) -> list[Tensor]:
    if {k_quant_type, v_quant_type} != {"NONE"} or k_scale is not None or v_scale is not None:
        raise ModelError("a quantized cache is not supported; export the model with a float cache")
    one_of("causal", causal, (0, 1))
    _check_window(causal, local_window_size, sliding_window_cache)
    one_of("qk_output", qk_output, range(3))
    if (b.output_count > 3) != bool(qk_output):
        raise ModelError("the output output_qk and the attribute qk_output go together")
    q, k, v = _heads(b, query, key, value, num_heads, kv_num_heads)
    batch, _, length, _ = q.shape
    past_key, past_value = _pasts(b, past_key, past_value, k)
    capacity = past_key.shape[2]
    total = b.shared(_size_in, total_sequence_length)

    last_positions = _for_each_sequence(b, seqlens_k, batch, "seqlens_k")
    if query_seqlens is not None:
        query_seqlens = _for_each_sequence(b, query_seqlens, batch, "query_seqlens")
    most_earlier = total if sliding_window_cache else capacity
    chunk = chunk_of(b, last_positions, query_seqlens, length, total, most_earlier)

    q = _normalized(b, q, q_norm_weight, q_norm_epsilon or qk_norm_epsilon)
    k = _normalized(b, k, k_norm_weight, k_norm_epsilon or qk_norm_epsilon)
    if do_rotary:
        if cos_cache is None or sin_cache is None:
            raise ModelError("do_rotary needs cos_cache and sin_cache")
        b.require_rank(cos_cache, 2, "cos_cache")
        b.require_shape(sin_cache, cos_cache.shape, "sin_cache")
        prompt_length = total if query_seqlens is None else None
        positions = _positions(b, chunk, position_ids, prompt_length)
        cos, sin = (b.standard("Gather", cache, positions) for cache in (cos_cache, sin_cache))
        width = 2 * cos_cache.shape[1]
        q = rotate(b, q, cos, sin, None, width, bool(rotary_interleaved))
        if k.shape[2] != 0:
            k = rotate(b, k, cos, sin, None, width, bool(rotary_interleaved))
    if query_seqlens is not None:
        k = without_padding(b, k, chunk)
        v = without_padding(b, v, chunk)

    # Without new keys, the past is another layer's present, and has this call's tokens already.
    kept = chunk.starts
    if k.shape[2] == 0:
        b.require_at_most(total, most_earlier, "there are {} tokens, but past_key holds {}")
        kept = chunk.ends
    if sliding_window_cache:
        message = "local_window_size is {}, but past_key has only {} rows"
        b.require_at_most(local_window_size, capacity, message)
        first_positions = evicted(b, kept, capacity, local_window_size)
        dropped = evicted(b, chunk.ends, capacity, local_window_size) - first_positions
        keys = appended(b, past_key, kept - first_positions, k, capacity + length)
        values = appended(b, past_value, kept - first_positions, v, capacity + length)
        presents = [rows_from(b, cache, dropped, capacity) for cache in (keys, values)]
    else:
        b.require_at_most(length, total, "the query has {} tokens, but total_sequence_length is {}")
        first_positions = None
        rows = maximum(total, capacity)
        settled = fewest(b, kept, capacity)
        presents = [
            appended(b, past_key, kept, k, rows, settled),
            appended(b, past_value, kept, v, rows, settled),
        ]
        keys, values = (b.slice(present, 2, 0, total) for present in presents)

    if head_sink is not None:
        head_sink = b.require_shape(head_sink, [num_heads], "head_sink")
    elif smooth_softmax:
        head_sink = b.full([num_heads], 0, q.dtype)
    reported: list[Tensor] = []

    def weigh(scores: Tensor) -> Tensor:
        if softcap > 0:
            scores = b.tanh(scores / softcap) * softcap
        if attention_bias is not None:
            scores = _biased(b, scores, attention_bias, total, first_positions)
        visible = chunk, first_positions, bool(causal), local_window_size
        masked = _hidden(b, scores, -inf, *visible)
        weights = masked_softmax(b, masked) if head_sink is None else _sunk(b, masked, head_sink)
        if qk_output:
            is_before = qk_output == _BEFORE_SOFTMAX
            reported.append(_hidden(b, scores, 0, *visible) if is_before else weights)
        return weights

    if qk_output and sliding_window_cache:
        raise ModelError("qk_output is not supported with sliding_window_cache")
    y = attend(b, q, keys, values, scale or None, weigh)
    return [merge_heads(b, y), *presents, *(scores.cast(q.dtype) for scores in reported)]


def _size_in(b: Builder, x: Tensor) -> Size:
    return b.size_from(x.item)


def _check_window(causal: int, window: int, is_cache_a_window: int) -> None:
    if window < 1 and window != -1:
        raise ModelError(f"local_window_size must be at least 1, or -1 for none, not {window}")
    if window != -1 and not causal:
        raise ModelError("local_window_size must be -1 when causal is 0")
    if window == -1 and is_cache_a_window:
        raise ModelError("sliding_window_cache needs a local_window_size")


def _heads(
    b: Builder, query: Tensor, key: Tensor | None, value: Tensor | None, heads: int, shared: int
) -> list[Tensor]:
    """The query, the key and the value, each as [batch, heads, tokens, features]."""
    if shared < 1 or heads < 1 or heads % shared:
        raise ModelError(f"num_heads, {heads}, must be a multiple of kv_num_heads, {shared}")
    if key is None and value is None:
        packed = split_heads(b, query, heads + 2 * shared)
        parts = (0, heads), (heads, shared), (heads + shared, shared)
        return [b.slice(packed, 1, first, count) for first, count in parts]
    if key is None or value is None:
        raise ModelError("key and value go together; without them, the query holds all three")
    q = split_heads(b, query, heads)
    b.require_rank(key, 3, "the key")
    batch, _, length, size = q.shape
    shape = [batch, 0 if key.shape[1] == 0 else length, shared * size]
    k = split_heads(b, b.require_shape(key, shape, "the key"), shared)
    v = split_heads(b, b.require_shape(value, shape, "the value"), shared)
    return [q, k, v]


def _pasts(b: Builder, key: Tensor | None, value: Tensor | None, new: Tensor) -> list[Tensor]:
    batch, heads, _, size = new.shape
    if key is None and value is None:
        return [b.full([batch, heads, 0, size], 0, new.dtype)] * 2
    if key is None or value is None:
        raise ModelError("past_key and past_value go together")
    if key.dtype is not new.dtype or value.dtype is not new.dtype:
        raise ModelError(f"past_key and past_value must be {new.dtype.numpy_name}, like the query")
    b.require_rank(key, 4, "past_key")
    shape = [batch, heads, key.shape[2], size]
    return [b.require_shape(key, shape, "past_key"), b.require_shape(value, shape, "past_value")]


def _for_each_sequence(b: Builder, x: Tensor, batch: Size, what: str) -> Tensor:
    """Exporters write such an input with one axis or with two."""
    b.require_equal(x.count, batch, f"{what} has {{}} entries, but the batch has {{}}")
    return b.reshape(x, [batch])


def _normalized(b: Builder, x: Tensor, weight: Tensor | None, epsilon: float) -> Tensor:
    if weight is None:
        return x
    weight = b.require_shape(weight, x.shape[3:], "a weight for normalising")
    return b.standard("RMSNormalization", x, weight, epsilon=epsilon)


def _positions(b: Builder, chunk: Chunk, ids: Tensor | None, prompt_length: Size | None) -> Tensor:
    """Of each token, for its rotation. A first prompt counts on from the very first of the ids."""
    shape = [*chunk.starts.shape, chunk.length]
    if ids is None:
        return b.map(shape, i64, lambda n, token: chunk.starts[n] + token)
    b.require_rank(ids, 2, "position_ids")
    b.require_equal(ids.shape[0], shape[0], "position_ids has {} rows, but the batch has {}")
    b.require_at_most(chunk.length, ids.shape[1], "there are {} tokens, but {} position_ids")

    def position(n: Size, token: Size) -> Scalar:
        if prompt_length is None:
            return ids[n, token]
        return b.where(b.equal(chunk.length, prompt_length), ids[0, 0] + token, ids[n, token])

    return b.map(shape, i64, position)


def _biased(
    b: Builder, scores: Tensor, bias: Tensor, total: Size, first_positions: Tensor | None
) -> Tensor:
    """The bias has a column for each position, also for those that a window's cache has lost."""
    b.require_rank(bias, 4, "attention_bias")
    b.require_at_most(total, bias.shape[3], "there are {} keys, but attention_bias covers {}")
    shape = [*scores.shape[:3], bias.shape[3]]
    bias = b.require_shape(b.expand(bias, shape), shape, "the broadcast attention_bias")

    def element(n: Size, head: Size, query: Size, row: Size) -> Scalar:
        position = row if first_positions is None else first_positions[n] + row
        return scores[n, head, query, row] + bias[n, head, query, position].cast(scores.dtype)

    return b.map(scores.shape, scores.dtype, element)


def _hidden(
    b: Builder,
    scores: Tensor,
    filler: float,
    chunk: Chunk,
    first_positions: Tensor | None,
    is_causal: bool,
    window: int,
) -> Tensor:
    """The scores, with `filler` for the keys that a query does not see."""

    def element(n: Size, head: Size, query: Size, row: Size) -> Scalar:
        end = chunk.ends[n]
        if is_causal:
            end = b.minimum(end, chunk.starts[n] + query + 1)
        if first_positions is not None:
            end = end - first_positions[n]
        is_visible = end > row
        if window != -1:
            is_visible = is_visible & (end - window <= row)
        return b.where(is_visible, scores[n, head, query, row], filler)

    return b.map(scores.shape, scores.dtype, element)


def _sunk(b: Builder, scores: Tensor, sinks: Tensor) -> Tensor:
    """A softmax in which each head's sink is one more score, whose weight goes nowhere."""
    keys = scores.shape[3:]

    def element(n: Size, head: Size, query: Size, key: Size) -> Scalar:
        sink = sinks[head].cast(scores.dtype)
        peak = b.fold("max", keys, lambda other: scores[n, head, query, other], scores.dtype)
        peak = b.maximum(peak, sink)

        def weight(position: Size) -> Scalar:
            return b.exp(scores[n, head, query, position] - peak)

        total = b.fold("add", keys, weight, scores.dtype) + b.exp(sink - peak)
        return weight(key) * (1 / total)

    return b.map(scores.shape, scores.dtype, element)
