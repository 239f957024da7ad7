"""Vector loops, and memory accesses whose index differs from lane to lane."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import i1, i8, i16
from xdsl.ir import Operation, SSAValue

from ...dialects import loop
from ...dialects.loop import element_of, lanes_of
from ...dialects.sym.size import Size, stride, substitute
from .loop_builder import LoopBuilder, Values, vector_of


@dataclass(frozen=True)
class Lanes:
    """One vector of a vector loop. `index` is the lane's number, and `mask` the `used` ones."""

    count: int
    index: Size
    used: Size
    mask: SSAValue | None = None

    @classmethod
    def first(cls, b: LoopBuilder, count: int, used: Size) -> Lanes:
        index = b.bind(b.lane_numbers(count), used if isinstance(used, int) else count)
        return cls(count, index, used, None if used == count else b.first_lanes(used, count))


def lanes_for(extent: Size, lanes: int) -> int:
    """A short loop gets a short vector."""
    if not isinstance(extent, int) or extent == 0:
        return lanes
    return min(lanes, 1 << (extent - 1).bit_length())


def vector_fold(
    b: LoopBuilder,
    extent: Size,
    count: int,
    initial: Sequence[SSAValue],
    step: Callable[[Size, Lanes, Values], Values],
    *,
    unroll: bool = False,
    whole: bool = False,
) -> Values:
    """Loop in vectors of `count` lanes, and a masked one unless all are known to be `whole`."""
    full = extent // count
    rest = 0 if whole else extent % count
    lanes = Lanes.first(b, count, count)

    def full_step(number: Size, carried: Values) -> Values:
        return step(number * count + lanes.index, lanes, carried)

    values = list(initial)
    if unroll and isinstance(full, int):
        for number in range(full):
            values = full_step(number, values)
    else:
        values = b.fold(full, values, full_step)

    def tail() -> Values:
        last = Lanes.first(b, count, rest)
        return step(full * count + last.index, last, values)

    if rest == 0:
        return values
    if isinstance(rest, int):
        return tail()
    return b.choose(b.compare("ne", rest, 0), tail, lambda: values)


def load(
    b: LoopBuilder,
    memory: SSAValue,
    at: Size,
    lanes: Lanes | None,
    valid: SSAValue | None = None,
    padding: SSAValue | None = None,
) -> SSAValue:
    """Read one element for each lane, or a scalar if they all read the same.

    Where `valid` is false, nothing is read and the result is `padding`.
    """
    element = element_of(memory.type)
    validity_varies = valid is not None and lanes_of(valid.type) is not None
    if lanes is None or not (b.is_vector(at) or validity_varies):
        if valid is None or padding is None:
            return b.load(memory, at, constant=True)
        if not lanes_of(padding.type):
            return b.choose(valid, lambda: [b.load(memory, at)], lambda: [padding])[0]
    assert lanes is not None
    type = vector_of(element, lanes.count)
    mask = _lanes_to_read(b, lanes, valid)

    def fill() -> SSAValue:
        return b.splat(padding, lanes.count) if padding else b.zero(element, lanes.count)

    def contiguous(start: Size) -> Values:
        if mask is None:
            return [b.load(memory, start, lanes.count, constant=True)]
        is_cheap = b.masks_are_cheap and element not in (i8, i16)  # few processors mask those
        if valid and not (is_cheap or lanes.mask or validity_varies):
            return b.choose(valid, lambda: [b.load(memory, start, lanes.count)], lambda: [fill()])
        place = b.size(start)
        if valid and not validity_varies:  # a page that is not mapped is slow, even if masked off
            place = b.apply(arith.SelectOp, valid, place, b.size(0))
        return [b.pure(vector.MaskedLoadOp, [memory, place, mask, fill()], type)]

    def scattered(indices: SSAValue, mask: SSAValue) -> Values:
        return [b.pure(loop.GatherOp, [memory, indices, mask, fill()], type)]

    step = stride(at, str(lanes.index))
    start = substitute(at, {str(lanes.index): 0})
    has_gaps = step in b.loaded_strides
    if isinstance(step, int) and has_gaps and lanes.count > 2 and not b.is_vector(start):
        if mask is None:
            return _load_with_gaps(b, memory, start, step, lanes.count)
        if step > 0 and element not in (i8, i16):
            return _load_masked_with_gaps(b, memory, start, step, mask, fill())
    return _access(b, at, lanes, mask, contiguous, scattered)[0]


def load_changing(b: LoopBuilder, memory: SSAValue, at: Size, lanes: Lanes | None) -> SSAValue:
    """Like `load`, from memory that the kernel also writes. So it is neither moved nor shared."""
    if lanes is None or not b.is_vector(at):
        return b.load(memory, at)
    zeros = b.zero(element_of(memory.type), lanes.count)

    def masked(op_type: type[Operation], place: SSAValue, mask: SSAValue) -> Values:
        op = op_type.create(operands=[memory, place, mask, zeros], result_types=[zeros.type])
        return list(b.add(op).results)

    def contiguous(start: Size) -> Values:
        if lanes.mask is None:
            return [b.load(memory, start, lanes.count)]
        return masked(vector.MaskedLoadOp, b.size(start), lanes.mask)

    return _access(b, at, lanes, lanes.mask, contiguous, partial(masked, loop.GatherOp))[0]


def _load_with_gaps(b: LoopBuilder, memory: SSAValue, at: Size, step: int, count: int) -> SSAValue:
    """Picks the lanes from two loads, which overlap so as to end at the last lane's element."""
    if step == -1:
        backwards = b.load(memory, at - count + 1, count, constant=True)
        return b.shuffle(backwards, backwards, range(count - 1, -1, -1))
    half = count * step // 2
    second = (count - 1) * step + 1 - half
    low, high = (b.load(memory, at + start, half, constant=True) for start in (0, second))
    places = (lane * step for lane in range(count))
    return b.shuffle(low, high, [n if n < half else n - second + half for n in places])


def _load_masked_with_gaps(
    b: LoopBuilder, memory: SSAValue, at: Size, step: int, mask: SSAValue, padding: SSAValue
) -> SSAValue:
    count = lanes_of(mask.type) or 1
    zeros = b.zero(element_of(memory.type), count)
    value = padding
    for part in range(0, count * step, count):
        places = range(part, part + count)
        wanted = b.shuffle(
            mask, b.zero(i1, count), [count if n % step else n // step for n in places]
        )
        loaded = b.pure(vector.MaskedLoadOp, [memory, b.size(at + part), wanted, zeros], zeros.type)
        picks = [count + n * step - part if n * step in places else n for n in range(count)]
        value = b.shuffle(value, loaded, picks)
    return b.apply(arith.SelectOp, mask, value, padding)


def store(b: LoopBuilder, value: SSAValue, memory: SSAValue, at: Size, lanes: Lanes | None) -> None:
    if lanes is None:
        b.store(value, memory, at)
        return
    values = b.splat(value, lanes.count)

    def contiguous(start: Size) -> Values:
        if lanes.mask is None:
            b.store(values, memory, start)
        else:
            b.add(vector.MaskedStoreOp.create(operands=[memory, b.size(start), lanes.mask, values]))
        return []

    def scattered(indices: SSAValue, mask: SSAValue) -> Values:
        b.add(loop.ScatterOp.create(operands=[memory, indices, mask, values]))
        return []

    _access(b, at, lanes, lanes.mask, contiguous, scattered)


def store_interleaved(
    b: LoopBuilder, values: Sequence[SSAValue], memory: SSAValue, at: Size, lanes: Lanes
) -> None:
    """Up to four values for each lane, side by side. `at` is the place of a lane's first."""
    count = lanes.count
    vectors = [b.splat(value, count) for value in values]
    halves = [
        b.shuffle(vectors[n], vectors[(n + 1) % len(vectors)], range(2 * count))
        for n in range(0, len(vectors), 2)
    ]
    order = [n * count + lane for lane in range(count) for n in range(len(values))]
    joined = b.shuffle(halves[0], halves[-1], order)
    start = substitute(at, {str(lanes.index): 0})
    if lanes.mask is None:
        b.store(joined, memory, start)
        return
    mask = b.shuffle(lanes.mask, lanes.mask, [place % count for place in order])
    b.add(vector.MaskedStoreOp.create(operands=[memory, b.size(start), mask, joined]))


def _access(
    b: LoopBuilder,
    at: Size,
    lanes: Lanes,
    mask: SSAValue | None,
    contiguous: Callable[[Size], Values],
    scattered: Callable[[SSAValue, SSAValue], Values],
) -> Values:
    """Emit one of two forms of an access, by its stride along the lanes.

    A stride that is only known at run time, as in a broadcast, is tested for being 1.
    """

    def lane_by_lane() -> Values:
        every = mask or b.splat(b.constant(1, i1), lanes.count)
        return scattered(b.splat(b.size(at), lanes.count), every)

    name = str(lanes.index)
    step = stride(at, name)
    start = substitute(at, {name: 0})
    if step is None or b.is_vector(start) or b.is_vector(step):
        return lane_by_lane()
    if step == 1:
        return contiguous(start)
    if isinstance(step, int) or b.ranges.is_nonnegative(step - 2):
        return lane_by_lane()
    return b.choose(b.compare("eq", step, 1), lambda: contiguous(start), lane_by_lane)


def _lanes_to_read(b: LoopBuilder, lanes: Lanes, valid: SSAValue | None) -> SSAValue | None:
    """None for all of them."""
    if valid is None:
        return lanes.mask
    if lanes.mask is None:
        return b.splat(valid, lanes.count)
    return b.apply(arith.AndIOp, valid, lanes.mask)
