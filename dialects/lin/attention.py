"""The op that fuses a softmax with the products on both sides of it."""

from __future__ import annotations

from typing import Self

from xdsl.dialects.builtin import f32
from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, result_def, traits_def, var_result_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import VerifyException

from ..syntax import OpWithSyntax, parse_body, parse_value, print_parts
from ..traits import Removable
from .ops import LoopNestOp, Loops, LoopsAttr, format_loops, parse_loops


@irdl_op_definition
class WeighOp(OpWithSyntax):
    """Ends the body of a `lin.attend`, with a value and the score that gives its weight."""

    name = "lin.weigh"
    value = operand_def(f32)
    score = operand_def(f32)
    traits = traits_def(IsTerminator())

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.value, " by ", self.score)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        value = parse_value(parser)
        parser.parse_keyword("by")
        return cls.create(operands=[value, parse_value(parser)])


@irdl_op_definition
class AttendOp(LoopNestOp):
    """The sum of `weight * value` over one loop, and the sum of the weights.

    A weight is `exp(score - peak)`. The peak is the greatest score, or 0 if that is -infinity.
    Both results may be scaled by the same power of two, so that the sum cannot overflow.

        %sum, %total = lin.attend [k0 < n] { ... lin.weigh %value by %score }

    A score from outside the loop can join the total later. For that, `with_peak` gives two more
    results: the greatest score, and that power of two.

        %sum, %total, %peak, %scale = lin.attend with_peak [k0 < n] { ... }
    """

    name = "lin.attend"
    sum = result_def(f32)
    total = result_def(f32)
    peak_and_scale = var_result_def(f32)
    traits = traits_def(Removable())

    @classmethod
    def of(cls, loops: Loops, body: Block, with_peak: bool = False) -> Self:
        properties = {"nest": LoopsAttr(loops)}
        types = [f32] * (4 if with_peak else 2)
        return cls.create(properties=properties, result_types=types, regions=[Region(body)])

    @property
    def value(self) -> SSAValue:
        return self._weigh.value

    @property
    def score(self) -> SSAValue:
        return self._weigh.score

    @property
    def _weigh(self) -> WeighOp:
        assert isinstance(self.body.last_op, WeighOp)
        return self.body.last_op

    def print_syntax(self, printer: Printer) -> None:
        keyword = " with_peak" if self.peak_and_scale else ""
        print_parts(printer, f"{keyword} {format_loops(self.loops)} ", self.region)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        with_peak = parser.parse_optional_keyword("with_peak") is not None
        loops = parse_loops(parser)
        return cls.of(loops, parse_body(parser).detach_block(0), with_peak)

    def verify_(self) -> None:
        if len(self.loops) != 1 or not isinstance(self.body.last_op, WeighOp):
            raise VerifyException("expected one loop, whose body ends in lin.weigh")
        if len(self.peak_and_scale) not in (0, 2):
            raise VerifyException("expected two results, or four with the peak and the scale")
