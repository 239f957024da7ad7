"""The `kern` dialect: a host function that launches kernels on buffers.

kern.kernel @negate [n0] (%x: !kern.buffer<[n0], f32>, %y: !kern.buffer<[n0], f32>) {
  lin.generic [i0 < n0] { ... lin.write %r, %y[i0] }
}
func.func @main(%x: !kern.buffer<[batch], f32>) -> !kern.buffer<[batch], f32> {
  %y = kern.alloc : !kern.buffer<[batch], f32>
  kern.launch @negate [batch] reads(%x) writes(%y)
  func.return %y : !kern.buffer<[batch], f32>
}
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from xdsl.dialects.builtin import ArrayAttr, IndexType, IntAttr, StringAttr
from xdsl.ir import Attribute, Block, Dialect, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, NoTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from ..dtypes import DType
from .sym.indexing import linearize, numbered
from .sym.ops import BindsSymbols
from .sym.size import Shape, Size, substitute, symbol, symbols_of
from .sym.types import Halo, ShapedType, SizesAttr, TextData, format_halo, parse_halo
from .syntax import (
    format_list,
    parse_dtype,
    parse_list,
    parse_size,
    parse_sizes,
    parse_value,
    parse_values,
    print_parts,
    print_values,
    quote,
)


@dataclass(frozen=True)
class BufferInfo:
    shape: Shape
    dtype: DType
    address: Size
    halo: Halo = ()

    @property
    def is_dense(self) -> bool:
        return self.address == row_major(self.shape)

    def __str__(self) -> str:
        address = "" if self.is_dense else f", at {self.address}"
        return f"{format_list(self.shape)}, {self.dtype}{address}{format_halo(self.halo)}"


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

    `!kern.buffer<[1, 32, 7], f32, at 144*(d1/16) + (d1 mod 16) + 16*d2, halo [0:0, 0:0, 1:1]>`
    """

    name = "kern.buffer"

    @classmethod
    def dense(cls, shape: Shape, dtype: DType) -> BufferType:
        return cls(BufferInfo(shape, dtype, row_major(shape)))

    @property
    def halo(self) -> Halo:
        return self.data.halo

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
class ExtendOp(IRDLOperation):
    """Takes over a buffer and gives a longer one that starts with its elements.

    Spare room is kept, so that a loop which appends takes linear time.
    """

    name = "kern.extend"
    buffer = operand_def(BufferType)
    result = result_def(BufferType)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.buffer, f" : {self.result.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        buffer = parse_value(parser)
        parser.parse_punctuation(":")
        return cls.create(operands=[buffer], result_types=[parser.parse_type()])

    def verify_(self) -> None:
        verify_dense([self.buffer, self.result])


@irdl_op_definition
class ReleaseOp(IRDLOperation):
    name = "kern.release"
    buffer = operand_def(BufferType)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.buffer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(operands=[parse_value(parser)])


@irdl_op_definition
class ArenaOp(IRDLOperation):
    """The call's scratch memory, as slots of these sizes in bytes: `%a, %b = kern.arena [64, 4*n]`.

    A function has at most one.
    """

    name = "kern.arena"
    sizes = prop_def(SizesAttr)
    slots = var_result_def(IndexType)

    @classmethod
    def of(cls, sizes: Shape) -> Self:
        types = [IndexType()] * len(sizes)
        return cls.create(properties={"sizes": SizesAttr(sizes)}, result_types=types)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", format_list(self.sizes.data))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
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
class ViewOp(IRDLOperation):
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

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.source, f" from {self.offset.data[0]} : {self.result.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parse_value(parser)
        parser.parse_keyword("from")
        offset = parse_size(parser)
        parser.parse_punctuation(":")
        return cls.of(source, offset, parser.parse_type())

    def verify_(self) -> None:
        if buffer_type(self.source).dtype != buffer_type(self.result).dtype:
            raise VerifyException("a view keeps the element type")


def root_buffer(value: SSAValue) -> SSAValue:
    """The memory that a buffer is a view of."""
    return root_buffer(value.owner.source) if isinstance(value.owner, ViewOp) else value


@irdl_op_definition
class KernelOp(BindsSymbols, IRDLOperation):
    """A function of buffers and sizes, which runs as independent tasks.

    At the kernels level, the body is a list of `lin.generic` that write disjoint elements. Once it
    is scheduled, `tasks` gives the number of tasks. The arguments are then memrefs, the values of
    the sizes and the task's number, and the body ends in `loop.return`. A scheduled kernel with an
    empty body stands for code that is already compiled.
    """

    name = "kern.kernel"
    sym_name = prop_def(StringAttr)
    parameters = prop_def(ArrayAttr[StringAttr])
    tasks = opt_prop_def(SizesAttr)
    region = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), NoTerminator())

    @classmethod
    def of(cls, name: str, sizes: Sequence[str], body: Block, tasks: Size | None = None) -> Self:
        properties: dict[str, Attribute] = {
            "sym_name": StringAttr(name),
            "parameters": ArrayAttr(map(StringAttr, sizes)),
        }
        if tasks is not None:
            properties["tasks"] = SizesAttr((tasks,))
        return cls.create(properties=properties, regions=[Region(body)])

    @property
    def body(self) -> Block:
        return self.region.block

    def symbols_inside(self) -> Sequence[str]:
        return [name.data for name in self.parameters]

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name.data)
        print_parts(printer, " ", format_list(self.symbols_inside()), " ")
        with printer.in_parens():
            printer.print_list(self.body.args, printer.print_block_argument)
        print_parts(printer, f" tasks {self.tasks.data[0]} " if self.tasks else " ", self.region)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_symbol_name().data
        sizes = parse_list(parser, parser.parse_identifier)
        arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_argument)
        tasks = parse_size(parser) if parser.parse_optional_keyword("tasks") else None
        region = parser.parse_region(arguments)
        return cls.of(name, sizes, region.detach_block(0), tasks)

    def verify_(self) -> None:
        if self.tasks is None and not all(isinstance(t, BufferType) for t in self.body.arg_types):
            raise VerifyException("until it is scheduled, a kernel takes only buffers")

    def sizes_for(self, values: Shape) -> dict[str, Size]:
        return dict(zip(self.symbols_inside(), values, strict=True))

    def parameter_sizes(self) -> Shape:
        return tuple(map(symbol, self.symbols_inside()))


class LaunchLikeOp(IRDLOperation):
    """Runs every task of a kernel. `errors` are the messages of the kernel's `lin.assert`s."""

    kernel = prop_def(StringAttr)
    errors = prop_def(ArrayAttr[StringAttr])

    def print_kernel(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.kernel.data)

    def print_errors(self, printer: Printer) -> None:
        if self.errors.data:
            print_parts(printer, " errors ", format_list(quote(e.data) for e in self.errors))

    @staticmethod
    def parse_errors(parser: Parser) -> Sequence[str]:
        has_errors = parser.parse_optional_keyword("errors")
        return parse_list(parser, parser.parse_str_literal) if has_errors else ()


@irdl_op_definition
class LaunchOp(LaunchLikeOp):
    """`kern.launch @conv [h, w] reads(%x, %w) writes(%y)`"""

    name = "kern.launch"
    sizes = prop_def(SizesAttr)
    read_count = prop_def(IntAttr)
    buffers = var_operand_def(BufferType)

    @classmethod
    def of(
        cls,
        kernel: str,
        sizes: Shape,
        reads: Sequence[SSAValue],
        writes: Sequence[SSAValue],
        errors: Sequence[str],
    ) -> Self:
        properties = {
            "kernel": StringAttr(kernel),
            "sizes": SizesAttr(sizes),
            "read_count": IntAttr(len(reads)),
            "errors": ArrayAttr(map(StringAttr, errors)),
        }
        return cls.create(operands=[*reads, *writes], properties=properties)

    def print(self, printer: Printer) -> None:
        self.print_kernel(printer)
        print_parts(printer, " ", format_list(self.sizes.data), " reads")
        print_values(printer, self.operands[: self.read_count.data])
        print_parts(printer, " writes")
        print_values(printer, self.operands[self.read_count.data :])
        self.print_errors(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kernel, sizes = parser.parse_symbol_name().data, parse_sizes(parser)
        parser.parse_keyword("reads")
        reads = parse_values(parser)
        parser.parse_keyword("writes")
        return cls.of(kernel, sizes, reads, parse_values(parser), cls.parse_errors(parser))


Kern = Dialect(
    "kern",
    [AllocOp, ExtendOp, ReleaseOp, ArenaOp, SlotOp, ViewOp, KernelOp, LaunchOp],
    [BufferType],
)
