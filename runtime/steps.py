"""The quick way from one step of a stream to the next, on a CPU.

A decoder has dozens of states, and its weights push Python's objects out of every cache. So between
steps the states that are updated in place are a few tuples of words, and no object each.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from .artifact import Program
from .control import RunOptions
from .executable import Executable, OutputPlace
from .signature import bind_inputs, with_axis_first, with_axis_restored
from .states import Held, own_block


class Steps:
    """Where the states lie among a program's arguments and results."""

    def __init__(self, program: Program, executable: Executable) -> None:
        self.executable = executable
        pairs = list(zip(program.outputs, executable.outputs, strict=True))
        self.states: list[OutputPlace] = [place for _, place in pairs if place.input is not None]
        self.results = [(info.name, place) for info, place in pairs if place.input is None]
        positions = [place.input for place in self.states if place.input is not None]
        self.infos = [program.inputs[position] for position in positions]
        axes = {state.input: state.axis or 0 for state in program.carried}
        self.axes = [axes[info.name] for info in self.infos]
        others = [position for position in range(len(program.inputs)) if position not in positions]
        self.others = [program.inputs[position] for position in others]

        stored = map(with_axis_first, (info.shape for info in self.infos), self.axes)
        self.declared = tuple(size for shape in stored for size in shape)
        names = (size for size in self.declared if isinstance(size, str))
        self.symbols = {name: self.declared.index(name) for name in names}
        given = positions + others
        self.in_order = _picker(sorted(range(len(given)), key=given.__getitem__))
        self.addresses_in = _picker([place.start for place in self.states])
        self.sizes_in = _picker([n for x in self.states for n in range(x.start + 1, x.end)])

    def gather(self, values: Mapping[str, Held]) -> InPlace:
        states = [values[info.name] for info in self.infos]
        addresses = tuple(state.address for state in states)
        sizes = tuple(size for x in states for size in with_axis_first(x.shape, x.axis))
        return InPlace(self, addresses, sizes, tuple(state.block for state in states))


def _picker(positions: Sequence[int]) -> Callable[[Sequence[int]], tuple[int, ...]]:
    return lambda words: tuple(map(words.__getitem__, positions))


@dataclass(frozen=True, slots=True)
class InPlace:
    """All states that are updated in place. `sizes` has their shapes, as they are stored."""

    steps: Steps
    addresses: tuple[int, ...]
    sizes: tuple[int, ...]
    blocks: tuple[object, ...]

    def values(self) -> dict[str, Held]:
        steps = self.steps
        values: dict[str, Held] = {}
        start = 0
        states = zip(steps.infos, steps.axes, self.addresses, self.blocks, strict=True)
        for info, axis, address, block in states:
            shape = with_axis_restored(self.sizes[start : start + len(info.shape)], axis)
            values[info.name] = Held(address, block, shape, info.dtype, axis)
            start += len(shape)
        return values

    def step(
        self, feeds: Mapping[str, Any], options: RunOptions
    ) -> tuple[dict[str, Any], InPlace] | None:
        """The other outputs, and the next states. None if the inputs need another variant, or are
        wrong, which the long way then says."""
        steps = self.steps
        bound = self._bind(feeds)
        if bound is None or options.keep_on_device:
            return None
        arrays, sizes = bound
        addresses = steps.in_order([*self.addresses, *(array.ctypes.data for array in arrays)])
        words = steps.executable.call(addresses, sizes, options)
        outputs = {name: steps.executable.array_at(place, words) for name, place in steps.results}
        following = steps.addresses_in(words)
        blocks = self.blocks
        if following != self.addresses:
            moves = zip(following, self.addresses, blocks, strict=True)
            blocks = tuple(block if new == old else own_block(new) for new, old, block in moves)
        return outputs, InPlace(steps, following, steps.sizes_in(words), blocks)

    def _bind(self, feeds: Mapping[str, Any]) -> tuple[list[Any], dict[str, int]] | None:
        steps = self.steps
        try:
            arrays, sizes = bind_inputs(steps.others, feeds)
        except InputError:
            return None
        if any(x.ndim != len(info.shape) for x, info in zip(arrays, steps.others, strict=True)):
            return None
        for name, position in steps.symbols.items():
            sizes.setdefault(name, self.sizes[position])
        wanted = tuple(map(sizes.get, steps.declared, steps.declared))  # type: ignore[arg-type]
        return (arrays, sizes) if wanted == self.sizes else None
