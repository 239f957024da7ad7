"""Stores weights in 16 bits, where that holds them exactly and they may stream from memory.

Needs the panels of `pack-operands`, not yet hoisted. Many float32 models were trained or published
in bfloat16 or float16. A read widens a panel's elements in registers, so no result changes. A
product that always has many rows keeps float32, since it would widen each weight for every tile.
Large tables of which data chooses rows, such as embeddings, are stored so too. If the target's name
ends in `+bf16`, such panels are rounded to bfloat16 whatever they hold.

    %w = sym.constant stored "w" : !sym.tensor<[576, 960], f32>      whose low 16 bits are all zero
    %p = lin.generic ... : !sym.tensor<[60, 576, 16], f32>    ->    !sym.tensor<[60, 576, 16], bf16>
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Attribute, SSAValue

from ....analysis.generics import constant_number, generics
from ....dialects.levels import Level
from ....dialects.lin.concat import ConcatOp
from ....dialects.lin.ops import GenericOp, ReadOp
from ....dialects.module import main_function
from ....dialects.rewriting import retype
from ....dialects.sym.constants import of_each_layer
from ....dialects.sym.ops import ConstantOp
from ....dialects.sym.size import product, symbols_of
from ....dialects.sym.types import TensorType, tensor_type
from ....dtypes import HALVES, DType, bf16, f16, f32
from ....passes.base import Pass
from ....passes.linalg.layouts import insert_copy
from ....processors import Cpu
from .. import cost_model
from .stored import StoredWeights, lookups_in
from .tiling import tiling_of


@dataclass(frozen=True)
class NarrowWeights(Pass):
    """Store weights as bfloat16 or float16, if they are exactly that."""

    name = "narrow-weights"
    level = Level.LINALG
    optional = True
    runs_on = Cpu

    def run(self, module: ModuleOp, target: Any) -> None:
        weights = _Weights(module)
        cpu: Cpu = target.processor

        def narrowed(tensor: SSAValue) -> TensorType | None:
            dtype = weights.exact_type(tensor)
            if dtype is None or (dtype is f16 and not cpu.converts_f16):
                return None
            return TensorType.of(tensor_type(tensor).shape, dtype)

        block = main_function(module).body.block
        for generic in generics(block):
            for panels in _streaming_panels(generic):
                rounded = TensorType.of(tensor_type(panels).shape, bf16) if cpu.bfloat16 else None
                if type := narrowed(panels) or rounded:
                    retype(panels, type)
        for table, reads in lookups_in(block, cpu).items():
            if tensor_type(table).dtype is f32 and (type := narrowed(table)):
                copy = insert_copy(table, type, on_behalf_of=reads[0].parent_op() or reads[0])
                for read in reads:
                    read.operands[0] = copy


def _streaming_panels(generic: GenericOp) -> list[SSAValue]:
    """The float32 panels of a product, if waiting for them may take its time."""
    tiling = tiling_of(generic)
    if tiling is None or (generic.schedule and generic.schedule.values.get("pairs")):
        return []
    of_weights = symbols_of(*tiling.reads[0].indices)
    rows = product(extent for name, extent in generic.loops if name not in of_weights)
    if not cost_model.waits_for_weights(rows, tensor_type(tiling.reads[0].source).bytes):
        return []
    return [read.source for read in tiling.reads if _is_plain_float32(read)]


def _is_plain_float32(read: ReadOp) -> bool:
    """Whether it reads a copy, which nothing uses but to read it without padding."""
    type = tensor_type(read.source)
    users = (use.operation for use in read.source.uses)
    is_only_read = all(isinstance(user, ReadOp) and user.padding is None for user in users)
    is_a_copy = isinstance(read.source.owner, GenericOp)
    return is_a_copy and is_only_read and type == TensorType.of(type.shape, f32)


def _common(types: Iterator[DType | None]) -> DType | None:
    first = next(types)
    return first if first and all(other is first for other in types) else None


class _Weights:
    def __init__(self, module: ModuleOp) -> None:
        self._stored = StoredWeights(module)
        self._exact_types: dict[str, DType | None] = {}

    def exact_type(self, tensor: SSAValue) -> DType | None:
        """The type of 16 bits that holds a weight, or a rearranged copy of one, exactly."""
        op = tensor.owner
        dtype = tensor_type(tensor).dtype
        if isinstance(op, ConstantOp) and dtype in HALVES:
            return dtype
        if dtype is not f32:
            return None
        if isinstance(op, ConstantOp):
            return _common(map(self._exact_type_of_value, of_each_layer(op.value) or [op.value]))
        if isinstance(op, ConcatOp):
            return _common(map(self.exact_type, op.parts))
        read = op.yielded.owner if isinstance(op, GenericOp) else None
        if not isinstance(read, ReadOp) or (read.padding and constant_number(read.padding) != 0):
            return None
        return self.exact_type(read.source)

    def _exact_type_of_value(self, value: Attribute) -> DType | None:
        return self._exact_type_of_stored(value.data) if isinstance(value, StringAttr) else None

    def _exact_type_of_stored(self, name: str) -> DType | None:
        if self._stored and name not in self._exact_types:
            exact = (dtype for dtype in (bf16, f16) if _holds(dtype, self._stored.chunks(name)))
            self._exact_types[name] = next(exact, None)
        return self._exact_types.get(name)


def _holds(dtype: DType, chunks: Iterable[np.ndarray]) -> bool:
    """Whether all these float32 numbers come back from the type as they were. A NaN does not."""
    lost_bits = 0xFFFF if dtype is bf16 else 0x1FFF
    for chunk in chunks:
        if np.bitwise_or.reduce(chunk.view(np.uint32)) & lost_bits or np.isnan(chunk.max()):
            return False
        if dtype is f16 and not _is_in_float16_range(chunk):
            return False
    return True


def _is_in_float16_range(values: np.ndarray) -> bool:
    """Whether each is infinite, or is below 2^16 and a multiple of 2^-24. A cast is much slower."""
    with np.errstate(over="ignore"):
        units = np.abs(values) * np.float32(2**24)
    fits = (units < 2**40) & (np.rint(units) == units)
    return bool((fits | np.isinf(values)).all())
