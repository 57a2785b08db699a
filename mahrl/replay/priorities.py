"""Drawing rows in proportion to their weights, from a sum tree for each learner."""

import numpy as np

from mahrl.core.arrays import Doubles, Ints
from mahrl.system.compiled import kernel


class SumTrees:
    """Every row starts at weight 0, and is never drawn while it stays there."""

    def __init__(self, learners: int, capacity: int) -> None:
        self._first_leaf = 1 << (capacity - 1).bit_length()
        self._nodes = np.zeros((learners, 2 * self._first_leaf))

    @property
    def weights(self) -> Doubles:
        """[learners, at least capacity]"""
        return self._nodes[:, self._first_leaf :]

    def set(self, rows: Ints, weights: Doubles) -> None:
        """Both are [learners, count]."""
        if (
            rows.shape != weights.shape
        ):  # the kernel checks no bounds, and they can come from a file
            raise ValueError(f"weights of shape {weights.shape} do not fit rows of {rows.shape}")
        _set(self._nodes, rows + self._first_leaf, weights)

    def draw(self, uniform: Doubles) -> tuple[Ints, Doubles]:
        """The rows that `uniform` [learners, count] in [0, 1) picks, and their weights."""
        return _draw(self._nodes, uniform)


@kernel
def _set(nodes: Doubles, leaves: Ints, weights: Doubles) -> None:
    for learner, tree in enumerate(nodes):
        for i, node in enumerate(leaves[learner]):
            tree[node] = weights[learner, i]
            while node > 1:  # summed afresh, so that no rounding builds up or depends on the past
                node //= 2
                tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def _draw(nodes: Doubles, uniform: Doubles) -> tuple[Ints, Doubles]:
    first_leaf = nodes.shape[1] // 2
    rows, weights = np.ones(uniform.shape, np.int64), np.empty(uniform.shape)
    for learner, tree in enumerate(nodes):
        at, mass, level = rows[learner], uniform[learner] * tree[1], 1
        while level < first_leaf:  # a level at a time, so that cache misses overlap
            for i in range(len(at)):
                left = tree[2 * at[i]]
                go_right = (mass[i] >= left) & (tree[2 * at[i] + 1] > 0)
                mass[i] -= left * go_right
                at[i] = 2 * at[i] + go_right
            level *= 2
        for i in range(len(at)):
            weights[learner, i], at[i] = tree[at[i]], at[i] - first_leaf
    return rows, weights
