"""Sequential code, for what is no plain loop nest: sorting, scanning, scattering, selecting.

%sums = lin.routine [] (%out = %zeros) {
  %total = lin.variable : !kern.buffer<[], f32>
  lin.for [k0 < n] {
    %0 = lin.load %total[] : f32
    ...
    lin.write %1, %out[k0]
  }
}
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator
from xdsl.utils.exceptions import VerifyException

from ..kern import BufferType
from ..sym.size_syntax import parse_sizes
from ..sym.types import SizesAttr, TensorType, shaped_type
from ..syntax import (
    format_list,
    parse_body,
    parse_carried,
    parse_result_type,
    parse_value,
    print_carried,
    print_parts,
)
from ..traits import RemovableOnTensors
from .ops import (
    AccessOp,
    LoopNestOp,
    Loops,
    LoopsAttr,
    ScheduledOp,
    format_loops,
    parse_loops,
)


def buffer_for(value: SSAValue) -> BufferType:
    return BufferType.dense(shaped_type(value).shape, shaped_type(value).dtype)


@irdl_op_definition
class RoutineOp(ScheduledOp):
    """Sequential code. Each result starts as a copy of its operand, and is changed in place.

    Its own loops run in parallel, so they must not write the same element. On buffers it has
    neither operands nor results, and changes the buffers that it names.
    """

    name = "lin.routine"
    initial = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    traits = traits_def(RemovableOnTensors(), NoTerminator())

    @classmethod
    def of(cls, loops: Loops, initial: Sequence[SSAValue], body: Block) -> Self:
        return cls.create(
            operands=initial,
            properties={"nest": LoopsAttr(loops)},
            result_types=[value.type for value in initial],
            regions=[Region(body)],
        )

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, f" {format_loops(self.loops)} ")
        print_carried(printer, self.body.args, self.operands)
        print_parts(printer, self.format_schedule(), " ", self.region)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        loops = parse_loops(parser)
        pairs = parse_carried(parser)
        for name, value in pairs:
            if not isinstance(value.type, TensorType):
                parser.raise_error("a result starts as a tensor", name.name)
        schedule = cls.parse_schedule(parser)
        body = parse_body(parser, [name.resolve(buffer_for(value)) for name, value in pairs])
        op = cls.of(loops, [value for _, value in pairs], body.detach_block(0))
        op.set_schedule(schedule)
        return op


@irdl_op_definition
class ForOp(LoopNestOp):
    """A sequential loop in a routine. With `[] if %condition`, it runs once or not at all."""

    name = "lin.for"
    condition = opt_operand_def(i1)
    traits = traits_def(NoTerminator())

    @classmethod
    def of(cls, loops: Loops, conditions: Sequence[SSAValue], body: Block) -> Self:
        properties = {"nest": LoopsAttr(loops)}
        return cls.create(operands=conditions, properties=properties, regions=[Region(body)])

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", format_loops(self.loops))
        if self.condition:
            print_parts(printer, " if ", self.condition)
        print_parts(printer, " ", self.region)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        loops = parse_loops(parser)
        conditions = [parse_value(parser)] if parser.parse_optional_keyword("if") else []
        return cls.of(loops, conditions, parse_body(parser).detach_block(0))

    def verify_(self) -> None:
        if len(self.loops) + len(self.operands) != 1:
            raise VerifyException("expected either one loop or a condition")


@irdl_op_definition
class ExitOp(IRDLOperation):
    """Leaves the loop that it is directly in, if the condition holds."""

    name = "lin.exit_if"
    condition = operand_def(i1)
    assembly_format = "$condition attr-dict"

    def verify_(self) -> None:
        parent = self.parent_op()
        if not isinstance(parent, ForOp) or not parent.loops:
            raise VerifyException("must be directly inside the loop of a lin.for")


@irdl_op_definition
class VariableOp(IRDLOperation):
    """One element of private memory."""

    name = "lin.variable"
    result = result_def(BufferType)
    assembly_format = "attr-dict `:` type($result)"

    def verify_(self) -> None:
        if shaped_type(self.result).shape:
            raise VerifyException("a variable has no axes")


@irdl_op_definition
class LoadOp(AccessOp):
    """Like `lin.read`, from a buffer that the routine also writes."""

    name = "lin.load"
    buffer = operand_def(BufferType)
    result = result_def()

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.source, f"{format_list(self.indices)} : {self.result.type}")

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        source = parse_value(parser)
        at = SizesAttr(parse_sizes(parser))
        return cls.create(
            operands=[source], properties={"at": at}, result_types=[parse_result_type(parser)]
        )

    def verify_(self) -> None:
        self.verify_access([self.result])
