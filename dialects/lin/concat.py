"""The one op that makes a tensor of others without computing its elements."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Self

from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ..sym.size import Size
from ..sym.types import TensorType, shaped_type
from ..syntax import (
    OpWithSyntax,
    parse_result_type,
    parse_values,
    print_parts,
    print_values,
)
from ..traits import Removable


@irdl_op_definition
class ConcatOp(OpWithSyntax):
    """Joins tensors along an axis. It is no generic, so that its parts can be written in place."""

    name = "lin.concat"
    parts = var_operand_def(TensorType)
    along = prop_def(IntegerAttr)
    result = result_def(TensorType)
    traits = traits_def(Removable())

    @classmethod
    def of(cls, parts: Sequence[SSAValue], axis: int, type: Attribute) -> Self:
        return cls.create(
            operands=parts, properties={"along": IntegerAttr(axis, i64)}, result_types=[type]
        )

    @property
    def axis(self) -> int:
        return self.along.value.data

    def offsets(self) -> list[Size]:
        """Where each part starts along the axis, and where the last one ends."""
        sizes = (shaped_type(part).shape[self.axis] for part in self.parts)
        return list(accumulate(sizes, initial=0))

    def print_syntax(self, printer: Printer) -> None:
        print_values(printer, self.operands)
        print_parts(printer, f" axis {self.axis} : {self.result.type}")

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        parts = parse_values(parser)
        parser.parse_keyword("axis")
        axis = parser.parse_integer(allow_negative=False)
        return cls.of(parts, axis, parse_result_type(parser))

    def verify_(self) -> None:
        whole = shaped_type(self.result)
        for part in map(shaped_type, self.parts):
            if (len(part.shape), part.dtype) != (len(whole.shape), whole.dtype):
                raise VerifyException("the parts must have the result's rank and element type")
        if self.axis >= len(whole.shape):
            raise VerifyException(f"there is no axis {self.axis}")
        for part in map(shaped_type, self.parts):
            for axis, size in enumerate(part.shape):
                gap = size - whole.shape[axis]
                if axis != self.axis and isinstance(gap, int) and gap:
                    raise VerifyException(
                        f"the parts must have the result's size along axis {axis}"
                    )
        if self.offsets()[-1] != whole.shape[self.axis]:
            raise VerifyException(f"the parts must add up to the result along axis {self.axis}")
