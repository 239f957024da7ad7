"""Emitters for the arithmetic that xDSL's `arith` and `vector` lack, or define otherwise."""

from __future__ import annotations

from xdsl.dialects.builtin import IntegerType, VectorType, i1
from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects.loop import LanewiseOp, element_of, lanes_of
from .writer import MlirWriter, emits

_PLAIN_CASTS = ("sitofp", "uitofp", "extsi", "extui", "trunci", "index_cast")


def _short_name(op: Operation) -> str:
    return op.name.partition(".")[2]


def _shaped_like(type: Attribute, element: Attribute) -> Attribute:
    lanes = lanes_of(type)
    return VectorType(element, [lanes]) if lanes else element


@emits("loop.cmpf", "loop.cmpi")
def compare(w: MlirWriter, op: LanewiseOp) -> str:
    assert op.predicate is not None
    relation = op.predicates()[op.predicate.value.data]
    operands = w.names(op.operands)
    return w.let(f"arith.{_short_name(op)} {relation}, {operands} : {op.operands[0].type}")


@emits("loop.select")
def select(w: MlirWriter, op: LanewiseOp) -> str:
    return w.let(f"arith.select {w.names(op.operands)} : {op.operands[0].type}, {op.result.type}")


@emits(*(f"loop.{name}" for name in _PLAIN_CASTS))
def cast(w: MlirWriter, op: Operation) -> str:
    [source] = op.operands
    return w.let(f"arith.{_short_name(op)} {w[source]} : {source.type} to {op.results[0].type}")


@emits("arith.fptosi", "arith.fptoui", "loop.fptosi", "loop.fptoui")
def float_to_integer(w: MlirWriter, op: Operation) -> str:
    """A float that is out of range gives the least integer, where upstream's op gives poison."""
    [source] = op.operands
    type = op.results[0].type
    element = element_of(type)
    assert isinstance(element, IntegerType)
    is_signed = _short_name(op) == "fptosi"
    least = -(2 ** (element.bitwidth - 1)) if is_signed else 0
    low = w.constant(float(least), source.type)
    high = w.constant(float(least + 2**element.bitwidth), source.type)
    is_above = w.let(f"arith.cmpf ogt, {w[source]}, {low} : {source.type}")
    is_below = w.let(f"arith.cmpf olt, {w[source]}, {high} : {source.type}")
    flags = _shaped_like(type, i1)
    fits = w.let(f"arith.andi {is_above}, {is_below} : {flags}")
    converted = cast(w, op)
    return w.let(f"arith.select {fits}, {converted}, {w.constant(least, type)} : {flags}, {type}")


@emits("lin.remf")
def float_remainder(w: MlirWriter, op: Operation) -> str:
    return w.let(f"arith.remf {w.names(op.operands)} : {op.results[0].type}")


@emits("loop.step")
def step(w: MlirWriter, op: Operation) -> str:
    return w.let(f"vector.step : {op.results[0].type}")


@emits("loop.dot", "loop.pair_dot", "loop.sdot", "loop.usdot")
def dot(w: MlirWriter, op: Operation) -> str:
    """Multiplies widened lanes, and adds the first product of each run, the second, and so on."""
    *totals, left, right = op.operands
    type = op.results[0].type
    count = lanes_of(left.type) or 0
    run = count // (lanes_of(type) or 1)
    wide = VectorType(element_of(type), [count])

    def widen(factor: SSAValue, extension: str) -> str:
        return w.let(f"arith.{extension} {w[factor]} : {factor.type} to {wide}")

    wide_left = widen(left, "extui" if op.name in ("loop.usdot", "loop.pair_dot") else "extsi")
    wide_right = widen(right, "extsi")
    products = w.let(f"arith.muli {wide_left}, {wide_right} : {wide}")
    terms = [w[total] for total in totals]
    for first in range(run):
        lanes = list(range(first, count, run))
        terms.append(w.let(f"vector.shuffle {products}, {products} {lanes} : {wide}, {wide}"))
    result = terms[0]
    for term in terms[1:]:
        result = w.let(f"arith.addi {result}, {term} : {type}")
    return result


@emits("loop.bfdot")
def bfloat_dot(w: MlirWriter, op: Operation) -> str:
    total, *factors = op.operands
    count = lanes_of(factors[0].type) or 0
    narrow, wide = f"vector<{count}xbf16>", f"vector<{count}xf32>"

    def widen(bits: SSAValue) -> str:
        numbers = w.let(f"arith.bitcast {w[bits]} : {bits.type} to {narrow}")
        return w.let(f"arith.extf {numbers} : {narrow} to {wide}")

    products = w.let(f"arith.mulf {', '.join(map(widen, factors))} : {wide}")
    result = w[total]
    for first in range(2):
        lanes = list(range(first, count, 2))
        term = w.let(f"vector.shuffle {products}, {products} {lanes} : {wide}, {wide}")
        result = w.let(f"arith.addf {result}, {term} : {total.type}")
    return result


@emits("loop.poll", "loop.count")
def runtime_service(w: MlirWriter, op: Operation) -> None:
    """These serve Stepwell's runtime, and no result depends on them."""
