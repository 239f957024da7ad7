"""Moves the checks on sizes as far up as their block and the binders allow, and drops repeats.

Needs nothing. Leaves every check ahead of the kernels and allocations that rely on it.

    %y = lin.generic ...                        sym.check n <= 512 else "first"
    sym.check n <= 512 else "first"       ->    %y = lin.generic ...
    sym.check n <= 512 else "second"
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Block, Operation

from ...dialects.attributes import inherit_attributes
from ...dialects.ctrl import host_blocks
from ...dialects.rewriting import erase, insert_after, insert_before
from ...dialects.sym.ops import BindsSymbols, CheckOp
from ...dialects.sym.size import Size
from ...processors import Processor
from ..base import FunctionPass


@dataclass(frozen=True)
class HoistChecks(FunctionPass):
    """Move checks on sizes to the front, and drop repeated ones."""

    name = "hoist-checks"

    def rewrite(self, block: Block, processor: Processor) -> None:
        for inner in host_blocks(block):
            self._hoist(inner)

    def _hoist(self, block: Block) -> None:
        seen: dict[tuple[str, Size], CheckOp] = {}
        barrier: Operation | None = None  # the last op that later checks must stay behind
        for op in list(block.ops):
            if isinstance(op, BindsSymbols) and op.symbols_after():
                barrier = op
            elif isinstance(op, CheckOp):
                left, right = op.sides.data
                first = seen.setdefault((op.relation.data, right - left), op)
                if first is not op:
                    inherit_attributes(first, op)
                    erase(op)
                    continue
                op.detach()
                if barrier is None:
                    assert block.first_op is not None
                    insert_before(block.first_op, op)
                else:
                    insert_after(barrier, op)
                barrier = op
