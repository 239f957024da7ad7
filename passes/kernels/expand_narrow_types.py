"""Makes the conversions between how elements are stored and how they are computed explicit.

Needs unscheduled kernels. Leaves reads and writes of booleans and narrow types as accesses to
unsigned integers, and no `lin.round`.

    %x = lin.read %in[i0] : f32             %0 = lin.read %in[i0] : i16
                                      ->    %1 = arith.bitcast %0 : i16 to f16
                                            %x = arith.extf %1 : f16 to f32
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from xdsl.dialects import arith, builtin
from xdsl.ir import Attribute, Operation, SSAValue

from ...builder import encodings
from ...builder.encodings import bits_type
from ...builder.scalars import Scalar, building_before, current_body
from ...dialects.kern import BufferType, KernelOp, buffer_type
from ...dialects.lin.float_ops import RoundOp
from ...dialects.lin.ops import AccessOp, WriteOp
from ...dialects.lin.routines import VariableOp
from ...dialects.rewriting import erase, retype
from ...dialects.sym.types import scalar_type
from ...dtypes import DType, boolean, f16, f32, u16
from ...processors import Processor
from ..base import KernelPass


@dataclass(frozen=True)
class ExpandNarrowTypes(KernelPass):
    """Convert booleans and narrow types explicitly, and store them as integers."""

    name = "expand-narrow-types"

    def rewrite(self, kernel: KernelOp, processor: Processor) -> None:
        decoded: dict[tuple[SSAValue, DType], SSAValue] = {}
        for op in list(kernel.walk()):
            if isinstance(op, RoundOp):
                with building_before(op):
                    bits = encode(Scalar(f32, op.value), op.dtype, processor)
                    rounded = decode(bits, op.dtype, processor).value
                op.result.replace_all_uses_with(rounded)
                decoded[rounded, op.dtype] = bits.value
                erase(op)
            elif isinstance(op, AccessOp) and _is_narrow(buffer_type(op.source).dtype):
                _expand_access(op, buffer_type(op.source).dtype, processor, decoded)
        variables = [op.result for op in kernel.walk() if isinstance(op, VariableOp)]
        for argument in (*kernel.body.args, *variables):
            info = buffer_type(argument).data
            if _is_narrow(info.dtype):
                retype(argument, BufferType(replace(info, dtype=bits_type(info.dtype))))


def _is_narrow(dtype: DType) -> bool:
    return dtype is boolean or dtype is not dtype.compute


def _expand_access(
    op: AccessOp,
    dtype: DType,
    processor: Processor,
    decoded: dict[tuple[SSAValue, DType], SSAValue],
) -> None:
    """`decoded` has the bits that floats were read as or rounded to, for a write to reuse."""

    def bits_of(value: SSAValue) -> SSAValue:
        if (value, dtype) in decoded:
            return decoded[value, dtype]
        return encode(Scalar(dtype, value), dtype, processor).value

    with building_before(op):
        stored = [bits_of(value) for value in op.operands[1:]]  # what is written, or the padding
        if isinstance(op, WriteOp):
            op.operands = [op.source, *stored]
            return
        type = scalar_type(bits_type(dtype))
        bits = current_body().pure(op.__class__, [op.source, *stored], type, op.properties)
        value = decode(Scalar(bits_type(dtype), bits), dtype, processor).value
        op.results[0].replace_all_uses_with(value)
        if dtype.is_float:
            decoded[value, dtype] = bits
    erase(op)


def decode(bits: Scalar, dtype: DType, processor: Processor) -> Scalar:
    if dtype is f16 and processor.converts_f16:
        half = _convert(arith.BitcastOp, bits.value, builtin.f16)
        return Scalar(f32, _convert(arith.ExtFOp, half, builtin.f32))
    return encodings.decode(bits, dtype)


def encode(value: Scalar, dtype: DType, processor: Processor) -> Scalar:
    if dtype is f16 and processor.converts_f16:
        half = _convert(arith.TruncFOp, value.value, builtin.f16)
        return Scalar(u16, _convert(arith.BitcastOp, half, builtin.i16))
    return encodings.encode(value, dtype)


def _convert(op_type: type[Operation], value: SSAValue, type: Attribute) -> SSAValue:
    return current_body().pure(op_type, [value], type)
