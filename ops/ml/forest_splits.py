"""Gives every node of a forest the same form of test, so that walking a tree takes no branch.

    goes to the second child = (key[column] & mask) > threshold

A column has one feature of the sample as an unsigned integer. For a comparison it is the feature's
order key, with NaN as the least or as the greatest. For tests of equality it has one bit for each
of a few values, and the lowest for NaN. So a chain of those, as for a set, is one test.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...builder.builder import Builder
from ...builder.scalars import Scalar
from ...builder.tensor import Tensor
from ...dialects.sym.size import Size
from ...dtypes import boolean, i32
from ..tensor.keys import key_type, order_key, order_keys
from .forest import EQ, GTE, LEQ, LT, NEQ, Forest

VALUES_IN_A_COLUMN = 31
_NAN_BIT = 1


def power_of_two_from(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


@dataclass
class Tests:
    # Of each node:
    columns: np.ndarray
    masks: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    # For each column of bits, its feature and its values.
    set_features: np.ndarray
    set_values: np.ndarray
    # For each column of order keys, after those, its feature and whether NaN is the greatest.
    ordered: np.ndarray

    @property
    def width(self) -> int:
        """The number of columns, of which the last may be unused."""
        return power_of_two_from(len(self.set_features) + len(self.ordered))

    @classmethod
    def of(cls, forest: Forest) -> Tests:
        """The forest has no tests of membership."""
        thresholds = np.zeros(len(forest.modes), f"u{forest.splits.itemsize}")
        nothing = np.zeros(0, np.int64)
        columns = np.zeros(len(forest.modes), np.int64)
        tests = cls(columns, ~thresholds, thresholds, forest.children.copy(), *[nothing] * 3)
        is_equality = np.isin(forest.modes, [EQ, NEQ])
        tests._set_equalities(forest, np.flatnonzero(is_equality))
        tests._set_comparisons(forest, np.flatnonzero(~is_equality))
        tests._join_chains(forest, is_equality)
        return tests

    def _set_comparisons(self, forest: Forest, nodes: np.ndarray) -> None:
        modes = forest.modes[nodes]
        splits = forest.splits[nodes]
        less_is_true = np.isin(modes, [LEQ, LT])
        self._swap_children(nodes[less_is_true])
        keys = order_keys(splits)
        # No number compares true with a split that is NaN.
        for_nan = np.where(less_is_true, 0, keys - 1)
        self.thresholds[nodes] = np.where(
            np.isnan(splits), for_nan, keys - np.isin(modes, [LT, GTE])
        )
        nan_is_greatest = forest.missing_is_true[nodes] != less_is_true
        codes = 2 * forest.features[nodes] + nan_is_greatest
        distinct, numbers = np.unique(codes, return_inverse=True)
        self.columns[nodes] = len(self.set_features) + numbers
        self.ordered = np.stack(np.divmod(distinct, 2), axis=1)

    def _set_equalities(self, forest: Forest, nodes: np.ndarray) -> None:
        is_negated = forest.modes[nodes] == NEQ
        self._swap_children(nodes[is_negated])
        splits = forest.splits[nodes]
        pairs = np.stack([forest.features[nodes].astype(np.uint64), order_keys(splits)], axis=1)
        _, examples, numbers = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
        features = forest.features[nodes][examples]
        places = (
            np.arange(len(features)) - np.searchsorted(features, features)
        ) % VALUES_IN_A_COLUMN
        columns = np.cumsum(places == 0) - 1
        self.set_features = features[places == 0]
        self.set_values = np.full(
            (len(self.set_features), VALUES_IN_A_COLUMN), np.nan, splits.dtype
        )
        self.set_values[columns, places] = splits[examples]
        self.columns[nodes] = columns[numbers]
        takes_nan = forest.missing_is_true[nodes] & ~is_negated
        self.masks[nodes] = (2 << places[numbers]) | np.where(takes_nan, _NAN_BIT, 0)

    def _swap_children(self, nodes: np.ndarray) -> None:
        self.children[nodes] = self.children[nodes, ::-1]

    def _join_chains(self, forest: Forest, is_equality: np.ndarray) -> None:
        """A node takes over the test that follows its failure, if both lead to the same place."""
        for level in reversed(forest.levels):
            nodes = level[is_equality[level] & (self.children[level, 0] >= 0)]
            following = self.children[nodes, 0]
            joins = self.columns[following] == self.columns[nodes]
            joins &= self.children[following, 1] == self.children[nodes, 1]
            self.masks[nodes[joins]] |= self.masks[following[joins]]
            self.children[nodes[joins], 0] = self.children[following[joins], 0]

    def keys(self, b: Builder, x: Tensor) -> Tensor:
        """The columns of each sample."""
        dtype = key_type(x.dtype)
        unused = self.width - len(self.set_features) - len(self.ordered)
        padded = np.pad(self.ordered, [(0, unused), (0, 0)])
        features = b.table(padded[:, 0], i32)
        nan_is_greatest = b.table(padded[:, 1], boolean)
        set_features = b.table(self.set_features, i32)
        set_values = b.table(self.set_values.T, x.dtype)

        def ordered(row: Size, column: Size) -> Scalar:
            value = x[row, features[column]]
            return b.where(b.equal(value, value) | nan_is_greatest[column], order_key(value), 0)

        def bits(row: Size, column: Size) -> Scalar:
            value = x[row, set_features[column]]

            def bit(place: Size) -> Scalar:
                is_equal = b.equal(value, set_values[place, column])
                return is_equal.cast(dtype) << b.scalar(place + 1, dtype)

            found = b.fold("add", [VALUES_IN_A_COLUMN], bit, dtype)
            return b.where(b.equal(value, value), found, _NAN_BIT)

        rows = x.shape[0]
        parts = [
            b.map([rows, set_features.count], dtype, bits),
            b.map([rows, features.count], dtype, ordered),
        ]
        return b.concat(parts, 1)
