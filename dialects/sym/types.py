"""The tensor type, whose sizes are expressions, and the attributes that hold sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Data, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ...dtypes import DType
from ..syntax import format_list, parse_dtype, parse_list
from .indexing import linearize
from .size import Shape, Size, ceil_div, product
from .size_syntax import parse_sizes

Halo = tuple[tuple[int, int], ...]
T = TypeVar("T")


class HoldsSizes:
    """An attribute or type that mentions symbols. Passes find and rename them through this."""

    def sizes(self) -> Iterable[Size]:
        raise NotImplementedError

    def map_sizes(self, change: Callable[[Size], Size]) -> Self:
        raise NotImplementedError


class TextData(Data[T]):
    """An attribute whose Python value prints itself."""

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class SizesAttr(HoldsSizes, Data[tuple["Size", ...]]):
    """A list of size expressions."""

    name = "sym.sizes"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Shape:
        with parser.in_angle_brackets():
            return parse_sizes(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{format_list(self.data)}>")

    def sizes(self) -> Shape:
        return self.data

    def map_sizes(self, change: Callable[[Size], Size]) -> Self:
        return type(self)(tuple(map(change, self.data)))


@dataclass(frozen=True)
class Layout:
    """Where a tensor's elements lie in memory. The default is row-major.

    `block = (axis, n)` moves runs of `n` along that axis innermost, as in NCHW16c. `halo` gives
    the number of zeros before and after each axis, which may be read like elements.
    """

    block: tuple[int, int] | None = None
    halo: Halo = ()

    def stored_shape(self, shape: Shape) -> Shape:
        stored = [size + sum(sides) for size, sides in zip(shape, self.margins(shape), strict=True)]
        if self.block:
            axis, run = self.block
            stored[axis] = ceil_div(stored[axis], run)
            stored.append(run)
        return tuple(stored)

    def address(self, indices: Sequence[Size], shape: Shape) -> Size:
        stored = [i + before for i, (before, _) in zip(indices, self.margins(shape), strict=True)]
        if self.block:
            axis, run = self.block
            index = stored[axis]
            if shape[axis] == run:
                stored[axis] = 0
                stored.append(index)
            else:
                stored[axis] = index // run
                stored.append(index % run)
        return linearize(stored, self.stored_shape(shape))

    def margins(self, shape: Shape) -> Halo:
        return self.halo or ((0, 0),) * len(shape)


class ShapedType(HoldsSizes, TypeAttribute):
    """What tensors and buffers have in common."""

    data: Any

    @property
    def shape(self) -> Shape:
        return self.data.shape

    @property
    def dtype(self) -> DType:
        return self.data.dtype

    @property
    def count(self) -> Size:
        return product(self.shape)

    @property
    def bytes(self) -> Size:
        return self.count * self.dtype.bytes

    @property
    def halo(self) -> Halo:
        raise NotImplementedError

    def address(self, indices: Sequence[Size]) -> Size:
        """The place of an element, counted in elements."""
        raise NotImplementedError


@dataclass(frozen=True)
class TensorInfo:
    shape: Shape
    dtype: DType
    layout: Layout = Layout()

    def __str__(self) -> str:
        text = f"{format_list(self.shape)}, {self.dtype}"
        if self.layout.block:
            axis, run = self.layout.block
            text += f", block d{axis} by {run}"
        return text + format_halo(self.layout.halo)


@irdl_attr_definition
class TensorType(TextData[TensorInfo], ShapedType):
    """A tensor whose sizes are expressions, and the layout that it will have in memory.

        !sym.tensor<[n, 64, h, w], f32, block d1 by 16, halo [0:0, 0:0, 1:1, 1:1]>

    `block d1 by 16` moves runs of 16 along axis 1 innermost. `halo` gives the number of zeros
    before and after each axis, which may be read like elements.
    """

    name = "sym.tensor"

    @classmethod
    def of(cls, shape: Iterable[Size], dtype: DType) -> TensorType:
        return cls(TensorInfo(tuple(shape), dtype))

    @property
    def layout(self) -> Layout:
        return self.data.layout

    @property
    def halo(self) -> Halo:
        return self.layout.halo

    def address(self, indices: Sequence[Size]) -> Size:
        return self.layout.address(indices, self.shape)

    def with_layout(self, layout: Layout) -> TensorType:
        return TensorType(replace(self.data, layout=layout))

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> TensorInfo:
        with parser.in_angle_brackets():
            shape = parse_sizes(parser)
            parser.parse_punctuation(",")
            dtype = parse_dtype(parser)
            block = None
            halo = ()
            while parser.parse_optional_punctuation(","):
                if parser.parse_optional_keyword("block"):
                    axes = [f"d{axis}" for axis in range(len(shape))]
                    axis = axes.index(parser.parse_keyword_in(axes))
                    parser.parse_keyword("by")
                    block = axis, parser.parse_integer(allow_negative=False)
                else:
                    halo = parse_halo(parser, len(shape))
        return TensorInfo(shape, dtype, Layout(block, halo))

    def verify(self) -> None:
        if any(isinstance(size, int) and size < 0 for size in self.shape):
            raise VerifyException(f"a size is negative in {format_list(self.shape)}")
        if self.layout.block:
            axis, run = self.layout.block
            if run < 1 or any(self.layout.margins(self.shape)[axis]):
                raise VerifyException("a blocked axis needs a positive block size and no halo")

    def sizes(self) -> Shape:
        return self.shape

    def map_sizes(self, change: Callable[[Size], Size]) -> Self:
        return type(self)(replace(self.data, shape=tuple(map(change, self.shape))))


def format_halo(halo: Halo) -> str:
    if not halo:
        return ""
    return ", halo " + format_list(f"{before}:{after}" for before, after in halo)


def parse_halo(parser: AttrParser, rank: int) -> Halo:
    def sides() -> tuple[int, int]:
        before = parser.parse_integer(allow_negative=False)
        parser.parse_punctuation(":")
        return before, parser.parse_integer(allow_negative=False)

    parser.parse_keyword("halo")
    halo = parse_list(parser, sides)
    if len(halo) != rank:
        parser.raise_error(f"a halo needs an entry for each of the {rank} axes")
    return halo


def tensor_type(value: SSAValue) -> TensorType:
    assert isinstance(value.type, TensorType), value.type
    return value.type


def shaped_type(value: SSAValue) -> ShapedType:
    assert isinstance(value.type, ShapedType), value.type
    return value.type


_FLOATS = {16: builtin.f16, 32: builtin.f32, 64: builtin.f64}
_INTEGERS = {bits: builtin.IntegerType(bits) for bits in (1, 8, 16, 32, 64)}


def scalar_type(dtype: DType) -> Attribute:
    """The type of an element once it is read. As in `arith`, integers carry no sign."""
    return (_FLOATS if dtype.is_float else _INTEGERS)[dtype.compute.bits]


def storage_type(dtype: DType) -> Attribute:
    """The type of an element in memory. Narrow types are stored as their bits."""
    exact = dtype.is_float and dtype is dtype.compute
    return _FLOATS[dtype.bits] if exact else _INTEGERS[8 * dtype.bytes]
