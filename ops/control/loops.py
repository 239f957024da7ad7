"""Loop and Scan. The evaluator defines If."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ...builder.builder import Builder
from ...builder.compounds import unwrapped
from ...builder.control import Step, for_each_rank
from ...builder.ranks import OpenRank
from ...builder.registry import built_in
from ...builder.tensor import Tensor
from ...dialects.ctrl import BindOp
from ...dialects.sym.size import Size
from ...dtypes import boolean, i64
from ...errors import ModelError
from ...evaluator.graph import Graph


@built_in("", "Loop")
def loop(
    b: Builder,
    trips: Tensor | None = None,
    condition: Tensor | None = None,
    *initial: Any,
    body: Graph,
) -> list[Any]:
    trips = unwrapped(b, trips)
    condition = unwrapped(b, condition)
    count, starts = b.sizes_from(
        lambda: BindOp.LIMIT if trips is None else trips.item(),
        lambda: 1 if condition is None else condition.item(),
    )
    flag_shape = () if condition is None else [1] * condition.rank
    index_shape = () if trips is None else [1] * min(trips.rank, 1)

    def step(index: Size, *carried: Any) -> Step:
        counter = b.constant([index], i64, index_shape)
        true = b.constant([1], boolean, flag_shape)
        proceed, *outputs = body(b, counter, true, *carried)
        proceed, *rows = _tensors(b, [proceed, *outputs[len(carried) :]])
        return Step(outputs[: len(carried)], rows, b.size_from(OpenRank.of(proceed).data.item))

    finals, stacks = b.loop(count * starts, initial, step)
    return [*finals, *stacks]


@built_in("", "Scan")
def scan(
    b: Builder,
    *inputs: Tensor,
    body: Graph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
    batched: int = 0,
) -> list[Tensor | OpenRank]:
    if not 1 <= num_scan_inputs <= len(inputs):
        raise ModelError(f"num_scan_inputs must be from 1 to {len(inputs)}, not {num_scan_inputs}")

    def arranged(n: int, stack: Tensor) -> Tensor:
        if _entry(scan_output_directions, n):
            length = stack.shape[0]
            stack = b.slice(stack, 0, length - 1, length, -1)
        order = list(range(1, stack.rank))
        order.insert(stack.axis(_entry(scan_output_axes, n)), 0)
        return b.transpose(stack, order)

    def one_sequence(*inputs: Tensor) -> list[Tensor | OpenRank]:
        states = inputs[:-num_scan_inputs]
        sources = inputs[-num_scan_inputs:]
        axes = [x.axis(_entry(scan_input_axes, n)) for n, x in enumerate(sources)]
        length = _common_size(b, sources, axes)

        def step(index: Size, *carried: Any) -> Step:
            rows: list[Tensor] = []
            for n, (x, axis) in enumerate(zip(sources, axes, strict=True)):
                position = length - 1 - index if _entry(scan_input_directions, n) else index
                rows.append(_row(b, x, axis, position))
            outputs = _tensors(b, body(b, *carried, *rows))
            return Step(outputs[: len(carried)], outputs[len(carried) :])

        finals, stacks = b.loop(length, states, step)
        for n, stack in enumerate(stacks):
            finals.append(for_each_rank(b, stack, partial(arranged, n)))
        return finals

    if not batched:
        return one_sequence(*inputs)
    batch = _common_size(b, inputs, [x.axis(0) for x in inputs])

    def one_of_the_batch(n: Size) -> Step:
        return Step((), one_sequence(*(_row(b, x, 0, n) for x in inputs)))

    _, stacks = b.loop(batch, (), one_of_the_batch)
    return stacks


def _tensors(b: Builder, outputs: Sequence[Any]) -> list[Tensor | OpenRank]:
    tensors = [unwrapped(b, output) for output in outputs]
    if not all(isinstance(tensor, Tensor | OpenRank) for tensor in tensors):
        raise ModelError("only the carried values of a Loop may be sequences or strings")
    return tensors


def _entry(values: Sequence[int], position: int) -> int:
    return values[position] if position < len(values) else 0


def _common_size(b: Builder, tensors: Sequence[Tensor], axes: Sequence[int]) -> Size:
    size = tensors[0].shape[axes[0]]
    for x, axis in zip(tensors, axes, strict=True):
        size = b.require_equal(size, x.shape[axis], "the inputs have lengths {} and {}")
    return size


def _row(b: Builder, x: Tensor, axis: int, index: Size) -> Tensor:
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    return b.map(shape, x.dtype, lambda *at: x[*at[:axis], index, *at[axis:]])
