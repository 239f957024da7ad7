"""Ops that repeat, mask or reorder elements by their position."""

from __future__ import annotations

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.sources import replaced
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, maximum, minimum
from ...dtypes import i64
from ...errors import ModelError
from ..attributes import element_type, one_of


@built_in("", "Tile")
def tile(b: Builder, x: Tensor, repeats: Tensor) -> Tensor:
    counts = repeats.sizes("the repeats")
    if len(counts) != x.rank:
        raise ModelError(f"there are {len(counts)} repeats for {x.rank} axes")
    for count in counts:
        b.require_at_most(0, count, "cannot repeat an axis {} times", count)

    def element(*at: Size) -> Scalar:
        axes = zip(at, counts, x.shape, strict=True)
        return x[[index if count == 1 else index % size for index, count, size in axes]]

    return b.map([n * size for n, size in zip(counts, x.shape, strict=True)], x.dtype, element)


@built_in("", "Trilu")
def trilu(b: Builder, x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    if x.rank < 2:
        raise ModelError("the input needs at least 2 axes")
    if k is not None:
        b.require_equal(k.count, 1, "k must be one value, not {}", k.count)

    def element(*at: Size) -> Scalar:
        diagonal = b.scalar(at[-1] - at[-2])
        limit = 0 if k is None else k.item()
        return b.where(diagonal >= limit if upper else diagonal <= limit, x[at], 0)

    return b.map(x.shape, x.dtype, element)


@built_in("", "EyeLike")
def eye_like(b: Builder, x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    b.require_rank(x, 2, "the input")
    type = x.dtype if dtype is None else element_type(dtype)
    return b.map(x.shape, type, lambda row, column: b.equal(column - row, k))


@built_in("", "OneHot")
def one_hot(
    b: Builder, indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1
) -> Tensor:
    axis = indices.axis(axis, extra=1)
    b.require_equal(depth.count, 1, "the depth must be one value, not {}", depth.count)
    classes = b.size_from(depth.item)
    values = b.reshape(values, [2])
    b.require_at_most(1, classes, "the depth must be at least 1")

    def element(*at: Size) -> Scalar:
        index = indices[*at[:axis], *at[axis + 1 :]].cast(i64)
        index = b.where(index < 0, index + classes, index)
        return b.where(b.equal(index, at[axis]), values[1], values[0])

    return b.map([*indices.shape[:axis], classes, *indices.shape[axis:]], values.dtype, element)


def _check_blocks(b: Builder, x: Tensor, blocksize: int, mode: str) -> None:
    b.require_rank(x, 4, "the input")
    one_of("mode", mode, ["DCR", "CRD"])
    if blocksize < 1:
        raise ModelError(f"blocksize is {blocksize}, but must be at least 1")


@built_in("", "DepthToSpace")
def depth_to_space(b: Builder, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    _check_blocks(b, x, blocksize, mode)
    batch, depth, height, width = x.shape
    area = blocksize**2
    b.require_equal(depth % area, 0, f"{{}} channels do not make blocks of {area}", depth)

    def element(n: Size, c: Size, row: Size, column: Size) -> Scalar:
        cell = row % blocksize * blocksize + column % blocksize
        channel = cell * (depth // area) + c if mode == "DCR" else c * area + cell
        return x[n, channel, row // blocksize, column // blocksize]

    return b.map([batch, depth // area, height * blocksize, width * blocksize], x.dtype, element)


@built_in("", "SpaceToDepth")
def space_to_depth(b: Builder, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    _check_blocks(b, x, blocksize, mode)
    batch, depth, height, width = x.shape
    area = blocksize**2
    for size in height, width:
        b.require_equal(size % blocksize, 0, f"size {{}} is no multiple of {blocksize}", size)

    def element(n: Size, c: Size, row: Size, column: Size) -> Scalar:
        if mode == "DCR":
            cell = c // depth
            channel = c % depth
        else:
            cell = c % area
            channel = c // area
        row = row * blocksize + cell // blocksize
        column = column * blocksize + cell % blocksize
        return x[n, channel, row, column]

    return b.map([batch, depth * area, height // blocksize, width // blocksize], x.dtype, element)


@built_in("", "ReverseSequence")
def reverse_sequence(
    b: Builder, x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    batch, time = x.axes([batch_axis, time_axis])
    b.require_rank(lengths, 1, "sequence_lens")
    b.require_equal(lengths.count, x.shape[batch], "there are {} lengths for {} sequences")

    def element(*at: Size) -> Scalar:
        length = lengths[at[batch]]
        step = at[time]
        b.check((length >= 0) & (length <= x.shape[time]), "a sequence length is out of range")
        return x[replaced(at, time, b.where(length > step, length - 1 - step, step))]

    return b.map(x.shape, x.dtype, element)


@built_in("", "TensorScatter")
def tensor_scatter(
    b: Builder,
    past: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Tensor:
    one_of("mode", mode, ["linear", "circular"])
    b.require_rank(update, past.rank, "the update")
    axis = past.axis(axis)
    if axis == 0:
        raise ModelError("the axis cannot be the batch axis")
    room = past.shape[axis]
    length = update.shape[axis]
    for cached, updated in zip(past.shape, replaced(update.shape, axis, room), strict=True):
        b.require_equal(cached, updated, "the cache has size {} where the update has {}")
    b.require_at_most(length, room, "an update of length {} does not fit a cache of {}")
    update = b.require_shape(update, replaced(past.shape, axis, length), "the update")
    if starts is None:
        return b.concat([update, b.slice(past, axis, length, room - length)], axis)
    starts = _write_indices(b, b.reshape(starts, past.shape[:1]), mode, room, length)
    first, count = _written_span(b, starts, room, length)

    def element(*at: Size) -> Scalar:
        offset = first + at[axis] - starts[at[0]]
        if mode == "circular":
            offset = b.modulo(offset, maximum(room, 1))
        new = update.read(replaced(at, axis, b.index(offset, length + 1)), 0)
        old = past[replaced(at, axis, first + at[axis])]
        return b.where((offset >= 0) & (offset < length), new, old)

    # A stream leaves the rows around those that any sequence writes where they are.
    changed = b.map(replaced(past.shape, axis, count), past.dtype, element)
    later = b.slice(past, axis, first + count, room - first - count)
    return b.concat([b.slice(past, axis, 0, first), changed, later], axis)


def _write_indices(b: Builder, starts: Tensor, mode: str, room: Size, length: Size) -> Tensor:
    """Each is below the cache's length."""

    def element(n: Size) -> Scalar:
        if mode == "circular":
            return b.modulo(starts[n], maximum(room, 1))
        b.check((starts[n] >= 0) & (starts[n] <= room - length), "a write index is out of range")
        return starts[n]

    return b.map(starts.shape, i64, element)


def _written_span(b: Builder, starts: Tensor, room: Size, length: Size) -> tuple[Size, Size]:
    """The first row that any sequence writes, and the count up to the last. All, if one wraps."""

    def end() -> Scalar:
        return b.fold("max", starts.shape, lambda n: starts[n], i64) + length

    def start() -> Scalar:
        return b.where(end() > room, 0, b.fold("min", starts.shape, lambda n: starts[n], i64))

    first, count = b.sizes_from(start, lambda: end() - start())
    first = minimum(first, room)
    return first, minimum(count, room - first)
