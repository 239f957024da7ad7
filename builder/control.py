"""The builder's layer of branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, cast

from xdsl.ir import Block, Operation, Region, SSAValue

from ..dialects import ctrl
from ..dialects.sym.ranges import Ranges
from ..dialects.sym.size import Shape, Size, maximum, product, symbols_of
from ..dialects.sym.types import TensorType
from ..errors import ModelError
from .movement import Movement
from .parts import Compound, Part, flatten, unflatten
from .ranks import OpenRank
from .scopes import Scope, symbol_number
from .tensor import Tensor

# A part's position, and an axis of it, or None if the part is a size.
_Place: TypeAlias = tuple[int, int | None]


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
class _LoopBody:
    """One attempt at a loop's body.

    `parts` are those of the `initial` values, and `yielded` those for the next iteration. The sizes
    that vary from one iteration to the next have `symbols`.
    """

    index: Size
    scope: Scope
    block: Block
    initial: Sequence[Any]
    step: Step
    parts: list[Part]
    yielded: list[Part]
    symbols: dict[_Place, Size]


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
        for branch, other in (first, second), (second, first):
            with self.inside(branch.scope):
                forms = list(map(widen, branch.values, other.values))
                sides.append(flatten(forms))
        varying = _differences(*sides)
        symbols = {place: self.new_symbol() for place in varying}
        types = _types(sides[0], symbols)
        op = None
        if self.emits:
            regions = [
                _close(first.scope, Block(), sides[0], varying),
                _close(second.scope, Block(), sides[1], varying),
            ]
            names = list(map(str, symbols.values()))
            op = self._add(ctrl.IfOp.of(condition, names, types, regions))
        self.scope.evaluations += first.scope.evaluations + second.scope.evaluations
        return unflatten(forms, self._stand_ins(sides[0], symbols, op.results if op else ()))

    def layers(
        self,
        count: int,
        initial: Sequence[Tensor],
        each: Sequence[Sequence[Tensor]],
        nodes: Sequence[Sequence[str]],
        layer: Callable[..., Sequence[Tensor]],
    ) -> list[Tensor]:
        """Build `layer(*passed_on, *of_each)` once, for the results of a `ctrl.repeat`."""
        if any(x.type != column[0].type for column in each for x in column):
            raise ModelError("the layers of a ctrl.repeat must take tensors of the same types")
        block = Block(arg_types=[x.type for x in (*initial, *(column[0] for column in each))])
        with self.inside(Scope()) as scope:
            given = layer(*map(self.wrap, block.args))
        if [x.type for x in given[: len(initial)]] != [x.type for x in initial]:
            raise ModelError("a layer of a ctrl.repeat must pass on the types that it takes")
        self.scope.evaluations += scope.evaluations
        if not self.emits:
            of_each = (x for x in given[len(initial) :] for _ in range(count))
            return [Tensor(self, x.shape, x.dtype) for x in (*initial, *of_each)]
        terminator = ctrl.YieldOp.of([x.value for x in given], ())
        block.add_ops([*scope.ops, terminator])
        values = [[x.value for x in column] for column in (initial, *each)]
        repeat = ctrl.RepeatOp.of(count, values[0], values[1:], nodes, block)
        return list(map(self.wrap, self.scope.add(repeat).results))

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
        body = self._settle(initial, step)
        result = body.step
        carried_parts = len(body.parts)
        stacks = [self._carry_rows(body, count, OpenRank.of(row)) for row in result.stacked]
        results = self._add_loop(body, count).results if self.emits else ()
        self.scope.evaluations += body.scope.evaluations
        finals = self._stand_ins(body.parts, body.symbols, results)
        flats = [part for part in finals[carried_parts:] if isinstance(part, Tensor)]
        carried = unflatten(body.initial, finals)
        if Ranges().is_nonnegative(count - 1):
            carried = list(map(_with_ranks_of, carried, result.carried))
        return carried, list(map(self._finish_stack, stacks, flats))

    def _settle(self, initial: Sequence[Any], step: Callable[..., Step]) -> _LoopBody:
        """Build a loop's body again and again, until the carried values fit what it yields."""
        index = self.new_symbol()
        key = self.node, _outline(initial)
        initial, varying = self._recall(key, initial)
        while True:
            body = self._attempt_body(index, initial, varying, step)
            wider = list(map(widen, initial, body.step.carried))
            if any(new is not old for new, old in zip(wider, initial, strict=True)):
                initial = wider
                varying = []
                continue
            differing = _differences(body.parts, body.yielded)
            newly_varying = [place for place in differing if place not in varying]
            if not newly_varying:
                self._settled[key] = initial, varying
                return body
            varying += newly_varying

    def _attempt_body(
        self,
        index: Size,
        initial: Sequence[Any],
        varying: Sequence[_Place],
        step: Callable[..., Step],
    ) -> _LoopBody:
        parts = flatten(initial)
        symbols = {place: self.new_symbol() for place in varying}
        block = Block(arg_types=_types(parts, symbols))
        with self.inside(Scope()) as scope:
            carried = unflatten(initial, self._stand_ins(parts, symbols, block.args))
            result = step(index, *carried)
            if len(result.carried) != len(initial):
                raise ModelError(f"{len(initial)} values go in, but {len(result.carried)} come out")
            yielded = flatten(list(map(widen, result.carried, initial)))
        return _LoopBody(index, scope, block, initial, result, parts, yielded, symbols)

    def _carry_rows(self, body: _LoopBody, count: Size, row: OpenRank) -> _Stack:
        """Make the loop carry a flat tensor, to which each iteration appends its row."""
        passed_out = partial(self._passed_out, body)
        trips = passed_out(count if body.step.proceed == 1 else body.index + 1)
        stack = _Stack.of(row, trips, passed_out)
        length = self.new_symbol()
        body.symbols[len(body.parts), 0] = length
        body.parts.append(self.constant([], row.dtype))
        argument = body.block.insert_arg(TensorType.of([length], row.dtype), len(body.block.args))
        with self.inside(body.scope):
            flat = self.reshape(row.data, [row.data.count])
            body.yielded.append(self.concat([self.wrap(argument), flat], 0))
        return stack

    def _passed_out(self, body: _LoopBody, size: Size) -> Size:
        """A size of the body, as it is known after the loop. The loop carries it if need be."""
        first_inside = symbol_number(str(body.index))
        if all(symbol_number(name) < first_inside for name in symbols_of(size)):
            return size
        name = self.new_symbol()
        body.symbols[len(body.parts), None] = name
        body.parts.append(0)
        body.yielded.append(size)
        return name

    def _add_loop(self, body: _LoopBody, count: Size) -> Operation:
        starts = [(str(name), _size_at(body.parts, place)) for place, name in body.symbols.items()]
        values = [part.value for part in body.parts if isinstance(part, Tensor)]
        region = _close(body.scope, body.block, body.yielded, list(body.symbols), body.step.proceed)
        return self._add(ctrl.LoopOp.of(str(body.index), count, starts, values, region))

    def _recall(self, key: Hashable, initial: Sequence[Any]) -> tuple[Sequence[Any], list[_Place]]:
        """Start where this loop ended up before, or each level of nesting would double the work."""
        if key not in self._settled:
            return initial, []
        settled, varying = self._settled[key]
        initial = list(map(widen, initial, settled))
        if _outline(initial) != _outline(settled):
            return initial, []
        return initial, list(varying)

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
    """The places at which the sizes of two paths differ."""
    first_kinds = [isinstance(part, Tensor) for part in first]
    second_kinds = [isinstance(part, Tensor) for part in second]
    if first_kinds != second_kinds:
        raise ModelError("a value is a tensor on one path, and something else on another")
    places: list[_Place] = []
    for position, (a, b) in enumerate(zip(first, second, strict=True)):
        if not isinstance(a, Tensor) or not isinstance(b, Tensor):
            if a != b:
                places.append((position, None))
        elif (a.rank, a.dtype) != (b.rank, b.dtype):
            raise ModelError(f"a value is {a} on one path, and {b} on another")
        else:
            places += [(position, axis) for axis in range(a.rank) if a.shape[axis] != b.shape[axis]]
    return places


def _size_at(parts: Sequence[Part], place: _Place) -> Size:
    position, axis = place
    part = parts[position]
    return part.shape[axis or 0] if isinstance(part, Tensor) else part


def _types(parts: Sequence[Part], symbols: dict[_Place, Size]) -> list[TensorType]:
    """The types of the tensors among the parts, with symbols for the sizes that vary."""
    types: list[TensorType] = []
    for position, part in enumerate(parts):
        if isinstance(part, Tensor):
            shape = [symbols.get((position, axis), size) for axis, size in enumerate(part.shape)]
            types.append(TensorType.of(shape, part.dtype))
    return types


def _close(
    scope: Scope, block: Block, parts: Sequence[Part], varying: Sequence[_Place], proceed: Size = 1
) -> Region:
    values = [part.value for part in parts if isinstance(part, Tensor)]
    block.add_ops(scope.ops)
    block.add_op(ctrl.YieldOp.of(values, [_size_at(parts, place) for place in varying], proceed))
    return Region(block)
