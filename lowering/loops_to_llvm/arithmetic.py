"""Emitters for `arith`, `math`, and their lanewise twins in `loop`."""

from __future__ import annotations

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, IntegerType, f32, i32
from xdsl.dialects.math import RoundEvenOp
from xdsl.ir import Operation

from ...dialects.locations import OpError
from ...dialects.loop import PREDICATES, element_of, lanes_of
from .writer import Writer, emits, literal, llvm_type, result_type, suffix

INSTRUCTIONS = {
    **{name: name[:3] for name in ("addi", "subi", "muli", "andi", "xori", "shli")},
    **{f"{name}f": f"f{name}" for name in ("add", "sub", "mul", "div")},
    **{f"{name}{sign}i": f"{sign}{name}" for name in ("div", "rem") for sign in "su"},
    "ori": "or",
    "shrsi": "ashr",
    "shrui": "lshr",
}
CASTS = {
    **{name: name for name in ("sitofp", "uitofp", "fptosi", "fptoui", "bitcast")},
    "extsi": "sext",
    "extui": "zext",
    "trunci": "trunc",
    "extf": "fpext",
    "truncf": "fptrunc",
}
INTRINSICS = {
    **{f"arith.{name}{sign}i": f"{sign}{name}" for name in ("min", "max") for sign in "su"},
    **{
        f"math.{name}": name
        for name in ("sqrt", "floor", "ceil", "trunc", "roundeven", "copysign", "exp2")
    },
    "arith.maximumf": "maximum",
    "arith.minimumf": "minimum",
    "math.absf": "fabs",
    "math.fma": "fmuladd",
}
REDUCTIONS = {
    **{f"{name}{sign}i": f"{sign}{name}" for name in ("min", "max") for sign in "su"},
    "maximumf": "fmaximum",
    "minimumf": "fminimum",
}


def _short_name(op: Operation) -> str:
    return op.name.partition(".")[2]


def _in_both_dialects(*names: str) -> list[str]:
    return [f"{dialect}.{name}" for name in names for dialect in ("arith", "loop")]


@emits("arith.constant")
def constant(w: Writer, op: arith.ConstantOp) -> str:
    if not isinstance(op.value, IntegerAttr | FloatAttr):
        raise OpError(op, "only scalar constants can be translated; use vector.broadcast")
    return literal(op.value.value.data)


@emits(*(f"arith.{name}" for name in INSTRUCTIONS))
def binary(w: Writer, op: Operation) -> str:
    return w.let(f"{INSTRUCTIONS[_short_name(op)]} {w.typed(op.operands[0])}, {w[op.operands[1]]}")


@emits("arith.floordivsi")
def floor_divide(w: Writer, op: Operation) -> str:
    type, (left, right) = result_type(op), (w[operand] for operand in op.operands)
    bits = type.replace(llvm_type(element_of(op.results[0].type)), "i1")
    rest = w.let(f"srem {type} {left}, {right}")
    inexact = w.let(f"icmp ne {type} {rest}, zeroinitializer")
    opposite = w.let(f"icmp slt {type} {w.let(f'xor {type} {rest}, {right}')}, zeroinitializer")
    lower = w.let(f"zext {bits} {w.let(f'and {bits} {inexact}, {opposite}')} to {type}")
    return w.let(f"sub {type} {w.let(f'sdiv {type} {left}, {right}')}, {lower}")


@emits("lin.remf")
def float_remainder(w: Writer, op: Operation) -> str:
    return w.let(f"frem {w.typed(op.operands[0])}, {w[op.operands[1]]}")


@emits("arith.negf")
def negate(w: Writer, op: Operation) -> str:
    return w.let(f"fneg {w.typed(*op.operands)}")


@emits(*_in_both_dialects("cmpf", "cmpi"))
def compare(w: Writer, op: Operation) -> str:
    name, number = _short_name(op), op.properties["predicate"]
    assert isinstance(number, IntegerAttr)
    relation = PREDICATES[name][number.value.data]
    return w.let(f"{name[-1]}cmp {relation} {w.typed(op.operands[0])}, {w[op.operands[1]]}")


@emits(*_in_both_dialects("select"))
def select(w: Writer, op: Operation) -> str:
    return w.let(f"select {w.typed(*op.operands)}")


@emits(*_in_both_dialects(*CASTS))
def cast(w: Writer, op: Operation) -> str:
    """A float that is out of range gives some integer, where LLVM would make it poison."""
    name, type, source = CASTS[_short_name(op)], result_type(op), op.operands[0].owner
    if name == "fptosi" and isinstance(source, RoundEvenOp) and _rounds_as_it_converts(w, op):
        intrinsic = f"llvm.lrint.{suffix(op.results[0].type)}.{suffix(source.operand.type)}"
        return w.call(type, intrinsic, w.argument(source.operand))
    value = w.let(f"{name} {w.typed(*op.operands)} to {type}")
    return w.let(f"freeze {type} {value}") if name in ("fptosi", "fptoui") else value


def _rounds_as_it_converts(w: Writer, op: Operation) -> bool:
    """LLVM finds the one instruction by itself on other processors."""
    types = tuple(element_of(value.type) for value in (*op.operands, *op.results))
    return w.processor.has("sse3") and types == (f32, i32)


@emits(*_in_both_dialects("index_cast"))
def index_cast(w: Writer, op: Operation) -> str:
    source, type = op.operands[0], result_type(op)
    if llvm_type(source.type) == type:
        return w[source]
    widens = isinstance(element_of(source.type), IntegerType)
    return w.let(f"{'sext' if widens else 'trunc'} {w.typed(source)} to {type}")


@emits(*INTRINSICS)
def intrinsic(w: Writer, op: Operation) -> str:
    """ONNX leaves the order of -0 and 0 open, which makes maximum and minimum cheaper."""
    name = f"llvm.{INTRINSICS[op.name]}.{suffix(op.results[0].type)}"
    flags = "nsz " if op.name.endswith("imumf") else ""
    return w.call(result_type(op), name, *map(w.argument, op.operands), flags=flags)


@emits("math.absi")
def absolute(w: Writer, op: Operation) -> str:
    name = f"llvm.abs.{suffix(op.results[0].type)}"
    return w.call(result_type(op), name, w.argument(op.operands[0]), ("i1", "false"))


@emits("vector.broadcast")
def broadcast(w: Writer, op: vector.BroadcastOp) -> str:
    if not w[op.source].startswith("%"):
        return f"splat ({w.typed(op.source)})"
    return splat(w, w.typed(op.source), result_type(op))


def splat(w: Writer, scalar: str, type: str) -> str:
    first = w.let(f"insertelement {type} poison, {scalar}, i64 0")
    pattern = f"{type.partition(' x ')[0]} x i32> zeroinitializer"
    return w.let(f"shufflevector {type} {first}, {type} poison, {pattern}")


@emits("vector.extract")
def extract(w: Writer, op: vector.ExtractOp) -> str:
    return w.let(f"extractelement {w.typed(op.vector)}, i64 {_fixed_lane(op)}")


@emits("vector.insert")
def insert(w: Writer, op: vector.InsertOp) -> str:
    return w.let(f"insertelement {w.typed(op.dest, op.source)}, i64 {_fixed_lane(op)}")


def _fixed_lane(op: vector.ExtractOp | vector.InsertOp) -> int:
    if op.dynamic_position or len(position := op.static_position.get_values()) != 1:
        raise OpError(op, "only one fixed lane can be translated")
    return position[0]


@emits("vector.shuffle")
def shuffle(w: Writer, op: vector.ShuffleOp) -> str:
    lanes = [f"i32 {lane}" for lane in op.mask.get_values()]
    pattern = f"<{len(lanes)} x i32> <{', '.join(lanes)}>"
    return w.let(f"shufflevector {w.typed(*op.operands)}, {pattern}")


@emits("loop.step")
def step(w: Writer, op: Operation) -> str:
    return _lane_numbers(op, "i64")


def _lane_numbers(op: Operation, type: str) -> str:
    return f"<{', '.join(f'{type} {lane}' for lane in range(lanes_of(op.results[0].type) or 0))}>"


@emits("vector.create_mask")
def create_mask(w: Writer, op: Operation) -> str:
    lanes = lanes_of(op.results[0].type) or 0
    count = w.call("i64", "llvm.smax.i64", w.argument(op.operands[0]), ("i64", "0"))
    count = w.call("i64", "llvm.smin.i64", ("i64", count), ("i64", str(lanes)))
    counts = splat(w, f"i32 {w.let(f'trunc i64 {count} to i32')}", f"<{lanes} x i32>")
    return w.let(f"icmp sgt <{lanes} x i32> {counts}, {_lane_numbers(op, 'i32')}")


@emits("vector.reduction")
def reduction(w: Writer, op: vector.ReductionOp) -> str:
    if op.acc is not None:
        raise OpError(op, "a vector.reduction with an accumulator cannot be translated")
    kind, type, flags = op.kind.data.value, result_type(op), ""
    name, arguments = REDUCTIONS.get(kind, kind), [w.argument(op.vector)]
    if not isinstance(op.dest.type, IntegerType):
        flags = "reassoc nsz "
        if kind in ("add", "mul"):
            name, arguments = f"f{kind}", [(type, literal(float(kind == "mul"))), *arguments]
    return w.call(
        type, f"llvm.vector.reduce.{name}.{suffix(op.vector.type)}", *arguments, flags=flags
    )
