"""Which processors each function and kernel of a module is translated for."""

from __future__ import annotations

from typing import Any

from xdsl.ir import Operation

from ..dialects.kern import KernelOp
from ..targets.base import Target


def hosts_of(target: Target[Any]) -> list[Target[Any]]:
    """The first is this machine's kind, where there are several."""
    return [target.host.on(processor) for processor in target.host_processors()]


def is_on_device(op: Operation) -> bool:
    return isinstance(op, KernelOp) and bool(op.on_device)
