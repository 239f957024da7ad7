"""The `ctrl` dialect: sizes that come from data, and control flow, on tensors or on buffers.

Control depends only on sizes, which `ctrl.bind` and `ctrl.call` take from data. Sizes that
differ between branches or iterations are symbols, whose values each `ctrl.yield` gives.

    ctrl.bind [v0] = %count
    %all = ctrl.loop v1 < v0 [v2 = 0] (%so_far = %empty) : !sym.tensor<[v2], f32> {
      %more = lin.concat(%so_far, %x) axis 0 : !sym.tensor<[v2 + 3], f32>
      ctrl.yield(%more) [v2 + 3]
    }
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import ClassVar, Self

from xdsl.dialects import builtin
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, StringAttr, UnitAttr
from xdsl.ir import Attribute, Block, Dialect, Operation, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import VerifyException

from ..dtypes import i64
from ..runtime.libraries.functions import FUNCTIONS, Function
from .sym.ops import BindsSymbols
from .sym.size import Shape, Size, substitute, symbol, symbols_of
from .sym.size_syntax import parse_size, parse_sizes
from .sym.types import HoldsSizes, ShapedType, SizesAttr
from .syntax import (
    OpWithSyntax,
    format_list,
    parse_body,
    parse_carried,
    parse_list,
    parse_value,
    parse_values,
    print_carried,
    print_parts,
    print_values,
    quote,
)
from .traits import RemovableWithItsRegions

# Bounds what unrolling makes of a short text.
MAX_REPEATS = 1024


def _names(names: Sequence[str]) -> ArrayAttr[StringAttr]:
    return ArrayAttr(map(StringAttr, names))


class BinderOp(BindsSymbols, OpWithSyntax):
    """An op that gives symbols their values at run time."""

    binds = prop_def(ArrayAttr[StringAttr])
    traits = traits_def(RemovableWithItsRegions())

    def symbols_after(self) -> Sequence[str]:
        return [name.data for name in self.binds]


@irdl_op_definition
class BindOp(BinderOp):
    """Binds a symbol to each element of an int64 tensor, clamped to `0 .. LIMIT`."""

    name = "ctrl.bind"
    source = operand_def()

    LIMIT: ClassVar[int] = 2**48

    @classmethod
    def of(cls, names: Sequence[str], source: SSAValue) -> Self:
        return cls.create(operands=[source], properties={"binds": _names(names)})

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, f" {format_list(self.symbols_after())} = ", self.source)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        names = parse_list(parser, parser.parse_identifier)
        parser.parse_punctuation("=")
        return cls.of(names, parse_value(parser))

    def verify_(self) -> None:
        type = self.source.type
        count = len(self.binds)
        if not isinstance(type, ShapedType) or (type.count, type.dtype) != (count, i64):
            raise VerifyException(f"expected {count} elements of i64, not {type}")


@irdl_op_definition
class LetOp(BinderOp):
    """Names a size, clamped as by `ctrl.bind`, to keep the expressions that use it short."""

    name = "ctrl.let"
    value = prop_def(SizesAttr)

    @classmethod
    def of(cls, name: str, size: Size) -> Self:
        return cls.create(properties={"binds": _names([name]), "value": SizesAttr((size,))})

    @property
    def size(self) -> Size:
        return self.value.data[0]

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, f" {format_list(self.symbols_after())} = {self.size}")

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        with parser.in_square_brackets():
            name = parser.parse_identifier()
        parser.parse_punctuation("=")
        return cls.of(name, parse_size(parser))

    def verify_(self) -> None:
        if len(self.binds) != 1 or len(self.value.data) != 1:
            raise VerifyException("expected one symbol and one size")
        if not symbols_of(self.size).isdisjoint(self.symbols_after()):
            raise VerifyException("a size cannot mention its own name")


@irdl_op_definition
class DrawOp(BinderOp):
    """Binds a symbol to a number that no earlier draw of this model gave.

    The numbers of a `repeatable` draw are the same each time that the model is loaded.
    """

    name = "ctrl.draw"
    repeatable = opt_prop_def(UnitAttr)

    @classmethod
    def of(cls, name: str, repeatable: bool) -> Self:
        properties: dict[str, Attribute] = {"binds": _names([name])}
        if repeatable:
            properties["repeatable"] = UnitAttr()
        return cls.create(properties=properties)

    def print_syntax(self, printer: Printer) -> None:
        if self.repeatable:
            printer.print_string(" repeatable")
        print_parts(printer, " ", format_list(self.symbols_after()))

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        repeatable = bool(parser.parse_optional_keyword("repeatable"))
        with parser.in_square_brackets():
            return cls.of(parser.parse_identifier(), repeatable)


@irdl_op_definition
class YieldOp(OpWithSyntax):
    """Ends a region of `ctrl.if` or `ctrl.loop`, with values, and a size for each symbol.

    With `while size`, a loop ends when that is 0.
    """

    name = "ctrl.yield"
    values = var_operand_def()
    sizes = prop_def(SizesAttr)
    proceed = prop_def(SizesAttr)
    traits = traits_def(IsTerminator())

    @classmethod
    def of(cls, values: Sequence[SSAValue], sizes: Sequence[Size], proceed: Size = 1) -> Self:
        properties = {"sizes": SizesAttr(tuple(sizes)), "proceed": SizesAttr((proceed,))}
        return cls.create(operands=values, properties=properties)

    def print_syntax(self, printer: Printer) -> None:
        print_values(printer, self.operands)
        print_parts(printer, " ", format_list(self.sizes.data))
        [proceed] = self.proceed.data
        if proceed != 1:
            print_parts(printer, " while ", proceed)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        values = parse_values(parser)
        sizes = parse_sizes(parser)
        if parser.parse_optional_keyword("while"):
            return cls.of(values, sizes, parse_size(parser))
        return cls.of(values, sizes)


class ControlOp(BinderOp):
    """An op whose regions are parts of the host function. What they yield passes to its results."""

    outputs = var_result_def()
    bodies = var_region_def("single_block")

    def yields(self) -> list[YieldOp]:
        last = [region.block.last_op for region in self.regions]
        return [op for op in last if isinstance(op, YieldOp)]

    def print_types(self, printer: Printer) -> None:
        if self.results:
            print_parts(printer, " : ", ", ".join(map(str, self.result_types)))
        printer.print_string(" ")

    @staticmethod
    def parse_types(parser: Parser) -> list[Attribute]:
        if not parser.parse_optional_punctuation(":"):
            return []
        return [*parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)]

    def verify_passing(self, values: Sequence[SSAValue], sizes: Shape) -> None:
        if len(sizes) != len(self.binds):
            raise VerifyException(
                f"expected a size for each of {format_list(self.symbols_after())}"
            )
        given = dict(zip(self.symbols_after(), sizes, strict=True))
        expected = [
            type.map_sizes(lambda size: substitute(size, given))
            for type in self.result_types
            if isinstance(type, HoldsSizes)
        ]
        if list(map(_without_layout, expected)) != [
            _without_layout(value.type) for value in values
        ]:
            raise VerifyException(f"expected values of types {format_list(expected)}")

    def verify_(self) -> None:
        if len(self.yields()) != len(self.regions):
            raise VerifyException("each region must end in ctrl.yield")
        for terminator in self.yields():
            self.verify_passing(terminator.operands, terminator.sizes.data)


def _without_layout(type: object) -> object:
    return (type.__class__, type.shape, type.dtype) if isinstance(type, ShapedType) else type


@irdl_op_definition
class CallOp(ControlOp):
    """Has a library compute vectors on the host, and binds a symbol to the length of each.

        %y = ctrl.call [v0] = "full_match" ["a+"] (%ends, %text) : !sym.tensor<[v0], bool>

    `runtime/libraries/` has the functions. The strings in brackets are their settings.
    """

    name = "ctrl.call"
    inputs = var_operand_def()
    function = prop_def(StringAttr)
    settings = prop_def(ArrayAttr[StringAttr])

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        function: str,
        settings: Sequence[str],
        inputs: Sequence[SSAValue],
        types: Sequence[Attribute],
    ) -> Self:
        properties = {
            "binds": _names(names),
            "function": StringAttr(function),
            "settings": _names(settings),
        }
        return cls.create(operands=inputs, properties=properties, result_types=types)

    def print_syntax(self, printer: Printer) -> None:
        settings = format_list(quote(setting.data) for setting in self.settings)
        symbols = format_list(self.symbols_after())
        print_parts(printer, f" {symbols} = {quote(self.function.data)} {settings} ")
        print_values(printer, self.operands)
        print_parts(printer, " : ", ", ".join(map(str, self.result_types)))

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        names = parse_list(parser, parser.parse_identifier)
        parser.parse_punctuation("=")
        function = parser.parse_str_literal()
        settings = parse_list(parser, parser.parse_str_literal)
        return cls.of(names, function, settings, parse_values(parser), cls.parse_types(parser))

    def verify_(self) -> None:
        function = verified_function(self.function.data)
        for what, values, wanted in (
            ("operands", self.operands, function.operands),
            ("results", self.results, function.results),
        ):
            types = [value.type for value in values]
            if [type.dtype for type in types if isinstance(type, ShapedType)] != list(wanted):
                raise VerifyException(f"its {what} must have the elements {format_list(wanted)}")
        shapes = [type.shape for type in self.result_types if isinstance(type, ShapedType)]
        if shapes != [(symbol(name),) for name in self.symbols_after()]:
            raise VerifyException("each result is a vector, whose length is a symbol in brackets")


def verified_function(name: str) -> Function:
    if name not in FUNCTIONS:
        raise VerifyException(f"there is no function {name!r}; there are {', '.join(FUNCTIONS)}")
    return FUNCTIONS[name]


@irdl_op_definition
class IfOp(ControlOp):
    """Runs its first region unless a size is 0, and else its second.

    It binds the symbols in brackets to the sizes that the region yields.
    """

    name = "ctrl.if"
    condition = prop_def(SizesAttr)

    @classmethod
    def of(
        cls,
        condition: Size,
        names: Sequence[str],
        types: Sequence[Attribute],
        regions: Sequence[Region],
    ) -> Self:
        properties = {"condition": SizesAttr((condition,)), "binds": _names(names)}
        return cls.create(properties=properties, result_types=types, regions=regions)

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, f" {self.condition.data[0]} {format_list(self.symbols_after())}")
        self.print_types(printer)
        print_parts(printer, self.regions[0], " else ", self.regions[1])

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        condition = parse_size(parser)
        names = parse_list(parser, parser.parse_identifier)
        types = cls.parse_types(parser)
        then = parse_body(parser)
        parser.parse_keyword("else")
        return cls.of(condition, names, types, [then, parse_body(parser)])


@irdl_op_definition
class LoopOp(ControlOp):
    """Runs its region at most `count` times, and passes values and sizes from one run to the next.

    The symbols in brackets keep their last values after it.
    """

    name = "ctrl.loop"
    initial = var_operand_def()
    index = prop_def(StringAttr)
    count = prop_def(SizesAttr)
    starts = prop_def(SizesAttr)

    @classmethod
    def of(
        cls,
        index: str,
        count: Size,
        sizes: Sequence[tuple[str, Size]],
        initial: Sequence[SSAValue],
        body: Region,
    ) -> Self:
        properties = {
            "index": StringAttr(index),
            "count": SizesAttr((count,)),
            "binds": _names([name for name, _ in sizes]),
            "starts": SizesAttr(tuple(start for _, start in sizes)),
        }
        types = body.block.arg_types
        return cls.create(
            operands=initial, properties=properties, result_types=types, regions=[body]
        )

    @property
    def body(self) -> Block:
        return self.regions[0].block

    def symbols_inside(self) -> Sequence[str]:
        return [self.index.data, *self.symbols_after()]

    def print_syntax(self, printer: Printer) -> None:
        sizes = zip(self.symbols_after(), self.starts.data, strict=True)
        starts = format_list(f"{name} = {start}" for name, start in sizes)
        print_parts(printer, f" {self.index.data} < {self.count.data[0]} {starts} ")
        print_carried(printer, self.body.args, self.operands)
        self.print_types(printer)
        print_parts(printer, self.regions[0])

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        def start() -> tuple[str, Size]:
            name = parser.parse_identifier()
            parser.parse_punctuation("=")
            return name, parse_size(parser)

        index = parser.parse_identifier()
        parser.parse_punctuation("<")
        count = parse_size(parser)
        sizes = parse_list(parser, start)
        pairs = parse_carried(parser)
        types = cls.parse_types(parser)
        if len(types) != len(pairs):
            parser.raise_error("expected a type for each carried value")
        arguments = [name.resolve(type) for (name, _), type in zip(pairs, types, strict=True)]
        initial = [value for _, value in pairs]
        return cls.of(index, count, sizes, initial, parse_body(parser, arguments))

    def verify_(self) -> None:
        super().verify_()
        self.verify_passing(self.operands, self.starts.data)


@irdl_op_definition
class RepeatOp(ControlOp):
    """Layers that differ only in their weights and in some inputs. It is unrolled before it runs.

        %y, %p0, %p1 = ctrl.repeat 2 (%x = %first) each (%past = [%a, %b]) : ...
            nodes [["layer0/add", "layer1/add"]] {
          %w = sym.constant [stored "layer0.w", stored "layer1.w"] : ...
          ctrl.yield(%next, %present) []
        }

    The first values that the region yields pass on to the next layer, and the last layer's are
    results. Every other value gives a result for each layer. The region holds the first layer's
    nodes, and `nodes` lists each of those with its like in the other layers.
    """

    name = "ctrl.repeat"
    inputs = var_operand_def()
    times = prop_def(IntegerAttr)
    passes_on = prop_def(IntegerAttr)
    nodes = prop_def(ArrayAttr[ArrayAttr[StringAttr]])

    @classmethod
    def of(
        cls,
        count: int,
        initial: Sequence[SSAValue],
        each: Sequence[Sequence[SSAValue]],
        nodes: Iterable[Sequence[str]],
        body: Block,
    ) -> Self:
        """The body ends in its `ctrl.yield`."""
        assert body.last_op is not None
        yielded = body.last_op.operand_types
        of_each = (type for type in yielded[len(initial) :] for _ in range(count))
        properties = {
            "binds": _names([]),
            "times": IntegerAttr(count, builtin.i64),
            "passes_on": IntegerAttr(len(initial), builtin.i64),
            "nodes": ArrayAttr(map(_names, nodes)),
        }
        return cls.create(
            operands=[*initial, *chain.from_iterable(each)],
            properties=properties,
            result_types=[*yielded[: len(initial)], *of_each],
            regions=[Region(body)],
        )

    @property
    def body(self) -> Block:
        return self.regions[0].block

    @property
    def count(self) -> int:
        return self.times.value.data

    @property
    def passed(self) -> int:
        """How many values pass from layer to layer."""
        return self.passes_on.value.data

    @property
    def node_names(self) -> list[list[str]]:
        return [[name.data for name in like] for like in self.nodes]

    def inputs_of_each(self) -> list[Sequence[SSAValue]]:
        """For each argument that is not passed on, its value in each layer."""
        return self._by_layer(self.operands)

    def results_of_each(self) -> list[Sequence[SSAValue]]:
        """For each yielded value that is not passed on, its result in each layer."""
        return self._by_layer(self.results)

    def _by_layer(self, values: Sequence[SSAValue]) -> list[Sequence[SSAValue]]:
        starts = range(self.passed, len(values), self.count)
        return [values[start : start + self.count] for start in starts]

    def print_syntax(self, printer: Printer) -> None:
        def print_each(pair: tuple[SSAValue, Sequence[SSAValue]]) -> None:
            print_parts(printer, pair[0], " = ")
            with printer.in_square_brackets():
                printer.print_list(pair[1], printer.print_ssa_value)

        arguments = self.body.args
        print_parts(printer, f" {self.count} ")
        print_carried(printer, arguments[: self.passed], self.operands[: self.passed])
        print_parts(printer, " each ")
        with printer.in_parens():
            each = zip(arguments[self.passed :], self.inputs_of_each(), strict=True)
            printer.print_list(each, print_each)
        self.print_types(printer)
        names = format_list(format_list(map(quote, like)) for like in self.node_names)
        print_parts(printer, f"nodes {names} ", self.regions[0])

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        def parse_each() -> tuple[Parser.UnresolvedArgument, Sequence[SSAValue]]:
            argument = parser.parse_argument(expect_type=False)
            parser.parse_punctuation("=")
            values = parse_list(parser, lambda: parse_value(parser))
            if not values or len(values) != count:
                parser.raise_error(f"expected a value for each of the {count} layers")
            return argument, values

        count = parser.parse_integer(allow_boolean=False, allow_negative=False)
        passed = parse_carried(parser)
        parser.parse_keyword("each")
        each = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_each)
        types = cls.parse_types(parser)
        parser.parse_keyword("nodes")
        nodes = parse_list(parser, lambda: parse_list(parser, parser.parse_str_literal))
        arguments = [name.resolve(value.type) for name, value in passed]
        arguments += [name.resolve(values[0].type) for name, values in each]
        properties = {
            "binds": _names([]),
            "times": IntegerAttr(count, builtin.i64),
            "passes_on": IntegerAttr(len(passed), builtin.i64),
            "nodes": ArrayAttr(map(_names, nodes)),
        }
        operands = [value for _, value in passed] + [v for _, values in each for v in values]
        regions = [parse_body(parser, arguments)]
        return cls.create(
            operands=operands, properties=properties, result_types=types, regions=regions
        )

    def verify_(self) -> None:
        if not 0 < self.count <= MAX_REPEATS:
            raise VerifyException(f"it must have from 1 to {MAX_REPEATS} layers")
        if not self.yields() or self.binds.data or self.yields()[0].sizes.data:
            raise VerifyException("its region ends in ctrl.yield, without sizes")
        if any(len(like) != self.count for like in self.nodes):
            raise VerifyException(
                f"each list of nodes needs a name for each of {self.count} layers"
            )
        taken = self.body.arg_types
        given = self.yields()[0].operand_types
        if not 0 <= self.passed <= len(taken) or taken[: self.passed] != given[: self.passed]:
            raise VerifyException("what a layer passes on must have the types that it takes")
        sides = ("operands", self.operand_types, taken), ("results", self.result_types, given)
        for side, types, of_layer in sides:
            of_each = (type for type in of_layer[self.passed :] for _ in range(self.count))
            expected = [*of_layer[: self.passed], *of_each]
            if list(types) != expected:
                raise VerifyException(f"expected {side} of types {format_list(expected)}")


def host_ops(block: Block) -> Iterator[Operation]:
    """The ops of a host function in order, with those inside control flow."""
    for op in block.ops:
        yield op
        if isinstance(op, ControlOp):
            for region in op.regions:
                yield from host_ops(region.block)


def host_blocks(block: Block) -> list[Block]:
    controls = (op for op in host_ops(block) if isinstance(op, ControlOp))
    return [block, *(region.block for op in controls for region in op.regions)]


Ctrl = Dialect("ctrl", [BindOp, LetOp, DrawOp, CallOp, YieldOp, IfOp, LoopOp, RepeatOp], [])
