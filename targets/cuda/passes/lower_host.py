"""`lower-host` for a GPU: it first refuses code on the host that would touch the GPU's memory.

Needs what `place-kernels` leaves.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from ....dialects.flow import BindOp
from ....dialects.kern import LaunchOp, buffer_type
from ....dialects.locations import OpError
from ....dialects.module import MAIN, find_function, kernels
from ....lowering.kernels_to_loops.host import LowerHost
from ....passes.base import Machine


@dataclass(frozen=True)
class LowerPlacedHost(LowerHost):
    """Lower host functions to size arithmetic and calls of the runtime."""

    def run(self, module: ModuleOp, target: Machine) -> None:
        main = find_function(module, MAIN)
        on_host = {kernel.sym_name for kernel in kernels(module) if not kernel.on_device}
        for op in main.walk() if main else ():
            if isinstance(op, BindOp) or (isinstance(op, LaunchOp) and op.kernel in on_host):
                if not all(buffer_type(buffer).data.on_host for buffer in op.operands):
                    reason = "the host cannot reach the GPU's memory; run place-kernels first"
                    raise OpError(op, reason)
        super().run(module, target)
