"""Has LLVM generate the module's code, and throws that away.

Needs the loops level, and leaves it as it is. With it, `opt` reproduces a failure of the emitter
or of LLVM like that of any other pass.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ..dialects.levels import Level
from ..passes.base import Pass
from ..targets.base import Target
from .llvm import generate
from .machines import hosts_of, is_on_device


@dataclass(frozen=True)
class GenerateCode(Pass):
    """Check that LLVM accepts the IR."""

    name = "generate-code"
    level = Level.LOOPS

    def run(self, module: ModuleOp, target: Target[Any]) -> None:
        for op in module.ops:
            for machine in [target] if is_on_device(op) else hosts_of(target):
                generate(
                    machine.translate(op), machine.processor, as_assembly=machine.emits_assembly
                )
