"""Gives each float16 or bfloat16 tensor one value, which no later pass changes.

Needs generics that are not fused yet. A body computes in float32 and a write rounds, so a tensor
would have one value where it is inlined and another where it is stored. This pass leaves each such
tensor either rounded where it is computed, or as a float32 tensor.

A tensor is rounded if that can be told: it is returned, compared, tested or cast, or it has several
readers. What a decision such as a comparison is computed from is rounded too, back to the last sum.
The others stay wide, so that the squares in a spelled-out LayerNorm do not overflow.

    %s = lin.generic : f16 { lin.yield %x * %x }      %s = lin.generic : f32 { lin.yield %x * %x }
    %t = lin.generic : f16 { lin.yield sum(%s) }  ->  %t = lin.generic : f16 {
    ... %t is compared ...                                   lin.yield lin.round sum(%s) to f16 }
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from xdsl.dialects import arith, math
from xdsl.ir import Block, Operation, SSAValue

from ...analysis.generics import (
    constant_number,
    contraction_in,
    enclosing_generic,
    generics,
    is_view,
    reductions,
)
from ...builder.scalars import Scalar, building_before, scalar
from ...dialects.levels import Level
from ...dialects.lin.float_ops import RemainderOp, RoundOp
from ...dialects.lin.ops import GenericOp, ReadOp, ReduceOp
from ...dialects.rewriting import erase, retype
from ...dialects.sym.types import TensorType, shaped_type
from ...dtypes import HALVES, DType, f32
from ...processors import Processor
from ..base import FunctionPass

# Ops whose result jumps at some values of their operand.
_STEPS = math.FloorOp | math.CeilOp | math.TruncOp | math.RoundEvenOp | RemainderOp
# Ops whose result is one of their operands, but for its sign.
_CHOICES = arith.MaximumfOp | arith.MinimumfOp | arith.NegfOp | math.AbsFOp


class Need(IntEnum):
    """What a reader needs of a tensor."""

    ANY = 0
    ROUNDED = 1
    DECISIVE = 2  # rounded, and so are the tensors that it is computed from


@dataclass(frozen=True)
class RoundHalves(FunctionPass):
    """Round each float16 or bfloat16 tensor where it is computed, or make it float32."""

    name = "round-halves"
    level = Level.LINALG

    # Whether products are faster with narrow factors, as on tensor cores.
    narrow_factors: bool = False

    def rewrite(self, block: Block, processor: Processor) -> None:
        needs: dict[GenericOp, Need] = {}
        for generic in reversed(generics(block)):
            if generic.type.dtype in HALVES:
                needs[generic] = _need_of(generic.results[0], needs, self.narrow_factors)
        for generic in generics(block):
            _drop_idle_rounding(generic)
            if generic not in needs or _yields_its_type(generic):
                continue
            if needs[generic] is Need.ANY:
                retype(generic.results[0], TensorType.of(generic.type.shape, f32))
            else:
                _round_result(generic)


def _need_of(tensor: SSAValue, needs: dict[GenericOp, Need], narrow_factors: bool) -> Need:
    readers: dict[GenericOp, Need] = {}
    need = Need.ANY
    for use in tensor.uses:
        read = use.operation
        if not isinstance(read, ReadOp):  # it is returned, joined, or passed into control flow
            need = max(need, Need.ROUNDED)
        elif reader := enclosing_generic(read):
            readers[reader] = _need_of_reader(reader, needs.get(reader, Need.ANY), narrow_factors)
            if any(isinstance(u.operation, arith.CmpfOp | RoundOp) for u in read.result.uses):
                need = max(need, Need.ROUNDED)
        else:  # a routine sorts or selects by it
            need = Need.DECISIVE
    if len(readers) > 1:
        need = max(need, Need.ROUNDED)
    return max([need, *readers.values()])


def _need_of_reader(reader: GenericOp, of_result: Need, narrow_factors: bool) -> Need:
    """`of_result` is what is needed of the reader's result."""
    if not reader.type.dtype.is_float or any(isinstance(op, _STEPS) for op in reader.walk()):
        return Need.DECISIVE
    if is_view(reader):  # which rounding would turn into a kernel
        return of_result
    if of_result is Need.DECISIVE and not any(op.kind.data == "add" for op in reductions(reader)):
        return Need.DECISIVE
    if narrow_factors and contraction_in(reader):
        return Need.ROUNDED
    return Need.ANY


def _yields_its_type(generic: GenericOp) -> bool:
    """Whether the body only chooses among values that its narrow type holds."""
    dtype = generic.type.dtype
    exact: set[SSAValue] = set()
    for op in generic.body.walk(region_first=True):
        if op.results and _is_exact(op, dtype, exact):
            exact.add(op.results[0])
    return generic.yielded in exact


def _is_exact(op: Operation, dtype: DType, exact: set[SSAValue]) -> bool:
    if isinstance(op, RoundOp):
        return op.dtype is dtype
    if isinstance(op, ReadOp):
        return shaped_type(op.source).dtype is dtype and exact.issuperset(op.operands[1:])
    if isinstance(op, ReduceOp):
        return op.kind.data in ("maximumf", "minimumf") and op.yielded in exact
    if isinstance(op, arith.SelectOp):
        return exact.issuperset([op.lhs, op.rhs])
    if isinstance(op, _CHOICES):
        return exact.issuperset(op.operands)
    number = constant_number(op.results[0])
    return number is not None and scalar(number, f32).cast(dtype).known == number


def _drop_idle_rounding(generic: GenericOp) -> None:
    """A Cast rounds what it reads, and is a mere view once that is rounded already."""
    for op in [op for op in generic.walk() if isinstance(op, RoundOp)]:
        read = op.value.owner
        if isinstance(read, ReadOp) and _is_exact(read, op.dtype, set()):
            op.result.replace_all_uses_with(op.value)
            erase(op)


def _round_result(generic: GenericOp) -> None:
    end = generic.body.last_op
    assert end is not None
    with building_before(end):
        end.operands = [Scalar(f32, generic.yielded).cast(generic.type.dtype).value]
