"""Ops, types and attributes, with their text and their verifiers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xdsl.ir import Dialect


def _lazily(*paths: str) -> dict[str, Callable[[], Dialect]]:
    return {path.partition(":")[2].lower(): partial(resolve_name, path) for path in paths}


# A dialect loads when the text first mentions it: importing onnx takes longer than most passes.
UPSTREAM_DIALECTS = _lazily(
    "xdsl.dialects.builtin:Builtin",
    "xdsl.dialects.func:Func",
    "xdsl.dialects.arith:Arith",
    "xdsl.dialects.math:Math",
    "xdsl.dialects.scf:Scf",
    "xdsl.dialects.memref:MemRef",
    "xdsl.dialects.vector:Vector",
)
OWN_DIALECTS = _lazily(
    f"{__name__}.sym.ops:Sym",
    f"{__name__}.onnx.ops:Onnx",
    f"{__name__}.lin:Lin",
    f"{__name__}.ctrl:Ctrl",
    f"{__name__}.kern:Kern",
    f"{__name__}.loop:Loop",
    f"{__name__}.simt:Simt",
    f"{__name__}.host:Host",
)
