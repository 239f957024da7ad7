"""Where a builder puts its ops: the function's block, or a branch or loop body being tried."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import Operation

from ..dialects.sym.size import Size, symbol


class Scope:
    """The ops of one block. Dropping a scope undoes everything that was built in it."""

    def __init__(self) -> None:
        self.ops: list[Operation] = []
        self.visits: list[Any] = []  # what `graph` notes of each node that it has run
        self._merged_into: Scope | None = None

    def add(self, op: Operation) -> Operation:
        if self._merged_into:
            return self._merged_into.add(op)
        self.ops.append(op)
        return op

    def merge_into(self, other: Scope) -> None:
        other.ops += self.ops
        other.visits += self.visits
        self._merged_into = other


class Scopes:
    """The state of a builder. Unless it `emits`, it only works out types and known values."""

    def __init__(self, emits: bool) -> None:
        self.emits = emits
        self.scope = Scope()
        # The node being defined:
        self.subject = ""
        self.location: Any = UnknownLoc()
        self.output_count = 1
        self._symbols = count()

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[Scope]:
        outer, self.scope = self.scope, scope
        try:
            yield scope
        finally:
            self.scope = outer

    def new_symbol(self) -> Size:
        return symbol(f"v{next(self._symbols)}")


def symbol_number(name: str) -> int:
    """How many symbols `new_symbol` made before this one; -1 for the sizes of inputs."""
    return int(name[1:]) if name[0] == "v" and name[1:].isdigit() else -1
