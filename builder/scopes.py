"""Where a builder puts its ops: the function's block, or a branch or loop body being tried."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, TypeVar

from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import Operation

from ..dialects.sym.size import Size, symbol, symbols_of
from ..dtypes import DType

T = TypeVar("T")


class Scope:
    """The ops of one block. Dropping a scope undoes everything that was built in it."""

    def __init__(self) -> None:
        self.ops: list[Operation] = []
        self.evaluations: list[Any] = []  # what the evaluator notes of each node that it has run
        self.names: dict[Size, Size] = {}  # the symbol that stands for each named size
        self.shared: dict[Hashable, Any] = {}  # what `Scopes.shared` has made here
        self._merged_into: Scope | None = None

    def add(self, op: Operation) -> Operation:
        if self._merged_into:
            return self._merged_into.add(op)
        self.ops.append(op)
        return op

    def merge_into(self, other: Scope) -> None:
        other.ops += self.ops
        other.evaluations += self.evaluations
        other.names |= self.names
        other.shared |= self.shared
        self._merged_into = other


class Scopes:
    """The state of a builder. Unless it `emits`, it only works out types and known values."""

    def __init__(self, emits: bool) -> None:
        self.emits = emits
        self._scopes = [Scope()]
        # The node being defined:
        self.node: Operation | None = None
        self.subject = "the model"
        self.location: Any = UnknownLoc()
        self.output_count = 1
        # For nodes that must try their body to find these, so that they try it only once.
        self.output_dtypes: dict[Operation | None, list[DType]] = {}
        self._symbols = count()

    @property
    def scope(self) -> Scope:
        return self._scopes[-1]

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[Scope]:
        self._scopes.append(scope)
        try:
            yield scope
        finally:
            self._scopes.pop()

    def shared(self, make: Callable[..., T], *arguments: Hashable) -> T:
        """`make(self, *arguments)`. All nodes that ask with the same tensors get one result."""
        key = make, *arguments
        for scope in self._scopes:
            if key in scope.shared:
                return scope.shared[key]
        made = self.scope.shared[key] = make(self, *arguments)
        return made

    def new_symbol(self) -> Size:
        return symbol(f"v{next(self._symbols)}")

    def _add(self, op: Operation) -> Operation:
        op.location = self.location
        return self.scope.add(op)


def symbol_number(name: str) -> int:
    """How many symbols `new_symbol` made before this one; -1 for the sizes of inputs."""
    return int(name[1:]) if name[0] == "v" and name[1:].isdigit() else -1


def is_lasting(size: Size) -> bool:
    """Whether it mentions only the sizes of inputs, and so may outlive any branch or loop."""
    return all(symbol_number(name) < 0 for name in symbols_of(size))
