"""The paths through a block on which its values have different ranks.

A path forks at an If whose branches differ in rank, and at a node that reads a tensor of open rank.
The nodes that follow are run on both sides, so that each sees plain tensors, until

- a node does not fit one side, which then becomes a check that it is not taken,
- the values that are still needed have the same shapes on both sides, or
- there are too many paths. Values whose ranks still differ are then joined into an `OpenRank`.

So each node is built a bounded number of times, however many forks there are.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from ..builder.builder import Builder
from ..builder.control import Branch
from ..builder.scopes import Scope
from ..builder.tensor import StructureError, Tensor
from ..dialects.onnx.ops import NodeOp
from ..dialects.sym.ops import escape_message
from ..dialects.sym.size import Size, minimum
from ..errors import ModelError
from .faults import NeedsValuesError

# With this many paths, they are joined before a node that may multiply them.
FEW_PATHS = 4
# The same for paths that know different constants, such as shapes, which a join would forget.
MANY_PATHS = 32
# What follows a node that has no definition.
UNKNOWN: Any = object()

Values = ChainMap[SSAValue, Any]


@dataclass
class Evaluation:
    """One run of a node's definition, with the checks that it made."""

    node: NodeOp
    outputs: Sequence[Any]
    ops: Sequence[Operation]


@dataclass
class Path:
    """Where ops are built, and the values so far. While it has a fork, its sides go on for it."""

    scope: Scope
    values: Values
    fork: Fork | None = None

    def side(self, scope: Scope, new_values: Mapping[SSAValue, Any]) -> Path:
        return Path(scope, self.values.new_child(dict(new_values)))

    def ends(self) -> Iterator[Path]:
        """The paths without a fork that this one has become."""
        if self.fork is None:
            yield self
        else:
            for side in self.fork.sides:
                yield from side.ends()


@dataclass
class Fork:
    """The first side is taken unless `condition` is 0. `live` has the values to be joined."""

    node: NodeOp
    condition: Size
    sides: tuple[Path, Path]
    live: dict[SSAValue, None] = field(default_factory=dict)


class Paths:
    """One run of a block. `defining` makes a node the subject of checks and errors."""

    def __init__(
        self,
        b: Builder,
        block: Block,
        values: Values,
        defining: Callable[[NodeOp, Values], AbstractContextManager[None]],
    ) -> None:
        self._b = b
        self._block = block
        self._defining = defining
        self.root = Path(b.scope, values)

    @property
    def count(self) -> int:
        return sum(1 for _ in self.root.ends())

    def advance(self, node: NodeOp, run: Callable[[Path], None]) -> None:
        """Call `run` on every path. It gives values to the node's results, or else forks."""
        self._advance(self.root, node, run)

    def join(self) -> None:
        self._join(self.root)

    def limit(self, copies: int) -> None:
        """Join the paths if they are too many. The whole block is being built `copies` times."""
        if self.root.fork is None:
            return
        ends = list(self.root.ends())
        versions = ([path.values[value] for path in ends] for value in self.root.fork.live)
        most = MANY_PATHS if any(map(_are_different_constants, versions)) else FEW_PATHS
        if len(ends) * copies >= most:
            self.join()

    def _advance(self, path: Path, node: NodeOp, run: Callable[[Path], None]) -> None:
        with self._b.inside(path.scope):
            if path.fork is None:
                run(path)
            if path.fork is None:
                return
            fork = path.fork
            first_fault = self._advance_side(fork.sides[0], node, run)
            second_fault = self._advance_side(fork.sides[1], node, run)
            if first_fault and second_fault:
                raise first_fault
            if fault := first_fault or second_fault:
                self._drop_side(path, node, fault, survivor=1 if first_fault else 0)
                return
            self._update_live(fork, node)
            if _sides_agree(fork):
                self._join(path)

    def _advance_side(
        self, side: Path, node: NodeOp, run: Callable[[Path], None]
    ) -> ModelError | None:
        if any(result in side.values for result in node.results):  # a branch of this very node
            return None
        return fault_of(lambda: self._advance(side, node, run))

    def _drop_side(self, path: Path, node: NodeOp, fault: ModelError, survivor: int) -> None:
        fork = path.fork
        assert fork is not None
        with self._defining(fork.node, path.values):
            require_side(self._b, fork.condition, survivor == 0, fault)
        kept = fork.sides[survivor]
        kept.scope.merge_into(path.scope)
        path.values.update(kept.values.maps[0])
        path.fork = kept.fork
        # The dropped side's evaluations stay, so that its nodes are not folded to what they give
        # on the kept side. That would hide the fault.
        path.scope.evaluations += [
            *fork.sides[1 - survivor].scope.evaluations,
            Evaluation(node, (), ()),
        ]

    def _update_live(self, fork: Fork, node: NodeOp) -> None:
        fork.live.update(dict.fromkeys(node.results))
        for value in (*node.results, *_operands_within(node)):
            if self._last_users.get(value, node) is node:
                fork.live.pop(value, None)

    def _join(self, path: Path) -> None:
        b = self._b
        fork = path.fork
        if fork is None:
            return
        with b.inside(path.scope), self._defining(fork.node, path.values):
            for side in fork.sides:
                self._join(side)
            passed: list[SSAValue] = []
            for value in fork.live:
                first, second = (side.values[value] for side in fork.sides)
                if first is UNKNOWN or second is UNKNOWN:
                    path.values[value] = UNKNOWN
                elif _are_alike(first, second) and first.known is not None:
                    path.values[value] = b.constant(first.known, first.dtype, first.shape)
                else:
                    passed.append(value)
            branches = [Branch(side.scope, [side.values[v] for v in passed]) for side in fork.sides]
            path.values.update(zip(passed, b.join(fork.condition, *branches), strict=True))
            path.fork = None

    @cached_property
    def _last_users(self) -> dict[SSAValue, Operation]:
        return {value: op for op in self._block.ops for value in _operands_within(op)}


def fault_of(action: Callable[[], object]) -> ModelError | None:
    """The error that shows that a side can never run correctly. Others are raised."""
    try:
        action()
    except (NeedsValuesError, StructureError):
        raise
    except ModelError as error:
        return error
    return None


def require_side(b: Builder, condition: Size, first: bool, fault: ModelError) -> None:
    """Check that a run takes the first side, or the second, as the other has this fault."""
    reason = escape_message(" ".join(str(fault).split()))
    message = f"these inputs take a branch that cannot run: {reason}"
    b.require_equal(minimum(condition, 1), int(first), message)


def _operands_within(op: Operation) -> Iterator[SSAValue]:
    return (operand for inner in op.walk() for operand in inner.operands)


def _sides_agree(fork: Fork) -> bool:
    """Whether a join would forget nothing."""
    first, second = fork.sides
    if first.fork or second.fork:
        return False
    return all(_are_alike(first.values[v], second.values[v]) for v in reversed(fork.live))


def _are_alike(first: Any, second: Any) -> bool:
    if not isinstance(first, Tensor) or not isinstance(second, Tensor):
        return False
    if first.type != second.type:
        return False
    if first.known is not None:
        return repr(first.known) == repr(second.known)  # by text, which tells -0.0 from 0.0
    return not _is_partly_known(first) and not _is_partly_known(second)


def _are_different_constants(versions: Sequence[Any]) -> bool:
    if not any(map(_is_partly_known, versions)):
        return False
    return not all(_are_alike(versions[0], other) for other in versions[1:])


def _is_partly_known(value: Any) -> bool:
    return isinstance(value, Tensor) and any(element is not None for element in value.folded or ())
