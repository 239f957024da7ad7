"""Merges equal differences of 8-bit codes and their zero point, the factors of integer products.

Needs generics that are not fused yet. Each product's definition makes its own difference. Merged,
one tensor serves all layers that read it, and the quantization before it can be fused into it.

    %a = lin.generic { %x[i0, i1] - %zero[] }            %a = lin.generic { %x[i0, i1] - %zero[] }
    %b = lin.generic { %x[i0, i1] - %zero[] }      ->    ... sum %a[i0, k0] * %q[k0, i1] ...
    ... sum %a[i0, k0] * %q[k0, i1] ...                  ... sum %a[i0, k0] * %k[k0, i1] ...
    ... sum %b[i0, k0] * %k[k0, i1] ...
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue

from ...analysis.generics import constant_number, generics, read_of
from ...builder.body import body
from ...builder.scalars import Scalar, scalar
from ...dialects.attributes import inherit_attributes
from ...dialects.levels import Level
from ...dialects.lin.ops import GenericOp, Loops, ReadOp
from ...dialects.rewriting import erase
from ...dialects.sym.size import Shape, substitute
from ...dialects.sym.types import tensor_type
from ...dtypes import DType, i8, i16, i32, u8
from ...processors import Processor
from ..base import FunctionPass


@dataclass(frozen=True)
class MergeDifferences(FunctionPass):
    """Let integer products share the factors that they have in common."""

    name = "merge-differences"
    level = Level.LINALG
    optional = True

    def rewrite(self, block: Block, processor: Processor) -> None:
        firsts: dict[Hashable, GenericOp] = {}
        for difference in differences_in(block).values():
            generic = difference.generic
            first = firsts.setdefault(difference.key, generic)
            if first is not generic:
                generic.results[0].replace_all_uses_with(first.results[0])
                inherit_attributes(first, generic)
                erase(generic)


def differences_in(block: Block) -> dict[SSAValue, Difference]:
    """By their tensors."""
    differences = filter(None, map(Difference.of, generics(block)))
    return {difference.generic.results[0]: difference for difference in differences}


@dataclass(frozen=True)
class Difference:
    """A generic whose elements are `codes - zero`."""

    generic: GenericOp
    codes: SSAValue
    zero: int | ReadOp

    @classmethod
    def of(cls, generic: GenericOp) -> Difference | None:
        if generic.type.dtype is not i16:
            return None
        minuend = generic.yielded.owner
        zero = 0
        if isinstance(minuend, arith.SubiOp):
            zero = _zero_point(minuend.rhs)
            minuend = minuend.lhs.owner
        codes = _byte_read(minuend)
        if codes is None or zero is None or codes.indices != generic.indices:
            return None
        if tensor_type(codes.source).shape != generic.type.shape:
            return None
        return cls(generic, codes.source, zero)

    @property
    def key(self) -> Hashable:
        """Is equal for differences with the same elements in the same block."""
        if isinstance(self.zero, int):
            return self.generic.parent, self.codes, self.zero
        return self.generic.parent, self.codes, self.zero.source, self.zero.indices

    def shift(self, dtype: DType) -> int:
        """What a code gains in becoming a `dtype`."""
        return int(dtype.limits[0] - tensor_type(self.codes).dtype.limits[0])

    def zero_indices(self, at: Shape) -> Shape:
        if isinstance(self.zero, int):
            return ()
        return indices_at(self.zero, self.generic.loops, at)

    def zero_at(self, at: Shape, dtype: DType) -> Scalar:
        """The zero point of an element, once the codes are `dtype`."""
        if isinstance(self.zero, int):
            return scalar(self.zero + self.shift(dtype), i32)
        zero = body().read(self.zero.source, self.zero_indices(at), None)
        return zero.cast(i32) + self.shift(dtype)

    def is_symmetric(self, dtype: DType) -> bool:
        return self.zero == -self.shift(dtype)


def _zero_point(value: SSAValue) -> int | ReadOp | None:
    number = constant_number(value)
    return _byte_read(value.owner) if number is None else int(number)


def _byte_read(widening: Operation | Block) -> ReadOp | None:
    """The read of 8 bits that an op widens, by the sign of their type."""
    if not isinstance(widening, arith.ExtSIOp | arith.ExtUIOp):
        return None
    read = read_of(widening.result)
    if read is None or read.padding is not None:
        return None
    dtype = i8 if isinstance(widening, arith.ExtSIOp) else u8
    return read if tensor_type(read.source).dtype is dtype else None


def indices_at(read: ReadOp, loops: Loops, at: Shape) -> Shape:
    """Where a read reads when these loops have the indices `at`."""
    values = dict(zip((name for name, _ in loops), at, strict=True))
    return tuple(substitute(index, values) for index in read.indices)
