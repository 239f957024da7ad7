"""Emitters for the dot products of `loop`. Any processor runs them, if only slowly."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from xdsl.ir import Operation, SSAValue

from ...dialects.loop import lanes_of
from .writer import Writer, emits, result_type

_VNNI = ["avx512vnni", "avxvnni"]
# By the op and the lanes of its result: the features that imply the instruction, and its name.
INSTRUCTIONS = {
    ("loop.dot", 4): (["sse3"], "llvm.x86.sse2.pmadd.wd"),
    ("loop.dot", 8): (["avx2"], "llvm.x86.avx2.pmadd.wd"),
    ("loop.dot", 16): (["avx512bw"], "llvm.x86.avx512.pmaddw.d.512"),
    ("loop.usdot", 4): (_VNNI, "llvm.x86.avx512.vpdpbusd.128"),
    ("loop.usdot", 8): (_VNNI, "llvm.x86.avx512.vpdpbusd.256"),
    ("loop.usdot", 16): (_VNNI[:1], "llvm.x86.avx512.vpdpbusd.512"),
    ("loop.sdot", 4): (["dotprod"], "llvm.aarch64.neon.sdot.v4i32.v16i8"),
}


@emits("loop.dot", "loop.sdot", "loop.usdot")
def dot(w: Writer, op: Operation) -> str:
    type, lanes = result_type(op), lanes_of(op.results[0].type) or 0
    features, instruction = INSTRUCTIONS.get((op.name, lanes), ([], ""))
    if any(map(w.target.has, features)):
        return w.call(type, instruction, *map(w.argument, op.operands))
    *total, left, right = op.operands
    terms = _products(w, [left, right], lanes, "zext" if op.name == "loop.usdot" else "sext")
    return reduce(lambda a, b: w.let(f"add {type} {a}, {b}"), [*terms, *(w[t] for t in total)])


def _products(w: Writer, factors: Sequence[SSAValue], lanes: int, extension: str) -> list[str]:
    """The first product of each lane, then the second, and so on."""
    count = lanes_of(factors[0].type) or 0
    wide, terms = f"<{count} x i32>", count // lanes
    left = w.let(f"{extension} {w.typed(factors[0])} to {wide}")
    products = w.let(f"mul {wide} {left}, {w.let(f'sext {w.typed(factors[1])} to {wide}')}")
    patterns = (", ".join(f"i32 {n}" for n in range(first, count, terms)) for first in range(terms))
    return [
        w.let(f"shufflevector {wide} {products}, {wide} poison, <{lanes} x i32> <{pattern}>")
        for pattern in patterns
    ]
