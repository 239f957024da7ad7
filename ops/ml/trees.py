"""Ensembles of decision trees. One routine walks them all, from tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...builder.builder import Builder
from ...builder.registry import built_in
from ...builder.routines import Buffer
from ...builder.scalars import Scalar, apply
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size, ceil_div, minimum
from ...dtypes import DType, boolean, f32, f64, i32, i64, u8
from ...errors import ModelError
from ..tensor.compaction import take
from .scores import ML, best_label, binary_label, choice, class_labels, samples, transformed, vector

# So many samples go through one tree, while it is in the cache, before the next tree.
BLOCK = 128

AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")

# The outcomes of comparing a feature with a split, as bits.
LESS = 1
EQUAL = 2
GREATER = 4
MISSING = 8
MEMBER = 16
# The outcomes for which each mode takes the true branch, in the order of the modes' numbers.
MODES = {
    "BRANCH_LEQ": LESS | EQUAL,
    "BRANCH_LT": LESS,
    "BRANCH_GTE": GREATER | EQUAL,
    "BRANCH_GT": GREATER,
    "BRANCH_EQ": EQUAL,
    "BRANCH_NEQ": LESS | GREATER | MISSING,
    "BRANCH_MEMBER": MEMBER,
}


@dataclass
class Forest:
    """A link is the number of a node, or `~n` for leaf `n`. A leaf has a run of votes."""

    roots: Tensor  # links
    nodes: Tensor  # for each: the feature, the false link and the true link
    splits: Tensor
    outcomes: Tensor | int  # of each node, or of all
    first_votes: Tensor  # of each leaf, and then the end of the last leaf's
    targets: Tensor  # of each vote
    weights: Tensor  # of each vote
    sets: tuple[Tensor, Tensor] | None = None  # each node's range of members, and all members

    def scores(self, b: Builder, x: Tensor, count: int, aggregate_function: str | int) -> Tensor:
        aggregate = choice("aggregate_function", aggregate_function, AGGREGATES)
        rows = x.shape[0]
        is_sum = aggregate in ("AVERAGE", "SUM")

        def run(block: Size, totals: Buffer, voted: Buffer | None = None) -> None:
            first = block * BLOCK
            with b.repeat(self.roots.count) as tree, b.repeat(minimum(BLOCK, rows - first)) as n:
                leaf = self._find_leaf(b, x, first + n, tree)
                start = self.first_votes[leaf]
                end = self.first_votes[leaf + 1]
                with b.repeat(b.index(end - start, self.weights.count + 1)) as k:
                    at = (first + n, self.targets[start + k])
                    weight = self.weights[start + k]
                    total = apply("add" if is_sum else aggregate.lower(), totals[at], weight)
                    if voted is None:
                        totals[at] = total
                    else:
                        totals[at] = b.where(voted[at], total, weight)
                        voted[at] = 1

        initial = [b.full([rows, count], 0, x.dtype)]
        if not is_sum:  # an extreme starts from the first vote
            initial.append(b.full([rows, count], 0, boolean))
        totals = b.routine(initial, run, [ceil_div(rows, BLOCK)])[0]
        return totals / self.roots.count if aggregate == "AVERAGE" else totals

    def _find_leaf(self, b: Builder, x: Tensor, row: Size, tree: Size) -> Scalar:
        link = b.variable(self.roots[tree], i32)
        count = self.splits.count
        with b.repeat(count):
            b.exit_if(link.value < 0)
            node = b.index(link.value, count)
            holds = self._holds(b, node, x[row, self.nodes[node, 0]])
            link.value = b.where(holds, self.nodes[node, 2], self.nodes[node, 1])
        b.check(link.value < 0, "a tree has a cycle")
        return ~link.value

    def _holds(self, b: Builder, node: Size, value: Scalar) -> Scalar:
        split = self.splits[node]
        outcomes = self.outcomes
        if outcomes == MODES["BRANCH_LEQ"]:
            return value <= split
        outcome = b.where(value > split, GREATER, b.where(b.equal(value, split), EQUAL, MISSING))
        outcome = b.where(value < split, LESS, outcome)
        if self.sets:
            ranges, members = self.sets
            is_member = b.variable(0, boolean)
            start = ranges[node, 0]
            end = ranges[node, 1]
            with b.repeat(b.index(end - start, members.count + 1)) as k:
                is_member.value |= b.equal(members[start + k], value)
            absent = b.where(b.equal(value, value), outcome & ~MISSING, MISSING)
            outcome = b.where(is_member.value, MEMBER, absent)
        wanted = outcomes if isinstance(outcomes, int) else outcomes[node].cast(i64)
        return (outcome & wanted).cast(boolean)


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


def _node_table(b: Builder, x: Tensor, features: Any, links: Sequence[Any]) -> Tensor:
    needed = int(_numbers_below("a feature", features, 2**31).max()) + 1
    b.require_at_most(needed, x.shape[1], "the trees need {} features, but the input has {}")
    return b.table(np.stack([features, *links], axis=1), i32)


def _missing_outcomes(attributes: dict[str, Any], count: int) -> np.ndarray:
    tracks = attributes.get("nodes_missing_value_tracks_true") or [0] * count
    if len(tracks) != count:
        raise ModelError(f"nodes_missing_value_tracks_true needs a value for each of {count} nodes")
    return np.where(tracks, MISSING, 0)


def _floats(b: Builder, attributes: dict[str, Any], name: str, dtype: DType) -> Tensor:
    """An attribute that is a list, or has a twin that is a tensor."""
    tensor = attributes.get(f"{name}_as_tensor")
    if tensor is None:
        tensor = b.table(attributes.get(name, []), f32)
    return vector(b, name, tensor, tensor.count, dtype)


def _forest_by_ids(
    b: Builder, x: Tensor, attributes: dict[str, Any], prefix: str, target_count: int
) -> Forest:
    """The forest of an older op, which lists leaves among the nodes, and names each by two ids."""
    names = "treeids", "nodeids", "featureids", "modes", "falsenodeids", "truenodeids"
    trees, ids, features, modes, *children = _columns(attributes, "nodes_", *names)
    vote_trees, vote_nodes, targets = _columns(attributes, prefix, "treeids", "nodeids", "ids")
    for mode in set(modes):
        choice("a node's mode", mode, [*list(MODES)[:-1], "LEAF"])
    outcomes = np.array([MODES.get(mode, 0) for mode in modes])
    is_leaf = outcomes == 0
    count = len(modes)
    places = {key: place for place, key in enumerate(zip(trees, ids, strict=True))}

    def find(trees: Sequence[int], ids: Sequence[int]) -> np.ndarray:
        try:
            return np.array([places[key] for key in zip(trees, ids, strict=True)])
        except KeyError as error:
            raise ModelError("tree {} has no node {}".format(*error.args[0])) from None

    links = np.where(is_leaf, ~np.arange(count), np.arange(count))
    branches = [links[find(trees, np.where(is_leaf, ids, side).tolist())] for side in children]
    outcomes |= _missing_outcomes(attributes, count)
    kinds = np.unique(outcomes[~is_leaf])
    leaves = find(vote_trees, vote_nodes)
    order = np.argsort(leaves, kind="stable")
    splits = _floats(b, attributes, "nodes_values", x.dtype)
    weights = _floats(b, attributes, f"{prefix}weights", x.dtype)
    return Forest(
        roots=b.table(links[np.sort(np.unique(trees, return_index=True)[1])], i32),
        nodes=_node_table(b, x, np.where(is_leaf, 0, features), branches),
        splits=vector(b, "nodes_values", splits, count, x.dtype),
        outcomes=int(kinds[0]) if len(kinds) == 1 else b.table(outcomes, u8),
        first_votes=b.table(np.searchsorted(leaves[order], np.arange(count + 1)), i32),
        targets=b.table(_numbers_below(f"{prefix}ids", targets, target_count)[order], i32),
        weights=take(
            b, vector(b, f"{prefix}weights", weights, len(order), x.dtype), 0, b.table(order, i32)
        ),
    )


def _plus_base(b: Builder, scores: Tensor, attributes: dict[str, Any]) -> Tensor:
    base = _floats(b, attributes, "base_values", scores.dtype)
    return scores if base.count == 0 else scores + base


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
    forest = _forest_by_ids(b, x, tables, "target_", n_targets)
    scores = _plus_base(b, forest.scores(b, x, n_targets, aggregate_function), tables)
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
) -> list[Tensor]:
    x = samples(b, x, f64 if x.dtype is f64 else f32)
    count = len(classlabels_int64s)
    labels = class_labels(b, classlabels_int64s, classlabels_strings)
    forest = _forest_by_ids(b, x, tables, "class_", count)
    scores = _plus_base(b, forest.scores(b, x, count, "SUM"), tables)
    if count != 2 or len(set(tables["class_ids"])) != 1:
        return [best_label(b, labels, scores), transformed(b, scores, post_transform).cast(f32)]

    # One score stands for the second of two classes: as a probability, or else as a margin.
    score = b.slice(scores, 1, tables["class_ids"][0], 1)
    is_probability = (b.reduce("min", forest.weights) >= 0) & (post_transform == "NONE")
    other = is_probability.cast(x.dtype) - score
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
    known_modes = b.table(list(MODES.values()), u8)

    def outcomes(mode: Scalar) -> Scalar:
        b.check(mode < len(MODES), f"a node's mode must be from 0 to {len(MODES) - 1}")
        return known_modes[mode]

    modes = b.elementwise(outcomes, vector(b, "nodes_modes", nodes_modes, count, u8))
    forest = Forest(
        roots=b.table(_numbers_below("a root", roots, count), i32),
        nodes=_node_table(b, x, features, links),
        splits=vector(b, "nodes_splits", nodes_splits, count, x.dtype),
        outcomes=modes | b.table(_missing_outcomes(tables, count), u8),
        first_votes=b.map([leaves + 1], i32, lambda leaf: leaf),
        targets=b.table(_numbers_below("leaf_targetids", targets, n_targets), i32),
        weights=vector(b, "leaf_weights", leaf_weights, leaves, x.dtype),
    )
    if membership_values is not None and membership_values.count != 0:
        members = b.reshape(membership_values, [membership_values.count]).cast(x.dtype)
        forest.sets = _member_ranges(b, b.equal(modes, MEMBER), members), members
    scores = forest.scores(b, x, n_targets, aggregate_function)
    return transformed(b, scores, post_transform).cast(dtype)


def _member_ranges(b: Builder, has_set: Tensor, members: Tensor) -> Tensor:
    """The start and the end of each node's set. The sets are in order, and NaN ends each."""

    def run(ranges: Buffer) -> None:
        position = b.variable(0, i64)
        with b.repeat(has_set.count) as node, b.when(has_set[node]):
            ranges[node, 0] = position.value
            with b.repeat(members.count):
                member = members[position.value]
                b.exit_if((position.value >= members.count) | b.not_equal(member, member))
                position.value += 1
            ranges[node, 1] = position.value
            position.value += 1

    return b.routine([b.full([has_set.count, 2], 0, i64)], run)[0]
