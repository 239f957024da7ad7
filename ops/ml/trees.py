"""The ops for ensembles of decision trees, which read their attributes into a `Forest`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.strings import AnyTensor
from ...builder.tensor import Tensor
from ...dtypes import DType, f32, f64, i64
from ...errors import ModelError
from . import forest_walk
from .forest import MEMBER, MODES, Forest
from .scores import ML, best_label, binary_label, choice, class_labels, samples, transformed

AGGREGATES = {"AVERAGE": "add", "SUM": "add", "MIN": "min", "MAX": "max"}


def _scores(b: Builder, x: Tensor, forest: Forest, count: int, function: str | int) -> Tensor:
    aggregate = choice("aggregate_function", function, list(AGGREGATES))
    needed = int(_numbers_below("a feature", forest.features, 2**31).max(initial=0)) + 1
    b.require_at_most(needed, x.shape[1], "the trees need {} features, but the input has {}")
    totals = forest_walk.scores(b, x, forest, count, AGGREGATES[aggregate])
    return totals / len(forest.roots) if aggregate == "AVERAGE" else totals


def _columns(attributes: dict[str, Any], prefix: str, *names: str) -> list[Any]:
    """Lists that make a table together."""
    columns = [attributes.get(prefix + name, []) for name in names]
    if not columns[0] or len(set(map(len, columns))) != 1:
        listed = ", ".join(prefix + name for name in names)
        raise ModelError(f"{listed} must have the same length, and not be empty")
    return columns


def _numbers_below(what: str, values: Any, count: int) -> np.ndarray:
    array = np.asarray(values, np.int64)
    if len(wrong := array[(array < 0) | (array >= count)]):
        raise ModelError(f"{what} must be from 0 to {count - 1}, not {wrong[0]}")
    return array


def _missing_is_true(attributes: dict[str, Any], count: int) -> np.ndarray:
    tracks = attributes.get("nodes_missing_value_tracks_true") or [0] * count
    if len(tracks) != count:
        raise ModelError(f"nodes_missing_value_tracks_true needs a value for each of {count} nodes")
    return np.array(tracks, bool)


def _vector(name: str, values: Any, dtype: DType, count: int | None = None) -> np.ndarray:
    """An attribute that is a list of floats or a tensor."""
    if isinstance(values, Tensor):
        assert values.read_array is not None
        values = values.read_array()
    with np.errstate(over="ignore"):
        array = np.asarray(values).astype(dtype.numpy).ravel()
    if count not in (None, len(array)):
        raise ModelError(f"'{name}' has {len(array)} values instead of {count}")
    return array


def _floats(
    attributes: dict[str, Any], name: str, dtype: DType, count: int | None = None
) -> np.ndarray:
    """An attribute that is a list, or has a twin that is a tensor."""
    values = attributes.get(f"{name}_as_tensor", attributes.get(name, []))
    return _vector(name, values, dtype, count)


class _Places:
    """Finds nodes in their list by their two ids."""

    def __init__(self, trees: np.ndarray, ids: np.ndarray) -> None:
        self._trees = np.unique(trees)
        self._ids = np.unique(ids)
        self._given = trees, ids
        codes = self._codes(trees, ids)
        self._order = np.argsort(codes, kind="stable")
        self._sorted = codes[self._order]

    def find(self, trees: np.ndarray, ids: np.ndarray) -> np.ndarray:
        places = self._order[np.searchsorted(self._sorted, self._codes(trees, ids), "right") - 1]
        given_trees, given_ids = self._given
        for wrong in np.flatnonzero((given_trees[places] != trees) | (given_ids[places] != ids)):
            raise ModelError(f"tree {trees[wrong]} has no node {ids[wrong]}")
        return places

    def _codes(self, trees: np.ndarray, ids: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._trees, trees) * len(self._ids) + np.searchsorted(
            self._ids, ids
        )


def _forest_by_ids(x: Tensor, attributes: dict[str, Any], prefix: str, target_count: int) -> Forest:
    """The forest of an older op, which lists leaves among the nodes, and names each by two ids."""
    names = "modes", "treeids", "nodeids", "featureids", "falsenodeids", "truenodeids"
    mode_names, *columns = _columns(attributes, "nodes_", *names)
    trees, ids, features, *sides = map(np.array, columns)
    votes = _columns(attributes, prefix, "treeids", "nodeids", "ids")
    vote_trees, vote_nodes, targets = map(np.array, votes)
    allowed = [*MODES[:MEMBER], "LEAF"]
    numbers = {
        name: allowed.index(choice("a node's mode", name, allowed)) for name in {*mode_names}
    }
    modes = np.array([numbers[name] for name in mode_names])
    is_leaf = modes == allowed.index("LEAF")
    forks = np.flatnonzero(~is_leaf)
    links = np.where(is_leaf, -np.cumsum(is_leaf), np.cumsum(~is_leaf) - 1)
    places = _Places(trees, ids)
    children = [links[places.find(trees[forks], side[forks])] for side in sides]
    leaves = ~links[places.find(vote_trees, vote_nodes)]
    order = np.argsort(leaves, kind="stable")
    order = order[leaves[order] >= 0]  # the votes of other nodes never count
    return Forest(
        roots=links[np.sort(np.unique(trees, return_index=True)[1])],
        features=features[forks],
        modes=modes[forks],
        splits=_floats(attributes, "nodes_values", x.dtype, len(modes))[forks],
        missing_is_true=_missing_is_true(attributes, len(modes))[forks],
        children=np.stack(children, axis=1),
        leaves=leaves[order],
        targets=_numbers_below(f"{prefix}ids", targets, target_count)[order],
        weights=_floats(attributes, f"{prefix}weights", x.dtype, len(leaves))[order],
        leaf_count=int(is_leaf.sum()),
    )


def _plus_base(b: Builder, scores: Tensor, attributes: dict[str, Any]) -> Tensor:
    base = _floats(attributes, "base_values", scores.dtype)
    return scores + b.table(base, scores.dtype) if len(base) else scores


@built_in(ML, "TreeEnsembleRegressor")
def tree_ensemble_regressor(
    b: Builder,
    x: Tensor,
    *,
    n_targets: int = 1,
    aggregate_function: str = "SUM",
    post_transform: str = "NONE",
    **tables: Any,
) -> Tensor:
    x = samples(b, x, f64 if x.dtype is f64 else f32)
    forest = _forest_by_ids(x, tables, "target_", n_targets)
    scores = _plus_base(b, _scores(b, x, forest, n_targets, aggregate_function), tables)
    return transformed(b, scores, post_transform).cast(f32)


@built_in(ML, "TreeEnsembleClassifier")
def tree_ensemble_classifier(
    b: Builder,
    x: Tensor,
    *,
    classlabels_int64s: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    post_transform: str = "NONE",
    **tables: Any,
) -> list[AnyTensor]:
    x = samples(b, x, f64 if x.dtype is f64 else f32)
    count = len(classlabels_strings or classlabels_int64s)
    labels = class_labels(b, classlabels_int64s, classlabels_strings)
    forest = _forest_by_ids(x, tables, "class_", count)
    scores = _plus_base(b, _scores(b, x, forest, count, "SUM"), tables)
    if count != 2 or len(set(tables["class_ids"])) != 1:
        return [best_label(b, labels, scores), transformed(b, scores, post_transform).cast(f32)]

    # One score stands for the second of two classes: as a probability, or else as a margin.
    score = b.slice(scores, 1, tables["class_ids"][0], 1)
    is_probability = (forest.weights >= 0).all() and post_transform == "NONE"
    other = float(is_probability) - score
    both = transformed(b, b.concat([other, score], 1), post_transform)
    return [binary_label(b, labels, score > other), both.cast(f32)]


@built_in(ML, "TreeEnsemble")
def tree_ensemble(
    b: Builder,
    x: Tensor,
    *,
    nodes_modes: Tensor,
    nodes_splits: Tensor,
    leaf_weights: Tensor,
    membership_values: Tensor | None = None,
    n_targets: int = 1,
    aggregate_function: int = 1,
    post_transform: int = 0,
    **tables: Any,
) -> Tensor:
    dtype = x.dtype
    x = samples(b, x, f64 if x.dtype is f64 else f32)
    names = "featureids", "falsenodeids", "falseleafs", "truenodeids", "trueleafs"
    features, *sides = _columns(tables, "nodes_", *names)
    [targets] = _columns(tables, "leaf_", "targetids")
    [roots] = _columns(tables, "tree_", "roots")
    count = len(features)
    leaves = len(targets)
    links = [np.where(sides[n + 1], np.invert(sides[n]), sides[n]) for n in (0, 2)]
    for ids, is_leaf in map(np.array, (sides[:2], sides[2:])):
        _numbers_below("a node", ids[is_leaf == 0], count)
        _numbers_below("a leaf", ids[is_leaf != 0], leaves)
    modes = _vector("nodes_modes", nodes_modes, i64, count)
    forest = Forest(
        roots=_numbers_below("a root", roots, count),
        features=np.array(features),
        modes=_numbers_below("a node's mode", modes, len(MODES)),
        splits=_vector("nodes_splits", nodes_splits, x.dtype, count),
        missing_is_true=_missing_is_true(tables, count),
        children=np.stack(links, axis=1),
        leaves=np.arange(leaves),
        targets=_numbers_below("leaf_targetids", targets, n_targets),
        weights=_vector("leaf_weights", leaf_weights, x.dtype, leaves),
        leaf_count=leaves,
    )
    members = [] if membership_values is None else membership_values
    forest = forest.with_sets_as_chains(_vector("membership_values", members, x.dtype))
    scores = _scores(b, x, forest, n_targets, aggregate_function)
    return transformed(b, scores, post_transform).cast(dtype)
