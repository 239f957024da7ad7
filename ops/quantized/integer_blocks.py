"""MatMulNBits at `accuracy_level=4`, which allows rounding each block of the input to 8 bits.

    y = the sum over blocks of  scale * unit * (sum(code * rounded) - zero * sum(rounded))

The weights' bytes stay as they are. A byte holds several codes, one of each *plane*. The rounded
input is stored plane by plane, so that four bytes of each factor meet in one instruction.
"""

from __future__ import annotations

from dataclasses import dataclass

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.scalars import Scalar, scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, ceil_div
from ...dtypes import f32, i8, i32, u8
from ...errors import ModelError
from .weight_only import PackedWeights, with_bias

_GREATEST = 127
# The inverse of a smaller unit would overflow.
_LEAST_UNIT = 2.0**-126


@dataclass(frozen=True)
class _Rounded:
    """An input as `units[..., block] * codes[..., block, plane, byte]`."""

    units: Tensor
    codes: Tensor


def _rounded(b: Builder, x: Tensor, block: int, planes: int) -> _Rounded:
    shape = [*x.shape[:-1], ceil_div(x.shape[-1], block)]

    def unit(*at: Size) -> Scalar:
        def magnitude(k: Size) -> Scalar:
            return abs(x.read([*at[:-1], at[-1] * block + k], 0))

        return b.fold("max", [block], magnitude, f32) / _GREATEST

    units = b.map(shape, f32, unit)

    def code(*at: Size) -> Scalar:
        *row, number, plane, byte = at
        own_unit = units[*row, number]
        inverse = b.where(own_unit >= _LEAST_UNIT, 1 / own_unit, 0)
        value = x.read([*row, number * block + byte * planes + plane], 0)
        return b.round(value * inverse).cast(i8)

    return _Rounded(units, b.map([*shape, planes, block // planes], i8, code))


def _sums(b: Builder, codes: Tensor, factor: int) -> Tensor:
    """Of each block, times a factor."""

    def element(*at: Size) -> Scalar:
        return b.fold("add", codes.shape[-2:], lambda *k: codes[*at, *k].cast(i32), i32) * factor

    return b.map(codes.shape[:-2], i32, element)


@built_in("stepwell", "IntegerBlocksMatMul")
def integer_blocks_matmul(
    b: Builder,
    x: Tensor,
    codes: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int,
) -> Tensor:
    """Takes what MatMulNBits takes. Products of one input round it once."""
    if zeros is not None and zeros.dtype is not u8:
        raise ModelError("the zero points must be uint8")
    w = PackedWeights.of(b, x, codes, scales, zeros, (K, N), bits, block_size)
    planes = 8 // bits
    length = block_size // planes
    rounded = b.shared(_rounded, x, block_size, planes)
    sums = b.shared(_sums, rounded.codes, 1 if w.zero else w.middle)
    shape = [N, rounded.units.shape[-1]]
    zero = None if w.zero is None else b.map(shape, u8, w.zero)

    def element(*at: Size) -> Scalar:
        *row, n = at

        def of_block(number: Size) -> Scalar:
            def term(byte: Size, plane: Size) -> Scalar:
                code = w.bytes[n, number * length + byte]
                if planes > 1:
                    code = (code >> scalar(plane * bits, u8)) & (2**bits - 1)
                return code.cast(i32) * rounded.codes[*row, number, plane, byte].cast(i32)

            offset = sums[*row, number]
            if zero is not None:
                offset = offset * zero[n, number].cast(i32)
            whole = b.fold("add", [length, planes], term, i32) - offset
            return (whole.cast(f32) * rounded.units[*row, number]) * w.scale(n, number).cast(f32)

        return b.fold("add", shape[1:], of_block, f32)

    return with_bias(b, b.map([*x.shape[:-1], N], x.dtype, element), bias, N)
