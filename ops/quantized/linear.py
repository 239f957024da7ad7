"""Linear quantization, and the products of quantized tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.sources import replaced
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, ceil_div, maximum, minimum
from ...dtypes import DType, f32, i8, i16, i32, u8
from ...errors import ModelError
from ..attributes import element_type_or
from ..math.casts import convert
from ..math.matmul import matrix_product
from ..nn.convolution import convolve, per_channel
from ..nn.window import Ints, slide, spatial_shape


def _along(b: Builder, values: Tensor, x: Tensor, axis: int) -> Tensor:
    """One value, or one for each index of an axis of `x`, shaped to broadcast against `x`."""
    if values.count == 1:
        return b.reshape(values, [])
    axis = x.axis(axis)
    size = x.shape[axis]
    message = f"there are {{}} scales or zero points for axis {axis}, whose size is {{}}"
    misfit = minimum(1, maximum(values.count - 1, 1 - values.count)) * (values.count - size)
    b.require_equal(misfit, 0, message, values.count, size)
    return b.reshape(values, [values.count] + [1] * (x.rank - axis - 1))


def _parameter(b: Builder, values: Tensor, x: Tensor, axis: int, block_size: int) -> Tensor:
    """A scale or zero point of any granularity, shaped to broadcast against `x`."""
    if block_size < 0:
        raise ModelError(f"block_size is {block_size}, but must be at least 0")
    if not block_size or values.count == 1:
        return _along(b, values, x, axis)
    if values.rank != x.rank:
        raise ModelError(f"with a block_size, scales and zero points must have rank {x.rank}")
    axis = x.axis(axis)
    blocks = replaced(x.shape, axis, ceil_div(x.shape[axis], block_size))
    for n, (have, want) in enumerate(zip(values.shape, blocks, strict=True)):
        b.require_equal(have, want, f"axis {n} has {{}} scales or zero points, but needs {{}}")

    def element(*at: Size) -> Scalar:
        return values[replaced(at, axis, at[axis] // block_size)]

    return b.map(x.shape, values.dtype, element)


def _steps(b: Builder, x: Scalar, zero: Scalar | None, dtype: DType) -> Scalar:
    """The nearest count of steps from the zero point that has a code. NaN gets the least."""
    origin = b.scalar(0, x.dtype) if zero is None else zero.cast(x.dtype)
    least, greatest = (limit - origin for limit in dtype.limits)
    x = b.where(x > least, x, least)
    return b.round(b.where(x < greatest, x, greatest))


def rounded_to_codes(
    b: Builder, x: Tensor, zero: Tensor | None, dtype: DType, saturate: int = 1
) -> Tensor:
    """Round what is already scaled, add the zero point, and saturate."""

    def element(x: Scalar, zero: Scalar | None) -> Scalar:
        if dtype.is_float:
            return convert(b, x if zero is None else x + zero.cast(x.dtype), dtype, saturate)
        code = _steps(b, x, zero, dtype).cast(i32).cast(dtype.compute)
        return code if zero is None else code + zero

    return b.elementwise(element, x, zero, dtype=dtype)


@built_in("", "QuantizeLinear")
def quantize_linear(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    dtype = element_type_or(output_dtype, u8 if zero is None else zero.dtype)
    if zero is not None and zero.dtype is not dtype:
        raise ModelError(f"output_dtype must be the zero point's type, {zero.dtype.numpy_name}")
    is_small_float = dtype.is_float and dtype.bits <= 8
    is_small_integer = dtype.is_integer and dtype.bits <= 16
    if not (is_small_float or is_small_integer):
        raise ModelError(
            f"cannot quantize to {dtype.numpy_name}, only to integers of up to 16 bits "
            "and floats of up to 8"
        )
    real = element_type_or(precision, scale.dtype)
    if not real.is_float or real.bits < 16:
        real = f32
    scale = _parameter(b, scale, x, axis, block_size)
    if zero is not None:
        zero = _parameter(b, zero, x, axis, block_size)
    scaled = b.elementwise(
        lambda x, scale: (x / scale).cast(real), x.cast(real), scale.cast(real), dtype=real.compute
    )
    return rounded_to_codes(b, scaled, zero, dtype, saturate)


@built_in("stepwell", "QuantizedSteps")
def quantized_steps(b: Builder, x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    """The codes that QuantizeLinear gives, less their one zero point, in float32."""
    scaled = x.cast(f32) / b.reshape(scale, [])
    return b.elementwise(lambda x, z: _steps(b, x, z, zero.dtype), scaled, b.reshape(zero, []))


@built_in("", "DequantizeLinear")
def dequantize_linear(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    dtype = element_type_or(output_dtype, scale.dtype)
    if not dtype.is_float or dtype.bits < 16:
        raise ModelError(f"output_dtype must be a float of 16 bits or more, not {dtype.numpy_name}")
    real = dtype.compute

    def element(x: Scalar, scale: Scalar, zero: Scalar | None) -> Scalar:
        steps = x.cast(real)
        if zero is not None:
            steps = steps - zero.cast(real)
        return steps * scale.cast(real)

    if zero is not None:
        zero = _parameter(b, zero, x, axis, block_size)
    scale = _parameter(b, scale, x, axis, block_size)
    if x.dtype in (i8, u8) and (zero is None or zero.dtype is x.dtype):
        # The zero point comes off first, as in a product of these codes, which then shares that.
        x = _centred(x, zero)
        zero = None
    return b.elementwise(element, x, scale, zero, dtype=dtype)


@built_in("", "DynamicQuantizeLinear")
def dynamic_quantize_linear(b: Builder, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low = b.minimum(b.reduce("min", x, keepdims=False), 0)
    high = b.maximum(b.reduce("max", x, keepdims=False), 0)
    scale = b.elementwise(lambda low, high: b.where(high > low, (high - low) / 255, 1), low, high)
    zero = rounded_to_codes(b, -low / scale, None, u8)
    return rounded_to_codes(b, x / scale, zero, u8), scale, zero


def _centred(x: Tensor, zero: Tensor | None) -> Tensor:
    """A factor without its zero point. 16 bits hold every difference, so the sums are exact."""
    if x.dtype.is_float:
        wide = f32
    elif x.dtype.bits <= 8:
        wide = i16
    else:
        wide = i32
    if zero is None:
        return x.cast(wide)
    return x.builder.elementwise(
        lambda x, zero: x.cast(wide) - zero.cast(wide), x, zero, dtype=wide
    )


def _sum_type(factor: Tensor) -> DType:
    return f32 if factor.dtype.is_float else i32


def _per_row(b: Builder, values: Tensor, left: Tensor) -> Tensor:
    return values if values.rank > 1 else _along(b, values, left, -2)


def _per_column(b: Builder, values: Tensor, right: Tensor) -> Tensor:
    return values if values.rank > 1 else _along(b, values, right, -1)


def _requantized(b: Builder, sums: Tensor, scales: Sequence[Tensor], zero: Tensor) -> Tensor:
    """Sums of products in the units of the result. `scales` are the factors' and the result's."""
    first, second, result = (scale.cast(f32) for scale in scales)
    return rounded_to_codes(b, sums.cast(f32) * (first * second / result), zero, zero.dtype)


@built_in("", "MatMulInteger")
def matmul_integer(
    b: Builder,
    left: Tensor,
    right: Tensor,
    left_zero: Tensor | None = None,
    right_zero: Tensor | None = None,
) -> Tensor:
    if left_zero is not None:
        left_zero = _per_row(b, left_zero, left)
    if right_zero is not None:
        right_zero = _per_column(b, right_zero, right)
    return matrix_product(
        b, _centred(left, left_zero), _centred(right, right_zero), _sum_type(left)
    )


@built_in("", "QLinearMatMul")
def qlinear_matmul(
    b: Builder,
    left: Tensor,
    left_scale: Tensor,
    left_zero: Tensor,
    right: Tensor,
    right_scale: Tensor,
    right_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    if left.dtype.is_float != right.dtype.is_float:
        left = left.cast(f32)
        right = right.cast(f32)
    sums = matmul_integer(b, left, right, left_zero, right_zero)
    left_scale = _per_row(b, left_scale, left)
    if right.rank == 1 and left_scale.rank:  # the result has no axis of columns
        left_scale = b.reshape(left_scale, left_scale.shape[:-1])
    scales = left_scale, _per_column(b, right_scale, right), _per_row(b, scale, sums)
    return _requantized(b, sums, scales, _per_row(b, zero, sums))


@built_in("", "ConvInteger")
def conv_integer(
    b: Builder,
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: Ints = None,
    **geometry: Any,
) -> Tensor:
    if x_zero is not None:
        x_zero = b.reshape(x_zero, [])
    if w_zero is not None:
        w_zero = _along(b, w_zero, w, 0)
    window = slide(b, spatial_shape(x), w.shape[2:], **geometry)
    return convolve(b, _centred(x, x_zero), _centred(w, w_zero), window, group, dtype=_sum_type(x))


@built_in("", "QLinearConv")
def qlinear_conv(
    b: Builder,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    sums = conv_integer(b, x, w, x_zero, w_zero, **attributes)
    if bias is not None:
        sums = sums + per_channel(b, bias, sums)
    scales = b.reshape(x_scale, []), _along(b, w_scale, sums, 1), b.reshape(scale, [])
    return _requantized(b, sums, scales, b.reshape(zero, []))
