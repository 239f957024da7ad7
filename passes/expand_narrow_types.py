"""Makes the conversions between how elements are stored and how they are computed explicit.

Needs unscheduled kernels. Leaves reads and writes of booleans and narrow floats as accesses to
unsigned integers, and no `lin.round`.

    %x = lin.read %in[i0] : f32             %0 = lin.read %in[i0] : i16
                                      ->    %1 = arith.bitcast %0 : i16 to f16
                                            %x = arith.extf %1 : f16 to f32
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from xdsl.dialects import arith, builtin
from xdsl.ir import Attribute, Operation, SSAValue

from .. import dtypes
from ..dialects.kern import BufferType, KernelOp, buffer_type
from ..dialects.lin.functions import Functions
from ..dialects.lin.ops import AccessOp, RoundOp, WriteOp
from ..dialects.lin.routines import VariableOp
from ..dialects.lin.scalars import Scalar, building_before, current_body
from ..dialects.rewriting import erase, retype
from ..dialects.sym.types import scalar_type
from ..dtypes import DType, bf16, boolean, f16, f32, u16, u32
from ..target import Target
from .base import KernelPass

f = Functions


@dataclass(frozen=True)
class ExpandNarrowTypes(KernelPass):
    """Convert booleans and narrow floats explicitly, and store them as integers."""

    name = "expand-narrow-types"

    def rewrite(self, kernel: KernelOp, target: Target) -> None:
        for op in list(kernel.walk()):
            if isinstance(op, RoundOp):
                with building_before(op):
                    bits = encode(Scalar(f32, op.value), op.dtype, target)
                    op.result.replace_all_uses_with(decode(bits, op.dtype, target).value)
                erase(op)
            elif isinstance(op, AccessOp) and _is_narrow(buffer_type(op.source).dtype):
                _expand_access(op, buffer_type(op.source).dtype, target)
        variables = [op.result for op in kernel.walk() if isinstance(op, VariableOp)]
        for argument in (*kernel.body.args, *variables):
            info = buffer_type(argument).data
            if _is_narrow(info.dtype):
                retype(argument, BufferType(replace(info, dtype=_bits_type(info.dtype))))


def _is_narrow(dtype: DType) -> bool:
    return dtype is boolean or dtype is not dtype.compute


def _bits_type(dtype: DType) -> DType:
    return dtypes.BY_NAME[f"u{8 * dtype.bytes}"]


def _expand_access(op: AccessOp, dtype: DType, target: Target) -> None:
    with building_before(op):
        stored = [encode(Scalar(dtype, value), dtype, target).value for value in op.operands[1:]]
        if isinstance(op, WriteOp):
            op.operands = [op.source, *stored]
            return
        type = scalar_type(_bits_type(dtype))
        bits = current_body().pure(op.__class__, [op.source, *stored], type, op.properties)
        op.results[0].replace_all_uses_with(
            decode(Scalar(_bits_type(dtype), bits), dtype, target).value
        )
    erase(op)


def decode(bits: Scalar, dtype: DType, target: Target) -> Scalar:
    if dtype is boolean:
        return bits.cast(boolean)
    if dtype is bf16:
        return (bits.cast(u32) << 16).bitcast(f32)
    if target.converts_f16:
        half = _convert(arith.BitcastOp, bits.value, builtin.f16)
        return Scalar(f32, _convert(arith.ExtFOp, half, builtin.f32))
    wide = bits.cast(u32)
    shifted = (wide & 0x7FFF) << 13
    finite = (shifted.bitcast(f32) * 2.0**112).bitcast(u32)
    magnitude = f.where((wide & 0x7FFF) >= 0x7C00, shifted | 0x7F800000, finite)
    return (magnitude | ((wide & 0x8000) << 16)).bitcast(f32)


def encode(value: Scalar, dtype: DType, target: Target) -> Scalar:
    """Rounds to the nearest value, and ties to even."""
    if dtype is boolean:
        return value.cast(dtypes.u8)
    if dtype is f16 and target.converts_f16:
        half = _convert(arith.TruncFOp, value.value, builtin.f16)
        return Scalar(u16, _convert(arith.BitcastOp, half, builtin.i16))
    bits, is_nan = value.bitcast(u32), f.not_equal(value, value)
    if dtype is bf16:
        return f.where(is_nan, 0x7FC0, _shift_rounding(bits, 16)).cast(u16)
    normal = f.minimum(_shift_rounding(bits & 0x7FFFFFFF, 13) - (112 << 10), 0x7C00)
    subnormal = (abs(value) + 0.5).bitcast(u32) & 0x7FF  # at 0.5, float32 steps as float16 does
    magnitude = f.where(is_nan, 0x7E00, f.where(abs(value) < 2.0**-14, subnormal, normal))
    return (magnitude | ((bits >> 16) & 0x8000)).cast(u16)


def _shift_rounding(bits: Scalar, shift: int) -> Scalar:
    return (bits + ((1 << (shift - 1)) - 1) + ((bits >> shift) & 1)) >> shift


def _convert(op_type: type[Operation], value: SSAValue, type: Attribute) -> SSAValue:
    return current_body().pure(op_type, [value], type)
