"""Recognises a softmax in a fused generic, in the forms that exporters write.

    peak = max(%s[row, k])                     with a guard: 0 if that is -infinity
    total = sum(exp(%s[row, k] - peak))
    exp(%s[row, i] - peak) * (1 / total)       with a guard: the inverse is 0 if the total is

Either form may end by replacing NaN with 0. The first may have a sink: one more score, the same for
the whole row, which counts in the peak and in the total.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr
from xdsl.dialects.math import ExpOp
from xdsl.ir import SSAValue

from ...analysis.declined import Declined
from ...analysis.generics import constant_number, contraction_in, ops_behind, reductions
from ...builder.functions import Functions as f
from ...builder.scalars import Scalar
from ...dialects.lin.float_ops import RoundOp
from ...dialects.lin.ops import GenericOp, IndexOp, Loop, ReadOp, ReduceOp
from ...dialects.sym.ops import mentioned_symbols
from ...dialects.sym.size import substitute, symbol
from ...dialects.sym.types import scalar_type
from ...dtypes import f32

# Gives a weighted mean from the weighted sum and the total of the weights.
Finish = Callable[[Scalar, Scalar], Scalar]

_UNKNOWN_FORM = Declined("it is not a plain softmax, or more is done to its result")


@dataclass(frozen=True)
class Softmax:
    """`score` reads the score of the element that the generic yields."""

    score: ReadOp
    finish: Finish
    sink: SSAValue | None


@dataclass(frozen=True)
class _Guard:
    """`0 if <a test of tested> else kept`."""

    tested: SSAValue
    kept: SSAValue


def is_softmax_of_a_product(tensor: SSAValue) -> bool:
    """A rough test: whether it comes from a sum of exponentials, and from a contraction."""
    generic = tensor.owner
    if not isinstance(generic, GenericOp):
        return False
    if not any(isinstance(reduce.yielded.owner, ExpOp) for reduce in reductions(generic)):
        return False
    sources = {read.source.owner for read in generic.reads()}
    return any(isinstance(source, GenericOp) and contraction_in(source) for source in sources)


def match_softmax(generic: GenericOp, axis: int) -> Softmax | Declined:
    """`axis` is the one that the next product sums over."""
    value = _unrounded(generic.yielded, generic)
    nan_guard = _guard(value, "une")
    if nan_guard and nan_guard.tested is nan_guard.kept:
        value = _unrounded(nan_guard.kept, generic)
    if value.type != scalar_type(f32):
        return Declined(f"it computes in {value.type}")
    if not isinstance(value.owner, arith.MulfOp):
        return _UNKNOWN_FORM

    power, inverse = sorted(value.owner.operands, key=lambda x: not isinstance(x.owner, ExpOp))
    shifted = _shifted_score(power)
    if shifted is None:
        return _UNKNOWN_FORM
    score, shift = shifted
    total_guard = _guard(inverse, "oeq", 0)
    peak_guard = _guard(shift, "oeq", -math.inf)
    total = _inverted(total_guard.kept if total_guard else inverse)
    peak = peak_guard.kept if peak_guard else shift
    if total is None or score.padding is not None:
        return _UNKNOWN_FORM
    if total_guard and peak_guard:
        if total_guard.tested is not total or peak_guard.tested is not peak:
            return _UNKNOWN_FORM
    elif total_guard or peak_guard:
        return _UNKNOWN_FORM
    sink = None
    if not total_guard and (sunk := _without_sink(total, peak)):
        total, peak, sink = sunk
        if not _is_one_plain_score(sink, generic, axis, score):
            return Declined("its sink is not one plain value for each row")
    if declined := _why_not_along(generic.loops[axis], score, shift, total, peak):
        return declined

    if nan_guard:
        return Softmax(score, _divide_or_zero, sink)
    return Softmax(score, _divide_unless_empty if total_guard else _divide, sink)


def with_sink(
    sum: Scalar, total: Scalar, peak: Scalar, scale: Scalar, sink: Scalar
) -> tuple[Scalar, Scalar]:
    """The sum and the total of a `lin.attend`, after one more score whose value is zero."""
    greatest = f.maximum(peak, sink)
    shrinking = f.exp(peak - greatest)
    return sum * shrinking, total * shrinking + f.exp(sink - greatest) * scale


def _without_sink(total: SSAValue, peak: SSAValue) -> tuple[SSAValue, SSAValue, SSAValue] | None:
    """`t`, `p` and `sink` of `total = t + exp(sink - peak)` and `peak = max(p, sink)`."""
    if not isinstance(total.owner, arith.AddfOp) or not isinstance(peak.owner, arith.MaximumfOp):
        return None

    def reduction_last(value: SSAValue) -> bool:
        return isinstance(value.owner, ReduceOp)

    sink, peak_of_row = sorted(peak.owner.operands, key=reduction_last)
    weight, total_of_row = sorted(total.owner.operands, key=reduction_last)
    if not isinstance(weight.owner, ExpOp):
        return None
    difference = weight.owner.operands[0].owner
    if not isinstance(difference, arith.SubfOp) or list(difference.operands) != [sink, peak]:
        return None
    return total_of_row, peak_of_row, sink


def _is_one_plain_score(sink: SSAValue, generic: GenericOp, axis: int, score: ReadOp) -> bool:
    """Whether it is the same along the axis, and needs no loop, no index from data and no score."""
    position, _ = generic.loops[axis]
    return not any(
        isinstance(op, ReduceOp | IndexOp)
        or position in mentioned_symbols(op)
        or score.source in op.operands
        for op in ops_behind(sink, generic)
    )


def _why_not_along(
    loop: Loop, score: ReadOp, shift: SSAValue, total: SSAValue, peak: SSAValue
) -> Declined | None:
    """The total and the peak must be those of the scores along this loop."""
    summing = total.owner
    maximising = peak.owner
    if not isinstance(summing, ReduceOp) or not isinstance(maximising, ReduceOp):
        return _UNKNOWN_FORM
    if summing.kind.data != "add" or maximising.kind.data != "maximumf":
        return _UNKNOWN_FORM
    term = _shifted_score(summing.yielded)
    candidate = maximising.yielded.owner
    if term is None or not isinstance(candidate, ReadOp):
        return _UNKNOWN_FORM
    summed_score, summed_shift = term
    if summed_shift is not shift:
        return _UNKNOWN_FORM

    def reads_the_row(reduce: ReduceOp, read: ReadOp) -> bool:
        name, extent = loop
        if [size for _, size in reduce.loops] != [extent] or list(read.operands) != [score.source]:
            return False
        along_the_row = {name: symbol(reduce.loops[0][0])}
        return read.indices == tuple(substitute(index, along_the_row) for index in score.indices)

    if not reads_the_row(summing, summed_score) or not reads_the_row(maximising, candidate):
        return Declined("it runs along another axis than the product after it sums over")
    return None


def _unrounded(weight: SSAValue, softmax: GenericOp) -> SSAValue:
    """Looks through a rounding to the result's type. A product alone cannot tell it from none."""
    op = weight.owner
    return op.value if isinstance(op, RoundOp) and op.dtype is softmax.type.dtype else weight


def _inverted(value: SSAValue) -> SSAValue | None:
    """`x` of `1 / x`."""
    op = value.owner
    return op.rhs if isinstance(op, arith.DivfOp) and constant_number(op.lhs) == 1 else None


def _shifted_score(value: SSAValue) -> tuple[ReadOp, SSAValue] | None:
    """The parts of `exp(read - shift)`."""
    power = value.owner
    if not isinstance(power, ExpOp):
        return None
    difference = power.operands[0].owner
    if not isinstance(difference, arith.SubfOp) or not isinstance(difference.lhs.owner, ReadOp):
        return None
    return difference.lhs.owner, difference.rhs


def _guard(value: SSAValue, relation: str, number: float | None = None) -> _Guard | None:
    """Matches `0 if x <relation> number else y`. Without a number, `x` is on both sides."""
    choice = value.owner
    if not isinstance(choice, arith.SelectOp) or constant_number(choice.lhs) != 0:
        return None
    test = choice.cond.owner
    if not isinstance(test, arith.CmpfOp) or not isinstance(test.predicate, IntegerAttr):
        return None
    if arith.CMPF_COMPARISON_OPERATIONS[test.predicate.value.data] != relation:
        return None
    tested, other = sorted(test.operands, key=lambda side: constant_number(side) is not None)
    fits = tested is other if number is None else constant_number(other) == number
    return _Guard(tested, choice.rhs) if fits else None


def _divide(sum: Scalar, total: Scalar) -> Scalar:
    return sum * (1 / total)


def _divide_unless_empty(sum: Scalar, total: Scalar) -> Scalar:
    return sum * f.where(f.equal(total, 0), 0, 1 / total)


def _divide_or_zero(sum: Scalar, total: Scalar) -> Scalar:
    """Gives 0 in place of NaN. A row of a softmax is either free of NaN or all NaN."""
    return f.where(total > 0, sum * (1 / total), 0)
