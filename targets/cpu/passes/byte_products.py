"""Leaves the factors of integer products in 8 bits, where the processor has a dot product of bytes.

Needs generics that are not fused yet, in which a factor is a 16-bit difference of 8-bit codes and
their zero point. Equal differences are merged, so that one tensor serves all layers that read it.
Where there is such an instruction, that tensor holds bytes of the sign that it takes, and the zero
points move out of the sum. Sums wrap around, so the result stays exact.

    y = sum (x - a) * (w - b)    ->    y = sum x * w  -  a * sum (w - b)  -  b * sum x

A term whose zero point is 0 is left out. Where `x - a` was padded with 0, `x` is padded with `a`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue

from ....analysis.generics import (
    constant_number,
    constant_tensors,
    contraction_in,
    factors,
    generics,
    read_of,
)
from ....builder.body import body, build_generic
from ....builder.scalars import Scalar, scalar
from ....dialects.flow import host_ops
from ....dialects.levels import Level
from ....dialects.lin.ops import AssertOp, GenericOp, IndexOp, Loops, ReadOp
from ....dialects.rewriting import erase, insert_before, remove_dead_ops
from ....dialects.sym.size import Shape, Size, substitute, symbols_of
from ....dialects.sym.types import TensorType, tensor_type
from ....dtypes import DType, i8, i16, i32, u8
from ....passes.base import FunctionPass
from ....processors import Cpu


@dataclass(frozen=True)
class ByteProducts(FunctionPass):
    """With VNNI or Arm's dot product, multiply 8-bit factors as they are."""

    name = "byte-products"
    level = Level.LINALG
    optional = True
    runs_on = Cpu

    def rewrite(self, block: Block, cpu: Cpu) -> None:
        differences = _merged_differences(block)
        if differences and (dtype := cpu.byte_factor):
            constants, stored = constant_tensors(host_ops(block)), _Bytes()
            for generic in generics(block):
                if pair := _factors(generic, differences):
                    x, w = sorted(pair, key=lambda factor: factor.read.source in constants)
                    if _pays(x, w, generic):
                        _multiply_bytes(generic, x, w, dtype, stored)
            stored.serve_other_readers()
            remove_dead_ops(block)


@dataclass(frozen=True)
class _Difference:
    """A generic whose elements are `codes - zero`."""

    generic: GenericOp
    codes: SSAValue
    zero: int | ReadOp

    @classmethod
    def of(cls, generic: GenericOp) -> _Difference | None:
        if generic.type.dtype is not i16:
            return None
        op, zero = generic.yielded.owner, 0
        if isinstance(op, arith.SubiOp):
            number = constant_number(op.rhs)
            op, zero = op.lhs.owner, _byte_read(op.rhs.owner) if number is None else int(number)
        codes = _byte_read(op)
        if codes is None or zero is None or codes.indices != generic.indices:
            return None
        whole = tensor_type(codes.source).shape == generic.type.shape
        return cls(generic, codes.source, zero) if whole else None

    @property
    def key(self) -> Hashable:
        zero = self.zero if isinstance(self.zero, int) else (self.zero.source, self.zero.indices)
        return self.generic.parent, self.codes, zero

    def shift(self, dtype: DType) -> int:
        """What a code gains in becoming a `dtype`."""
        return int(dtype.limits[0] - tensor_type(self.codes).dtype.limits[0])

    def zero_indices(self, at: Shape) -> Shape:
        own = dict(zip(self.generic.symbols_inside(), at, strict=True))
        indices = () if isinstance(self.zero, int) else self.zero.indices
        return tuple(substitute(index, own) for index in indices)

    def zero_at(self, at: Shape, dtype: DType) -> Scalar:
        """The zero point of an element, once the codes are `dtype`."""
        if isinstance(self.zero, int):
            return scalar(self.zero + self.shift(dtype), i32)
        zero = body().read(self.zero.source, self.zero_indices(at), None)
        return zero.cast(i32) + self.shift(dtype)

    def is_symmetric(self, dtype: DType) -> bool:
        return self.zero == -self.shift(dtype)


def _byte_read(widening: Operation | Block) -> ReadOp | None:
    """The read of 8 bits that an op widens, by the sign of their type."""
    if not isinstance(widening, arith.ExtSIOp | arith.ExtUIOp):
        return None
    read, dtype = read_of(widening.result), i8 if isinstance(widening, arith.ExtSIOp) else u8
    return read if read and not read.padding and tensor_type(read.source).dtype is dtype else None


def _merged_differences(block: Block) -> dict[SSAValue, _Difference]:
    firsts: dict[Hashable, _Difference] = {}
    for difference in filter(None, map(_Difference.of, generics(block))):
        if (first := firsts.setdefault(difference.key, difference)) is not difference:
            difference.generic.results[0].replace_all_uses_with(first.generic.results[0])
            erase(difference.generic)
    return {difference.generic.results[0]: difference for difference in firsts.values()}


@dataclass(frozen=True)
class _Factor:
    read: ReadOp
    difference: _Difference

    @property
    def zero_symbols(self) -> frozenset[str]:
        return symbols_of(*self.difference.zero_indices(self.read.indices))


def _factors(generic: GenericOp, differences: dict[SSAValue, _Difference]) -> list[_Factor]:
    """Both factors, if the generic is just a sum of products, along which no zero point varies."""
    reduce = contraction_in(generic)
    if not reduce or generic.yielded is not reduce.result or generic.type.dtype is not i32:
        return []
    if any(isinstance(op, IndexOp | AssertOp) for op in generic.walk()):
        return []
    found: list[_Factor] = []
    for value in factors(reduce) or ():
        read = read_of(value) if isinstance(value.owner, arith.ExtSIOp) else None
        if not read or read.source not in differences:
            return []
        factor = _Factor(read, differences[read.source])
        if read.padding and (constant_number(read.padding) != 0 or factor.zero_symbols):
            return []
        if not factor.zero_symbols.isdisjoint(reduce.symbols_inside()):
            return []
        found.append(factor)
    return found


def _pays(x: _Factor, w: _Factor, generic: GenericOp) -> bool:
    """In a grouped convolution, `sum x` would be as much work as the product itself."""
    each = set(symbols_of(*generic.indices)) <= symbols_of(*x.read.indices)
    return w.difference.is_symmetric(i8) or not each


class _Bytes:
    """The tensors of bytes that stand for differences."""

    def __init__(self) -> None:
        self._tensors: dict[tuple[_Difference, DType], SSAValue] = {}

    def of(self, difference: _Difference, dtype: DType) -> SSAValue:
        def shifted(*at: Size) -> Scalar:
            return (body().read(difference.codes, at, None).cast(u8) + 128).cast(dtype)

        if (difference, dtype) not in self._tensors:
            old, codes = difference.generic, difference.codes
            if difference.shift(dtype):
                codes = _insert(old, TensorType.of(old.type.shape, dtype), shifted)
            self._tensors[difference, dtype] = codes
        return self._tensors[difference, dtype]

    def serve_other_readers(self) -> None:
        """What else reads a difference, such as a residual sum, then gets it from the bytes."""
        latest = dict(self._tensors.keys())
        for difference, dtype in latest.items():
            self._replace(difference, dtype)

    def _replace(self, difference: _Difference, dtype: DType) -> None:
        def element(*at: Size) -> Scalar:
            code = body().read(self.of(difference, dtype), at, None)
            return code.cast(i16) - difference.zero_at(at, dtype).cast(i16)

        old = difference.generic
        old.results[0].replace_all_uses_with(_insert(old, old.type, element))


def _insert(before: GenericOp, type: TensorType, element: Callable[..., Scalar]) -> SSAValue:
    generic = insert_before(before, build_generic(type, element))
    generic.location = before.location
    return generic.results[0]


def _multiply_bytes(
    generic: GenericOp, x: _Factor, w: _Factor, dtype: DType, stored: _Bytes
) -> None:
    """`x` becomes a `dtype`, and `w` signed."""
    reduce = contraction_in(generic)
    assert reduce is not None
    types, tensors = {x: dtype, w: i8}, {x: stored.of(x.difference, dtype)}
    tensors[w] = stored.of(w.difference, i8)

    def indices(factor: _Factor, loops: Loops, at: Shape) -> Shape:
        values = dict(zip((name for name, _ in loops), at, strict=True))
        return tuple(substitute(index, values) for index in factor.read.indices)

    def zero(factor: _Factor, at: Shape) -> Scalar:
        return factor.difference.zero_at(indices(factor, generic.loops, at), types[factor])

    def code(factor: _Factor, at: Shape, along: Shape) -> Scalar:
        padding = zero(factor, at).cast(types[factor]) if factor.read.padding else None
        place = indices(factor, generic.loops + reduce.loops, at + along)
        return body().read(tensors[factor], place, padding).cast(i32)

    def tensor(names: Collection[str], element: Callable[[Shape], Scalar]) -> SSAValue:
        """Stores what varies only along some of the loops."""
        shape = [extent if name in names else 1 for name, extent in generic.loops]
        return _insert(generic, TensorType.of(shape, i32), lambda *at: element(at))

    def sums(names: Collection[str], term: Callable[[Shape, Shape], Scalar]) -> SSAValue:
        extents = [extent for _, extent in reduce.loops]
        return tensor(names, lambda at: body().reduce("add", extents, lambda *k: term(at, k)))

    def corrected(total: SSAValue, factor: _Factor, other: _Factor) -> SSAValue:
        """Takes off the zero point of one factor times the sum of the other."""
        if factor.difference.is_symmetric(types[factor]):
            return total
        names = symbols_of(*other.read.indices)
        own = sums(names, lambda at, k: code(other, at, k) - (zero(w, at) if other is w else 0))
        term = tensor(names | factor.zero_symbols, lambda at: zero(factor, at) * _element(own, at))
        return tensor(every, lambda at: _element(total, at) - _element(term, at))

    every = generic.symbols_inside()
    products = sums(every, lambda at, k: code(x, at, k) * code(w, at, k))
    generic.results[0].replace_all_uses_with(corrected(corrected(products, x, w), w, x))
    erase(generic)


def _element(tensor: SSAValue, at: Shape) -> Scalar:
    """Axes of size 1 broadcast."""
    axes = zip(at, tensor_type(tensor).shape, strict=True)
    return body().read(tensor, [0 if size == 1 else index for index, size in axes], None)
