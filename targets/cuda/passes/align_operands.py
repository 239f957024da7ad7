"""Lays out the factors of contractions so that a GPU's threads load them 16 bytes at a time.

Needs final layouts. The input of a convolution is copied to channels last, padded with zeros, if it
is not so already. The reduction is reordered to walk through that memory, and weights are copied
into the same order.

    lin.reduce add [k0 < 3, k1 < 5] { ... lin.read %x[0, k0, i2 + k1] * lin.read %w[i1, k0, k1] }

    %p = lin.generic [i0 < 1, i1 < n, i2 < 8] { lin.yield %x[0, i2, i1] else 0 }
    %q = lin.generic [i0 < 32, i1 < 5, i2 < 8] { lin.yield %w[i0, i2, i1] else 0 }
    lin.reduce add [k0 < 5, k1 < 8] { ... %p[0, i2 + k0, k1] * %q[i1, k0, k1] }
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Block, SSAValue

from ....analysis.columns import can_be_packed
from ....analysis.generics import (
    constant_tensors,
    contraction_in,
    generics,
    ranges_in,
)
from ....analysis.products import Product, split_nest
from ....builder.body import body, build_generic, indices_of
from ....builder.scalars import Scalar, building_before, scalar
from ....dialects.flow import host_ops
from ....dialects.levels import Level
from ....dialects.lin.ops import GenericOp, LoopsAttr, ReadOp, ReduceOp
from ....dialects.rewriting import insert_before, remove_dead_ops
from ....dialects.simt import CHUNK
from ....dialects.sym.size import Size, stride, substitute, symbol, symbols_of
from ....dialects.sym.types import SizesAttr, TensorType, tensor_type
from ....passes.base import FunctionPass
from ....passes.linalg.operands import block_weights, order_reduction
from ....processors import Gpu
from ..cost_model import MIN_CHANNELS, is_tiled


@dataclass(frozen=True)
class AlignOperands(FunctionPass):
    """Make the factors of contractions contiguous along the sum."""

    name = "align-operands"
    level = Level.LINALG
    optional = True
    runs_on = Gpu

    def rewrite(self, block: Block, gpu: Gpu) -> None:
        constants = constant_tensors(host_ops(block))
        for generic in generics(block):
            reduce = contraction_in(generic)
            if reduce and generic.results[0] not in constants:
                _align(generic, Product.of(generic, reduce, split_nest(generic)), constants)
        remove_dead_ops(block)


def _plain_read(factor: SSAValue, generic: GenericOp) -> ReadOp | None:
    """A factor that is a read at known places, padded with zeros if at all."""
    read = factor.owner
    return read if isinstance(read, ReadOp) and can_be_packed(generic, [read]) else None


def _align(generic: GenericOp, product: Product, constants: set[SSAValue]) -> None:
    if isinstance(read := product.left.owner, ReadOp) and read.source in constants:
        product = product.transposed()
    data, weights = (_plain_read(factor, generic) for factor in (product.left, product.right))
    if weights is None or weights.source not in constants or weights.parent_op() is generic:
        return
    if product.batch and not product.columns:  # depthwise, which runs along the channels
        block_weights(generic, constants)
        return
    if data and data.parent_op() is product.reduce and len(product.reduce.loops) > 1:
        if is_tiled(product) and _put_channels_last(generic, product.reduce, data, weights):
            _pad_with_zeros(weights)
    order_reduction(generic, product.reduce, product.left)
    _copy_in_order(generic, product.reduce, weights)


def _whole_axes(reduce: ReduceOp, read: ReadOp) -> list[tuple[int, int, str]]:
    """The size, the number and the loop of each axis that a loop runs along from end to end."""
    axes = enumerate(zip(read.indices, tensor_type(read.source).shape, strict=True))
    return [
        (size, axis, name)
        for axis, (index, size) in axes
        for name, extent in reduce.loops
        if isinstance(size, int) and (index, size) == (symbol(name), extent)
    ]


def _put_channels_last(generic: GenericOp, reduce: ReduceOp, read: ReadOp, weights: ReadOp) -> bool:
    """Returns whether the reduction has grown."""
    type = tensor_type(read.source)
    whole_axes = _whole_axes(reduce, read)
    run = CHUNK // type.dtype.bytes
    address = ranges_in(generic).simplify(read.address)
    if any(stride(address, name) == 1 and extent % run == 0 for name, extent in reduce.loops):
        return False
    if not whole_axes or max(whole_axes)[0] < MIN_CHANNELS:
        return False
    size, axis, name = max(whole_axes)
    if sum(name in symbols_of(index) for index in read.indices) > 1:
        return False
    padded = size + -size % run
    # The new terms must lie outside the weights too. Zero times some other weight may be NaN.
    if padded != size and all(name != own for _, _, own in _whole_axes(reduce, weights)):
        return False

    def element(*at: Size) -> Scalar:
        return body().read(read.source, [*at[:axis], at[-1], *at[axis:-1]], scalar(0, type.dtype))

    shape = [*type.shape[:axis], *type.shape[axis + 1 :], padded]
    indices = [*read.indices[:axis], *read.indices[axis + 1 :], read.indices[axis]]
    _read_from(read, build_generic(TensorType.of(shape, type.dtype), element), indices, generic)
    loops = tuple((index, padded if index == name else extent) for index, extent in reduce.loops)
    reduce.properties["nest"] = LoopsAttr(loops)
    return padded != size


def _pad_with_zeros(read: ReadOp) -> None:
    with building_before(read):
        read.operands = [read.source, scalar(0, tensor_type(read.source).dtype).value]


def _copy_in_order(generic: GenericOp, reduce: ReduceOp, read: ReadOp) -> None:
    type, used = tensor_type(read.source), symbols_of(*read.indices)
    loops = tuple(loop for loop in generic.loops + reduce.loops if loop[0] in used)
    shape = tuple(extent for _, extent in loops)
    if (indices_of(loops), shape) == (read.indices, type.shape) or symbols_of(*shape):
        return

    def element(*at: Size) -> Scalar:
        values = dict(zip((name for name, _ in loops), at, strict=True))
        indices = [substitute(index, values) for index in read.indices]
        return body().read(read.source, indices, scalar(0, type.dtype) if read.padding else None)

    if used <= {name for name, _ in loops}:
        copy = build_generic(TensorType.of(shape, type.dtype), element)
        _read_from(read, copy, indices_of(loops), generic)
        read.operands = [read.source]


def _read_from(read: ReadOp, copy: GenericOp, indices: Sequence[Size], user: GenericOp) -> None:
    insert_before(user, copy).location = user.location
    read.operands[0], read.properties["at"] = copy.results[0], SizesAttr(tuple(indices))
