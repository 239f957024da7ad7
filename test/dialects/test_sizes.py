"""Size expressions against integer arithmetic."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stepwell.dialects.sym.indexing import reshape_indices
from stepwell.dialects.sym.ranges import Ranges
from stepwell.dialects.sym.size import (
    broadcast,
    broadcast_stride,
    maximum,
    minimum,
    rebuild,
    substitute,
    symbol,
)
from stepwell.dialects.sym.size_syntax import parse_size
from xdsl.context import Context
from xdsl.parser import Parser

h, n, i, j = map(symbol, "hnij")
OPERATIONS = {
    "+": (operator.add, operator.add),
    "-": (operator.sub, operator.sub),
    "*": (operator.mul, operator.mul),
    "min": (minimum, min),
    "max": (maximum, max),
    "div": (lambda a, b: rebuild("div", (a, b)), operator.floordiv),
    "mod": (lambda a, b: rebuild("mod", (a, b)), operator.mod),
}
divisors = st.one_of(st.integers(1, 16), st.sampled_from([("+", "n", 1), ("*", ("+", "h", 1), 4)]))
trees = st.recursive(
    st.one_of(st.integers(-9, 33), st.sampled_from("hnij")),
    lambda inner: st.one_of(
        st.tuples(st.sampled_from(["+", "+", "-", "*", "min", "max"]), inner, inner),
        st.tuples(st.sampled_from(["div", "mod"]), inner, divisors),
    ),
    max_leaves=8,
)
RANGES = {"i": n + 1, "j": 4}
points = st.builds(
    lambda h, n, i, j: {"h": h, "n": n, "i": i % (n + 1), "j": j % 4}, *[st.integers(0, 40)] * 4
)


def evaluate(tree, values=None):
    """As a size expression, or with plain integers if `values` are given."""
    if isinstance(tree, tuple):
        return OPERATIONS[tree[0]][bool(values)](*(evaluate(part, values) for part in tree[1:]))
    return tree if isinstance(tree, int) else values[tree] if values else symbol(tree)


@settings(max_examples=400)
@given(trees, st.lists(points, min_size=5, max_size=5))
def test_normal_form_simplification_and_proofs_are_sound(tree, samples):
    size, ranges = evaluate(tree), Ranges(RANGES)
    simplified, margin = ranges.simplify(size), ranges.least_margin(size, 64)
    for values in samples:
        expected = evaluate(tree, values)
        assert substitute(size, values) == expected
        assert substitute(simplified, values) == expected
        assert margin is None or expected + margin >= 0


@settings(max_examples=200)
@given(trees)
def test_printed_sizes_parse_back(tree):
    size = evaluate(tree)
    assert parse_size(Parser(Context(), str(size))) == size


@pytest.mark.parametrize(
    "size, expected",
    [
        (((h + 1) // 2 + 1) // 2, (h + 3) // 4),
        ((4 * i + j) // 4, i),
        ((4 * i + j) % 8, 4 * (i % 2) + j),
        (h // 16 * 16 + h % 16, h),
        (h // (n + 1) * (n + 1) + h % (n + 1), h),
        (minimum(i, n), i),
        (maximum(maximum(h - 2, 0) - 2, 0), maximum(h - 4, 0)),
        (i * broadcast_stride(h) * broadcast_stride(broadcast(h, n)), i * broadcast_stride(h)),
        (n * h * 384 // (n * h * 12), 32),
    ],
)
def test_simplifications_that_the_passes_rely_on(size, expected):
    assert Ranges(RANGES).simplify(size) == expected


def test_the_stride_of_another_size_is_kept():
    index = i * broadcast_stride(h) * broadcast_stride(broadcast(n, symbol("w")))
    assert Ranges(RANGES).simplify(index) == index


def test_the_halo_of_a_strided_window_is_provable():
    ranges = Ranges({"i": (h + 1) // 2, "j": 3})
    index = 2 * i + j - 1
    assert (ranges.least_margin(index, 9), ranges.least_margin(h - 1 - index, 9)) == (1, 1)


@pytest.mark.parametrize("source, shape", [((2, 12), (2, 3, 1, 4)), ((4, 6), (3, 8)), ((1,), ())])
def test_reshape_indices_agree_with_numpy(source, shape):
    x = np.arange(np.prod(source)).reshape(source)
    for at in np.ndindex(shape):
        assert x[reshape_indices(at, shape, source)] == x.reshape(shape)[at]
