"""Stores intermediate float16 and bfloat16 tensors as float32, which is what CPUs compute in.

Needs `round-halves`, after which a tensor's values do not depend on how it is stored. Leaves
inputs, outputs and weights as they are.

    %t = lin.generic [i0 < n] : !sym.tensor<[n], f16>    ->    ... : !sym.tensor<[n], f32>
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Block, SSAValue

from ....analysis.generics import generics
from ....dialects.levels import Level
from ....dialects.lin.concat import ConcatOp
from ....dialects.rewriting import retype
from ....dialects.sym.types import TensorType, tensor_type
from ....passes.base import FunctionPass
from ....passes.linalg.layouts import has_fixed_layout
from ....processors import Cpu


@dataclass(frozen=True)
class WidenStorage(FunctionPass):
    """Keep intermediate tensors of narrow float types in float32."""

    name = "widen-storage"
    level = Level.LINALG
    optional = True
    runs_on = Cpu

    def rewrite(self, block: Block, cpu: Cpu) -> None:
        for generic in generics(block):
            dtype = generic.type.dtype
            if dtype.is_float and dtype is not dtype.compute:
                group = _joined_by_concats(generic.results[0])
                if not any(map(has_fixed_layout, group)):
                    for value in group:
                        retype(value, TensorType.of(tensor_type(value).shape, dtype.compute))


def _joined_by_concats(value: SSAValue) -> list[SSAValue]:
    """The tensors that must keep the same element type as this one."""
    group = [value]
    for member in group:
        for op in (member.owner, *(use.operation for use in member.uses)):
            if isinstance(op, ConcatOp):
                group += [v for v in dict.fromkeys([*op.operands, op.result]) if v not in group]
    return group
