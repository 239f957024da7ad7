"""The fused 8-bit ops that onnxruntime's quantizers write, in terms of the standard ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ...builder.builder import Builder
from ...builder.registry import BUILT_IN_DEFINITIONS, DEFINITIONS, Definition, built_in
from ...builder.scalars import Scalar, scalar
from ...builder.sources import replaced
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, ceil_div
from ...dtypes import DType, f32, i32, i64, u8
from ...errors import ModelError
from ...evaluator.arguments import call_checked
from ..indices import require_indexable
from ..math.elementwise import leaky_relu
from ..nn.normalization import softmax
from ..nn.pooling import average_pool, global_average_pool, max_pool, pool
from ..nn.window import slide, spatial_shape
from ..quantized.linear import (
    dequantize_linear,
    matmul_integer,
    qlinear_conv,
    quantize_linear,
    rounded_to_codes,
)
from .attention import attend_to_projections
from .fused import MICROSOFT

built_in(MICROSOFT, "QuantizeLinear")(quantize_linear)
built_in(MICROSOFT, "DequantizeLinear")(dequantize_linear)


def _one(b: Builder, x: Tensor) -> Tensor:
    b.require_equal(x.count, 1, "expected one scale or zero point, but got {}")
    return b.reshape(x, [])


def _real(b: Builder, x: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    if x.dtype.bits != 8 or not x.dtype.is_integer or scale.dtype is not f32:
        raise ModelError("the inputs must be int8 or uint8, and their scales float32")
    return dequantize_linear(b, x, _one(b, scale), None if zero is None else _one(b, zero))


def _codes(b: Builder, steps: Tensor, zero: Tensor | None, dtype: DType) -> Tensor:
    """The codes for `steps`, which is in units of the result's scale."""
    if zero is None:
        return rounded_to_codes(b, steps, None, dtype)
    if zero.dtype.bits != 8 or not zero.dtype.is_integer:
        raise ModelError(f"a zero point must be int8 or uint8, not {zero.dtype.numpy_name}")
    return rounded_to_codes(b, steps, _one(b, zero), zero.dtype)


@built_in(MICROSOFT, "QLinearAdd")
def qlinear_add(
    b: Builder,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    y: Tensor,
    y_scale: Tensor,
    y_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
) -> Tensor:
    steps = _real(b, x, x_scale / scale, x_zero) + _real(b, y, y_scale / scale, y_zero)
    return _codes(b, steps, zero, x.dtype)


@built_in(MICROSOFT, "QLinearMul")
def qlinear_mul(
    b: Builder,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    y: Tensor,
    y_scale: Tensor,
    y_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
) -> Tensor:
    steps = _real(b, x, x_scale / scale, x_zero) * _real(b, y, y_scale, y_zero)
    return _codes(b, steps, zero, x.dtype)


@built_in(MICROSOFT, "QLinearWhere")
def qlinear_where(
    b: Builder,
    condition: Tensor,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    y: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    choices = _real(b, x, x_scale / scale, x_zero), _real(b, y, y_scale / scale, y_zero)
    return _codes(b, b.standard("Where", condition, *choices), zero, x.dtype)


@built_in(MICROSOFT, "QLinearConcat")
def qlinear_concat(b: Builder, scale: Tensor, zero: Tensor, *inputs: Any, axis: int) -> Tensor:
    if not inputs or len(inputs) % 3 or not all(isinstance(x, Tensor) for x in inputs):
        raise ModelError("each part needs its codes, its scale and its zero point")
    parts = zip(inputs[::3], inputs[1::3], inputs[2::3], strict=True)
    steps = (_real(b, x, x_scale, x_zero) / _one(b, scale) for x, x_scale, x_zero in parts)
    return b.concat([_codes(b, part, zero, zero.dtype) for part in steps], axis)


def _channels_first(b: Builder, x: Tensor, channels_last: int) -> Tensor:
    return b.transpose(x, [0, -1, *range(1, x.rank - 1)]) if channels_last else x


def _channels_back(b: Builder, y: Tensor, channels_last: int) -> Tensor:
    return b.transpose(y, [0, *range(2, y.rank), 1]) if channels_last else y


def _register_between_codes(op_type: str, on_floats: Definition) -> None:
    """An op that is another, between a DequantizeLinear and a QuantizeLinear."""

    def definition(
        b: Builder,
        x: Tensor,
        x_scale: Tensor,
        x_zero: Tensor | None,
        scale: Tensor,
        zero: Tensor | None = None,
        *,
        channels_last: int = 0,
        opset: int = 13,
        **attributes: Any,
    ) -> Tensor:
        if opset < 13:  # an older Softmax flattens
            attributes["through_last_axis"] = 1
        real = _channels_first(b, _real(b, x, x_scale, x_zero), channels_last)
        y = _channels_back(b, call_checked(on_floats, b, [real], attributes), channels_last)
        return _codes(b, y / _one(b, scale), zero, x.dtype)

    built_in(MICROSOFT, f"QLinear{op_type}")(definition)


def _average_pool(
    b: Builder,
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    count_include_pad: int = 0,
    **geometry: Any,
) -> Tensor:
    """AveragePool, but it also counts the taps that `ceil_mode` puts beyond the padding."""
    if not count_include_pad:
        return average_pool(b, x, kernel_shape=kernel_shape, **geometry)
    window = call_checked(slide, b, [spatial_shape(x), kernel_shape], geometry)
    return pool(b, x, window, "add", 0) / math.prod(kernel_shape)


_register_between_codes("AveragePool", _average_pool)
_register_between_codes("GlobalAveragePool", global_average_pool)
_register_between_codes("LeakyRelu", leaky_relu)
_register_between_codes("Sigmoid", BUILT_IN_DEFINITIONS["", "Sigmoid"])
_register_between_codes("Softmax", softmax)


@built_in(MICROSOFT, "QLinearConv")
def qlinear_conv_in_either_layout(
    b: Builder, x: Tensor, *inputs: Tensor | None, channels_last: int = 0, **attributes: Any
) -> Tensor:
    operands = [_channels_first(b, x, channels_last), *inputs]
    return _channels_back(b, call_checked(qlinear_conv, b, operands, attributes), channels_last)


@built_in(MICROSOFT, "NhwcMaxPool")
def nhwc_max_pool(b: Builder, x: Tensor, **attributes: Any) -> Tensor:
    peaks, _ = call_checked(max_pool, b, [_channels_first(b, x, 1)], attributes)
    return _channels_back(b, peaks, 1)


@built_in(MICROSOFT, "MatMulIntegerToFloat")
def matmul_integer_to_float(
    b: Builder,
    x: Tensor,
    w: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    y = matmul_integer(b, x, w, x_zero, w_zero).cast(f32) * (x_scale.cast(f32) * w_scale.cast(f32))
    if bias is not None:
        y = y + bias.cast(f32)
    return y.cast(x_scale.dtype)


@built_in(MICROSOFT, "DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    b: Builder,
    x: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    codes, scale, zero = b.standard("DynamicQuantizeLinear", x)
    return matmul_integer_to_float(b, codes, w, scale, w_scale, zero, w_zero, bias)


@built_in(MICROSOFT, "QGemm")
def qgemm(
    b: Builder,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    """The result's zero point, and not its scale, decides whether it is codes or floats."""
    if (x.rank, w.rank) != (2, 2) or (bias is not None and bias.dtype is not i32):
        raise ModelError("the factors must have rank 2, and the bias must be int32")
    if transA:
        x = b.transpose(x, [1, 0])
    if transB:
        w = b.transpose(w, [1, 0])
    sums = matmul_integer(b, x, w, _one(b, x_zero), w_zero)
    if bias is not None:
        sums = sums + bias
    unit = alpha * x_scale * w_scale
    if scale is not None:
        unit = unit / _one(b, scale)
    y = sums.cast(f32) * unit
    return y if zero is None else _codes(b, y, zero, x.dtype)


@built_in(MICROSOFT, "QAttention")
def qattention(
    b: Builder,
    x: Tensor,
    w: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    past: Tensor | None = None,
    **attributes: Any,
) -> list[Tensor]:
    def project(start: Size, width: Size) -> Tensor:
        def part(values: Tensor) -> Tensor:
            if values.count == 1:
                return values
            b.require_equal(values.shape[-1], w.shape[1], "there are {} values for {} columns")
            return b.slice(values, values.rank - 1, start, width)

        zero = None if w_zero is None else part(w_zero)
        return matmul_integer_to_float(b, x, part(w), x_scale, part(w_scale), x_zero, zero)

    return call_checked(
        attend_to_projections, b, (x, w, project, bias, mask, past, None), attributes
    )


@built_in(MICROSOFT, "DynamicQuantizeLSTM")
def dynamic_quantize_lstm(b: Builder, x: Tensor, *inputs: Any, **attributes: Any) -> list[Tensor]:
    """Only the weights are quantized here. That is closer to the float model."""
    if len(inputs) != 11 or any(value is None for value in (*inputs[:2], *inputs[7:])):
        raise ModelError("W and R each need a scale and a zero point, as inputs 8 to 11")

    def by_column(values: Tensor) -> Tensor:
        columns = values.shape[1] if values.rank == 2 else 1
        return b.reshape(values, [values.shape[0], 1, columns])

    def weights(codes: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        b.require_rank(codes, 3, "W and R")
        if {scale.rank, zero.rank} - {1, 2}:
            raise ModelError("a scale or zero point must have rank 1 or 2")
        real = (codes.cast(f32) - by_column(zero).cast(f32)) * by_column(scale)
        return b.transpose(real, [0, 2, 1])

    w = weights(inputs[0], *inputs[7:9])
    r = weights(inputs[1], *inputs[9:])
    return call_checked(DEFINITIONS["", "LSTM"], b, (x, w, r, *inputs[2:7]), attributes)


@built_in(MICROSOFT, "GatherBlockQuantized")
def gather_block_quantized(
    b: Builder,
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    *,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    block_size: int = 128,
    bits: int = 4,
) -> Tensor:
    """Only the rows that are gathered are unpacked. An index that is out of range gives zeros."""
    if not data.dtype.is_integer or data.dtype.bits > 8 or bits not in (2, 4, 8) or block_size < 1:
        raise ModelError("the data must be integers of 2, 4 or 8 bits, in blocks of at least 1")
    axis = data.axis(gather_axis)
    along = data.axis(quantize_axis)
    is_packed = data.dtype is u8
    per_byte = 8 // bits if is_packed else 1
    shape = (*data.shape[:-1], data.shape[-1] * per_byte)
    blocks = replaced(shape, along, ceil_div(shape[along], block_size))
    b.require_shape(scales, blocks, "the scales")
    if zeros is not None:
        b.require_shape(zeros, [*blocks[:-1], ceil_div(blocks[-1], per_byte)], "the zero points")
    size = shape[axis]
    require_indexable(b, indices, size)
    default_zero = 2 ** (bits - 1) if is_packed else 0

    def field(tensor: Tensor, at: Sequence[Size]) -> Scalar:
        stored = tensor[*at[:-1], at[-1] // per_byte].cast(i32)
        shift = scalar(at[-1] % per_byte * bits, i32)
        return (stored >> shift) & (2**bits - 1) if per_byte > 1 else stored

    def element(*at: Size) -> Scalar:
        index = indices[at[axis : axis + indices.rank]].cast(i64)
        index = b.where(index < 0, index + size, index)
        place = (*at[:axis], b.index(index, size), *at[axis + indices.rank :])
        block = replaced(place, along, place[along] // block_size)
        zero = default_zero if zeros is None else field(zeros, block)
        value = (field(data, place) - zero).cast(f32) * scales[block].cast(f32)
        return b.where((index >= 0) & (index < size), value, 0)

    return b.map([*shape[:axis], *indices.shape, *shape[axis + 1 :]], scales.dtype, element)
