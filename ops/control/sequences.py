"""Sequences of tensors, and optionals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...builder.builder import Builder
from ...builder.compounds import ListedSequence, Optional, TensorSequence, empty_sequence
from ...builder.control import Step, for_each_rank
from ...builder.ranks import OpenRank
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.sources import replaced
from ...builder.strings import Strings
from ...builder.tensor import Tensor
from ...dialects.onnx.types import SequenceType, StringsType
from ...dialects.sym.size import Size, ceil_div, maximum, minimum
from ...dialects.sym.types import TensorType
from ...dtypes import boolean, f32, i64
from ...errors import ModelError
from ...evaluator.graph import Graph
from ...frontend.tensors import element_or_string

# More items than this are made by a loop, and not by code for each.
MAX_UNROLLED = 64


@built_in("", "SequenceEmpty")
def sequence_empty(b: Builder, *, dtype: int = f32.onnx_code) -> TensorSequence | Strings:
    return empty_sequence(b, element_or_string(dtype, "the sequence"))


@built_in("", "SequenceConstruct")
def sequence_construct(b: Builder, *items: Tensor) -> TensorSequence:
    return ListedSequence(b, items[0].dtype, items)


@built_in("", "SequenceLength")
def sequence_length(b: Builder, sequence: TensorSequence) -> Tensor:
    return b.constant([sequence.length], i64, [])


@built_in("", "SequenceAt")
def sequence_at(b: Builder, sequence: TensorSequence, position: Tensor) -> Tensor:
    return sequence.at(_position(b, position, sequence.length, sequence.length - 1))


@built_in("", "SequenceInsert")
def sequence_insert(
    b: Builder, sequence: TensorSequence, item: Tensor, position: Tensor | None = None
) -> TensorSequence:
    if item.dtype is not sequence.dtype:
        raise ModelError(
            f"the item must be {sequence.dtype.numpy_name}, like those of the sequence"
        )
    end = sequence.length
    return sequence.inserted(end if position is None else _position(b, position, end, end), item)


@built_in("", "SequenceErase")
def sequence_erase(
    b: Builder, sequence: TensorSequence, position: Tensor | None = None
) -> TensorSequence:
    length = sequence.length
    b.require_at_most(1, length, "the sequence is empty")
    last = length - 1
    return sequence.erased(last if position is None else _position(b, position, length, last))


def _position(b: Builder, position: Tensor, length: Size, last: Size) -> Size:
    def counted_from_one() -> Scalar:
        given = position.item().cast(i64)
        return b.where(given < 0, given + length, given) + 1

    number = b.size_from(counted_from_one)
    message = "the position is out of range for a sequence of length {}"
    b.require_at_most(1, number, message, length)
    b.require_at_most(number - 1, last, message, length)
    return number - 1


@built_in("", "SplitToSequence")
def split_to_sequence(
    b: Builder, x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1
) -> TensorSequence:
    axis = x.axis(axis)
    size = x.shape[axis]
    if split is not None and split.rank > 1:
        raise ModelError("split must be a scalar or a vector")
    if split is not None and split.rank == 1:
        return _split_unevenly(b, x, axis, split)
    width = 1 if split is None else b.size_from(split.item)
    b.require_at_most(1, width, "split must be positive")

    def piece(index: Size, sequence: TensorSequence) -> Step:
        start = index * width
        even = isinstance(width, int) and size % width == 0
        item = b.slice(x, axis, start, width if even else minimum(width, size - start))
        if split is None and not keepdims:
            item = b.reshape(item, x.shape[:axis] + x.shape[axis + 1 :])
        return Step([_appended(sequence, item)])

    return _repeat(b, ceil_div(size, maximum(width, 1)), [ListedSequence(b, x.dtype)], piece)[0]


def _split_unevenly(b: Builder, x: Tensor, axis: int, split: Tensor) -> TensorSequence:
    size = x.shape[axis]
    message = "the sizes in split must not be negative, and must add up to {}"

    def piece(index: Size, sequence: TensorSequence, start: Size) -> Step:
        width, negative = b.sizes_from(lambda: split[index], lambda: split[index] < 0)
        b.require_equal(negative, 0, message, size)
        b.require_at_most(start + width, size, message, size)
        return Step([_appended(sequence, b.slice(x, axis, start, width)), start + width])

    sequence, end = _repeat(b, split.count, [ListedSequence(b, x.dtype), 0], piece)
    b.require_equal(end, size, message, size)
    return sequence


@built_in("", "ConcatFromSequence")
def concat_from_sequence(
    b: Builder, sequence: TensorSequence, *, axis: int, new_axis: int = 0
) -> Tensor:
    def part(position: Size) -> Tensor:
        item = sequence.at(position)
        if not new_axis:
            return item
        at = item.axis(axis, extra=1)
        return b.reshape(item, [*item.shape[:at], 1, *item.shape[at:]])

    b.require_at_most(1, sequence.length, "the sequence is empty")
    if isinstance(sequence, ListedSequence):
        return b.concat([part(n) for n in range(sequence.length)], axis)

    # Only the first axis can grow in place, so the parts are joined with their axis in front.
    first = part(0)
    joined = first.axis(axis)
    order = [joined, *(other for other in range(first.rank) if other != joined)]

    def append(index: Size, so_far: Tensor) -> Step:
        item = part(index)
        for other in order[1:]:
            message = f"the items have sizes {{}} and {{}} along axis {other} of the result"
            b.require_equal(first.shape[other], item.shape[other], message)
        shape = replaced(first.shape, joined, item.shape[joined])
        item = b.map(shape, item.dtype, lambda *at, item=item: item[at])
        return Step([b.concat([so_far, b.transpose(item, order)], 0)])

    nothing = b.full([0, *(first.shape[other] for other in order[1:])], 0, first.dtype)
    [whole], _ = b.loop(sequence.length, [nothing], append)
    return b.transpose(whole, [order.index(other) for other in range(first.rank)])


@built_in("", "SequenceMap")
def sequence_map(b: Builder, first: TensorSequence, *others: Any, body: Graph) -> list[Any]:
    length = first.length
    for other in others:
        if isinstance(other, TensorSequence):
            length = b.require_equal(length, other.length, "the sequences have lengths {} and {}")

    def results(index: Size) -> list[Tensor | OpenRank]:
        items = [x.at(index) if isinstance(x, TensorSequence) else x for x in (first, *others)]
        outputs = body(b, *items)
        if not all(isinstance(output, Tensor | OpenRank) for output in outputs):
            raise ModelError("the outputs of the body must be tensors of numbers")
        return outputs

    def append(index: Size, *sequences: TensorSequence) -> Step:
        return Step(list(map(_appended, sequences, results(index))))

    if b.node not in b.output_dtypes:
        samples = b.attempt(lambda: results(0 if length != 0 else b.new_symbol())).values
        b.output_dtypes[b.node] = [y.dtype for y in samples]
    empty = [ListedSequence(b, dtype) for dtype in b.output_dtypes[b.node]]
    if body.has_subgraphs:  # unrolling would multiply from level to level
        return b.loop(length, empty, append)[0]
    return _repeat(b, length, empty, append)


def _appended(sequence: TensorSequence, item: Tensor | OpenRank) -> TensorSequence:
    return for_each_rank(sequence.b, item, partial(sequence.inserted, sequence.length))


def _repeat(
    b: Builder, count: Size, carried: Sequence[Any], step: Callable[..., Step]
) -> list[Any]:
    """A loop that is unrolled if it is short, so that the sequences it builds stay listed."""
    if not isinstance(count, int) or not 0 < count <= MAX_UNROLLED:
        return b.loop(count, carried, step)[0]
    for index in range(count):
        carried = step(index, *carried).carried
    return list(carried)


@built_in("", "Optional")
def optional(b: Builder, value: Any = None, *, type: Any = None) -> Optional:
    if value is not None:
        return Optional(1, value)
    if not isinstance(type, TensorType | StringsType | SequenceType):
        raise ModelError("without an input, attribute 'type' must be a tensor or sequence type")
    return Optional.absent(b, type)


@built_in("", "OptionalHasElement")
def optional_has_element(b: Builder, value: Any = None) -> Tensor:
    present = value.present if isinstance(value, Optional) else int(value is not None)
    return b.map([], boolean, lambda: b.scalar(present).cast(boolean))


@built_in("", "OptionalGetElement")
def optional_get_element(b: Builder, value: Any) -> Any:
    return value  # its optional is unwrapped on the way in, as for most ops
