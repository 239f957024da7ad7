"""onnxruntime's MultiHeadAttention and Attention, in terms of the standard Attention."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size
from ...dtypes import boolean, i64
from ...errors import ModelError
from ...evaluator.arguments import call_checked
from .caches import earlier_rows, written_into
from .fused import MICROSOFT


@built_in(MICROSOFT, "MultiHeadAttention")
def multi_head_attention(b: Builder, *inputs: Tensor | None, **attributes: Any) -> list[Tensor]:
    has_past = any(past is not None for past in inputs[6:8])
    if has_past and b.output_count < 3:
        raise ModelError(
            "past_key and past_value need the outputs present_key and present_value, "
            "without which onnxruntime ignores them"
        )
    return call_checked(_attend, b, inputs, attributes)


def _attend(
    b: Builder,
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    score_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_length: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
) -> list[Tensor]:
    if num_heads < 1:
        raise ModelError(f"num_heads must be at least 1, not {num_heads}")
    q, k, v = _heads(b, query, key, value, num_heads)
    if bias is not None:
        starts = list(accumulate((num_heads * x.shape[3] for x in (q, k, v)), initial=0))
        b.require_shape(bias, starts[-1:], "the bias")
        q = _with_bias(b, q, bias, 0)
        if key is None or key.rank != 4:  # a cached key and value have theirs already
            k = _with_bias(b, k, bias, starts[1])
            v = _with_bias(b, v, bias, starts[2])

    buffers: list[Tensor] = []
    if past_length is not None and past_key is not None and past_value is not None:
        length = b.size_from(past_length.item)
        buffers = [written_into(b, past_key, length, k), written_into(b, past_value, length, v)]
        past_key = earlier_rows(b, past_key, length, cache_indirection)
        past_value = earlier_rows(b, past_value, length, cache_indirection)
    elif cache_indirection is not None and past_key is not None:
        raise ModelError("cache_indirection needs past_sequence_length")

    past = 0 if past_key is None else past_key.shape[past_key.axis(2)]
    keys = past + k.shape[2]
    if mask is not None:
        visible = _visible(b, mask, q.shape[0], q.shape[2], keys)
        penalty = b.where(visible, b.scalar(0, q.dtype), mask_filter_value)
        score_bias = penalty if score_bias is None else penalty + score_bias
    if score_bias is not None:
        covered = score_bias.shape[score_bias.axis(-1)]
        b.require_equal(covered, keys, "attention_bias covers {} keys, but there are {}")
    is_causal = unidirectional == 1
    if is_causal and q.shape[2] != k.shape[2]:
        causal = _causal_bias(b, q, past, keys)
        score_bias = causal if score_bias is None else causal + score_bias
        is_causal = False
    y, *others = b.standard(
        "Attention",
        *(q, k, v, score_bias, past_key, past_value),
        scale=scale or None,
        is_causal=int(is_causal),
        qk_matmul_output_mode=2,
    )
    others[: len(buffers)] = buffers
    batch, _, queries, size = y.shape
    return [b.reshape(b.transpose(y, [0, 2, 1, 3]), [batch, queries, num_heads * size]), *others]


@built_in(MICROSOFT, "Attention")
def attention(
    b: Builder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    score_bias: Tensor | None = None,
    past_length: Tensor | None = None,
    **attributes: Any,
) -> list[Tensor]:
    def project(start: Size, width: Size) -> Tensor:
        return b.standard("MatMul", x, b.slice(weights, 1, start, width))

    inputs = x, weights, project, bias, mask, past, score_bias
    return call_checked(attend_to_projections, b, inputs, attributes)


def attend_to_projections(
    b: Builder,
    x: Tensor,
    weights: Tensor,
    project: Callable[[Size, Size], Tensor],
    bias: Tensor | None,
    mask: Tensor | None,
    past: Tensor | None,
    score_bias: Tensor | None,
    *,
    qkv_hidden_sizes: Sequence[int] = (),
    past_present_share_buffer: int = 0,
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
) -> list[Tensor]:
    """`project(start, width)` is the product of `x` with some columns of the weights."""
    if do_rotary:
        raise ModelError("do_rotary is not supported")
    if past_present_share_buffer:
        raise ModelError("a past that shares its buffer with the present is not supported")
    if (x.rank, weights.rank) != (3, 2) or (past is not None and past.rank != 5):
        raise ModelError("the input must have rank 3, the weights rank 2 and the past rank 5")
    if len(qkv_hidden_sizes) not in (0, 3) or min(qkv_hidden_sizes, default=0) < 0:
        raise ModelError(f"qkv_hidden_sizes must be three sizes, not {qkv_hidden_sizes}")
    widths = qkv_hidden_sizes or [weights.shape[1] // 3] * 3
    b.require_equal(weights.shape[1], sum(widths), "the weights have {} columns, not {}")
    q, k, v = (project(sum(widths[:n]), widths[n]) for n in range(3))
    pasts = [] if past is None else _unstack(b, past, 0, 2)
    y, k, v, _ = _attend(
        b,
        *(q, k, v, bias, mask, score_bias, *pasts),
        num_heads=num_heads,
        scale=scale,
        unidirectional=unidirectional,
        mask_filter_value=mask_filter_value,
    )
    if b.output_count == 1:
        return [y]
    return [y, b.concat([b.reshape(part, [1, *part.shape]) for part in (k, v)], 0)]


def _heads(
    b: Builder, query: Tensor, key: Tensor | None, value: Tensor | None, heads: int
) -> list[Tensor]:
    """The query, the key and the value, each as [batch, heads, positions, features]."""

    def split(x: Tensor) -> Tensor:
        return b.reshape(x, [*x.shape[:2], heads, x.shape[2] // heads])

    def swapped(*parts: Tensor) -> list[Tensor]:
        for x in parts:
            b.require_equal(x.shape[2], heads, "an input has {} heads, but num_heads is {}")
        return [b.transpose(x, [0, 2, 1, 3]) for x in parts]

    if key is None:
        if query.rank == 5 and value is None:
            return swapped(*_unstack(b, query, 3, 3))
    elif value is None:
        if (query.rank, key.rank) == (3, 5):
            return swapped(split(query), *_unstack(b, key, 3, 2))
    elif (query.rank, key.rank, value.rank) == (3, 3, 3):
        return swapped(split(query), split(key), split(value))
    elif (query.rank, key.rank, value.rank) == (3, 4, 4):
        return [*swapped(split(query)), key, value]
    raise ModelError("the query, key and value must have ranks (3, 3, 3), (3, 4, 4), (3, 5) or (5)")


def _unstack(b: Builder, x: Tensor, axis: int, count: int) -> list[Tensor]:
    b.require_equal(x.shape[axis], count, "a packed input holds {} tensors, not {}")
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    return [
        b.map(shape, x.dtype, lambda *at, n=n: x[*at[:axis], n, *at[axis:]]) for n in range(count)
    ]


def _with_bias(b: Builder, x: Tensor, bias: Tensor, start: Size) -> Tensor:
    _, heads, _, size = x.shape
    return x + b.reshape(b.slice(bias, 0, start, heads * size), [heads, 1, size])


def _causal_bias(b: Builder, q: Tensor, past: Size, keys: Size) -> Tensor:
    """onnxruntime's causal mask. Unlike the standard's, it lets the last query see every key."""
    queries = q.shape[2]

    def element(query: Size, key: Size) -> Scalar:
        is_visible = (b.scalar(key) <= past + query) | b.equal(query, queries - 1)
        return b.where(is_visible, b.scalar(0, q.dtype), -math.inf)

    return b.map([queries, keys], q.dtype, element)


def _visible(b: Builder, mask: Tensor, batch: Size, queries: Size, keys: Size) -> Tensor:
    """Which keys a query sees, in a shape that broadcasts against the scores."""
    if mask.rank == 1:  # where each row's keys end, then perhaps where they start
        count = mask.shape[0]
        misfit = (count - batch) * (count - 2 * batch) * (count - 3 * batch - 2)
        b.require_equal(misfit, 0, "a mask of {} entries does not fit a batch of {}", count, batch)

        def element(n: Size, head: Size, query: Size, key: Size) -> Scalar:
            start = b.where(b.equal(count, 2 * batch), mask.read([batch + n], 0), 0)
            return (start.cast(i64) <= key) & (mask[n].cast(i64) > key)

        return b.map([batch, 1, 1, keys], boolean, element)
    if mask.rank not in (2, 3):
        raise ModelError(f"the mask must have rank 1, 2 or 3, not {mask.rank}")
    rows = mask.shape[1] if mask.rank == 3 else 1
    visible = b.reshape(mask > 0, [mask.shape[0], 1, rows, mask.shape[-1]])
    return b.expand(visible, [1, 1, 1, keys])
