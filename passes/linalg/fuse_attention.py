"""Fuses a product, a softmax and a second product, so that the scores are never stored.

Needs fused generics without layouts. Whatever was fused into the first product, such as a scale or
a mask, stays with the score. The softmax may give zeros where a whole row is masked.

    %s = lin.generic [i0 < n, i1 < m] { lin.yield sum(%q[i0, k] * %k[i1, k]) + %mask[i1] }
    %p = lin.generic [i0 < n, i1 < m] { lin.yield exp(%s[i0, i1] - peak) * (1 / total) }
    %y = lin.generic [i0 < n, i1 < 64] { lin.yield sum(%p[i0, k] * %v[k, i1]) }

    %y = lin.generic [i0 < n, i1 < 64] {
      %sum, %total = lin.attend [k0 < m] { lin.weigh %v[k0, i1] by sum(...) + %mask[k0] }
      lin.yield %sum * (1 / %total)
    }
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr
from xdsl.dialects.math import ExpOp
from xdsl.ir import Block, Operation, SSAValue

from ...analysis.generics import constant_number, contraction_in, factors, generics
from ...analysis.products import Attention, count_of, split_nest
from ...builder.body import loops_over
from ...builder.functions import Functions as f
from ...builder.scalars import Scalar, building_before
from ...dialects.attributes import inherit_attributes
from ...dialects.levels import Level
from ...dialects.lin.attention import AttendOp, WeighOp
from ...dialects.lin.float_ops import RoundOp
from ...dialects.lin.ops import GenericOp, ReadOp, ReduceOp
from ...dialects.locations import locate, nodes_of
from ...dialects.rewriting import clone, erase, insert_before, remove_dead_ops, substitution
from ...dialects.sym.size import Size, estimate, substitute, symbol, symbol_name, symbols_of
from ...dialects.sym.types import SizesAttr, TensorType, scalar_type
from ...dtypes import f32
from ...processors import Processor
from ..base import FunctionPass
from .fuse import inline
from .fusion_rules import Site

Finish = Callable[[Scalar, Scalar], Scalar]


@dataclass(frozen=True)
class FuseAttention(FunctionPass):
    """Fuse each softmax with the products before and after it."""

    name = "fuse-attention"
    level = Level.LINALG
    optional = True

    # What the target's schedule for attention can take, and where it pays.
    max_head_size: int = 128
    min_queries: int = 1

    def rewrite(self, block: Block, processor: Processor) -> None:
        for generic in generics(block):
            reduce = contraction_in(generic)
            pair = factors(reduce) if reduce and len(reduce.loops) == 1 else None
            for side, factor in enumerate(pair or ()):
                softmax = reduce and _softmax_read_by(factor, reduce, generic)
                if softmax and _fuse(generic, side, softmax, self):
                    break
        remove_dead_ops(block)


@dataclass(frozen=True)
class _Softmax:
    """`scores[at]` is what the second product's factor is the softmax of."""

    generic: GenericOp
    scores: GenericOp
    at: tuple[Size, ...]
    finish: Finish


def _fuse(generic: GenericOp, side: int, softmax: _Softmax, limits: FuseAttention) -> bool:
    """Tries it on a copy, which takes the generic's place if the schedules can handle it."""
    fused = insert_before(generic, clone(generic, {}, substitution({})))
    assert isinstance(fused, GenericOp)
    reduce = contraction_in(fused)
    pair = reduce and factors(reduce)
    assert reduce and pair
    weight, value = pair[side].owner, pair[1 - side]
    assert isinstance(weight, ReadOp)
    weight.operands = softmax.scores.results
    weight.properties["at"] = SizesAttr(softmax.at)
    body = reduce.region.detach_block(0)
    assert body.last_op is not None
    erase(body.last_op)
    body.add_op(WeighOp.create(operands=[value, weight.result]))
    attend = AttendOp.of(reduce.loops, body)
    inherit_attributes(attend, reduce)
    insert_before(reduce, attend)
    with building_before(reduce):
        result = softmax.finish(Scalar(f32, attend.sum), Scalar(f32, attend.total))
        reduce.result.replace_all_uses_with(result.value)
    erase(reduce)
    remove_dead_ops(fused.body)
    inline(softmax.scores, Site(fused, softmax.at, [weight]))
    if not _suits_the_schedules(Attention.of(fused, attend, split_nest(fused)), limits):
        erase(fused)
        return False
    parts = softmax.scores, softmax.generic, generic
    fused.location = locate([name for part in parts for name in nodes_of(part)])
    inherit_attributes(fused, *parts)
    fused.results[0].name_hint = generic.results[0].name_hint
    generic.results[0].replace_all_uses_with(fused.results[0])
    _put_summed_axes_last(fused)
    return True


def _put_summed_axes_last(generic: GenericOp) -> None:
    """Store the heads side by side, if all that follows is a product which sums over them."""
    use = generic.results[0].get_unique_use()
    read = use and use.operation
    if not isinstance(read, ReadOp) or not isinstance(reduce := read.parent_op(), ReduceOp):
        return
    summed = [not symbols_of(index).isdisjoint(reduce.symbols_inside()) for index in read.indices]
    order = sorted(range(len(summed)), key=summed.__getitem__)
    loops = loops_over([generic.type.shape[axis] for axis in order])
    names = {generic.loops[axis][0]: symbol(f"i{new}") for new, axis in enumerate(order)}
    body, values = Block(), dict[SSAValue, SSAValue]()
    body.add_ops(clone(op, values, substitution(names)) for op in generic.body.ops)
    type = TensorType.of([extent for _, extent in loops], generic.type.dtype)
    moved = insert_before(generic, GenericOp.of(loops, body, type))
    moved.location, moved.results[0].name_hint = generic.location, generic.results[0].name_hint
    inherit_attributes(moved, generic)
    read.operands[0] = moved.results[0]
    read.properties["at"] = SizesAttr(tuple(read.indices[axis] for axis in order))


def _suits_the_schedules(attention: Attention | None, limits: FuseAttention) -> bool:
    if attention is None:
        return False
    sizes = (estimate(count_of(loops)) for loops in (attention.features, attention.reduce.loops))
    enough = estimate(count_of(attention.queries)) >= limits.min_queries
    return enough and all(1 < size <= limits.max_head_size for size in sizes)


def _softmax_read_by(factor: SSAValue, reduce: ReduceOp, user: GenericOp) -> _Softmax | None:
    """The softmax along the reduction's loop that `factor` is an element of, if none else is."""
    read = factor.owner
    if not isinstance(read, ReadOp) or read.padding is not None or not factor.has_one_use():
        return None
    softmax, [(position, extent)] = read.source.owner, reduce.loops
    if not isinstance(softmax, GenericOp) or not read.source.has_one_use():
        return None
    along = [axis for axis, index in enumerate(read.indices) if position in symbols_of(index)]
    if len(along) != 1 or symbol_name(read.indices[along[0]]) != position:
        return None
    if softmax.loops[along[0]][1] != extent or not (match := _match(softmax, along[0])):
        return None
    score, finish = match
    scores = score.source.owner
    if not isinstance(scores, GenericOp) or not contraction_in(scores):
        return None
    if scores.parent is not softmax.parent or softmax.parent is not user.parent:
        return None
    if not all(softmax.is_ancestor(use.operation) for use in score.source.uses):
        return None
    indices = dict(zip(softmax.symbols_inside(), read.indices, strict=True))
    return _Softmax(softmax, scores, tuple(substitute(i, indices) for i in score.indices), finish)


def _match(softmax: GenericOp, axis: int) -> tuple[ReadOp, Finish] | None:
    """The read of the score, and how the result follows from the sum and the total."""
    name, extent = softmax.loops[axis]
    value, finish = _unrounded(softmax.yielded, softmax), _divide
    if (kept := _replaced_by_zero(value, "une")) is not None and kept[0] is kept[1]:
        value, finish = _unrounded(kept[1], softmax), _divide_or_zero
    if not (weight := _operands(value, arith.MulfOp)) or value.type != scalar_type(f32):
        return None
    inverse = weight[1]
    if (guarded := _replaced_by_zero(inverse, "oeq", 0)) is not None:
        inverse, finish = guarded[1], _divide_unless_empty if finish is _divide else finish
    quotient, own = _operands(inverse, arith.DivfOp), _shifted_score(weight[0])
    if not quotient or not own or constant_number(quotient[0]) != 1:
        return None
    (score, shift), total = own, quotient[1].owner
    safe = _replaced_by_zero(shift, "oeq", -math.inf)
    peak = (safe[1] if safe else shift).owner
    if bool(safe) != bool(guarded) or (guarded and guarded[0] is not quotient[1]):
        return None
    if not isinstance(total, ReduceOp) or not isinstance(peak, ReduceOp):
        return None
    term = _shifted_score(total.yielded)

    def spans_the_row(reduce: ReduceOp, kind: str, read: Operation | Block) -> bool:
        row = {name: symbol(reduce.loops[0][0])}
        return (
            (reduce.kind.data, [size for _, size in reduce.loops]) == (kind, [extent])
            and isinstance(read, ReadOp)
            and list(read.operands) == [score.source]
            and read.indices == tuple(substitute(index, row) for index in score.indices)
        )

    matches = (
        term is not None
        and term[1] is shift
        and (not safe or safe[0] is safe[1])
        and score.padding is None
        and spans_the_row(total, "add", term[0])
        and spans_the_row(peak, "maximumf", peak.yielded.owner)
    )
    return (score, finish) if matches else None


def _unrounded(weight: SSAValue, softmax: GenericOp) -> SSAValue:
    """Only the product reads the weights, so they need not be rounded to its narrow type."""
    op = weight.owner
    return op.value if isinstance(op, RoundOp) and op.dtype is softmax.type.dtype else weight


def _operands(value: SSAValue, kind: type[Operation]) -> list[SSAValue]:
    return list(value.owner.operands) if isinstance(value.owner, kind) else []


def _shifted_score(value: SSAValue) -> tuple[ReadOp, SSAValue] | None:
    """The parts of `exp(read - shift)`."""
    power = _operands(value, ExpOp)
    sides = _operands(power[0], arith.SubfOp) if power else []
    return (sides[0].owner, sides[1]) if sides and isinstance(sides[0].owner, ReadOp) else None


def _replaced_by_zero(
    value: SSAValue, relation: str, number: float | None = None
) -> tuple[SSAValue, SSAValue] | None:
    """`(x, y)` of `0 if x <relation> number else y`. Without a number, `x` is on both sides."""
    choice = _operands(value, arith.SelectOp)
    if not choice or constant_number(choice[1]) != 0:
        return None
    test = choice[0].owner
    if not isinstance(test, arith.CmpfOp) or not isinstance(test.predicate, IntegerAttr):
        return None
    fits = test.lhs is test.rhs if number is None else constant_number(test.rhs) == number
    named = arith.CMPF_COMPARISON_OPERATIONS[test.predicate.value.data] == relation
    return (test.lhs, choice[2]) if fits and named else None


def _divide(sum: Scalar, total: Scalar) -> Scalar:
    return sum * (1 / total)


def _divide_unless_empty(sum: Scalar, total: Scalar) -> Scalar:
    return sum * f.where(f.equal(total, 0), 0, 1 / total)


def _divide_or_zero(sum: Scalar, total: Scalar) -> Scalar:
    """A row of the softmax is either free of NaN or nothing else."""
    return f.where(total > 0, sum * (1 / total), 0)
