"""Chooses channel-blocked layouts, so that vectors run along the channels of convolutions.

Needs fused generics. A contraction whose vectors run along an axis other than the last blocks its
result along that axis, and the layout spreads to the generics and concats that follow. Outputs
stay row-major, through a copy if need be. An image is also copied into blocks for a convolution of
many channels, and for a generic that samples it at places from data. It is copied out of them for a
convolution whose schedule has vectors along the rows.

    %y = lin.generic ... : !sym.tensor<[n, 64, h, w], f32>
    %y = lin.generic ... : !sym.tensor<[n, 64, h, w], f32, block d1 by 16>
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue

from ...analysis.columns import MIN_WIDTH, possible_columns
from ...analysis.declined import Declined
from ...analysis.generics import Dependencies, constant_tensors, contraction_in, readers_of
from ...dialects.ctrl import host_ops
from ...dialects.levels import Level
from ...dialects.lin.concat import ConcatOp
from ...dialects.lin.ops import GenericOp, IndexOp, ReadOp
from ...dialects.rewriting import retype
from ...dialects.sym.size import Size, estimate, stride, symbol_name, symbols_of
from ...dialects.sym.types import Layout, TensorType, tensor_type
from ...dtypes import DType, f32
from ...processors import Processor
from ..base import FunctionPass
from ..remarks import remark
from .layouts import has_fixed_layout, insert_copy, uses_layout, why_layout_is_fixed

_NOT_BLOCKED = "not stored in blocks of channels"
# So many gathers of each result repay copying the image into blocks, and the result back.
MIN_SAMPLES = 4
# So many filters repay copying an image of so many elements, whose planes would crowd the caches.
MIN_FILTERS = 128
MIN_COPIED_ELEMENTS = 1 << 16


@dataclass(frozen=True)
class BlockChannels(FunctionPass):
    """Give the results of convolutions, and what follows them, a channel-blocked layout."""

    name = "block-channels"
    level = Level.LINALG
    optional = True

    # Whether a block has all the channels, and not one vector of them.
    channels_last: bool = False
    # Whether writing blocks is so much faster that it repays a copy to row-major order.
    copy_back: bool = True

    def rewrite(self, block: Block, processor: Processor) -> None:
        constants = constant_tensors(host_ops(block))
        for op in list(host_ops(block)):
            if isinstance(op, GenericOp) and _runs_along_rows(op):
                _read_row_major(op)
                continue
            if isinstance(op, GenericOp):
                axis = _vector_axis(op, constants, processor)
                if axis is None and self.copy_back and op.results[0] not in constants:
                    axis = _block_sampled_image(op, processor)
                elif axis is not None and self.copy_back:
                    _block_factor(op, axis, constants, processor)
                if axis is not None:
                    self._block_result(op, axis, processor)
                    continue
            if isinstance(op, GenericOp | ConcatOp):
                axis = _inherited_axis(op)
                if axis is None:
                    continue
                if isinstance(op, GenericOp) and self.copy_back and _gathers_pixels(op):
                    self._block_result(op, axis, processor)
                else:
                    self._spread(op, axis, processor)

    def _block_result(self, op: GenericOp, axis: int, processor: Processor) -> None:
        row_major = op.type
        if has_fixed_layout(op.results[0]) and not self.copy_back:
            return
        result = self._block(op, axis, processor)
        if result.type != row_major and has_fixed_layout(result):
            copy = insert_copy(result, TensorType.of(row_major.shape, row_major.dtype), op)
            result.replace_uses_with_if(copy, lambda use: not uses_layout(use.operation))

    def _spread(self, op: Operation, axis: int, processor: Processor) -> None:
        """Block a result, and the parts of a concat with it, so they can be written in place."""
        result = op.results[0]
        if fixed := why_layout_is_fixed(result):
            if any(contraction_in(reader) for reader in readers_of(result)):
                remark(op, _NOT_BLOCKED, fixed)
            return
        result = self._block(op, axis, processor)
        if not isinstance(op, ConcatOp) or not tensor_type(result).layout.block:
            return
        for position in range(len(op.operands)):  # blocking a part replaces the operand
            part = op.operands[position]
            if not has_fixed_layout(part) and not tensor_type(part).layout.block:
                assert isinstance(part.owner, Operation)
                self._spread(part.owner, axis, processor)

    def _block(self, op: Operation, axis: int, processor: Processor) -> SSAValue:
        """Returns the op's result, blocked if that changes anything."""
        result = op.results[0]
        type = tensor_type(result)
        channels = type.shape[axis]
        is_innermost = all(later == 1 for later in type.shape[axis + 1 :])
        if type.layout != Layout() or is_innermost or channels == 0:
            return result
        if not isinstance(channels, int):
            remark(op, _NOT_BLOCKED, Declined(f"their number, {channels}, is open"))
            return result
        run = channels
        if not self.channels_last:
            boundaries: list[Size] = [channels]
            if isinstance(op, ConcatOp) and op.axis == axis:
                boundaries += op.offsets()
            run = _vector_run(type.dtype, boundaries, processor) or channels
        return retype(result, type.with_layout(Layout((axis, run))))


def _runs_along_rows(generic: GenericOp) -> bool:
    along = generic.schedule.values.get("along") if generic.schedule else None
    return along is not None and along == generic.loops[-1][0] and bool(contraction_in(generic))


def _read_row_major(generic: GenericOp) -> None:
    for read in generic.reads():
        type = tensor_type(read.source)
        if type.layout.block:
            plain = TensorType.of(type.shape, type.dtype)
            read.operands[0] = insert_copy(read.source, plain, generic)


def _read_in_blocks(reads: Sequence[ReadOp], axis: int, user: GenericOp, lanes: int) -> None:
    type = tensor_type(reads[0].source)
    blocked = TensorType.of(type.shape, type.dtype).with_layout(Layout((axis, lanes)))
    copy = insert_copy(reads[0].source, blocked, user)
    for read in reads:
        read.operands[0] = copy


def _whole_axis(read: ReadOp, names: Sequence[str], lanes: int) -> int | None:
    """An axis of a row-major image that one of these loops runs through, in whole vectors."""
    type = tensor_type(read.source)
    if type.layout != Layout() or type.dtype.compute is not f32:
        return None
    if read.indices and symbol_name(read.indices[-1]) in names:  # its rows suit those loops
        return None
    for axis, (index, size) in enumerate(zip(read.indices, type.shape, strict=True)):
        if symbol_name(index) in names and isinstance(size, int) and size % lanes == 0 < size:
            return axis
    return None


def _block_factor(
    generic: GenericOp, filters: int, constants: set[SSAValue], processor: Processor
) -> None:
    """The terms of a sum then lie side by side. `filters` is the axis of its vectors."""
    reduce = contraction_in(generic)
    if reduce is None:
        return
    name, extent = generic.loops[filters]
    for read in (op for op in reduce.body.ops if isinstance(op, ReadOp)):
        if read.source in constants or name in symbols_of(*read.indices):
            continue
        is_copied_anyway = read.padding and has_fixed_layout(read.source)
        is_large = estimate(tensor_type(read.source).count) >= MIN_COPIED_ELEMENTS
        if is_copied_anyway or (is_large and estimate(extent) >= MIN_FILTERS):
            axis = _whole_axis(read, reduce.symbols_inside(), processor.lanes)
            if axis is not None:
                _read_in_blocks([read], axis, generic, processor.lanes)


def _indices_from_data(op: Operation) -> set[str]:
    return {inner.loop[0] for inner in op.walk() if isinstance(inner, IndexOp)}


def _gathers_pixels(generic: GenericOp) -> bool:
    """Whether it reads pixels at places from data, so that its vectors should run within each."""
    from_data = _indices_from_data(generic)
    reads = (read for read in generic.reads() if tensor_type(read.source).layout.block)
    if any(from_data & symbols_of(*read.indices[-1:]) for read in reads):
        return True
    return _axis_of_gathered_rows(generic) is not None


def _block_sampled_image(generic: GenericOp, processor: Processor) -> int | None:
    """Where several reads would gather along the rows, all channels of a pixel are one load.

    Returns the axis of the result that runs along them.
    """
    from_data = _indices_from_data(generic)
    reads = [read for read in generic.reads() if from_data & symbols_of(*read.indices[-1:])]
    if len(reads) < MIN_SAMPLES or len({read.source for read in reads}) > 1:
        return None
    image = tensor_type(reads[0].source)
    if len(reads) * estimate(generic.type.count) < estimate(image.count):
        return None
    dependencies = Dependencies(generic)
    of_places = set[str]().union(*map(dependencies.of_symbol, from_data))
    names = list(generic.symbols_inside())
    axis = _whole_axis(reads[0], [x for x in names if x not in of_places], processor.lanes)
    if axis is None or len({read.indices[axis] for read in reads}) > 1:
        return None
    _read_in_blocks(reads, axis, generic, processor.lanes)
    return names.index(str(reads[0].indices[axis]))


def _vector_axis(generic: GenericOp, constants: set[SSAValue], processor: Processor) -> int | None:
    """The axis along which a contraction's vectors run: that of its schedule, if it has one."""
    names = list(generic.symbols_inside())
    if generic.schedule and (name := generic.schedule.values.get("columns")) in names:
        return names.index(name)
    if not contraction_in(generic):
        return None
    possible = possible_columns(generic, constants, processor.vector_bytes, max_vectors=1)
    if isinstance(possible, Declined):
        return None
    return next((columns.axis for columns in possible if not columns.packs_padding), None)


def _vector_run(dtype: DType, boundaries: Sequence[Size], processor: Processor) -> int | None:
    """The channels in one vector, if no vector would cross one of the boundaries."""
    elements_in_a_vector = processor.vector_bytes // min(dtype.compute.bytes, 4)
    for run in elements_in_a_vector, processor.lanes:
        if all(boundary % run == 0 for boundary in boundaries):
            return run
    return None


def _inherited_axis(op: GenericOp | ConcatOp) -> int | None:
    """The axis of the result that runs along the blocks of its largest blocked source."""
    if isinstance(op, ConcatOp):
        blocks = (tensor_type(part).layout.block for part in op.parts)
        return next((block[0] for block in blocks if block), None)
    for read in sorted(op.reads(), key=lambda read: -estimate(tensor_type(read.source).count)):
        if block := tensor_type(read.source).layout.block:
            for axis, (name, extent) in enumerate(op.loops):
                if stride(read.indices[block[0]], name) == 1 and estimate(extent) >= MIN_WIDTH:
                    return axis
    return _axis_of_gathered_rows(op)


def _axis_of_gathered_rows(generic: GenericOp) -> int | None:
    """For a generic that picks rows along its last axis, as in resizing a transformer's tokens."""
    dependencies = Dependencies(generic)
    names = list(generic.symbols_inside())
    from_data = _indices_from_data(generic)
    for read in generic.reads() if from_data and names else ():
        *outer, last = read.indices or (0,)
        chosen = from_data & symbols_of(*outer)
        if symbol_name(last) in names[:-1]:
            if any(names[-1] in dependencies.of_symbol(name) for name in chosen):
                return names.index(str(last))
    return None
