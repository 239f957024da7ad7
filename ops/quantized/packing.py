"""Pack and Unpack, which put small codes into a stream of bits and take them out again."""

from __future__ import annotations

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.scalars import Scalar
from ...builder.sources import replaced
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, ceil_div
from ...dtypes import DType, i64, u8, u32
from ...errors import ModelError
from ..attributes import one_of


def _groups(bits: int | None, radix: int | None, group_size: int | None) -> tuple[int, int, int]:
    """The radix of the codes, how many form a group, and the bits of a group."""
    if bits is not None and radix is None and group_size is None and 1 <= bits <= 8:
        return 2**bits, 1, bits
    base = radix or 0
    digits = group_size or 0
    if bits is None and 2 <= base <= 256 and 1 <= digits < 63 and base**digits < 2**63:
        return base, digits, (base**digits - 1).bit_length()
    raise ModelError(
        "give either bits from 1 to 8, or a radix from 2 to 256 and a positive group_size "
        "with radix ** group_size < 2 ** 63"
    )


def _recut(b: Builder, x: Tensor, axis: int, old: int, new: int, count: Size, to: DType) -> Tensor:
    """Join fields of `old` bits along an axis, lowest first, and cut `count` of `new` bits."""
    overlaps = ceil_div(new, old)
    if old % new and new % old:  # a new field may start inside an old one, and reach one further
        overlaps += 1

    def element(*at: Size) -> Scalar:
        first = at[axis] * new // old
        skipped = b.scalar(at[axis] * new % old)
        value = x.read(replaced(at, axis, first), 0).cast(i64) >> skipped
        for n in range(1, overlaps):
            part = x.read(replaced(at, axis, first + n), 0).cast(i64)
            value = value | (part << b.minimum(n * old - skipped, 63))
        return (value & (2**new - 1)).cast(to)

    return b.map(replaced(x.shape, axis, count), to, element)


@built_in("", "Pack")
def pack(
    b: Builder,
    x: Tensor,
    *,
    axis: int = -1,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
    output_type: int = u8.onnx_code,
) -> Tensor:
    one_of("output_type", output_type, (u8.onnx_code, u32.onnx_code))
    axis = x.axis(axis)
    word = u8 if output_type == u8.onnx_code else u32
    base, digits, width = _groups(bits, radix, group_size)
    count = ceil_div(x.shape[axis], digits)

    def number(*at: Size) -> Scalar:
        codes = (x.read(replaced(at, axis, at[axis] * digits + n), 0) for n in range(digits))
        return sum((code.cast(i64) * base**n for n, code in enumerate(codes)), b.scalar(0))

    numbers = b.map(replaced(x.shape, axis, count), i64, number)
    return _recut(b, numbers, axis, width, word.bits, ceil_div(count * width, word.bits), word)


@built_in("", "Unpack")
def unpack(
    b: Builder,
    x: Tensor,
    count: Tensor,
    *,
    axis: int = -1,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
) -> Tensor:
    axis = x.axis(axis)
    length = b.size_from(count.item)
    base, digits, width = _groups(bits, radix, group_size)
    groups = ceil_div(length, digits)
    word = x.dtype.bits
    message = "there are {} words, but the codes take {}"
    b.require_equal(x.shape[axis], ceil_div(groups * width, word), message)
    numbers = _recut(b, x, axis, word, width, groups, i64)
    powers = b.constant([base**n for n in range(digits)])

    def code(*at: Size) -> Scalar:
        number = numbers[replaced(at, axis, at[axis] // digits)]
        return b.remainder(number / powers[at[axis] % digits], base).cast(u8)

    return b.map(replaced(x.shape, axis, length), u8, code)
