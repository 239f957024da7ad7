"""Writes ops as upstream MLIR's text. Those of xDSL's upstream dialects print themselves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import StringIO
from typing import Any

from xdsl.dialects.builtin import VectorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.printer import Printer

from ...dialects import UPSTREAM_DIALECTS
from ...dialects.locations import OpError
from ...processors import Processor

# Writes what stands for an op, and returns the name of its result if it has one.
Emitter = Callable[["MlirWriter", Any], "str | None"]
EMITTERS: dict[str, Emitter] = {}


def emits(*names: str) -> Callable[[Emitter], Emitter]:
    def register(emitter: Emitter) -> Emitter:
        EMITTERS.update(dict.fromkeys(names, emitter))
        return emitter

    return register


class MlirWriter(Printer):
    """Writes one function."""

    def __init__(self, processor: Processor, shared_bytes: int = 0) -> None:
        self._text = StringIO()
        super().__init__(self._text)
        self.processor = processor
        # The memory behind each buffer that may be indexed before its start, and that start.
        self.origins: dict[SSAValue, tuple[str, str]] = {}
        self.shared_bytes = shared_bytes
        # A value that is called like one of the arguments that we add gets a suffix.
        self.ssa_names.update(scratch=1, status=1)

    def text(self) -> str:
        lines = self._text.getvalue().splitlines()
        return "\n".join(line for line in lines if line.strip())

    def __getitem__(self, value: SSAValue) -> str:
        """The name of a value that is written already."""
        return f"%{self._ssa_values[value]}"

    def define(self, value: SSAValue, name: str) -> None:
        self._ssa_values[value] = name.removeprefix("%")

    def names(self, values: Iterable[SSAValue]) -> str:
        return ", ".join(self[value] for value in values)

    def fresh(self) -> str:
        return f"%{self._get_new_valid_name_id()}"

    def do(self, text: str) -> None:
        """Write an op on a line of its own."""
        self._print_new_line()
        self.print_string(text)

    def let(self, text: str) -> str:
        """Write an op that has one result. Returns its name."""
        name = self.fresh()
        self.do(f"{name} = {text}")
        return name

    def constant(self, value: float, type: Attribute | str = "index") -> str:
        """For a vector type, the same value in every lane."""
        literal = f"{value:.17e}" if isinstance(value, float) else str(value)
        if isinstance(type, VectorType):
            literal = f"dense<{literal}>"
        return self.let(f"arith.constant {literal} : {type}")

    @contextmanager
    def body(self) -> Iterator[None]:
        """Write a region's braces."""
        self.print_string(" {")
        with self.indented():
            yield
        self.do("}")

    def ops(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            self._print_new_line()
            self.print_op(op)

    def print_op(self, op: Operation) -> None:
        if emitter := EMITTERS.get(op.name):
            result = emitter(self, op)
            if result is not None:
                self.define(op.results[0], result)
        elif op.dialect_name() in UPSTREAM_DIALECTS:
            super().print_op(op)
        else:
            raise OpError(op, f"'{op.name}' has no form in upstream MLIR; translate it --to llvm")
