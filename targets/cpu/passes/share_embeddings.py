"""Looks rows up in the panels of a product that has the same weights, so they are stored once.

Needs the panels of `pack-operands`, not yet hoisted. A decoder's embedding is often tied to its
last product, as the same tensor or as a transposed copy in the file. Panels of codes may hold its
bytes four to a word.

    %p = lin.generic [i0 < 1024, i1 < 576, i2 < 48] { lin.yield %w[48*i0 + i2, i1] }
    ... lin.read %w[j0, i1] ...           ->      ... lin.read %p[j0/48, i1, j0 mod 48] ...
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, SSAValue

from ....analysis.generics import enclosing_generic, generics, is_view, ranges_in
from ....dialects.levels import Level
from ....dialects.lin.ops import GenericOp, ReadOp
from ....dialects.module import main_function
from ....dialects.rewriting import insert_before, remove_dead_ops
from ....dialects.sym.constants import of_each_layer
from ....dialects.sym.ops import ConstantOp
from ....dialects.sym.size import Shape, Size, as_int, stride, symbol
from ....dialects.sym.types import Layout, SizesAttr, tensor_type
from ....passes.base import Pass
from ....processors import Cpu
from .stored import StoredWeights, lookups_in
from .tiling import tiling_of
from .words import Words

# A transposed copy is compared by so many rows at a time, which stay in a cache.
_ROWS = 128


@dataclass(frozen=True)
class ShareEmbeddings(Pass):
    """Read an embedding from the panels of the product that it is tied to."""

    name = "share-embeddings"
    level = Level.LINALG
    optional = True
    runs_on = Cpu

    def run(self, module: ModuleOp, target: Any) -> None:
        block = main_function(module).body.block
        lookups = lookups_in(block, target.processor)
        if not lookups:
            return
        stored = StoredWeights(module)
        for panels in _panels_in(block):
            words = _words_of(panels.weights)
            if words:
                if reads := lookups.pop(words.bytes, None):
                    _move_to_front(block, [words.bytes.owner, words.generic, panels.generic])
                    for read in map(words.redirect, reads):
                        panels.redirect(read, read.indices)
                continue
            for table in list(lookups):
                if order := _order_of_axes(table, panels.weights, stored):
                    _move_to_front(block, [panels.weights.owner, panels.generic])
                    for read in lookups.pop(table):
                        panels.redirect(read, [read.indices[axis] for axis in order])
        remove_dead_ops(block)


@dataclass(frozen=True)
class _Panels:
    """A generic that holds every element of `weights`. `digits` has, for each of its loops, the
    axis of those that it runs along, and its step there."""

    generic: GenericOp
    weights: SSAValue
    digits: dict[str, tuple[int, int]]

    @classmethod
    def of(cls, generic: GenericOp) -> _Panels | None:
        read = generic.yielded.owner
        if not is_view(generic) or not isinstance(read, ReadOp) or generic.type.layout != Layout():
            return None
        words = _words_of(read.source)
        source = (words.bytes if words else read.source).owner
        if not isinstance(source, ConstantOp) or of_each_layer(source.value):
            return None
        extents = {name: as_int(extent) for name, extent in generic.loops if extent != 1}
        digits: dict[str, tuple[int, int]] = {}
        for axis, (index, size) in enumerate(zip(read.indices, _shape(read.source), strict=True)):
            # The index must count through the axis, with a loop for each digit.
            step = 1
            while name := next((n for n in extents if stride(index, n) == step), None):
                digits[name] = axis, step
                index -= symbol(name) * step
                step *= extents.pop(name)
            if index != 0 or step < as_int(size):
                return None
        return None if extents else cls(generic, read.source, digits)

    def redirect(self, read: ReadOp, indices: Sequence[Size]) -> None:
        """Make a read take the weight at these indices from here."""
        reader = enclosing_generic(read)
        assert reader is not None
        at: list[Size] = []
        for name, extent in self.generic.loops:
            axis, step = self.digits.get(name, (0, 1))
            at.append(ranges_in(reader).simplify(indices[axis] // step % extent))
        read.operands[0] = self.generic.results[0]
        read.properties["at"] = SizesAttr(tuple(at))


def _shape(value: SSAValue) -> Shape:
    return tensor_type(value).shape


def _words_of(value: SSAValue) -> Words | None:
    return Words.of(value.owner) if isinstance(value.owner, GenericOp) else None


def _panels_in(block: Block) -> list[_Panels]:
    tilings = filter(None, map(tiling_of, generics(block)))
    sources = (read.source.owner for tiling in tilings for read in tiling.reads)
    found = (_Panels.of(source) for source in sources if isinstance(source, GenericOp))
    return [panels for panels in found if panels]


def _order_of_axes(table: SSAValue, weights: SSAValue, stored: StoredWeights) -> list[int] | None:
    """For each axis of the weights, that of the table, if they hold the same numbers."""
    names = [op.value for op in (table.owner, weights.owner) if isinstance(op, ConstantOp)]
    if table.type == weights.type and names[0] == names[1]:
        return list(range(len(_shape(table))))
    first, second = names
    if not isinstance(first, StringAttr) or not isinstance(second, StringAttr):
        return None
    if len(_shape(table)) != 2 or tensor_type(table).dtype is not tensor_type(weights).dtype:
        return None
    if not stored or _shape(table) != _shape(weights)[::-1]:
        return None
    return [1, 0] if _are_transposes(first.data, second.data, stored) else None


def _are_transposes(first: str, second: str, stored: StoredWeights) -> bool:
    corners = [next(stored.chunks(name))[:1].tobytes() for name in (first, second)]
    if corners[0] != corners[1]:
        return False
    rows, columns = (stored.array(name) for name in (first, second))
    bits = f"u{rows.itemsize}"
    parts = (slice(start, start + _ROWS) for start in range(0, len(rows), _ROWS))
    return all(np.array_equal(rows[n].view(bits), columns[:, n].T.view(bits)) for n in parts)


def _move_to_front(block: Block, ops: Sequence[Operation | Block]) -> None:
    """They must need nothing but each other."""
    for op in reversed(ops):
        assert isinstance(op, Operation) and block.first_op is not None
        if op is not block.first_op:
            op.detach()
            insert_before(block.first_op, op)
