"""Emitters for what only a CPU has: dot products, the C library, scratch memory and polls."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from xdsl.dialects.builtin import f32
from xdsl.ir import Operation, SSAValue

from ...dialects.loop import MixedDotOp, PairDotOp, element_of, lanes_of
from ...lowering.loops_to_llvm.writer import Emitters, Writer, llvm_type, result_type
from ...runtime.abi import (
    ARRIVALS_OFFSET,
    CALL_OFFSET,
    CHECKPOINT_OFFSET,
    FUEL_OFFSET,
    SCRATCH_HEADER,
)
from ...runtime.layout import Call

INTRINSICS = Emitters()

LIBM = (
    *("exp", "expm1", "log", "log1p", "erf", "powf"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "tanh", "asinh", "acosh", "atanh"),
)
_RARELY = '!prof !{!"branch_weights", i32 1, i32 100000}'
_VNNI = ["avx512vnni", "avxvnni"]
# By the op and the lanes of its result: the features that imply the instruction, and its name.
_DOT_INSTRUCTIONS = {
    ("loop.dot", 4): (["sse3"], "llvm.x86.sse2.pmadd.wd"),
    ("loop.dot", 8): (["avx2"], "llvm.x86.avx2.pmadd.wd"),
    ("loop.dot", 16): (["avx512bw"], "llvm.x86.avx512.pmaddw.d.512"),
    ("loop.pair_dot", 8): (["ssse3"], "llvm.x86.ssse3.pmadd.ub.sw.128"),
    ("loop.pair_dot", 16): (["avx2"], "llvm.x86.avx2.pmadd.ub.sw"),
    ("loop.pair_dot", 32): (["avx512bw"], "llvm.x86.avx512.pmaddubs.w.512"),
    ("loop.usdot", 4): (_VNNI, "llvm.x86.avx512.vpdpbusd.128"),
    ("loop.usdot", 8): (_VNNI, "llvm.x86.avx512.vpdpbusd.256"),
    ("loop.usdot", 16): (_VNNI[:1], "llvm.x86.avx512.vpdpbusd.512"),
    ("loop.sdot", 4): (["dotprod"], "llvm.aarch64.neon.sdot.v4i32.v16i8"),
}
# By the feature, and by the lanes of the result.
_BFLOAT_DOT_INSTRUCTIONS = {
    "avx512bf16": {lanes: f"llvm.x86.avx512bf16.dpbf16ps.{32 * lanes}" for lanes in (4, 8, 16)},
    "bf16": {4: "llvm.aarch64.neon.bfdot.v4f32.v8bf16"},
}


@INTRINSICS.emits("loop.dot", "loop.pair_dot", "loop.sdot", "loop.usdot")
def dot(w: Writer, op: Operation) -> str:
    """A processor without the instruction runs it too, if only slowly."""
    type = result_type(op)
    lanes = lanes_of(op.results[0].type) or 0
    features, instruction = _DOT_INSTRUCTIONS.get((op.name, lanes), ([], ""))
    if any(map(w.processor.has, features)):
        return w.call(type, instruction, *map(w.argument, op.operands))
    *total, left, right = op.operands
    terms = _products(w, op, [left, right])
    return reduce(lambda a, b: w.let(f"add {type} {a}, {b}"), [*terms, *(w[t] for t in total)])


def _products(w: Writer, op: Operation, factors: Sequence[SSAValue]) -> list[str]:
    """The first product of each lane, then the second, and so on."""
    lanes = lanes_of(op.results[0].type) or 0
    count = lanes_of(factors[0].type) or 0
    wide = f"<{count} x {llvm_type(element_of(op.results[0].type))}>"
    terms = count // lanes
    extension = "zext" if isinstance(op, MixedDotOp | PairDotOp) else "sext"
    left = w.let(f"{extension} {w.typed(factors[0])} to {wide}")
    right = w.let(f"sext {w.typed(factors[1])} to {wide}")
    products = w.let(f"mul {wide} {left}, {right}")
    return _each_term(w, products, wide, lanes, terms)


def _each_term(w: Writer, products: str, type: str, lanes: int, terms: int) -> list[str]:
    places = (range(first, lanes * terms, terms) for first in range(terms))
    patterns = (", ".join(f"i32 {n}" for n in each) for each in places)
    return [
        w.let(f"shufflevector {type} {products}, {type} poison, <{lanes} x i32> <{pattern}>")
        for pattern in patterns
    ]


@INTRINSICS.emits("loop.bfdot")
def bfloat_dot(w: Writer, op: Operation) -> str:
    """A processor without the instruction runs it too, if only slowly."""
    total, *factors = op.operands
    type = result_type(op)
    lanes = lanes_of(total.type) or 0
    narrow, wide = f"<{2 * lanes} x bfloat>", f"<{2 * lanes} x float>"
    numbers = [w.let(f"bitcast {w.typed(factor)} to {narrow}") for factor in factors]
    for feature, instructions in _BFLOAT_DOT_INSTRUCTIONS.items():
        if w.processor.has(feature) and lanes in instructions:
            arguments = [w.argument(total), *((narrow, each) for each in numbers)]
            return w.call(type, instructions[lanes], *arguments)
    left, right = (w.let(f"fpext {narrow} {each} to {wide}") for each in numbers)
    products = w.let(f"fmul {wide} {left}, {right}")
    terms = [w[total], *_each_term(w, products, wide, lanes, 2)]
    return reduce(lambda a, b: w.let(f"fadd {type} {a}, {b}"), terms)


@INTRINSICS.emits(*(f"math.{name}" for name in LIBM))
def library_call(w: Writer, op: Operation) -> str:
    """Calls the C library, once for each lane."""
    type = op.results[0].type
    name = op.name.removeprefix("math.").replace("powf", "pow")
    if element_of(type) == f32:
        name += "f"
    scalar = llvm_type(element_of(type))
    lanes = lanes_of(type)
    if lanes is None:
        return w.call(scalar, name, *map(w.argument, op.operands))
    result = "poison"
    for lane in range(lanes):
        values = [
            w.let(f"extractelement {w.typed(operand)}, i64 {lane}") for operand in op.operands
        ]
        value = w.call(scalar, name, *((scalar, value) for value in values))
        result = w.let(f"insertelement {llvm_type(type)} {result}, {scalar} {value}, i64 {lane}")
    return result


@INTRINSICS.emits("loop.scratch")
def scratch(w: Writer, op: Operation) -> str:
    return w.let(f"getelementptr i8, ptr %scratch, {w.typed(*op.operands)}")


@INTRINSICS.emits("loop.common")
def common(w: Writer, op: Operation) -> str:
    return w.let(f"getelementptr i8, ptr {_callers_scratch(w)}, {w.typed(*op.operands)}")


@INTRINSICS.emits("loop.arrive")
def arrive(w: Writer, op: Operation) -> str:
    arrivals = w.let(f"getelementptr i8, ptr {_callers_scratch(w)}, i64 {ARRIVALS_OFFSET}")
    return w.let(f"atomicrmw add ptr {arrivals}, i64 1 acq_rel")


def _callers_scratch(w: Writer) -> str:
    def field(record: str, offset: int) -> str:
        address = w.let(f"getelementptr i8, ptr {record}, i64 {offset}")
        return w.let(f"load ptr, ptr {address}")

    header = field(field("%scratch", CALL_OFFSET), Call.scratch.offset)
    return w.let(f"getelementptr i8, ptr {header}, i64 {SCRATCH_HEADER}")


@INTRINSICS.emits("loop.count")
def count(w: Writer, op: Operation) -> None:
    w.do("atomicrmw add ptr %counter, i64 1 monotonic")


@INTRINSICS.emits("loop.poll")
def poll(w: Writer, op: Operation) -> None:
    """The call is marked as rare, so that registers are saved only on the way to it."""
    ask = w.fresh("ask")
    stop = w.fresh("stop")
    go_on = w.fresh("go_on")
    fuel = w.let(f"getelementptr i8, ptr %scratch, i64 {FUEL_OFFSET}")
    before = w.let(f"load i64, ptr {fuel}")
    left = w.let(f"sub i64 {before}, {w[op.operands[0]]}")
    w.do(f"store i64 {left}, ptr {fuel}")
    is_empty = w.let(f"icmp slt i64 {left}, 0")
    w.do(f"br i1 {is_empty}, label %{ask}, label %{go_on}, {_RARELY}")
    w.start(ask)
    field = w.let(f"getelementptr i8, ptr %scratch, i64 {CHECKPOINT_OFFSET}")
    checkpoint = w.let(f"load ptr, ptr {field}")
    answer = w.let(f"call i64 {checkpoint}(ptr %scratch)")
    must_stop = w.let(f"icmp ne i64 {answer}, 0")
    w.do(f"br i1 {must_stop}, label %{stop}, label %{go_on}, {_RARELY}")
    w.start(stop)
    w.do("ret i64 0")
    w.start(go_on)
