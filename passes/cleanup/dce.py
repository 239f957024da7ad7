"""Removes the ops whose results, and whose symbols, nothing uses.

Needs nothing. Leaves every write, launch, draw and check, and every op that holds a check.

    %a = lin.generic ... { ... lin.yield %v }
    ctrl.bind [v0] = %count                       ->    ctrl.bind [v0] = %count
    %b = lin.generic [i0 < v0] ...                      %b = lin.generic [i0 < v0] ...
    func.return %b                                      func.return %b
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ...dialects.rewriting import remove_dead_ops
from ..base import Machine, Pass
from .effects import is_needless_if_unused


@dataclass(frozen=True)
class EliminateDeadCode(Pass):
    """Remove the ops that nothing uses, and keep all checks."""

    name = "dce"

    def run(self, module: ModuleOp, target: Machine) -> None:
        remove_dead_ops(module.body.block, is_needless_if_unused)
