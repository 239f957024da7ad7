"""Sequences and optionals while compiling. They are made of ordinary tensors and sizes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from typing import Any, Self, TypeAlias

from ..dialects.onnx.types import OptionalType, SequenceType, StringsType
from ..dialects.sym.indexing import linearize
from ..dialects.sym.size import Size, product
from ..dialects.sym.types import TensorType
from ..dialects.syntax import format_list
from ..dtypes import DType, i64, string, u64
from ..errors import ModelError
from ..runtime.signature import MAX_ITEM_RANK, ROW_LENGTH
from .builder import Builder
from .control import widen
from .parts import Compound, Part, flatten
from .ranks import OpenRank
from .scopes import is_lasting
from .strings import Strings
from .tensor import Tensor, TensorMaker

# What all items share: their rank, and the sizes that are not None. None if their ranks may differ.
SharedShape: TypeAlias = "tuple[Size | None, ...] | None"


class TensorSequence(Compound):
    """Positions are sizes that count from the front, and must be in range."""

    b: Builder
    dtype: DType

    @property
    def length(self) -> Size:
        raise NotImplementedError

    def packed(self) -> PackedSequence:
        raise NotImplementedError

    def at(self, position: Size) -> Tensor:
        raise NotImplementedError

    def inserted(self, position: Size, item: Tensor) -> TensorSequence:
        raise NotImplementedError

    def erased(self, position: Size) -> TensorSequence:
        raise NotImplementedError

    @property
    def type(self) -> SequenceType:
        return SequenceType.of(self.shared_shape, self.dtype)

    @property
    def shared_shape(self) -> SharedShape:
        return _shared(self._shapes())

    def admit(self, other: Any) -> Any:
        if isinstance(other, Tensor | OpenRank):
            raise ModelError(f"a value is {self} on one path, and {other} on another")
        return other

    def widened(self, other: Any) -> Compound:
        if not isinstance(other, TensorSequence) or other.dtype is not self.dtype:
            raise ModelError(f"a value is {self} on one path, and {other} on another")
        if isinstance(self, ListedSequence) and isinstance(other, ListedSequence):
            if [x.rank for x in self.items] == [x.rank for x in other.items]:
                return self
        packed = self.packed()
        shapes = _merged(self._shapes() + other._shapes())
        return packed if shapes == packed.shapes else replace(packed, shapes=shapes)

    def __repr__(self) -> str:
        shape = self.shared_shape
        if shape is None:
            return f"sequence of {self.dtype.numpy_name}[...]"
        sizes = ["?" if size is None else size for size in shape]
        return f"sequence of {self.dtype.numpy_name}{format_list(sizes)}"

    def _shapes(self) -> tuple[SharedShape, ...]:
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False)
class ListedSequence(TensorSequence):
    """A sequence whose items are known while compiling. It costs nothing at run time."""

    b: Builder
    dtype: DType
    items: tuple[Tensor, ...] = ()

    @property
    def length(self) -> int:
        return len(self.items)

    def at(self, position: Size) -> Tensor:
        return self.items[position] if isinstance(position, int) else self.packed().at(position)

    def inserted(self, position: Size, item: Tensor) -> TensorSequence:
        if not isinstance(position, int):
            return self.packed().inserted(position, item)
        return replace(self, items=(*self.items[:position], item, *self.items[position:]))

    def erased(self, position: Size) -> TensorSequence:
        if not isinstance(position, int):
            return self.packed().erased(position)
        return replace(self, items=self.items[:position] + self.items[position + 1 :])

    def packed(self) -> PackedSequence:
        b = self.b
        offsets = accumulate((item.count for item in self.items), initial=0)
        cells = [cell for row in map(_row, offsets, self.items) for cell in row]
        flats = [b.reshape(item, [item.count]) for item in self.items]
        data = b.concat(flats, 0) if flats else b.constant([], self.dtype)
        table = b.constant(cells, i64, [self.length, ROW_LENGTH])
        return PackedSequence(b, self.dtype, data, table, _merged(self._shapes()))

    def parts(self) -> list[Part]:
        return list(self.items)

    def with_parts(self, parts: Iterator[Any]) -> Self:
        return replace(self, items=tuple(next(parts) for _ in self.items))

    def _shapes(self) -> tuple[SharedShape, ...]:
        return tuple(map(_lasting_shape, self.items))


@dataclass(frozen=True, eq=False, repr=False)
class PackedSequence(TensorSequence):
    """Each row of `table` has an item's offset in `data`, its rank and its sizes.

    `data` is only ever appended to. `shapes` holds the items' shared shape, or nothing as long as
    the sequence is empty on every path.
    """

    b: Builder
    dtype: DType
    data: Tensor
    table: Tensor
    shapes: tuple[SharedShape, ...]

    @property
    def length(self) -> Size:
        return self.table.shape[0]

    def at(self, position: Size) -> Tensor:
        b = self.b
        data = self.data
        shared = self.shared_shape
        if not self.shapes:
            raise ModelError("the sequence is empty")
        if shared is None:
            raise ModelError(
                "the items of the sequence must be known to have one rank; "
                "for an input, declare their shape or give it with --shape or shapes="
            )
        columns = [0, *(2 + axis for axis, size in enumerate(shared) if size is None)]
        offset, *read = b.sizes_from(*(lambda n=n: self.table[position, n] for n in columns))
        shape = [read.pop(0) if size is None else size for size in shared]
        b.require_at_most(offset + product(shape), data.count, "an item is outside its sequence")
        return b.map(shape, self.dtype, lambda *at: data[offset + linearize(at, shape)])

    def inserted(self, position: Size, item: Tensor) -> PackedSequence:
        b = self.b
        row = b.constant(_row(self.data.count, item), i64, [1, ROW_LENGTH])
        return replace(
            self,
            data=b.with_short_sizes(b.concat([self.data, b.reshape(item, [item.count])], 0)),
            table=b.concat([self._rows(0, position), row, self._rows(position, self.length)], 0),
            shapes=_merged((*self.shapes, _lasting_shape(item))),
        )

    def erased(self, position: Size) -> PackedSequence:
        rows = [self._rows(0, position), self._rows(position + 1, self.length)]
        return replace(self, table=self.b.concat(rows, 0))

    def packed(self) -> PackedSequence:
        return self

    def parts(self) -> list[Part]:
        return [self.data, self.table]

    def with_parts(self, parts: Iterator[Any]) -> Self:
        return replace(self, data=next(parts), table=next(parts))

    def _rows(self, start: Size, end: Size) -> Tensor:
        return self.b.slice(self.table, 0, start, end - start)

    def _shapes(self) -> tuple[SharedShape, ...]:
        return self.shapes


@dataclass(frozen=True, eq=False, repr=False)
class Optional(Compound):
    """`present` is 0 or 1. An absent value is zeros, or an empty sequence."""

    present: Size
    value: Tensor | OpenRank | TensorSequence | Strings

    @classmethod
    def absent(cls, b: Builder, type: TensorType | StringsType | SequenceType) -> Optional:
        if isinstance(type, SequenceType):
            return cls(0, empty_sequence(b, type.dtype))
        if isinstance(type, StringsType):
            spans = _zeros(b, TensorType.of(type.shape, u64))
            return cls(0, Strings.constant(b, []).with_spans(spans))
        return cls(0, _zeros(b, type))

    @property
    def type(self) -> OptionalType:
        return OptionalType(self.value.type)

    def admit(self, other: Any) -> Any:
        return other if isinstance(other, Optional) else Optional(1, other)

    def widened(self, other: Any) -> Compound:
        other = self.admit(other)
        value = self.value
        if isinstance(value, Tensor) and isinstance(other.value, Tensor):
            # The type of an empty optional need not declare a rank.
            if self.present == 0 and value.rank < other.value.rank:
                return Optional(0, _zeros(value.builder, other.value.type))
            if other.present == 0 and other.value.rank < value.rank:
                return self
        wider = widen(value, other.value)
        return self if wider is value else Optional(self.present, wider)

    def parts(self) -> list[Part]:
        return [self.present, *flatten([self.value])]

    def with_parts(self, parts: Iterator[Any]) -> Self:
        present = next(parts)
        form = self.value
        value = form.with_parts(parts) if isinstance(form, Compound) else next(parts)
        return replace(self, present=present, value=value)

    def __repr__(self) -> str:
        return f"optional {self.value}"


def empty_sequence(b: Builder, dtype: DType) -> TensorSequence | Strings:
    if dtype is string:
        return Strings.constant(b, []).with_spans(ListedSequence(b, u64))
    return ListedSequence(b, dtype)


def unwrapped(b: Builder, value: Any) -> Any:
    """What an optional holds, behind a check that it is present. Other values pass unchanged."""
    if not isinstance(value, Optional):
        return value
    b.require_at_most(1, value.present, "an optional is empty, but its value is needed")
    return value.value


def _zeros(b: TensorMaker, type: TensorType) -> Tensor:
    """The smallest tensor of this type."""
    shape = [size if isinstance(size, int) else 0 for size in type.shape]
    return b.map(shape, type.dtype, lambda *_: 0)


def _row(offset: Size, item: Tensor) -> list[Size]:
    if item.rank > MAX_ITEM_RANK:
        raise ModelError(f"the items of a sequence have at most {MAX_ITEM_RANK} axes, not {item}")
    return [offset, item.rank, *item.shape, *[0] * (MAX_ITEM_RANK - item.rank)]


def _lasting_shape(item: Tensor) -> SharedShape:
    """Its shape without the sizes from data. A sequence may outlive the block that binds them."""
    return tuple(size if is_lasting(size) else None for size in item.shape)


def _shared(shapes: Sequence[SharedShape]) -> SharedShape:
    def common(first: SharedShape, second: SharedShape) -> SharedShape:
        if first is None or second is None or len(first) != len(second):
            return None
        return tuple(a if a == b else None for a, b in zip(first, second, strict=True))

    return reduce(common, shapes) if shapes else None


def _merged(shapes: Sequence[SharedShape]) -> tuple[SharedShape, ...]:
    return (_shared(shapes),) if shapes else ()
