"""Notes on what was not optimised, and why. They never affect the code."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from xdsl.ir import Operation

from ..analysis.declined import Declined
from ..dialects.locations import describe_nodes
from ..dialects.module import nodes_behind


@dataclass(frozen=True)
class Remark:
    """`related` are other nodes that the outcome speaks of, such as a reader that stays apart."""

    nodes: tuple[str, ...]
    outcome: str
    reason: str
    related: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{describe_nodes(self.nodes)}: {self.outcome}: {self.reason}"


_collected: ContextVar[dict[Operation, list[Remark]] | None] = ContextVar("remarks", default=None)


@contextmanager
def collecting_remarks() -> Iterator[list[Remark]]:
    """The list is filled when the block ends, since a later pass may withdraw a remark."""
    by_op: dict[Operation, list[Remark]] = {}
    remarks: list[Remark] = []
    token = _collected.set(by_op)
    try:
        yield remarks
    finally:
        _collected.reset(token)
        remarks.extend(dict.fromkeys(one for of_op in by_op.values() for one in of_op))


def wants_remarks() -> bool:
    """Whether anyone collects them. A pass asks before it does work that only a remark needs."""
    return _collected.get() is not None


def remark(op: Operation, outcome: str, declined: Declined, related: Sequence[str] = ()) -> None:
    """Note an outcome, such as "not fused", for the nodes of an op."""
    by_op = _collected.get()
    if by_op is None:
        return
    remarks = by_op.setdefault(op, [])
    for nodes in nodes_behind(op):
        remarks.append(Remark(tuple(nodes), outcome, declined.reason, tuple(related)))


def withdraw_remarks(op: Operation) -> None:
    """Forget what was said of an op, once it has been optimised after all."""
    by_op = _collected.get()
    if by_op is not None:
        by_op.pop(op, None)


def remarks_on_kernel(nodes: Collection[str], remarks: Iterable[Remark]) -> list[str]:
    """The lines to show beside the kernel of these nodes. Only those of others name their nodes."""
    lines: list[str] = []
    for one in remarks:
        # The first nodes of an op may be views, which are part of each kernel that reads them.
        if one.nodes and one.nodes[-1] in nodes:
            lines.append(f"{one.outcome}: {one.reason}")
        elif any(node in nodes for node in one.related):
            lines.append(str(one))
    return list(dict.fromkeys(lines))
