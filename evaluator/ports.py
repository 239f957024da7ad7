"""A function's arguments and results as the tensors that they are made of.

A sequence is its data and its table. An optional is a vector whose length, 0 or 1, says whether it
is present, and then its value. A result of open rank is a tensor of its highest rank, whose extra
axes are in front, and then a vector whose length is its rank. Strings are their ends, and after
any table, their text. A map is its keys and its values. `runtime/compounds.py` is the
caller's side of this.
"""

from __future__ import annotations

from itertools import count
from typing import Any

from xdsl.ir import Attribute, Block, SSAValue

from ..builder.builder import Builder
from ..builder.compounds import Optional, PackedSequence, TensorSequence
from ..builder.maps import Map, Maps
from ..builder.ranks import OpenRank
from ..builder.strings import Strings
from ..builder.tensor import Tensor
from ..dialects.onnx.ops import UnknownType
from ..dialects.onnx.types import (
    MapType,
    OptionalType,
    SequenceType,
    StringsType,
    tensor_or_strings,
)
from ..dialects.sym.size import Size, minimum, symbol
from ..dialects.sym.types import TensorType
from ..dtypes import DType, boolean, i64, string, u8, u64
from ..errors import ModelError
from ..runtime.signature import ROW_LENGTH
from .paths import UNKNOWN


class Arguments:
    """The `values` of a block's arguments. Those that are no tensors are made of new arguments."""

    def __init__(self, b: Builder, block: Block, skips_unknown: bool = False) -> None:
        self._b = b
        self._skips_unknown = skips_unknown
        self._block = block
        self._lengths = (symbol(f"p{n}") for n in count())
        self._stand_ins: dict[SSAValue, Block] = {}
        self.values = [self._value_of(argument) for argument in block.args]

    def flatten(self) -> None:
        """Put the new arguments in the place of the old ones, which must be unused by now."""
        for old, stand_ins in self._stand_ins.items():
            position = self._block.args.index(old)
            self._block.erase_arg(self._block.args[position])
            for index, stand_in in enumerate(stand_ins.args, position):
                new = self._block.insert_arg(stand_in.type, index)
                stand_in.replace_all_uses_with(new)
                new.name_hint = old.name_hint

    def _value_of(self, argument: SSAValue) -> Any:
        if self._skips_unknown and isinstance(argument.type, UnknownType):
            return UNKNOWN
        if isinstance(argument.type, TensorType):
            return self._b.wrap(argument)
        return self._assemble(argument.type, self._stand_ins.setdefault(argument, Block()))

    def _assemble(self, type: Attribute, stand_ins: Block) -> Any:
        def part(dtype: DType, *shape: Size) -> Tensor:
            type = TensorType.of(shape, dtype)
            return self._b.wrap(stand_ins.insert_arg(type, len(stand_ins.args)))

        if isinstance(type, OptionalType):
            present = minimum(part(boolean, next(self._lengths)).count, 1)
            return Optional(present, self._assemble(type.element, stand_ins))
        if isinstance(type, SequenceType):
            data = part(i64 if type.dtype is string else type.dtype, next(self._lengths))
            table = part(i64, next(self._lengths), ROW_LENGTH)
            if type.dtype is not string:
                return PackedSequence(self._b, type.dtype, data, table, (type.shape,))
            items = Strings.from_ends(self._b, data, part(u8, next(self._lengths)))
            return items.with_spans(PackedSequence(self._b, u64, items.spans, table, (type.shape,)))
        if isinstance(type, StringsType):
            return Strings.from_ends(self._b, part(i64, *type.shape), part(u8, next(self._lengths)))
        if isinstance(type, MapType):
            shape = [next(self._lengths)]
            columns = (tensor_or_strings(shape, x) for x in (type.data.keys, type.data.values))
            return Map(*(self._assemble(column, stand_ins) for column in columns))
        if not isinstance(type, TensorType):
            raise ModelError(f"an argument cannot have type {type}")
        return part(type.dtype, *type.shape)


def result_tensors(b: Builder, value: Any) -> list[Tensor]:
    if isinstance(value, Optional):
        return [b.full([value.present], 1, boolean), *result_tensors(b, value.value)]
    if isinstance(value, TensorSequence):
        packed = value.packed()
        return [packed.data, packed.table]
    if isinstance(value, Strings) and isinstance(value.spans, TensorSequence):
        packed = value.spans.packed()
        ends, text = value.with_spans(packed.data).packed()
        return [ends, packed.table, text]
    if isinstance(value, Strings):
        return list(value.packed())
    if isinstance(value, Map):
        return [*result_tensors(b, value.keys), *result_tensors(b, value.values)]
    if isinstance(value, Maps):
        return [value.values]
    if isinstance(value, OpenRank):
        return [value.padded(), b.full([value.rank], 0, boolean)]
    return [value]
