"""Paired terms stay within each result's own terms, or give way to plain sums."""

import functools

import numpy as np
import pytest
from graphs import Graph, assert_close, for_this_machine, reference, slow_but_for
from stepwell.api.modules import open_module
from stepwell.dialects.levels import Level
from stepwell.driver.compiler import list_schedules, lower_to
from stepwell.driver.options import Options, ScheduleFile, no_progress
from stepwell.errors import ScheduleError
from stepwell.instruments.profile import profile
from stepwell.runtime.guard import run_guarded

TARGET = "cpu:znver5"
DEPTH = 200
COLUMNS = 100


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


LEARNED = normal(DEPTH, COLUMNS, seed=1) * 0.05


def with_pairs(proto, fields="pairs = 5", target=TARGET):
    module = open_module(proto, target)
    file = ScheduleFile("lines", f'"product": #cpu.register_tile<{fields}>')
    lower_to(Level.LOOPS, module, options=Options(["plan-memory"], file))
    return for_this_machine(module)


def product(w, rows="n"):
    g = Graph()
    return g.model(g.node("MatMul", g.input(rows, len(w)), w, name="product"))


@functools.cache
def learned():
    return with_pairs(product(LEARNED))


def plain_tiles(model, x):
    return sum(row.plain_tiles for row in profile(model, {"x0": x}, seconds=0).rows)


def assert_within_own_terms(model, x, w, bound=2e-6):
    [got] = run_guarded(model.artifact, {"x0": x}).values()
    with np.errstate(all="ignore"):
        wanted = x.astype(float) @ w.astype(float)
        terms = abs(x).astype(float) @ abs(w).astype(float)
    finite = np.isfinite(wanted)
    np.testing.assert_array_equal(got[~finite], wanted[~finite])
    assert (abs(got[finite] - wanted[finite]) <= bound * terms[finite]).all()


def test_ordinary_rows_of_any_size_are_paired():
    for rows in 2, 5, 6, 23, 500:
        x = np.maximum(normal(rows, DEPTH), 0) * np.float32(np.logspace(-9, 9, rows)[:, None])
        x[rows // 2] = 0
        assert_within_own_terms(learned(), x, LEARNED)
        assert plain_tiles(learned(), x) == 0
    for rows in 0, 1:
        assert_within_own_terms(learned(), normal(rows, DEPTH), LEARNED)


@pytest.mark.parametrize("value", [1e8, -3e38, np.inf, np.nan])
def test_an_outlier_stays_in_its_row(value):
    x = normal(40, DEPTH)
    x[0, 7] = x[25, 199] = value
    assert_within_own_terms(learned(), x, LEARNED)
    assert plain_tiles(learned(), x) > 0


def test_one_hot_rows_give_the_weights_and_tiny_rows_keep_their_digits():
    assert_within_own_terms(learned(), np.eye(DEPTH, dtype=np.float32), LEARNED, bound=0)
    assert_within_own_terms(learned(), normal(9, DEPTH) * np.float32(1e-30), LEARNED)


@pytest.mark.slow
def test_columns_of_any_size_are_paired():
    w = LEARNED * np.float32(np.logspace(-25, 2, COLUMNS))
    w[:, 17] = 0
    model, x = with_pairs(product(w)), normal(30, DEPTH)
    assert_within_own_terms(model, x, w)
    assert plain_tiles(model, x) == 0


@pytest.mark.slow
def test_large_inputs_with_small_weights_drown_nothing():
    units = np.float32(np.where(np.arange(DEPTH) % 2, 1e5, 1))
    w = LEARNED / units[:, None]
    assert_within_own_terms(with_pairs(product(w)), normal(30, DEPTH) * units, w)


DESIGNED = {
    "whole numbers": np.round(LEARNED * 100),
    "few bits": np.round(LEARNED * 256) / 256,
    "identity": np.eye(DEPTH, COLUMNS, dtype=np.float32),
    "blocks": LEARNED * (np.arange(DEPTH)[:, None] // 50 == np.arange(COLUMNS) % 4),
    "wide range": LEARNED * np.float32(np.where(normal(DEPTH, COLUMNS, seed=2) > 0, 1, 1e-7)),
    "averages": np.full((DEPTH, COLUMNS), 0.1, np.float32),
    "not finite": np.where(np.eye(DEPTH, COLUMNS) > 0, np.inf, LEARNED).astype(np.float32),
}


@pytest.mark.parametrize("name", slow_but_for(DESIGNED, "whole numbers"))
def test_designed_weights_take_plain_sums(name):
    w = DESIGNED[name]
    model, x = with_pairs(product(w)), np.round(normal(30, DEPTH) * 9)
    x[:15, 50:] = 0
    is_exact = name in ("whole numbers", "few bits", "identity")
    assert_within_own_terms(model, x, w, bound=0 if is_exact else 2e-6)
    assert plain_tiles(model, normal(30, DEPTH)) > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "fields"),
    [
        (TARGET, "pairs = 8, rows = 1, block = 2, stretch = 1, width = 16"),
        (TARGET, "pairs = 1, rows = 7, block = 3, bands = 3, stretch = 5, width = 32"),
        (TARGET, "pairs = 5, stretch = 64, unroll_epilogue = false, prefetchers = 0"),
        ("cpu:znver3", "pairs = 2"),
        ("cpu:aarch64", "pairs = 1"),
    ],
)
def test_other_fields_and_processors(target, fields):
    model = with_pairs(product(LEARNED), fields, target)
    for rows in 1, 2, 77:
        assert_within_own_terms(model, normal(rows, DEPTH), LEARNED)


@pytest.mark.slow
def test_a_padded_convolution_with_an_epilogue():
    g = Graph()
    x = g.input("n", 32, "h", "w")
    y = g.conv(x, 32, 40, dilations=[2, 2], pads=[2] * 4, name="product")
    proto = g.model(g.Relu(g.Add(y, g.ReduceMean(x, [1]))))
    feeds = g.feeds(n=2, h=9, w=7)
    assert_close(run_guarded(with_pairs(proto).artifact, feeds).values(), reference(proto, feeds))


def schedule_of(rows, depth, columns, target=TARGET, lines=""):
    module = open_module(product(normal(depth, columns), rows), target)
    options = Options(schedules=ScheduleFile("lines", lines))
    return list_schedules(module, no_progress, options)


def test_what_is_paired_by_default():
    assert "pairs = 5" in schedule_of(128, 384, 384)
    assert "pairs = 0" in schedule_of(128, 384, 384, "cpu:sapphirerapids")
    assert "pairs = 0" in schedule_of(128, 384, 384, "cpu:znver3")
    assert "pairs = 0" in schedule_of(4, 1024, 1024)
    assert "pairs = 0" in schedule_of(4096, 384, 16)
    assert "pairs = 0" in schedule_of(
        128, 384, 384, lines='"product": #cpu.register_tile<rows = 8>'
    )


def test_pairs_that_do_not_fit_are_refused():
    with pytest.raises(ScheduleError, match="16 lanes hold only 8 pairs"):
        schedule_of(128, 64, 64, lines='"product": #cpu.register_tile<pairs = 9>')
    with pytest.raises(ScheduleError, match="its weights are not balanced"):
        schedule_of(128, 8, 64, lines='"product": #cpu.register_tile<pairs = 2>')
