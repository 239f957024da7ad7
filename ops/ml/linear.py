"""Linear models and support vector machines."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, combinations

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.routines import Buffer
from ...builder.scalars import Scalar
from ...builder.strings import AnyTensor
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size
from ...dtypes import f32, i32
from ...errors import ModelError
from .scores import (
    ML,
    best_label,
    binary_label,
    choice,
    class_labels,
    matrix,
    samples,
    transformed,
    vector,
)

Floats = Sequence[float]


def _products(b: Builder, x: Tensor, rows: Tensor) -> Tensor:
    b.require_equal(x.shape[1], rows.shape[1], "the input has {} features instead of {}")
    return b.contract([(x, "nf"), (rows, "rf")], "nr")


def _affine(b: Builder, x: Tensor, coefficients: Floats, intercepts: Floats, count: int) -> Tensor:
    products = _products(b, samples(b, x), matrix(b, "coefficients", coefficients, count))
    return products + vector(b, "intercepts", intercepts, count) if intercepts else products


@built_in(ML, "LinearRegressor")
def linear_regressor(
    b: Builder,
    x: Tensor,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    targets: int = 1,
    post_transform: str = "NONE",
) -> Tensor:
    return transformed(b, _affine(b, x, coefficients, intercepts, targets), post_transform)


@built_in(ML, "LinearClassifier")
def linear_classifier(
    b: Builder,
    x: Tensor,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    multi_class: int = 0,
    post_transform: str = "NONE",
) -> list[AnyTensor]:
    labels = class_labels(b, classlabels_ints, classlabels_strings)
    scores = _affine(
        b, x, coefficients, intercepts, len(intercepts or classlabels_strings or classlabels_ints)
    )
    if (scores.shape[1], labels.count) != (1, 2):
        return [best_label(b, labels, scores), transformed(b, scores, post_transform)]
    score = transformed(b, scores, post_transform)
    return [binary_label(b, labels, scores > 0), b.concat([1 - score, score], 1)]


def _kernels(b: Builder, x: Tensor, vectors: Tensor, kind: str, parameters: Floats) -> Tensor:
    """The kernel of each sample with each support vector."""
    if len(parameters) not in (0, 3):
        raise ModelError("kernel_params must be gamma, coef0 and degree")
    gamma, coef0, degree = parameters or (0.0, 0.0, 0.0)
    products = _products(b, x, vectors)

    def radial(n: Size, v: Size) -> Scalar:
        def square(feature: Size) -> Scalar:
            difference = x[n, feature] - vectors[v, feature]
            return difference * difference

        return b.exp(-gamma * b.fold("add", vectors.shape[1:], square, f32))

    return {
        "LINEAR": products,
        "POLY": b.pow(gamma * products + coef0, degree),
        "RBF": b.map(products.shape, f32, radial),
        "SIGMOID": b.tanh(gamma * products + coef0),
    }[choice("kernel_type", kind, ("LINEAR", "POLY", "RBF", "SIGMOID"))]


@built_in(ML, "SVMRegressor")
def svm_regressor(
    b: Builder,
    x: Tensor,
    *,
    coefficients: Floats,
    rho: Floats,
    support_vectors: Floats = (),
    n_supports: int = 0,
    kernel_type: str = "LINEAR",
    kernel_params: Floats = (),
    one_class: int = 0,
    post_transform: str = "NONE",
) -> Tensor:
    if n_supports:
        vectors = matrix(b, "support_vectors", support_vectors, n_supports)
        x = _kernels(b, samples(b, x), vectors, kernel_type, kernel_params)
    score = _affine(b, x, coefficients, rho[:1], 1)
    return b.where(score > 0, 1.0, -1.0) if one_class else transformed(b, score, post_transform)


@built_in(ML, "SVMClassifier")
def svm_classifier(
    b: Builder,
    x: Tensor,
    *,
    coefficients: Floats,
    rho: Floats,
    support_vectors: Floats = (),
    vectors_per_class: Sequence[int] = (),
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    kernel_type: str = "LINEAR",
    kernel_params: Floats = (),
    prob_a: Floats = (),
    prob_b: Floats = (),
    post_transform: str = "NONE",
) -> list[AnyTensor]:
    labels = class_labels(b, classlabels_ints, classlabels_strings)
    count = len(classlabels_strings or classlabels_ints)
    if not any(vectors_per_class):
        scores = _affine(b, x, coefficients, [*rho[:1]] * count, count)
        return [best_label(b, labels, scores), transformed(b, scores, post_transform)]
    if count < 2 or len(vectors_per_class) != count or min(vectors_per_class) < 0:
        raise ModelError("vectors_per_class needs a count for each class, of two or more")
    vectors = matrix(b, "support_vectors", support_vectors, sum(vectors_per_class))
    kernels = _kernels(b, samples(b, x), vectors, kernel_type, kernel_params)
    weights = matrix(b, "coefficients", coefficients, count - 1)
    b.require_equal(weights.shape[1], vectors.shape[0], "{} coefficients do not fit {} vectors")
    scores, votes = _duels(b, kernels, weights, rho, vectors_per_class)
    if prob_a:
        slope = vector(b, "prob_a", prob_a, len(rho))
        offset = vector(b, "prob_b", prob_b, len(rho))
        scores = _coupled(b, b.clip(b.sigmoid(-(scores * slope + offset)), 1e-7, 1 - 1e-7), count)
    elif count == 2:
        scores = b.concat([-scores, scores], 1)
    return [best_label(b, labels, votes), transformed(b, scores, post_transform)]


def _pairs(b: Builder, count: int) -> Tensor:
    return b.table(list(combinations(range(count), 2)), i32)


def _duels(
    b: Builder, kernels: Tensor, weights: Tensor, rho: Floats, sizes: Sequence[int]
) -> list[Tensor]:
    """The score of each pair of classes, and how many of its pairs each class wins."""
    pairs = _pairs(b, len(sizes))
    starts = b.table([0, *accumulate(sizes)], i32)
    rows = kernels.shape[0]
    offsets = vector(b, "rho", rho, pairs.shape[0])

    def run(row: Size, scores: Buffer, votes: Buffer) -> None:
        with b.repeat(offsets.count) as pair:
            first = pairs[pair, 0]
            second = pairs[pair, 1]
            total = b.variable(0, f32)
            for member, rival in (first, second - 1), (second, first):
                start = starts[member]
                with b.repeat(b.index(starts[member + 1] - start, max(sizes) + 1)) as k:
                    total.value += weights[rival, start + k] * kernels[row, start + k]
            score = total.value + offsets[pair]
            scores[row, pair] = score
            votes[row, b.where(score > 0, first, second)] += 1

    initial = [b.full([rows, offsets.count], 0, f32), b.full([rows, len(sizes)], 0, i32)]
    return b.routine(initial, run, [rows])


def _coupled(b: Builder, chances: Tensor, count: int) -> Tensor:
    """Each class's probability from those of the pairs, by the iteration of Wu, Lin and Weng."""
    rows = chances.shape[0]
    pairs = _pairs(b, count)

    def run(row: Size, p: Buffer, q: Buffer, qp: Buffer) -> None:
        with b.repeat(pairs.shape[0]) as pair:
            i = pairs[pair, 0]
            j = pairs[pair, 1]
            chance = chances[row, pair]
            q[row, i, i] += (1 - chance) * (1 - chance)
            q[row, j, j] += chance * chance
            q[row, i, j] = q[row, j, i] = -chance * (1 - chance)
        with b.repeat(max(100, count)):
            pqp = b.variable(0, f32)
            error = b.variable(0, f32)
            with b.repeat(count) as t:
                qp[row, t] = 0
                with b.repeat(count) as k:
                    qp[row, t] += q[row, t, k] * p[row, k]
                pqp.value += p[row, t] * qp[row, t]
            with b.repeat(count) as t:
                error.value = b.maximum(error.value, abs(qp[row, t] - pqp.value))
            b.exit_if(error.value < 0.005 / count)
            with b.repeat(count) as t:
                step = (pqp.value - qp[row, t]) / q[row, t, t]
                p[row, t] += step
                pqp.value += step * (step * q[row, t, t] + 2 * qp[row, t])
                pqp.value /= (1 + step) * (1 + step)
                with b.repeat(count) as k:
                    qp[row, k] = (qp[row, k] + step * q[row, t, k]) / (1 + step)
                    p[row, k] /= 1 + step

    even = b.full([rows, count], 1 / count, f32)
    zeros = b.full([rows, count], 0, f32)
    return b.routine([even, b.full([rows, count, count], 0, f32), zeros], run, [rows])[0]
