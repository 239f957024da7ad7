"""Builds the body of a `lin.generic`: reads, reductions, indices from data, and assertions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, SSAValue

from ..dialects.lin.ops import (
    AssertOp,
    GenericOp,
    IndexOp,
    Loops,
    LoopsAttr,
    ReadOp,
    ReduceOp,
    YieldOp,
)
from ..dialects.sym.ranges import Ranges
from ..dialects.sym.size import Shape, Size, symbol, symbols_of
from ..dialects.sym.types import SizesAttr, TensorType, scalar_type, shaped_type
from ..dtypes import i64
from .blocks import BlockBuilder
from .primitives import reduction_kind
from .scalars import Scalar, building, current_body


def loops_over(shape: Sequence[Size]) -> Loops:
    return tuple((f"i{axis}", size) for axis, size in enumerate(shape))


def indices_of(loops: Loops) -> Shape:
    return tuple(0 if extent == 1 else symbol(name) for name, extent in loops)


def body() -> BodyBuilder:
    """The builder of the body that is being built."""
    builder = current_body()
    assert isinstance(builder, BodyBuilder)
    return builder


def build_generic(type: TensorType, element: Callable[..., Scalar]) -> GenericOp:
    """A generic whose elements are `element(*indices)`."""
    loops = loops_over(type.shape)
    block = Block()
    with building(BodyBuilder(block, loops)):
        block.add_op(YieldOp.create(operands=[element(*indices_of(loops)).value]))
    return GenericOp.of(loops, block, type)


class BodyBuilder(BlockBuilder):
    """Names parallel indices `i0...`, reduced ones `k0...` and those from data `j0...`."""

    def __init__(self, block: Block, loops: Loops) -> None:
        super().__init__(block)
        self.ranges = Ranges(loops)
        self._symbol_depths: dict[str, int] = {}
        self._reduced = count()
        self._from_data = count()

    def read(self, tensor: SSAValue, indices: Sequence[Size], padding: Scalar | None) -> Scalar:
        type = shaped_type(tensor)
        at = tuple(map(self.ranges.simplify, indices))
        operands = [tensor]
        if padding is not None and not all(map(self.ranges.is_within, at, type.shape)):
            operands.append(padding.value)
        depth = max((self._symbol_depths.get(name, 0) for name in symbols_of(*at)), default=0)
        value = self.pure(ReadOp, operands, scalar_type(type.dtype), {"at": SizesAttr(at)}, depth)
        return Scalar(type.dtype, value)

    def reduce(self, name: str, extents: Sequence[Size], term: Callable[..., Scalar]) -> Scalar:
        """Combine `term(*indices)` over all indices by "add", "mul", "max" or "min"."""
        # An axis of size 1 has an index, 0, but no loop.
        axes = tuple(("" if size == 1 else f"k{next(self._reduced)}", size) for size in extents)
        loops = tuple((index, size) for index, size in axes if index)
        if not loops:
            return term(*indices_of(axes))
        block = Block()
        with self.inside(block):
            self._bind(loops, self.depth)
            value = term(*indices_of(axes))
            block.add_op(YieldOp.create(operands=[value.value]))
        op = ReduceOp.of(reduction_kind(name, value.dtype), loops, block, scalar_type(value.dtype))
        return Scalar(value.dtype, self.add(op).results[0])

    def index(self, position: Scalar, extent: Size) -> Size:
        """A symbol that stands for `position`, clamped to `0 .. extent - 1`."""
        loop = f"j{next(self._from_data)}", extent
        value = position.cast(i64).value
        depth = self.depth_of(value)
        self.add(IndexOp.create(operands=[value], properties={"nest": LoopsAttr((loop,))}), depth)
        self._bind((loop,), depth)
        return symbol(loop[0])

    @contextmanager
    def sequence(self, extent: Size) -> Iterator[tuple[Loops, Block]]:
        """Open the body of a sequential loop."""
        loops = ((f"k{next(self._reduced)}", extent),)
        block = Block()
        with self.inside(block, conditional=True):
            self._bind(loops, self.depth)
            yield loops, block

    def check(self, condition: Scalar, message: str) -> None:
        properties = {"message": StringAttr(message)}
        self.add(AssertOp.create(operands=[condition.value], properties=properties))

    def _bind(self, loops: Loops, depth: int) -> None:
        self.ranges = self.ranges.within(loops)
        self._symbol_depths.update((name, depth) for name, _ in loops)
