"""`lower-host` for a GPU: it first refuses code on the host that would touch the GPU's memory.

Needs what `place-kernels` leaves.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from ....dialects.ctrl import BindOp
from ....dialects.kern import LaunchOp, buffer_type
from ....dialects.locations import OpError
from ....dialects.module import MAIN, find_function, kernels
from ....lowering.kernels_to_loops.host import LowerHost
from ....passes.base import Machine


@dataclass(frozen=True)
class LowerPlacedHost(LowerHost):
    """Lower host functions to size arithmetic and calls of the runtime."""

    def run(self, module: ModuleOp, target: Machine) -> None:
        if main := find_function(module, MAIN):
            _refuse_unplaced_buffers(main, module)
        super().run(module, target)


def _refuse_unplaced_buffers(main: FuncOp, module: ModuleOp) -> None:
    host_kernels = {kernel.sym_name for kernel in kernels(module) if not kernel.on_device}
    for op in main.walk():
        is_host_launch = isinstance(op, LaunchOp) and op.kernel in host_kernels
        if not is_host_launch and not isinstance(op, BindOp):
            continue
        if not all(buffer_type(buffer).data.on_host for buffer in op.operands):
            raise OpError(op, "the host cannot reach the GPU's memory; run place-kernels first")
