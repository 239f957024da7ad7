"""Weights that 16 bits hold exactly take half the memory, and give the very same results."""

import ml_dtypes
import numpy as np
import pytest
import stepwell
from graphs import Graph, lowered, noise
from stepwell.dtypes import bf16, f16
from stepwell.targets.cpu.passes.narrow_weights import _holds

WORDS, WIDTH, COLUMNS = 6000, 96, 203


def rounded(dtype, *shape, seed=0):
    return noise(*shape, seed=seed, dtype=dtype).astype(np.float32)


def decoder(table, matrix, rows="n"):
    g = Graph()
    ids = g.input(rows, dtype=np.int64)
    return g, g.model(g.Relu(g.Gemm(g.Gather(table, ids), matrix, transB=1)))


def compare(g, proto):
    """The size of the weights over that without the pass."""
    narrow = stepwell.compile(proto)
    wide = stepwell.compile(proto, disable=["narrow-weights"])
    for rows in 1, 7, 40:
        feeds = g.feeds(n=rows)
        np.testing.assert_equal(narrow.run(feeds), wide.run(feeds))
    return narrow.artifact.weights.nbytes / wide.artifact.weights.nbytes


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
def test_a_table_and_a_matrix(dtype):
    matrix = rounded(dtype, COLUMNS, WIDTH, seed=1)
    matrix[0, :3] = np.inf, -0.0, ml_dtypes.finfo(dtype).smallest_subnormal
    assert compare(*decoder(rounded(dtype, WORDS, WIDTH), matrix)) == pytest.approx(0.5, abs=0.01)


def test_one_inexact_number_keeps_its_whole_weight_in_float32():
    table = rounded(ml_dtypes.bfloat16, WORDS, WIDTH)
    matrix = rounded(np.float16, COLUMNS, WIDTH)
    table[-1, -1] = np.nextafter(np.float32(1), np.float32(2))
    matrix[-1, -1] = 65536 + 256  # which is too large for float16, and too fine for bfloat16
    assert compare(*decoder(table, matrix)) == 1


@pytest.mark.parametrize(
    "rows, target, is_narrow",
    [(1, "cpu:x86-64-v3", True), (64, "cpu:x86-64-v3", False), (1, "cpu:x86-64-v2", False)],
)
def test_panels_stay_wide_for_many_rows_or_without_an_instruction(rows, target, is_narrow):
    _, proto = decoder(noise(8, WIDTH), rounded(np.float16, COLUMNS, WIDTH), rows)
    assert (", f16>" in str(lowered(proto, "onnx-to-linalg", target))) == is_narrow


@pytest.mark.parametrize("dtype", [bf16, f16], ids=str)
def test_the_test_of_bits_agrees_with_a_cast(dtype):
    exponents = np.arange(256, dtype=np.uint32) << 23
    fractions = np.uint32([0, 1, 1 << 12, 1 << 13, 1 << 15, 1 << 16, 1 << 22, 0x7FE000])
    for value in -(exponents[:, None] | fractions).view(np.float32).reshape(-1, 1):
        with np.errstate(all="ignore"):
            is_exact = value.astype(dtype.numpy).astype(np.float32) == value
        assert _holds(dtype, [value]) == is_exact, value
