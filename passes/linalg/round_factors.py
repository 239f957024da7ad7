"""Stores the float factors of products as bfloat16, where the target's name ends in `+bf16`.

Needs fused generics without layouts, and a processor that multiplies bfloat16. The sums stay
float32. A tensor that only products read is rounded where it is written. Any other is copied, so
its other readers keep all its digits.

    %t = lin.generic ... : !sym.tensor<[n, 64], f32>     %t = ... : !sym.tensor<[n, 64], bf16>
    ... lin.reduce add { %t[i0, k0] * %w[k0, i1] }   ->  %v = ... : !sym.tensor<[64, 8], bf16>
                                                         ... { %t[i0, k0] * %v[k0, i1] }
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Block, SSAValue

from ...analysis.columns import plain_contraction
from ...analysis.declined import Declined
from ...analysis.generics import constant_number, constant_tensors, factors, generics, readers_of
from ...dialects.ctrl import host_ops
from ...dialects.levels import Level
from ...dialects.lin.ops import GenericOp, ReadOp
from ...dialects.rewriting import retype
from ...dialects.sym.types import TensorType, tensor_type
from ...dtypes import bf16, f32
from ...processors import Processor
from ..base import FunctionPass
from ..remarks import remark
from .layouts import has_fixed_layout, insert_copy


@dataclass(frozen=True)
class RoundFactors(FunctionPass):
    """Store the factors of products as bfloat16, if the target asks for that."""

    name = "round-factors"
    level = Level.LINALG

    # Whether only a product with a tile for its schedule is rounded.
    only_tiles: bool = False

    def rewrite(self, block: Block, processor: Processor) -> None:
        if not processor.multiplies_bfloat16:
            return
        constants = constant_tensors(host_ops(block))
        products = (op for op in generics(block) if op.results[0] not in constants)
        reads = {op: self._factors_of(op) for op in products}
        rounding = {op for op in reads if reads[op]}
        narrow: dict[SSAValue, SSAValue] = {}
        for generic in filter(rounding.__contains__, reads):
            for read in reads[generic]:
                tensor = read.source
                if tensor_type(tensor).dtype is bf16:
                    continue
                type = TensorType.of(tensor_type(tensor).shape, bf16)
                if tensor not in constants and _is_only_for(tensor, rounding):
                    retype(tensor, type)
                    continue
                if tensor not in narrow:
                    narrow[tensor] = insert_copy(tensor, type, generic)
                read.operands[0] = narrow[tensor]

    def _factors_of(self, generic: GenericOp) -> list[ReadOp]:
        """None unless both are to be rounded."""
        reduce = plain_contraction(generic)
        is_wanted = not self.only_tiles or getattr(generic.schedule, "is_tile", False)
        if isinstance(reduce, Declined) or not is_wanted:
            return []
        owners = [factor.owner for factor in factors(reduce) or ()]
        reads = [op for op in owners if isinstance(op, ReadOp)]
        if any(tensor_type(read.source).dtype.compute is not f32 for read in reads):
            return []
        if len(reads) < 2 or any(r.padding and constant_number(r.padding) != 0 for r in reads):
            reason = "a factor is computed in the sum, or its padding is not 0"
            remark(generic, "not multiplied in bfloat16", Declined(reason))
            return []
        return reads


def _is_only_for(tensor: SSAValue, products: set[GenericOp]) -> bool:
    if has_fixed_layout(tensor) or not isinstance(tensor.owner, GenericOp):
        return False
    users = [use.operation for use in tensor.uses]
    return all(isinstance(op, ReadOp) for op in users) and readers_of(tensor) <= products
