"""Looks at what masks show of a block of keys, in vectors along the keys."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i1, i32
from xdsl.ir import SSAValue

from ....dialects.sym.size import Size, ceil_div
from ....lowering.kernels_to_loops.body import Body
from ....lowering.kernels_to_loops.lanes import Lanes
from ....lowering.kernels_to_loops.loop_builder import LoopBuilder, Values

# Beside a score above `LEAST_PEAK`, one with a bias of at most this has a weight of exactly 0.
HIDING_BIAS = -1e30
LEAST_PEAK = -1e29

Test = Callable[[Body], SSAValue]
Query = Callable[[Size], Mapping[str, Size]]


class KeyBlock:
    """`count` keys from `first` on, along the loop `key`."""

    def __init__(self, body: Body, key: str, first: Size, count: Size) -> None:
        self._body = body
        self._key = key
        self.first = first
        self.count = count
        self._lanes = body.info.processor.lanes

    def fold(self, initial: Values, step: Callable[[Size, Body, Values], Values]) -> Values:
        """For each vector of keys, `step` gets its place in the block, and the body there."""
        b = self._body.b

        def vector(number: Size, carried: Values) -> Values:
            place = number * self._lanes
            lanes = Lanes.first(b, self._lanes, self.count - place)
            at = self._body.at({self._key: self.first + place + lanes.index}, lanes)
            return step(place, at, carried)

        return b.fold(ceil_div(self.count, self._lanes), initial, vector)

    def any(self, test: Test, queries: Size, query: Query) -> SSAValue:
        """Whether a test holds for any of these keys and any of so many queries.

        The last query goes first, since a causal mask shows it the most.
        """
        b = self._body.b
        none = b.zero(i1, self._lanes)

        def of_query(number: Size, _: Values) -> Values:
            indices = query(queries - 1 - number)

            def step(_: Size, keys: Body, found: Values) -> Values:
                at = keys.at(indices)
                holds = at.where_active(b.splat(test(at), self._lanes), none)
                return [b.apply(arith.OrIOp, found[0], holds)]

            is_found = in_any_lane(b, self.fold([none], step)[0])
            return [negated(b, is_found), is_found]

        return b.fold_while(queries, [b.zero(i1)], of_query)[0]


def is_shown(masks: Sequence[tuple[SSAValue, bool]], at: Body) -> SSAValue:
    """`masks` are as `masks_of` gives them."""
    b = at.b
    tests = (at.evaluate(test) if shows else negated(b, at.evaluate(test)) for test, shows in masks)
    return reduce(partial(b.apply, arith.AndIOp), tests, b.constant(1, i1))


def is_above(b: LoopBuilder, value: SSAValue, bound: float) -> SSAValue:
    """A NaN is too."""
    return b.compare_floats("ugt", value, b.constant(bound, f32))


def negated(b: LoopBuilder, condition: SSAValue) -> SSAValue:
    return b.apply(arith.XOrIOp, condition, b.constant(1, i1))


def in_any_lane(b: LoopBuilder, conditions: SSAValue) -> SSAValue:
    found = b.reduce_lanes("or", b.apply(arith.ExtUIOp, conditions, element=i32))
    return b.apply(arith.TruncIOp, found, element=i1)
