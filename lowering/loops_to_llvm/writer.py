"""Writes the text of one LLVM function: names, types, blocks and declarations."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import count
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects.locations import OpError
from ...errors import ModelError
from ...processors import Processor

Emitter = Callable[[Any, Any], "str | None"]

_FLOATS = {"f16": "half", "f32": "float", "f64": "double"}


class Emitters(dict[str, Emitter]):
    """For each op's name, a function that writes its code and returns the name of its result."""

    def emits(self, *names: str) -> Callable[[Emitter], Emitter]:
        def register(emitter: Emitter) -> Emitter:
            self.update(dict.fromkeys(names, emitter))
            return emitter

        return register


# Those that all targets have. A target adds its own intrinsics.
SHARED_EMITTERS = Emitters()
emits = SHARED_EMITTERS.emits


@cache
def llvm_type(type: Attribute) -> str:
    if isinstance(type, builtin.VectorType):
        return f"<{type.get_shape()[0]} x {llvm_type(type.element_type)}>"
    if isinstance(type, builtin.MemRefType):
        return "ptr"
    if isinstance(type, builtin.IndexType):
        return "i64"
    if isinstance(type, builtin.IntegerType):
        return f"i{type.bitwidth}"
    if str(type) not in _FLOATS:
        raise ModelError(f"{type} has no LLVM type; run kernels-to-loops first")
    return _FLOATS[str(type)]


@cache
def suffix(type: Attribute) -> str:
    """A type as the names of intrinsics spell it."""
    if isinstance(type, builtin.VectorType):
        return f"v{type.get_shape()[0]}{suffix(type.element_type)}"
    return "i64" if isinstance(type, builtin.IndexType) else str(type)


def literal(value: float) -> str:
    return str(value) if isinstance(value, int) else f"0x{struct.pack('>d', value).hex()}"


def global_name(name: str) -> str:
    return f'@"{escape(name)}"'


def escape(text: str) -> str:
    plain = frozenset(range(0x20, 0x7F)) - set(b'"\\')
    return "".join(
        chr(byte) if byte in plain else f"\\{byte:02X}" for byte in text.encode(errors="replace")
    )


class Writer:
    def __init__(self, name: str, processor: Processor, intrinsics: Mapping[str, Emitter]) -> None:
        self.name = name
        self.processor = processor
        self._emitters = {**SHARED_EMITTERS, **intrinsics}
        self.names: dict[SSAValue, str] = {}
        self.lines: list[str] = []
        self.allocas: list[str] = []
        self.globals: dict[str, str] = {}
        self.block = "entry"
        self._numbers = count()

    def ops(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if op.name not in self._emitters:
                raise OpError(op, f"cannot translate '{op.name}' for {self.processor.cpu}")
            if (result := self._emitters[op.name](self, op)) is not None:
                self.names[op.results[0]] = result

    def __getitem__(self, value: SSAValue) -> str:
        return self.names[value]

    def typed(self, *values: SSAValue) -> str:
        return ", ".join(f"{llvm_type(value.type)} {self.names[value]}" for value in values)

    def fresh(self, prefix: str = "%v") -> str:
        return f"{prefix}{next(self._numbers)}"

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def let(self, instruction: str) -> str:
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"  {name} = {instruction}")
        return name

    def start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    def call(self, result: str, callee: str, *arguments: tuple[str, str], flags: str = "") -> str:
        """Call a function, and declare it. Each argument is a type and a value."""
        types = ", ".join(type.partition(" align")[0] for type, _ in arguments)
        self.globals[callee] = f"declare {result} @{callee}({types})"
        text = f"call {flags}{result} @{callee}({', '.join(map(' '.join, arguments))})"
        if result != "void":
            return self.let(text)
        self.do(text)
        return ""

    def argument(self, value: SSAValue) -> tuple[str, str]:
        return llvm_type(value.type), self.names[value]

    def string(self, text: str) -> str:
        name = global_name(self.fresh(f"{self.name}.text"))
        length = len(text.encode(errors="replace")) + 1
        self.globals[name] = f'{name} = private constant [{length} x i8] c"{escape(text)}\\00"'
        return name

    def word(self, array: str, position: int) -> str:
        """The address of an entry in an array of 64-bit words."""
        return self.let(f"getelementptr i64, ptr {array}, i64 {position}")

    def unpack(self, arguments: Sequence[SSAValue]) -> None:
        """Load values from the array `%arguments`."""
        for position, argument in enumerate(arguments):
            word = self.word("%arguments", position)
            self.names[argument] = self.let(f"load {llvm_type(argument.type)}, ptr {word}")

    def definition(self, header: str, attributes: str = "") -> str:
        if self.processor.tune:
            attributes += f'"tune-cpu"="{self.processor.tune}" '
        return "\n".join(
            [f"define {header} {attributes}nounwind {{", "entry:", *self.allocas, *self.lines, "}"]
        )


def result_type(op: Operation) -> str:
    return llvm_type(op.results[0].type)
