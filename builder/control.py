"""The builder's layer of branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

from xdsl.ir import Block, Region, SSAValue

from ..dialects import flow
from ..dialects.sym.ranges import Ranges
from ..dialects.sym.size import Shape, Size, maximum, product, symbols_of
from ..dialects.sym.types import TensorType
from ..errors import ModelError
from .movement import Movement
from .parts import Compound, Part, flatten, unflatten
from .ranks import OpenRank
from .scopes import Scope, symbol_number
from .tensor import Tensor


@dataclass
class Step:
    """What one iteration gives: the carried values, the rows to stack, and 0 to stop."""

    carried: Sequence[Any]
    stacked: Sequence[Tensor | OpenRank] = ()
    proceed: Size = 1


@dataclass
class Branch:
    scope: Scope
    values: Sequence[Any]


@dataclass
class _Stack:
    """The rows of a loop's iterations, in sizes that are valid after it."""

    rank: Size
    shapes: dict[int, Shape]
    count: Size

    @classmethod
    def of(cls, row: OpenRank, trips: Size, passed_out: Callable[[Size], Size]) -> _Stack:
        shapes = {rank + 1: (trips, *map(passed_out, shape)) for rank, shape in row.shapes.items()}
        if len(shapes) == 1:
            return cls(row.rank + 1, shapes, product(*shapes.values()))
        # Without an iteration, all that is passed out is 0.
        rank = maximum(passed_out(row.rank), min(row.shapes)) + 1
        return cls(rank, shapes, trips * passed_out(row.data.count))


class Control(Movement):
    def __init__(self, emits: bool) -> None:
        super().__init__(emits)
        # What each loop's carried values came to when it was last built, and the sizes that varied.
        self._settled: dict[Hashable, tuple[Sequence[Any], list[_Place]]] = {}

    def branch(
        self,
        condition: Size,
        then: Callable[[], Sequence[Any]],
        otherwise: Callable[[], Sequence[Any]],
    ) -> list[Any]:
        """The values of `then()` unless the condition is 0, else those of `otherwise()`."""
        if isinstance(condition, int):
            return list(then() if condition else otherwise())
        return self.join(condition, self.attempt(then), self.attempt(otherwise))

    def attempt(self, build: Callable[[], Sequence[Any]]) -> Branch:
        with self.inside(Scope()) as scope:
            return Branch(scope, build())

    def join(self, condition: Size, first: Branch, second: Branch) -> list[Any]:
        """Make an If of two attempts. Sizes in which they differ become new symbols."""
        if len(first.values) != len(second.values):
            raise ModelError(
                f"one branch has {len(first.values)} outputs, the other {len(second.values)}"
            )
        sides: list[list[Part]] = []
        forms: list[Any] = []
        for own, other in (first, second), (second, first):
            with self.inside(own.scope):
                forms = list(map(widen, own.values, other.values))
                sides.append(flatten(forms))
        varying = _differences(*sides)
        symbols = {place: self.new_symbol() for place in varying}
        types = _types(sides[0], symbols)
        op = None
        if self.emits:
            regions = [
                _close(b.scope, Block(), side, varying)
                for b, side in zip((first, second), sides, strict=True)
            ]
            op = self._add(
                flow.IfOp.of(condition, list(map(str, symbols.values())), types, regions)
            )
        self.scope.visits += first.scope.visits + second.scope.visits
        return unflatten(forms, self._stand_ins(sides[0], symbols, op.results if op else ()))

    def loop(
        self, count: Size, initial: Sequence[Any], step: Callable[..., Step]
    ) -> tuple[list[Any], list[Any]]:
        """Run `step(index, *carried)` up to `count` times.

        Returns the last carried values, and the rows of all iterations stacked along a new first
        axis. Carried values are tensors, sizes or compounds, and may change their shapes.
        """
        if count == 1:
            once = step(0, *initial)
            return list(once.carried), [self._stack_of_one(x) for x in once.stacked]
        index = self.new_symbol()
        key = self.node, _outline(initial)
        initial, varying = self._recall(key, initial)
        while True:  # until the carried values' form fits what the body yields
            parts = flatten(initial)
            symbols = {place: self.new_symbol() for place in varying}
            block = Block(arg_types=_types(parts, symbols))
            with self.inside(Scope()) as scope:
                result = step(
                    index, *unflatten(initial, self._stand_ins(parts, symbols, block.args))
                )
                if len(result.carried) != len(initial):
                    raise ModelError(
                        f"{len(initial)} values go in, but {len(result.carried)} come out"
                    )
                yielded = flatten(list(map(widen, result.carried, initial)))
            wider = list(map(widen, initial, result.carried))
            if any(new is not old for new, old in zip(wider, initial, strict=True)):
                initial = wider
                varying = []
            elif more := [place for place in _differences(parts, yielded) if place not in varying]:
                varying += more
            else:
                break
        self._settled[key] = initial, varying

        # The rows are appended to flat tensors, and their sizes are carried along.
        def passed_out(size: Size) -> Size:
            if all(symbol_number(name) < symbol_number(str(index)) for name in symbols_of(size)):
                return size
            name = symbols[len(parts), None] = self.new_symbol()
            parts.append(0)
            yielded.append(size)
            return name

        own = len(parts)
        stacks: list[_Stack] = []
        for row in map(OpenRank.of, result.stacked):
            trips = passed_out(count if result.proceed == 1 else index + 1)
            stacks.append(_Stack.of(row, trips, passed_out))
            symbols[len(parts), 0] = length = self.new_symbol()
            parts.append(self.constant([], row.dtype))
            with self.inside(scope):
                so_far = self.wrap(
                    block.insert_arg(TensorType.of([length], row.dtype), len(block.args))
                )
                flat = self.reshape(row.data, [row.data.count])
                yielded.append(self.concat([so_far, flat], 0))
        op = None
        if self.emits:
            starts = [(str(symbol), _size_at(parts, place)) for place, symbol in symbols.items()]
            values = [part.value for part in parts if isinstance(part, Tensor)]
            region = _close(scope, block, yielded, list(symbols), result.proceed)
            op = self._add(flow.LoopOp.of(str(index), count, starts, values, region))
        self.scope.visits += scope.visits
        finals = self._stand_ins(parts, symbols, op.results if op else ())
        flats = [part for part in finals[own:] if isinstance(part, Tensor)]
        carried = unflatten(initial, finals)
        if Ranges().is_nonnegative(count - 1):
            carried = list(map(_with_ranks_of, carried, result.carried))
        return carried, list(map(self._finish_stack, stacks, flats))

    def _recall(self, key: Hashable, initial: Sequence[Any]) -> tuple[Sequence[Any], list[_Place]]:
        """Start where this loop ended up before, or each level of nesting would double the work."""
        if key not in self._settled:
            return initial, []
        settled, varying = self._settled[key]
        initial = list(map(widen, initial, settled))
        return initial, list(varying) if _outline(initial) == _outline(settled) else []

    def _stack_of_one(self, row: Tensor | OpenRank) -> Tensor | OpenRank:
        if isinstance(row, Tensor):
            return self.reshape(row, [1, *row.shape])
        return self._finish_stack(_Stack.of(row, 1, lambda size: size), row.data)

    def _finish_stack(self, stack: _Stack, flat: Tensor) -> Tensor | OpenRank:
        message = "an output changes its shape between iterations"
        self.require_equal(flat.count, stack.count, message)
        return OpenRank(stack.rank, flat, stack.shapes).with_ranks(list(stack.shapes))

    def _stand_ins(
        self, parts: Sequence[Part], symbols: dict[_Place, Size], values: Sequence[Any]
    ) -> list[Part]:
        """Parts like these, with symbols for the sizes that vary, and these values in the IR."""
        types = iter(_types(parts, symbols))
        sources = iter(values)
        stand_ins: list[Part] = []
        for position, part in enumerate(parts):
            if isinstance(part, Tensor):
                shape = next(types).shape
                value = cast(SSAValue, next(sources, None))
                stand_ins.append(Tensor(self, shape, part.dtype, build=lambda value=value: value))
            else:
                stand_ins.append(symbols.get((position, None), part))
        return stand_ins


def for_each_rank(b: Control, x: Tensor | OpenRank, function: Callable[[Tensor], Any]) -> Any:
    """`function(x)`, in a branch for each rank that `x` may have."""
    if isinstance(x, Tensor):
        return function(x)
    is_highest, highest, lower = x.split()
    [result] = b.branch(
        is_highest,
        lambda: [for_each_rank(b, highest, function)],
        lambda: [for_each_rank(b, lower, function)],
    )
    return result


# A part's position, and an axis of it, or None if the part is a size.
_Place: TypeAlias = tuple[int, int | None]


def differ_in_rank(value: Any, other: Any) -> bool:
    return isinstance(value, Tensor) and isinstance(other, Tensor) and value.rank != other.rank


def widen(value: Any, other: Any) -> Any:
    """`value` in a form that also fits what meets it on another path."""
    if differ_in_rank(value, other):
        value = OpenRank.of(value)
    if isinstance(other, Compound):
        value = other.admit(value)
    return value.widened(other) if isinstance(value, Compound) else value


def _with_ranks_of(final: Any, yielded: Any) -> Any:
    """After one iteration or more, a carried value has a rank that the body yields."""
    if not isinstance(final, OpenRank):
        return final
    return final.with_ranks(list(OpenRank.of(yielded).shapes))


def _outline(values: Sequence[Any]) -> Hashable:
    """What values have in common if they differ only in their sizes."""
    parts = [(p.rank, p.dtype.name) if isinstance(p, Tensor) else None for p in flatten(values)]
    kinds = [type(value) if isinstance(value, Compound) else None for value in values]
    return *kinds, *parts


def _differences(first: Sequence[Part], second: Sequence[Part]) -> list[_Place]:
    if [isinstance(part, Tensor) for part in first] != [
        isinstance(part, Tensor) for part in second
    ]:
        raise ModelError("a value is a tensor on one path, and something else on another")
    places: list[_Place] = []
    for position, (a, b) in enumerate(zip(first, second, strict=True)):
        if not isinstance(a, Tensor) or not isinstance(b, Tensor):
            places += [(position, None)] * (a != b)
        elif (a.rank, a.dtype) != (b.rank, b.dtype):
            raise ModelError(f"a value is {a} on one path, and {b} on another")
        else:
            places += [(position, axis) for axis in range(a.rank) if a.shape[axis] != b.shape[axis]]
    return places


def _size_at(parts: Sequence[Part], place: _Place) -> Size:
    part = parts[place[0]]
    return part.shape[place[1] or 0] if isinstance(part, Tensor) else part


def _types(parts: Sequence[Part], symbols: dict[_Place, Size]) -> list[TensorType]:
    return [
        TensorType.of(
            (symbols.get((n, axis), size) for axis, size in enumerate(part.shape)), part.dtype
        )
        for n, part in enumerate(parts)
        if isinstance(part, Tensor)
    ]


def _close(
    scope: Scope, block: Block, parts: Sequence[Part], varying: Sequence[_Place], proceed: Size = 1
) -> Region:
    values = [part.value for part in parts if isinstance(part, Tensor)]
    block.add_ops(scope.ops)
    block.add_op(flow.YieldOp.of(values, [_size_at(parts, place) for place in varying], proceed))
    return Region(block)
