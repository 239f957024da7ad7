"""Strings while compiling: a text, and a tensor of spans into it.

So an op that only moves strings moves their spans, and a substring costs no copy.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Self

import numpy as np

from ..dialects.onnx.types import SequenceType, StringsType
from ..dialects.sym.size import Shape, Size
from ..dtypes import boolean, i64, string, u8, u64
from ..errors import ModelError
from ..runtime.strings import MAX_TEXT_BYTES, SPAN_BITS, pack_strings
from .builder import Builder
from .control import widen
from .parts import Compound, Part, flatten, unflatten
from .ranks import OpenRank
from .routines import Buffer
from .scalars import Scalar
from .tensor import Index, Tensor


def span_of(start: Scalar, length: Scalar) -> Scalar:
    return (start.cast(u64) << SPAN_BITS) | length.cast(u64)


def length_of(span: Scalar) -> Scalar:
    return (span & MAX_TEXT_BYTES).cast(i64)


@dataclass(frozen=True, eq=False)
class Word:
    """One string, inside a routine."""

    b: Builder
    text: Tensor
    span: Scalar

    @property
    def start(self) -> Scalar:
        return (self.span >> SPAN_BITS).cast(i64)

    @property
    def length(self) -> Scalar:
        return length_of(self.span)

    def __getitem__(self, position: Index) -> Scalar:
        return self.text[self.start + position]

    @contextmanager
    def positions(self) -> Iterator[Size]:
        with self.b.repeat(self.b.index(self.length, self.text.count + 1)) as position:
            yield position

    def equals(self, other: Word) -> Scalar:
        b = self.b
        is_same = b.variable(b.equal(self.length, other.length), boolean)
        with b.when(is_same.value), self.positions() as n:
            is_same.value = b.equal(self[n], other[n])
            b.exit_if(~is_same.value)
        return is_same.value


@dataclass(frozen=True, eq=False, repr=False)
class Strings(Compound):
    """`spans` is a tensor, or a sequence of tensors. The span 0 is an empty string.

    If the text is known to hold just these strings in their order, `ends` has the end of each.
    """

    b: Builder
    text: Tensor
    spans: Any
    ends: Tensor | None = None

    dtype = string

    def __post_init__(self) -> None:
        if isinstance(self.spans, OpenRank):
            raise ModelError("strings must have a rank that is known while compiling")

    @classmethod
    def constant(cls, b: Builder, values: Sequence[str], shape: Shape | None = None) -> Strings:
        ends, text = pack_strings(values)
        lengths = np.diff(ends, prepend=0)
        spans = b.table((ends - lengths) << SPAN_BITS | lengths, u64)
        # One more byte, since a tensor without elements cannot be read.
        padded = b.table(np.append(text, np.uint8(0)), u8)
        return cls(b, padded, spans if shape is None else b.reshape(spans, shape))

    @classmethod
    def from_ends(cls, b: Builder, ends: Tensor, text: Tensor) -> Strings:
        flat = b.reshape(ends, [ends.count])
        _require_short(b, text.count)

        def span(n: Size) -> Scalar:
            start = flat.read([n - 1], 0)
            fits = (start >= 0) & (start <= flat[n]) & (flat[n] <= text.count)
            b.check(fits, "the ends of strings must rise, and lie within their text")
            return span_of(start, flat[n] - start)

        return cls(b, text, b.reshape(b.map(flat.shape, u64, span), ends.shape), ends)

    @classmethod
    def from_call(cls, b: Builder, shape: Shape, *call: Any) -> Strings:
        """The strings that `b.call(*call)` gives."""
        ends, text = b.call(*call)
        return cls.from_ends(b, b.reshape(ends, shape), text)

    @property
    def shape(self) -> Shape:
        return self.spans.shape

    @property
    def rank(self) -> int:
        return self.spans.rank

    @property
    def count(self) -> Size:
        return self.spans.count

    @property
    def type(self) -> StringsType | SequenceType:
        if isinstance(self.spans, Tensor):
            return StringsType(self.shape)
        return SequenceType.of(self.spans.type.shape, string)

    def __getitem__(self, indices: Index | Sequence[Index]) -> Word:
        return Word(self.b, self.text, self.spans[indices])

    def with_spans(self, spans: Any) -> Strings:
        return Strings(self.b, self.text, spans)

    def flat(self, shape: Shape | None = None) -> Strings:
        """As a vector, after it is broadcast to `shape`."""
        spans = self.spans if shape is None else self.b.expand(self.spans, shape)
        return self.with_spans(self.b.reshape(spans, [spans.count]))

    def packed(self) -> tuple[Tensor, Tensor]:
        """The ends and the text, as the runtime takes them."""
        whole = self if self.ends is not None else joined(self.b, [self])
        assert whole.ends is not None
        return whole.ends, whole.text

    def admit(self, other: Any) -> Any:
        if isinstance(other, Tensor | OpenRank):
            raise ModelError(f"a value is {self} on one path, and {other} on another")
        return other

    def widened(self, other: Any) -> Compound:
        if not isinstance(other, Strings):
            raise ModelError(f"a value is {self} on one path, and {other} on another")
        wider = widen(self.spans, other.spans)
        return self if wider is self.spans else self.with_spans(wider)

    def parts(self) -> list[Part]:
        return [self.text, *flatten([self.spans])]

    def with_parts(self, parts: Iterator[Any]) -> Self:
        text = next(parts)
        own = [next(parts) for _ in flatten([self.spans])]
        return replace(self, text=text, spans=unflatten([self.spans], own)[0], ends=None)

    def __repr__(self) -> str:
        return repr(self.spans).replace(u64.numpy_name, string.name, 1)


AnyTensor = Tensor | Strings


def require_strings(x: object, what: str = "the input") -> Strings:
    if not isinstance(x, Strings) or not isinstance(x.spans, Tensor):
        raise ModelError(f"{what} must be a tensor of strings")
    return x


def equal_strings(b: Builder, x: Strings, y: Strings) -> Tensor:
    shape = b.broadcast_shapes(x.shape, y.shape)
    left = x.flat(shape)
    right = y.flat(shape)

    def compare(n: Size, result: Buffer) -> None:
        result[n] = left[n].equals(right[n])

    [result] = b.routine([b.blank(left.shape, boolean)], compare, left.shape)
    return b.reshape(result, shape)


def joined(b: Builder, pieces: Sequence[Strings]) -> Strings:
    """Each string of the pieces, which broadcast, followed by those of the later ones."""
    shape = b.broadcast_shapes(*(piece.shape for piece in pieces))
    flats = [piece.flat(shape) for piece in pieces]
    count = flats[0].count

    def add_up(ends: Buffer, total: Buffer) -> None:
        end = b.variable(0, i64)
        with b.repeat(count) as n:
            for piece in flats:
                end.value += piece[n].length
            ends[n] = end.value
        total.value = end.value

    ends, total = b.routine([b.blank([count], i64), b.blank([], i64)], add_up)
    size = b.size_from(total.item)
    _require_short(b, size)

    def copy(n: Size, text: Buffer) -> None:
        start = ends.read([n - 1], 0)
        for piece in flats:
            with piece[n].positions() as position:
                text[start + position] = piece[n][position]
            start += piece[n].length

    [text] = b.routine([b.blank([size], u8)], copy, [count])
    return Strings.from_ends(b, b.reshape(ends, shape), text)


def on_one_text(b: Builder, values: Sequence[Strings]) -> tuple[Tensor, list[Any]]:
    """A text that holds all their texts, and the spans of each value in it."""
    sequences_first = sorted(values, key=lambda value: isinstance(value.spans, Tensor))
    texts = list({id(value.text): value.text for value in sequences_first}.values())
    *starts, size = accumulate((text.count for text in texts), initial=0)
    offsets = dict(zip(map(id, texts), starts, strict=True))
    if len(texts) > 1:
        _require_short(b, size)

    def moved(value: Strings) -> Any:
        offset = offsets[id(value.text)]
        if offset == 0:
            return value.spans
        return b.elementwise(lambda span: span + (b.scalar(offset, u64) << SPAN_BITS), value.spans)

    return b.with_short_sizes(b.concat(texts, 0)), list(map(moved, values))


def through_spans(b: Builder, inputs: Sequence[Any], move: Callable[[list[Any]], Any]) -> list[Any]:
    """Run an op that only moves elements on the spans of those inputs that are strings."""
    text, spans = on_one_text(b, [x for x in inputs if isinstance(x, Strings)])
    results = move([spans.pop(0) if isinstance(x, Strings) else x for x in inputs])
    outputs = results if isinstance(results, list | tuple) else [results]
    return [Strings(b, text, y) if y.dtype is u64 else y for y in outputs]


def _require_short(b: Builder, size: Size) -> None:
    b.require_at_most(size, MAX_TEXT_BYTES, "its strings take {} bytes, but the most is {}")
