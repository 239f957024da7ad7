"""Notes on what was not optimised, and why. They never affect the code."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from xdsl.ir import Operation

from ..analysis.declined import Declined
from ..dialects.locations import describe_nodes
from ..dialects.module import nodes_behind


@dataclass(frozen=True)
class Remark:
    nodes: tuple[str, ...]
    outcome: str
    reason: str

    def __str__(self) -> str:
        return f"{describe_nodes(self.nodes)}: {self.outcome}: {self.reason}"


_collected: ContextVar[list[Remark] | None] = ContextVar("remarks", default=None)


@contextmanager
def collecting_remarks() -> Iterator[list[Remark]]:
    remarks: list[Remark] = []
    token = _collected.set(remarks)
    try:
        yield remarks
    finally:
        _collected.reset(token)
        remarks[:] = dict.fromkeys(remarks)


def remark(op: Operation, outcome: str, declined: Declined) -> None:
    """Note an outcome, such as "not fused", for the nodes of an op."""
    remarks = _collected.get()
    if remarks is not None:
        remarks += [Remark(tuple(nodes), outcome, declined.reason) for nodes in nodes_behind(op)]
