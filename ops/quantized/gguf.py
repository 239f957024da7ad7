"""DequantizePacked: the block formats of GGUF, each as a formula for element `n` of a block."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...builder.builder import Builder
from ...builder.encodings import decode
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, maximum, minimum
from ...dtypes import DType, bf16, f4e2m1, f8e4m3fn, f16, f32, f64, i8, i32, u8, u32
from ...errors import ModelError
from ..attributes import element_type, one_of

f = Builder  # its functions are static

# What the sixteen codes of the non-linear formats stand for.
_LEVELS = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]


@dataclass(frozen=True)
class Block:
    """Reads the fields of one block, by their offsets in bytes."""

    data: Tensor
    start: Size
    levels: Tensor

    def byte(self, offset: Size) -> Scalar:
        return self.data[self.start + offset].cast(i32)

    def number(self, offset: Size, dtype: DType = f16) -> Scalar:
        bits = self.byte(offset)
        for n in range(1, dtype.bytes):
            bits = bits | (self.byte(offset + n) << 8 * n)
        return decode(bits.cast(u32 if dtype.bytes > 1 else u8), dtype).cast(f32)

    def code(self, offset: int, bits: int, run: int, n: Size) -> Scalar:
        """Code `n` of an array in which `run` bytes hold `run` codes in each of their fields."""
        fields = 8 // bits
        byte = self.byte(offset + n // (run * fields) * run + n % run)
        return (byte >> f.scalar(n // run % fields * bits, i32)) & (2**bits - 1)


def _real(code: Scalar) -> Scalar:
    return code.cast(f32)


def _five_bits(k: Block, offset: int, n: Size) -> Scalar:
    return k.code(offset + 4, 4, 16, n) | (k.code(offset, 1, 1, n) << 4)


def _q2_k(k: Block, n: Size) -> Scalar:
    both = k.byte(n // 16)
    gain = k.number(80) * _real(both & 15)
    shift = k.number(82) * _real(both >> 4)
    return gain * _real(k.code(16, 2, 32, n)) - shift


def _q3_k(k: Block, n: Size) -> Scalar:
    gain = k.code(96, 4, 8, n // 16) | (k.code(104, 2, 4, n // 16) << 4)
    code = k.code(32, 2, 32, n) | (k.code(0, 1, 32, n) << 2)
    return k.number(108) * _real(gain - 32) * _real(code - 4)


def _with_minimum(k: Block, n: Size, code: Scalar) -> Scalar:
    """Each 32 codes have a gain and a shift of 6 bits. The last four of each are split up."""

    def six_bits(offset: int, nibble: int) -> Scalar:
        byte = k.byte(offset + n // 32 % 4)
        shared = k.byte(12 + n // 32 % 4)
        split = ((shared >> nibble) & 15) | ((byte >> 6) << 4)
        return _real(f.where(f.scalar(n) < 128, byte & 63, split))

    return k.number(0) * six_bits(4, 0) * _real(code) - k.number(2) * six_bits(8, 4)


def _q6_k(k: Block, n: Size) -> Scalar:
    code = k.code(0, 4, 64, n) | (k.code(128, 2, 32, n) << 4)
    return k.number(208) * k.number(192 + n // 16, i8) * _real(code - 32)


def _iq4_xs(k: Block, n: Size) -> Scalar:
    gain = k.code(4, 4, 1, n // 32) | (k.code(2, 2, 1, n // 32) << 4)
    return k.number(0) * _real(gain - 32) * k.levels[k.code(8, 4, 16, n)]


def _tq1_0(k: Block, n: Size) -> Scalar:
    """Bytes are fractions in base 3, in runs of 32, 16 and 4."""
    byte = f.scalar(0, i32)
    place = f.scalar(0)
    for first, offset, run in (0, 0, 32), (160, 32, 16), (240, 48, 4):
        within = f.scalar(n) >= first
        byte = f.where(within, k.byte(offset + n % run), byte)
        place = f.where(within, f.scalar(minimum(maximum(n - first, 0) // run, 4)), place)
    for digit in range(4):
        byte = f.where(place > digit, byte * 3, byte)
    return k.number(52) * _real((((byte & 255) * 3) >> 8) - 1)


def _fp4(code: Scalar) -> Scalar:
    return decode(f.where(f.equal(code, 8), 0, code), f4e2m1)


def _mxfp4(k: Block, n: Size) -> Scalar:
    exponent = k.byte(0)
    half = f.where(exponent < 2, 0x200000 << (exponent & 1), (exponent - 1) << 23).bitcast(f32)
    return half * (2 * _fp4(k.code(1, 4, 16, n)))


def _nvfp4(k: Block, n: Size) -> Scalar:
    bits = k.byte(n // 16)
    gain = f.where(f.equal(bits, 255), 480.0, decode(bits & 127, f8e4m3fn))
    return f.where(f.equal(bits, 127), 0, gain) * _fp4(k.code(4, 4, 8, n))


# Elements in a block, its bytes, and the formula.
FORMATS: dict[str, tuple[int, int, Callable[[Block, Size], Scalar]]] = {
    "q1_0": (128, 18, lambda k, n: k.number(0) * _real(2 * k.code(2, 1, 1, n) - 1)),
    "q2_0": (64, 18, lambda k, n: k.number(0) * _real(k.code(2, 2, 1, n) - 1)),
    "q4_0": (32, 18, lambda k, n: k.number(0) * _real(k.code(2, 4, 16, n) - 8)),
    "q4_1": (32, 20, lambda k, n: k.number(0) * _real(k.code(4, 4, 16, n)) + k.number(2)),
    "q5_0": (32, 22, lambda k, n: k.number(0) * _real(_five_bits(k, 2, n) - 16)),
    "q5_1": (32, 24, lambda k, n: k.number(0) * _real(_five_bits(k, 4, n)) + k.number(2)),
    "q8_0": (32, 34, lambda k, n: k.number(0) * k.number(2 + n, i8)),
    "q8_1": (32, 36, lambda k, n: k.number(0) * k.number(4 + n, i8)),
    "q2_k": (256, 84, _q2_k),
    "q3_k": (256, 110, _q3_k),
    "q4_k": (256, 144, lambda k, n: _with_minimum(k, n, k.code(16, 4, 32, n))),
    "q5_k": (
        256,
        176,
        lambda k, n: _with_minimum(k, n, k.code(48, 4, 32, n) | (k.code(16, 1, 32, n) << 4)),
    ),
    "q6_k": (256, 210, _q6_k),
    "q8_k": (256, 292, lambda k, n: k.number(0, f32) * k.number(4 + n, i8)),
    "iq4_nl": (32, 18, lambda k, n: k.number(0) * k.levels[k.code(2, 4, 16, n)]),
    "iq4_xs": (256, 136, _iq4_xs),
    "tq1_0": (256, 54, _tq1_0),
    "tq2_0": (256, 66, lambda k, n: k.number(64) * _real(k.code(0, 2, 32, n) - 1)),
    "mxfp4": (32, 17, _mxfp4),
    "nvfp4": (64, 36, _nvfp4),
}


@built_in("", "DequantizePacked")
def dequantize_packed(
    b: Builder, x: Tensor, *, format: str, shape: Sequence[int], output_dtype: int = 1
) -> Tensor:
    one_of("format", format, [f"gguf:{name}" for name in FORMATS])
    one_of("output_dtype", output_dtype, [dtype.onnx_code for dtype in (f32, f16, f64, bf16)])
    length, size, formula = FORMATS[format.removeprefix("gguf:")]
    if not shape or min(shape) < 0 or shape[-1] % length:
        raise ModelError(f"shape must be sizes that end in a multiple of {length}, not {shape}")
    if x.rank != 1:
        raise ModelError("the input must be a vector of bytes")
    blocks = math.prod(shape) // length
    levels = b.constant(_LEVELS, f32)
    b.require_equal(x.count, blocks * size, "there are {} bytes, but the shape takes {}")
    y = b.map([blocks, length], f32, lambda block, n: formula(Block(x, block * size, levels), n))
    return b.reshape(y, shape).cast(element_type(output_dtype))
