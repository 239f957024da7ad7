"""Reading and printing IR as text."""

from __future__ import annotations

from collections.abc import Callable
from io import StringIO
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import DiagnosticException, ParseError, VerifyException

from ..errors import ModelError
from .ctrl import host_ops
from .lin.ops import ScheduledOp
from .lin.schedules import ScheduleAttr
from .locations import OpError, locate, nodes_of
from .migration import Migration
from .module import functions, nodes_behind
from .syntax import OpWithSyntax, quote
from .verifier import verify_module

T = TypeVar("T")

_OPS_THAT_ARE_READ = (
    "; Stepwell reads the ops in docs/dialects.md, such as onnx.MatMul and lin.generic, "
    "and in kernels those of arith, math, scf, vector and memref; --plugin adds a dialect"
)


class SourceError(ModelError):
    """A fault at a known place in an IR file."""

    def __init__(self, message: str, reason: str = "", line: int = 0) -> None:
        super().__init__(message)
        self.reason = reason
        self.line = line


class Source:
    """IR text, which remembers where each op came from so that errors can point there."""

    def __init__(self, text: str, name: str = "<text>", first_line: int = 1) -> None:
        self.text = text
        self.name = name
        self.first_line = first_line
        self.positions: dict[Operation, int] = {}

    def parse(self, context: Context) -> ModuleOp:
        """Parse, migrate and verify. The context knows the dialects."""

        def schedule_named(name: str) -> type[ScheduleAttr]:
            kind = context.get_attr(name)
            assert issubclass(kind, ScheduleAttr)
            return kind

        def read(parser: Parser) -> ModuleOp:
            module = parser.parse_module()
            migration.finish(module, self.positions, schedule_named)
            return module

        migration = Migration(self.text)
        try:
            module = self.read(context, read, migration.text)
            verify_module(module)
        except OpError as error:
            raise self.explain(error) from None
        return module

    def read(self, context: Context, parse: Callable[[Parser], T], text: str | None = None) -> T:
        """Run a parser on this text, or on one with all things in the same places."""
        parser = None
        try:
            parser = _Parser(context, self.text if text is None else text, self)
            return parse(parser)
        except ParseError as error:
            raise self.error_at(error.span.start, error.msg) from None
        except (VerifyException, DiagnosticException, ValueError, OverflowError) as error:
            raise self.error_at(parser.pos if parser else 0, str(error)) from None
        except RecursionError:
            raise self.error_at(parser.pos if parser else 0, "nested too deeply") from None

    def explain(self, error: OpError) -> ModelError:
        """Add the place of the faulty op, or else of the op of this text that has its nodes."""
        position = self.positions.get(error.op)
        if position is None:
            position = self._position_of_nodes(next(iter(nodes_behind(error.op)), []))
        return error if position is None else self.error_at(position, str(error))

    def _position_of_nodes(self, nodes: list[str]) -> int | None:
        """Of several ops, one with a schedule is the likeliest to be at fault."""
        ops = [op for op in self.positions if nodes and nodes_of(op) == nodes]
        ops.sort(key=lambda op: not (isinstance(op, ScheduledOp) and op.schedule))
        return self.positions[ops[0]] if ops else None

    def name_nests(self, module: ModuleOp) -> None:
        """Give the generics and routines that are of no node their line for a name.

        Passes replace those ops, and keep only their nodes. Errors and profiles then have a place.
        """
        for op in (op for function in functions(module) for op in host_ops(function.body.block)):
            if isinstance(op, ScheduledOp) and not nodes_of(op) and op in self.positions:
                line = self.first_line + self.text.count("\n", 0, self.positions[op])
                op.location = locate([f"{self.name}:{line}"])

    def error_at(self, position: int, reason: str) -> SourceError:
        start = self.text.rfind("\n", 0, position) + 1
        line = self.first_line + self.text.count("\n", 0, start)
        column = position - start
        shown_from = max(column - 100, 0)
        excerpt = self.text[start + shown_from : position + 100].partition("\n")[0]
        pointer = " " * (column - shown_from) + "^"
        message = f"{self.name}:{line}:{column + 1}: {reason}\n{excerpt}\n{pointer}"
        return SourceError(message, reason, line)


class _Parser(Parser):
    def __init__(self, context: Context, text: str, source: Source) -> None:
        super().__init__(context, text, source.name)
        self._positions = source.positions

    def parse_operation(self) -> Operation:
        position = self.pos
        try:
            op = super().parse_operation()
        except ParseError as error:
            if error.msg.endswith(" is not registered") and error.msg.startswith("Operation"):
                error.msg += _OPS_THAT_ARE_READ
            raise
        self._positions[op] = position
        return op

    def parse_optional_str_literal(self) -> str | None:
        """xDSL takes a literal with both an escape and a character beyond ASCII for bytes."""
        text = super().parse_optional_str_literal()
        if text is None and (data := self.parse_optional_bytes_literal()) is not None:
            return data.decode(errors="replace")
        return text


class _Printer(Printer):
    """Prints the locations that are known, since they are part of the state."""

    def __init__(self, stream: StringIO, generic: bool) -> None:
        super().__init__(stream)
        self._all_generic = generic

    def print_op(self, op: Operation) -> None:
        self.print_generic_format = self._all_generic or _syntax_may_drop_attributes(op)
        super().print_op(op)
        if not isinstance(op.location, UnknownLoc):
            self.print_string(" ")
            self.print_attribute(op.location)

    def print_string_literal(self, string: str) -> None:
        self.print_string(quote(string))


def _syntax_may_drop_attributes(op: Operation) -> bool:
    """Printers that xDSL's ops or a plugin's have by hand often leave them out."""
    if not op.attributes or isinstance(op, OpWithSyntax | ModuleOp | FuncOp):
        return False
    return getattr(op, "assembly_format", None) is None


def print_ir(op: Operation, generic: bool = False) -> str:
    """With `generic`, in the form that any MLIR tool can parse without knowing the ops."""
    stream = StringIO()
    _Printer(stream, generic).print_op(op)
    return stream.getvalue() + "\n"
