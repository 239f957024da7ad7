"""Buffers: their type, their lifetimes, views of them and copies of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from ...dtypes import DType
from ..loop import PlainOp
from ..sym.indexing import linearize, numbered
from ..sym.size import Shape, Size, substitute, symbol, symbols_of
from ..sym.size_syntax import parse_size, parse_sizes
from ..sym.types import Halo, ShapedType, SizesAttr, TextData, format_halo, parse_halo
from ..syntax import (
    OpWithSyntax,
    format_list,
    parse_dtype,
    parse_result_type,
    parse_value,
    print_parts,
)


@dataclass(frozen=True)
class BufferInfo:
    shape: Shape
    dtype: DType
    address: Size
    halo: Halo = ()
    on_host: bool = False

    @property
    def is_dense(self) -> bool:
        return self.address == row_major(self.shape)

    def __str__(self) -> str:
        text = f"{format_list(self.shape)}, {self.dtype}"
        if not self.is_dense:
            text += f", at {self.address}"
        text += format_halo(self.halo)
        if self.on_host:
            text += ", host"
        return text


def axis_indices(shape: Shape, halo: Halo = ()) -> Shape:
    """`d0, d1, ...`, the symbols in which a buffer's address is written."""
    halo = halo or ((0, 0),) * len(shape)
    axes = zip(numbered("d", len(shape)), shape, halo, strict=True)
    return tuple(0 if size == 1 and not any(sides) else axis for axis, size, sides in axes)


def row_major(shape: Shape) -> Size:
    return linearize(axis_indices(shape), shape)


@irdl_attr_definition
class BufferType(TextData[BufferInfo], ShapedType):
    """Memory, and where in it the element `[d0, d1, ...]` lies. The default is row-major.

        !kern.buffer<[1, 32, 7], f32, at 144*(d1/16) + (d1 mod 16) + 16*d2, halo [0:0, 0:0, 1:1]>

    `at` gives an element's place, and `halo` the zeros before and after each axis. With a GPU as
    the target, the buffers of `@main` are on it unless they end in `, host`.
    """

    name = "kern.buffer"

    @classmethod
    def dense(cls, shape: Shape, dtype: DType) -> BufferType:
        return cls(BufferInfo(shape, dtype, row_major(shape)))

    @property
    def halo(self) -> Halo:
        return self.data.halo

    def on_host(self) -> BufferType:
        return BufferType(replace(self.data, on_host=True))

    def address(self, indices: Sequence[Size]) -> Size:
        return substitute(self.data.address, {f"d{n}": index for n, index in enumerate(indices)})

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> BufferInfo:
        with parser.in_angle_brackets():
            shape = parse_sizes(parser)
            parser.parse_punctuation(",")
            info = BufferInfo(shape, parse_dtype(parser), row_major(shape))
            while parser.parse_optional_punctuation(","):
                if parser.parse_optional_keyword("at"):
                    info = replace(info, address=parse_size(parser))
                elif parser.parse_optional_keyword("host"):
                    info = replace(info, on_host=True)
                else:
                    info = replace(info, halo=parse_halo(parser, len(shape)))
        return info

    def sizes(self) -> Iterable[Size]:
        strides = symbols_of(self.data.address) - symbols_of(*numbered("d", len(self.shape)))
        return (*self.shape, *map(symbol, strides))

    def map_sizes(self, change: Callable[[Size], Size]) -> Self:
        shape = tuple(map(change, self.shape))
        return type(self)(replace(self.data, shape=shape, address=change(self.data.address)))


def buffer_type(value: SSAValue) -> BufferType:
    assert isinstance(value.type, BufferType), value.type
    return value.type


def verify_dense(values: Iterable[SSAValue]) -> None:
    for value in values:
        if not buffer_type(value).data.is_dense or buffer_type(value).halo:
            raise VerifyException("new memory is row-major; kern.view gives it another layout")


@irdl_op_definition
class AllocOp(IRDLOperation):
    """Memory with a lifetime of its own. It is passed on, or ends at a `kern.release`."""

    name = "kern.alloc"
    result = result_def(BufferType)
    assembly_format = "attr-dict `:` type($result)"

    def verify_(self) -> None:
        verify_dense(self.results)


@irdl_op_definition
class ExtendOp(OpWithSyntax):
    """Takes over a buffer and gives a longer one that starts with its elements.

    Spare room is kept, so that a loop which appends takes linear time.
    """

    name = "kern.extend"
    buffer = operand_def(BufferType)
    result = result_def(BufferType)

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.buffer, f" : {self.result.type}")

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        buffer = parse_value(parser)
        return cls.create(operands=[buffer], result_types=[parse_result_type(parser)])

    def verify_(self) -> None:
        verify_dense([self.buffer, self.result])


@irdl_op_definition
class UpdateOp(OpWithSyntax):
    """The memory of a carried state, in which some rows along axis 0 are about to be written.

        %present = kern.update %past from n to n + 1 : !kern.buffer<[n + 1, 3, 64], f32>

    If the result does not fit, it is a copy with twice the room. Otherwise the old rows among those
    are saved, so that a run which fails can be undone.
    """

    name = "kern.update"
    state = operand_def(BufferType)
    span = prop_def(SizesAttr)
    result = result_def(BufferType)

    @classmethod
    def of(cls, state: SSAValue, first: Size, end: Size, type: Attribute) -> Self:
        properties = {"span": SizesAttr((first, end))}
        return cls.create(operands=[state], properties=properties, result_types=[type])

    @property
    def first(self) -> Size:
        return self.span.data[0]

    @property
    def end(self) -> Size:
        return self.span.data[1]

    def print_syntax(self, printer: Printer) -> None:
        span = f" from {self.first} to {self.end}"
        print_parts(printer, " ", self.state, f"{span} : {self.result.type}")

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        state = parse_value(parser)
        parser.parse_keyword("from")
        first = parse_size(parser)
        parser.parse_keyword("to")
        return cls.of(state, first, parse_size(parser), parse_result_type(parser))

    def verify_(self) -> None:
        verify_dense([self.state, self.result])


@irdl_op_definition
class ReleaseOp(OpWithSyntax):
    """Ends the life of a buffer that has memory of its own."""

    name = "kern.release"
    buffer = operand_def(BufferType)

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.buffer)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls.create(operands=[parse_value(parser)])


@irdl_op_definition
class DownloadOp(PlainOp):
    """Waits for the GPU, and copies a buffer into new memory on the host."""

    name = "kern.download"
    source = operand_def(BufferType)
    result = result_def(BufferType)

    def verify_(self) -> None:
        _verify_copy(self.result, self.source)


@irdl_op_definition
class UploadOp(PlainOp):
    """Copies a buffer on the host into one on the GPU."""

    name = "kern.upload"
    source = operand_def(BufferType)
    target = operand_def(BufferType)

    def verify_(self) -> None:
        _verify_copy(self.source, self.target)


def _verify_copy(on_host: SSAValue, on_gpu: SSAValue) -> None:
    verify_dense([on_gpu])
    if buffer_type(on_gpu).data.on_host or on_host.type != buffer_type(on_gpu).on_host():
        raise VerifyException("a copy goes between a buffer on the GPU and its like on the host")


@irdl_op_definition
class ArenaOp(OpWithSyntax):
    """The call's scratch memory, as slots of these sizes in bytes.

    A function has at most one.
    """

    name = "kern.arena"
    sizes = prop_def(SizesAttr)
    slots = var_result_def(IndexType)

    @classmethod
    def of(cls, sizes: Shape) -> Self:
        types = [IndexType()] * len(sizes)
        return cls.create(properties={"sizes": SizesAttr(sizes)}, result_types=types)

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", format_list(self.sizes.data))

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls.of(parse_sizes(parser))


@irdl_op_definition
class SlotOp(IRDLOperation):
    """A buffer in a slot of the arena. It ends the life of the slot's previous buffer."""

    name = "kern.slot"
    slot = operand_def(IndexType)
    result = result_def(BufferType)
    assembly_format = "$slot attr-dict `:` type($result)"

    def verify_(self) -> None:
        if not isinstance(self.slot.owner, ArenaOp):
            raise VerifyException("expected a slot of kern.arena")
        verify_dense(self.results)


@irdl_op_definition
class ViewOp(OpWithSyntax):
    """Another shape or layout on the same memory, starting some elements further on."""

    name = "kern.view"
    source = operand_def(BufferType)
    offset = prop_def(SizesAttr)
    result = result_def(BufferType)
    traits = traits_def(Pure())

    @classmethod
    def of(cls, source: SSAValue, offset: Size, type: Attribute) -> Self:
        properties = {"offset": SizesAttr((offset,))}
        return cls.create(operands=[source], properties=properties, result_types=[type])

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.source, f" from {self.offset.data[0]} : {self.result.type}")

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        source = parse_value(parser)
        parser.parse_keyword("from")
        offset = parse_size(parser)
        return cls.of(source, offset, parse_result_type(parser))

    def verify_(self) -> None:
        if buffer_type(self.source).dtype != buffer_type(self.result).dtype:
            raise VerifyException("a view keeps the element type")
        if buffer_type(self.source).data.on_host != buffer_type(self.result).data.on_host:
            raise VerifyException("a view stays in the same memory")


def root_buffer(value: SSAValue) -> SSAValue:
    """The memory that a buffer is a view of."""
    return root_buffer(value.owner.source) if isinstance(value.owner, ViewOp) else value
