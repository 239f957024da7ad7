"""Has LLVM generate the module's code, and throws that away.

Needs the loops level, and leaves it as it is. With it, `opt` reproduces a failure of the emitter
or of LLVM like that of any other pass.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ..dialects.module import target_of
from ..lowering.llvm.module import emit_llvm
from ..passes.base import Pass
from ..target import hosts_of
from .llvm import generate


@dataclass(frozen=True)
class GenerateCode(Pass):
    """Check that LLVM accepts the IR."""

    name = "generate-code"

    def run(self, module: ModuleOp) -> None:
        target = target_of(module)
        for op in module.ops:
            for machine in [target] if getattr(op, "gpu", None) else hosts_of(target):
                generate(emit_llvm([op], machine), machine)
