"""The op that changes a state in its own memory."""

from __future__ import annotations

from typing import Self

from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ..sym.size import Size
from ..sym.size_syntax import parse_size
from ..sym.types import SizesAttr, TensorType, shaped_type
from ..syntax import OpWithSyntax, parse_result_type, parse_value, print_parts
from ..traits import Removable


@irdl_op_definition
class UpdateOp(OpWithSyntax):
    """A carried state with other rows from `first` on, along axis 0. It may grow by them.

        %present = lin.update %past from n with %rows : !sym.tensor<[n + 1, 3, 64], f32>

    The result lies in the state's memory, so the rows that stay are not copied.
    """

    name = "lin.update"
    state = operand_def(TensorType)
    rows = operand_def(TensorType)
    start = prop_def(SizesAttr)
    result = result_def(TensorType)
    traits = traits_def(Removable())

    @classmethod
    def of(cls, state: SSAValue, first: Size, rows: SSAValue, type: Attribute) -> Self:
        properties = {"start": SizesAttr((first,))}
        return cls.create(operands=[state, rows], properties=properties, result_types=[type])

    @property
    def first(self) -> Size:
        return self.start.data[0]

    @property
    def end(self) -> Size:
        return self.first + shaped_type(self.rows).shape[0]

    @property
    def only_appends(self) -> bool:
        return self.first == shaped_type(self.state).shape[0]

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.state, f" from {self.first} with ", self.rows)
        print_parts(printer, " : ", self.result.type)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        state = parse_value(parser)
        parser.parse_keyword("from")
        first = parse_size(parser)
        parser.parse_keyword("with")
        return cls.of(state, first, parse_value(parser), parse_result_type(parser))

    def verify_(self) -> None:
        rows = shaped_type(self.rows)
        whole = shaped_type(self.result)
        if not rows.shape or (rows.shape[1:], rows.dtype) != (whole.shape[1:], whole.dtype):
            raise VerifyException("the rows must be like those of the result")
