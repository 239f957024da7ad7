"""An ensemble of decision trees as arrays, whichever op it came from."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...errors import ModelError

# In the order of their numbers.
MODES = tuple(f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"))
LEQ, LT, GTE, GT, EQ, NEQ, MEMBER = range(len(MODES))


@dataclass
class Forest:
    """A link is the number of a node, or `~n` for leaf `n`. Several links may lead to one place."""

    roots: np.ndarray  # links
    # Of each node:
    features: np.ndarray
    modes: np.ndarray
    splits: np.ndarray
    missing_is_true: np.ndarray
    children: np.ndarray  # the false link and the true link
    # Of each vote, in the order of the leaves:
    leaves: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    leaf_count: int

    @cached_property
    def levels(self) -> list[np.ndarray]:
        """The nodes, so that each comes after all that link to it."""
        parents = np.bincount(self.children[self.children >= 0], minlength=len(self.modes))
        levels: list[np.ndarray] = []
        level = np.flatnonzero(parents == 0)
        while len(level):
            levels.append(level)
            links = self.children[level].ravel()
            below, counts = np.unique(links[links >= 0], return_counts=True)
            parents[below] -= counts
            level = below[parents[below] == 0]
        if parents.any():
            raise ModelError("a tree has a cycle")
        return levels

    def greatest_below(self, of_leaves: np.ndarray, children: np.ndarray, step: int) -> np.ndarray:
        """For each tree, the greatest value of a leaf, plus `step` for each node on the way."""
        values = np.concatenate([np.zeros(len(children), np.int64), of_leaves[::-1]])  # by link
        for level in reversed(self.levels):
            values[level] = values[children[level]].max(axis=1) + step
        return values[self.roots]

    def with_sets_as_chains(self, members: np.ndarray) -> Forest:
        """Each test of membership as tests of equality. NaN ends each node's `members`."""
        nodes = np.flatnonzero(self.modes == MEMBER)
        ends = np.flatnonzero(np.isnan(np.append(members, np.float64(np.nan))))
        if len(ends) < len(nodes):
            raise ModelError(f"membership_values has {len(ends)} sets for {len(nodes)} nodes")
        sets = np.split(members, ends[: len(nodes)])[: len(nodes)]
        owners = np.repeat(nodes, [len(values) for values in sets])
        values = np.concatenate([members[:0], *sets])
        order = np.lexsort([values, owners])

        # A node tests for NaN, which equals nothing, and then goes through its own links.
        links = len(self.modes) + np.arange(len(owners))
        is_last = np.diff(owners, append=-1) != 0
        is_first = np.diff(owners, prepend=-1) != 0
        chains = self.children[owners]
        chains[~is_last, 0] = links[~is_last] + 1
        children = np.concatenate([self.children, chains])
        children[owners[is_first], 0] = links[is_first]
        own = np.concatenate([np.arange(len(self.modes)), owners])
        splits = np.where(self.modes == MEMBER, np.nan, self.splits)
        return Forest(
            self.roots,
            self.features[own],
            np.where(self.modes == MEMBER, EQ, self.modes)[own],
            np.concatenate([splits, values[order]]).astype(self.splits.dtype),
            self.missing_is_true[own],
            children,
            self.leaves,
            self.targets,
            self.weights,
            self.leaf_count,
        )
