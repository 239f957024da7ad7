"""What the passes share that look at the values of stored weights."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from ....analysis.generics import generics
from ....dialects.lin.ops import GenericOp, IndexOp, ReadOp
from ....dialects.sym.constants import store_of
from ....dialects.sym.ops import ConstantOp
from ....dialects.sym.size import symbols_of
from ....dialects.sym.types import tensor_type
from ....processors import Cpu
from .. import cost_model


class StoredWeights:
    """A module that names no store has no values to look at, and is false."""

    def __init__(self, module: ModuleOp) -> None:
        self._store = store_of(module)

    def __bool__(self) -> bool:
        return self._store is not None

    def chunks(self, name: str) -> Iterator[np.ndarray]:
        return self._model.chunks(name)

    def array(self, name: str) -> np.ndarray:
        return self._model.array(name)

    @cached_property
    def _model(self) -> Any:
        # This imports onnx, which takes longer than most runs of `opt` at this level.
        from ....frontend.model_file import ModelFile

        assert self._store is not None
        return ModelFile.of_store(self._store)


def lookups_in(block: Block, cpu: Cpu) -> dict[SSAValue, list[ReadOp]]:
    """The large weights of which data chooses parts, such as embeddings, with those reads."""
    lookups: dict[SSAValue, list[ReadOp]] = {}
    for generic in generics(block):
        for read in generic.reads():
            is_large = cost_model.is_large_table(tensor_type(read.source).bytes, cpu)
            if isinstance(read.source.owner, ConstantOp) and is_large and _is_lookup(read, generic):
                lookups.setdefault(read.source, []).append(read)
    return lookups


def _is_lookup(read: ReadOp, generic: GenericOp) -> bool:
    """Whether data chooses a row, or the column of a table that is stored transposed."""
    from_data = {op.loop[0] for op in generic.body.ops if isinstance(op, IndexOp)}
    if read.padding or read.parent_op() is not generic:
        return False
    are_chosen = [bool(from_data & symbols_of(index)) for index in read.indices]
    return any(are_chosen) and not all(are_chosen)
