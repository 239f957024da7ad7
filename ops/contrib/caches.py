"""Caches of keys and values that are more than a Concat. They are [batch, heads, rows, features].

GroupQueryAttention gives each sequence a length of its own. MultiHeadAttention may take a buffer of
a fixed size, with one length for all.
"""

from __future__ import annotations

from dataclasses import dataclass

from ...builder.builder import Builder
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, minimum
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


def fewest(b: Builder, counts: Tensor, most: Size) -> Size:
    """The least of some counts, and `most` if there are none."""
    least = b.size_from(lambda: b.fold("min", counts.shape, lambda n: counts[n], i64))
    return minimum(least, most)


def appended(
    b: Builder, past: Tensor, kept: Tensor, new: Tensor, rows: Size, settled: Size = 0
) -> Tensor:
    """For each sequence, its `kept` rows of the past, then the new rows, then zeros.

    All sequences keep the first `settled` rows, which a stream therefore leaves where they are.
    """
    batch, heads, count, features = new.shape
    unsettled = b.slice(past, 2, settled, past.shape[2] - settled)

    def element(n: Size, head: Size, row: Size, feature: Size) -> Scalar:
        offset = settled + row - kept[n]
        later = new.read([n, head, b.index(offset, count + 1), feature], 0)
        return b.where(offset < 0, unsettled.read([n, head, row, feature], 0), later)

    changed = b.map([batch, heads, rows - settled, features], new.dtype, element)
    return b.concat([b.slice(past, 2, 0, settled), changed], 2)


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


def written_into(b: Builder, buffer: Tensor, first: Size, new: Tensor) -> Tensor:
    """The buffer with the new rows, from row `first` on."""
    b.require_rank(buffer, 4, "a past")
    rows = buffer.shape[2]
    end = first + new.shape[2]
    b.require_at_most(end, rows, "there are {} tokens, but the past's buffer has {} rows")
    return b.concat([b.slice(buffer, 2, 0, first), new, b.slice(buffer, 2, end, rows - end)], 2)


def earlier_rows(b: Builder, buffer: Tensor, rows: Size, beams: Tensor | None) -> Tensor:
    """The start of a buffer. In a beam search, `beams[item, beam, row]` is the one that has it."""
    if beams is None:
        return b.slice(buffer, 2, 0, rows)
    b.require_rank(beams, 3, "cache_indirection")
    batch, heads, _, features = buffer.shape
    items, width, covered = beams.shape
    message = "cache_indirection has {} beams in all, but the batch has {}"
    b.require_equal(items * width, batch, message)
    b.require_at_most(rows, covered, "there are {} earlier tokens, but cache_indirection covers {}")

    def element(n: Size, head: Size, row: Size, feature: Size) -> Scalar:
        beam = beams[n // width, n % width, row].cast(i64)
        b.check((beam >= 0) & (beam < width), "cache_indirection names a beam that does not exist")
        return buffer[beam + n // width * width, head, row, feature]

    return b.map([batch, heads, rows, features], buffer.dtype, element)
