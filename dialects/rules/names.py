"""Passes make up names, such as `i0` for a loop and `n0` for a size. None may clash with those."""

from __future__ import annotations

import re
from collections.abc import Iterable

from xdsl.ir import Operation

from ..lin.ops import IndexOp, LoopNestOp
from ..locations import invalid

# `d0` is an axis in a buffer's address, and `s0` an index in the loops of a task.
_NOT_FOR_SIZES = re.compile(r"[dijks]\d+[io]*|_.*")
_NOT_FOR_LOOPS = re.compile(r"[dns]\d+|_.*")


def verify_names(op: Operation, bound: Iterable[str]) -> None:
    """`bound` has the symbols that the op binds."""
    is_loop = isinstance(op, LoopNestOp | IndexOp)
    for name in bound:
        if is_loop and _NOT_FOR_LOOPS.fullmatch(name):
            raise invalid(op, f"a loop cannot be named '{name}'; take a name such as i0 or row")
        if not is_loop and _NOT_FOR_SIZES.fullmatch(name):
            raise invalid(op, f"a size cannot be named '{name}'; take a name such as n or batch")
