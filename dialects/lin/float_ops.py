"""The ops on floats that `arith` and `math` lack."""

from __future__ import annotations

from typing import ClassVar, Self

from xdsl.dialects.arith import floatingPointLike
from xdsl.dialects.builtin import StringAttr, f32, f64, i1
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from ... import dtypes
from ..syntax import (
    OpWithSyntax,
    parse_dtype,
    parse_value,
    print_parts,
)


@irdl_op_definition
class RoundOp(OpWithSyntax):
    """The nearest value that a narrow float type can hold."""

    name = "lin.round"
    value = operand_def(f32)
    to = prop_def(StringAttr)
    result = result_def(f32)
    traits = traits_def(Pure())

    @property
    def dtype(self) -> dtypes.DType:
        return dtypes.BY_NAME[self.to.data]

    def verify_(self) -> None:
        if self.to.data not in dtypes.BY_NAME or not self.dtype.format:
            raise VerifyException(f"{self.to.data} is no float type that is narrower than f32")

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.value, " to ", self.dtype)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        value = parse_value(parser)
        parser.parse_keyword("to")
        to = StringAttr(parse_dtype(parser).name)
        return cls.create(operands=[value], properties={"to": to}, result_types=[f32])


@irdl_op_definition
class LogisticOp(IRDLOperation):
    """`1 / (1 + exp(-x))`, which has a cheaper polynomial than `exp` alone."""

    name = "lin.logistic"
    value = operand_def(f32)
    result = result_def(f32)
    traits = traits_def(Pure())
    assembly_format = "$value attr-dict"


@irdl_op_definition
class DropTurnsOp(IRDLOperation):
    """An angle less some whole number of turns, which leaves it at most 2**24 in size."""

    name = "lin.drop_turns"
    angle = operand_def(f32)
    result = result_def(f64)
    traits = traits_def(Pure())
    assembly_format = "$angle attr-dict"


# The root mean square of a balanced column, within a factor of two.
BALANCED_SIZE = 64.0
# The usage of a channel whose weights are as large as the others. No usage is greater, or under 1.
FULL_USAGE = 2.0**20


@irdl_op_definition
class BalancedOp(IRDLOperation):
    """A weight of a sum of products: `weight * scale` if `is_balanced`, and else `weight`.

    Where it is balanced, the scale is zero or a power of two that brings the column to a root mean
    square near 64, and the weights were learned. A schedule may then mix the terms of a row that
    is even, by the `usage` of each term: from 1 if all its weights are tiny, up to 2**20.
    """

    name = "lin.balanced"
    weight = operand_def(f32)
    scale = operand_def(f32)
    usage = operand_def(f32)
    is_balanced = operand_def(i1)
    result = result_def(f32)
    traits = traits_def(Pure())
    assembly_format = "$weight `by` $scale `usage` $usage `if` $is_balanced attr-dict"


@irdl_op_definition
class RemainderOp(IRDLOperation):
    """The exact remainder of floats, with the sign of the dividend."""

    name = "lin.remf"
    T: ClassVar = VarConstraint("T", floatingPointLike)
    dividend = operand_def(T)
    divisor = operand_def(T)
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = "$dividend `,` $divisor attr-dict `:` type($result)"
