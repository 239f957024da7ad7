"""The cache of GroupQueryAttention, in which each sequence of a batch has a length of its own.

Tensors of keys and values are [batch, heads, rows, features].
"""

from __future__ import annotations

from dataclasses import dataclass

from ...builder.builder import Builder
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size
from ...dtypes import i64


@dataclass(frozen=True)
class Chunk:
    """The tokens of one call. For each sequence, they have the positions from `starts` to `ends`.

    Any further of the call's `length` rows are padding.
    """

    starts: Tensor
    ends: Tensor
    length: Size


def chunk_of(
    b: Builder, last_positions: Tensor, counts: Tensor | None, length: Size, total: Size, past: Size
) -> Chunk:
    """No sequence may have over `total` tokens, or over `past` before this call."""

    def end(n: Size) -> Scalar:
        tokens = last_positions[n].cast(i64) + 1
        message = "seqlens_k must be from 0 to total_sequence_length - 1"
        b.check((tokens >= 1) & (tokens <= total), message)
        return tokens

    ends = b.map(last_positions.shape, i64, end)

    def start(n: Size) -> Scalar:
        count = most = b.minimum(ends[n], length)
        if counts is not None:
            count = counts[n].cast(i64)
            message = "query_seqlens must be from 0 to the query's length, and to seqlens_k + 1"
            b.check((count >= 0) & (count <= most), message)
        earlier = ends[n] - count
        b.check(earlier <= past, "seqlens_k counts more earlier tokens than past_key holds")
        return earlier

    return Chunk(b.map(last_positions.shape, i64, start), ends, length)


def appended(b: Builder, past: Tensor, kept: Tensor, new: Tensor, rows: Size) -> Tensor:
    """For each sequence, its `kept` rows of the past, then the new rows, then zeros."""
    batch, heads, count, features = new.shape

    def element(n: Size, head: Size, row: Size, feature: Size) -> Scalar:
        offset = row - kept[n]
        later = new.read([n, head, b.index(offset, count + 1), feature], 0)
        return b.where(offset < 0, past.read([n, head, row, feature], 0), later)

    return b.map([batch, heads, rows, features], new.dtype, element)


def without_padding(b: Builder, new: Tensor, chunk: Chunk) -> Tensor:
    def element(n: Size, head: Size, row: Size, feature: Size) -> Scalar:
        return b.where(chunk.starts[n] + row < chunk.ends[n], new[n, head, row, feature], 0)

    return b.map(new.shape, new.dtype, element)


def evicted(b: Builder, tokens: Tensor, capacity: Size, window: int) -> Tensor:
    """How many of so many tokens have left a window's cache. It frees all spare rows at once."""
    spare_rows = capacity - window + 1

    def element(n: Size) -> Scalar:
        excess = b.maximum(tokens[n] - capacity, 0)
        return (excess + (spare_rows - 1)) / spare_rows * spare_rows

    return b.map(tokens.shape, i64, element)


def rows_from(b: Builder, cache: Tensor, firsts: Tensor, rows: Size) -> Tensor:
    """So many rows of each sequence, from its own first."""
    batch, heads, _, features = cache.shape

    def element(n: Size, head: Size, row: Size, feature: Size) -> Scalar:
        return cache[n, head, firsts[n] + row, feature]

    return b.map([batch, heads, rows, features], cache.dtype, element)
