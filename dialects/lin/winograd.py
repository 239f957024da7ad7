"""A convolution by Winograd's minimal filtering, and the matrices that define it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Self

import numpy as np
from xdsl.dialects.builtin import f32, i1, i16, i32
from xdsl.ir import Attribute, Block, Region
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import VerifyException

from ..sym.size import Size, as_int, ceil_div, symbol_name
from ..sym.size_syntax import parse_sizes
from ..sym.types import SizesAttr
from ..syntax import OpWithSyntax, format_list, parse_body, parse_value, print_parts
from ..traits import Removable
from .ops import LoopNestOp, Loops, LoopsAttr, ReadOp, format_loops, parse_loops

# Where the polynomials are evaluated, besides at infinity, by the number of products. The last set
# has 0.4 times the error of the usual 0, 1, -1, 2, -2. Its coefficients are exact in float32 too.
_POINTS = {2: "0", 3: "0 1", 4: "0 1 -1", 5: "0 3/4 -3/4 3/2", 6: "0 5/8 -5/8 3/2 -3/2"}
_INTEGER_POINTS = (0, 1, -1, 2, -2)
MAX_POINTS = max(_POINTS)


@dataclass(frozen=True)
class Filtering:
    """Along one axis, `outputs = results @ ((weights @ taps) * (inputs @ samples)) / divisor`."""

    inputs: np.ndarray
    weights: np.ndarray
    results: np.ndarray
    divisor: int = 1


def can_filter(outputs: int, taps: int, stride: int) -> bool:
    if not 1 <= stride <= taps or outputs < 1:
        return False
    return outputs + ceil_div(taps, stride) - 1 <= MAX_POINTS


@cache
def filtering(outputs: int, taps: int, stride: int, integers: bool = False) -> Filtering:
    """The matrices for one axis, which take one product for each sample.

    With a stride, each phase of the samples is filtered by itself. Only with `integers` is there a
    divisor, and then the matrices hold whole numbers.
    """
    count = stride * (outputs - 1) + taps
    inputs = np.zeros((count, count))
    weights = np.zeros((count, taps))
    results = np.zeros((outputs, count))
    for phase in range(stride):
        in_phase = np.s_[phase::stride]
        part = _dense(outputs, len(range(taps)[in_phase]), integers)
        inputs[in_phase, in_phase] = part.inputs
        weights[in_phase, in_phase] = part.weights
        results[:, in_phase] = part.results
    if not integers:
        return Filtering(inputs, weights, results)
    divisor = math.lcm(*(Fraction(x).limit_denominator(1000).denominator for x in results.flat))
    return Filtering(inputs, weights, np.rint(results * divisor), divisor)


def _dense(outputs: int, taps: int, integers: bool) -> Filtering:
    """Toom-Cook. A row of `inputs` is the polynomial that vanishes at all other points."""
    if taps == 1 or outputs == 1:
        weights = np.tile(np.eye(taps), (outputs, 1))
        results = np.repeat(np.eye(outputs), taps, 1)
        return Filtering(np.eye(outputs * taps), weights, results)
    points = [float(Fraction(text)) for text in _POINTS[outputs + taps - 1].split()]
    if integers:
        points = [float(point) for point in _INTEGER_POINTS[: len(points)]]
    others = [[other for other in points if other != point] for point in points]
    inputs = [[*np.poly(roots)[::-1], 0] for roots in others] + [np.poly(points)[::-1]]
    scales = [np.prod(point - np.array(roots)) for point, roots in zip(points, others, strict=True)]

    def powers(count: int) -> np.ndarray:
        return np.array(
            [[point**n for n in range(count)] for point in points] + [np.eye(count)[-1]]
        )

    if integers:
        return Filtering(np.array(inputs), powers(taps), powers(outputs).T / [*scales, 1])
    weights = powers(taps) / np.array([*scales, 1])[:, None]
    return Filtering(np.array(inputs), weights, powers(outputs).T)


@irdl_op_definition
class GuardOp(OpWithSyntax):
    """Keeps a `lin.winograd` from mixing terms where that would show in a result.

        lin.guard %weight, %usage if %is_learned

    `%weight` is a read of the weights as they were, whose taps are the first samples. A tile takes
    plain sums of those unless `%is_learned` holds for its filter and its pixels are even. `%usage`
    is how much the channel counts towards a pixel's magnitude.
    """

    name = "lin.guard"
    weight = operand_def(f32)
    usage = operand_def(f32)
    is_learned = operand_def(i1)

    @property
    def weights(self) -> ReadOp:
        assert isinstance(self.weight.owner, ReadOp)
        return self.weight.owner

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.weight, ", ", self.usage, " if ", self.is_learned)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        weight = parse_value(parser)
        parser.parse_punctuation(",")
        usage = parse_value(parser)
        parser.parse_keyword("if")
        return cls.create(operands=[weight, usage, parse_value(parser)])

    def verify_(self) -> None:
        parent = self.parent_op()
        if not isinstance(parent, WinogradOp) or parent.result.type != f32:
            raise VerifyException("it belongs in a lin.winograd of f32")
        if not isinstance(self.weight.owner, ReadOp):
            raise VerifyException("the weight must be a read")


@irdl_op_definition
class FilterOp(OpWithSyntax):
    """Ends the body of a `lin.winograd`, with a sample and its weight. Both are reads."""

    name = "lin.filter"
    sample = operand_def()
    weight = operand_def()
    traits = traits_def(IsTerminator())

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", self.sample, " by ", self.weight)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        sample = parse_value(parser)
        parser.parse_keyword("by")
        return cls.create(operands=[sample, parse_value(parser)])

    def verify_(self) -> None:
        if not isinstance(self.parent_op(), WinogradOp):
            raise VerifyException("it belongs in a lin.winograd")
        are_reads = all(isinstance(operand.owner, ReadOp) for operand in self.operands)
        if not are_reads or tuple(self.operand_types) not in ((f32, f32), (i16, i16)):
            raise VerifyException("expected two reads, both of f32 or both of i16")


@irdl_op_definition
class WinogradOp(LoopNestOp):
    """One element of a convolution, computed with the others of its tile.

        %y = lin.winograd [k0 < 64, k1 < 6, k2 < 6] along [i2, i3] tile [4, 4] stride [1, 1] {
          %d = lin.read %x[0, k0, 4*(i2/4) + k1 - 1, 4*(i3/4) + k2 - 1] else %zero : f32
          %u = lin.read %w[i1/16, k1, k2, k0, i1 mod 16] : f32
          lin.filter %d by %u
        }

    The first loop is over channels. Along the others, it reads a tile's samples, and weights
    that are transformed already. The samples are transformed before they are multiplied, and the
    sums over channels are transformed back. The body may hold a `lin.guard`.

    The factors may also be 16-bit integers, and the result then has 32 bits. That is exact if the
    transformed samples fit their type, and the result fits its own when it is multiplied by the
    powers of two in the divisors.
    """

    name = "lin.winograd"
    along = prop_def(SizesAttr)
    tile = prop_def(SizesAttr)
    stride = prop_def(SizesAttr)
    result = result_def()
    traits = traits_def(Removable())

    @classmethod
    def of(cls, loops: Loops, body: Block, **sizes: tuple[Size, ...]) -> Self:
        properties: dict[str, Attribute] = {key: SizesAttr(value) for key, value in sizes.items()}
        properties["nest"] = LoopsAttr(loops)
        is_float = body.last_op is not None and f32 in body.last_op.operand_types
        types = [f32 if is_float else i32]
        return cls.create(properties=properties, result_types=types, regions=[Region(body)])

    @property
    def samples(self) -> ReadOp:
        return self._read(0)

    @property
    def weights(self) -> ReadOp:
        return self._read(1)

    def _read(self, position: int) -> ReadOp:
        assert isinstance(self.body.last_op, FilterOp)
        read = self.body.last_op.operands[position].owner
        assert isinstance(read, ReadOp)
        return read

    @property
    def guard(self) -> GuardOp | None:
        return next((op for op in self.body.ops if isinstance(op, GuardOp)), None)

    def geometry(self) -> list[tuple[int, int, int]]:
        """The outputs, the taps and the stride along each axis."""
        axes = zip(self.loops[1:], self.tile.data, self.stride.data, strict=True)
        geometry: list[tuple[int, int, int]] = []
        for (_, samples), outputs, stride in axes:
            taps = samples - stride * (outputs - 1)
            geometry.append((as_int(outputs), as_int(taps), as_int(stride)))
        return geometry

    def print_syntax(self, printer: Printer) -> None:
        lists = (f" {key} {format_list(getattr(self, key).data)}" for key in _LISTS)
        print_parts(printer, f" {format_loops(self.loops)}", *lists, " ", self.region)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        loops = parse_loops(parser)
        sizes = {parser.parse_keyword(key): parse_sizes(parser) for key in _LISTS}
        return cls.of(loops, parse_body(parser).detach_block(0), **sizes)

    def verify_(self) -> None:
        end = self.body.last_op
        if not isinstance(end, FilterOp):
            raise VerifyException("the body must end in lin.filter")
        if self.result.type != (f32 if end.sample.type == f32 else i32):
            raise VerifyException("the result is f32 for floats, and i32 for integers")
        axes = len(self.loops) - 1
        if axes not in (1, 2) or any(len(getattr(self, key).data) != axes for key in _LISTS):
            raise VerifyException(
                "expected channels and one or two axes, each with its tile and stride"
            )
        sizes = (*(extent for _, extent in self.loops), *self.tile.data, *self.stride.data)
        are_numbers = all(isinstance(size, int) for size in sizes)
        are_indices = all(map(symbol_name, self.along.data))
        if not are_numbers or not are_indices:
            raise VerifyException("it runs along indices, and all its sizes are numbers")
        if not all(can_filter(*axis) for axis in self.geometry()):
            raise VerifyException(f"a tile takes at most {MAX_POINTS} products for each phase")


_LISTS = ("along", "tile", "stride")


def winograd_in(generic: LoopNestOp) -> WinogradOp | None:
    return next((op for op in generic.body.ops if isinstance(op, WinogradOp)), None)
