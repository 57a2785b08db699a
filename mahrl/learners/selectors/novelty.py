"""A bonus for a rare change in what an agent sees, such as the end of a task's stage."""

from typing import ClassVar

import numpy as np

from mahrl.core.arrays import Array, Doubles, Floats
from mahrl.core.saved import Saved

BLOCK = 64  # values that are judged together; more would cost the square of their number
RIDGE = 1e-3
USUAL, MOST = 16, 3  # a squared deviation that earns nothing, and the largest bonus


class Novelty(Saved):
    """An elliptical bonus (Henaff et al. 2022), on changes. It has no units and needs no network.

    Each value's change is predicted from those of the values before it, by least squares over all
    steps so far. The bonus grows with the log of the worst error, in its own standard deviations.
    """

    SAVED: ClassVar = {"products": "_products", "counts": "_counts"}

    def __init__(self, groups: int, size: int) -> None:
        blocks = -(-size // BLOCK)
        width = -(-size // blocks)
        self._products: Doubles = np.zeros((groups, blocks, width, width))
        self._counts: Doubles = np.zeros(groups)

    def __call__(self, changes: Floats, counts: Doubles) -> Array:
        """[groups, rows] from `changes` [groups, rows, size]. `counts` [groups] are no padding."""
        (groups, rows, size), (_, blocks, width, _) = changes.shape, self._products.shape
        padded = np.zeros((groups, rows, blocks * width))
        padded[..., :size] = changes
        padded = padded.reshape(groups, rows, blocks, width).swapaxes(1, 2)
        self._products = self._products + padded.mT @ padded
        self._counts = self._counts + counts
        moments = self._products / self._counts.clip(min=1)[:, None, None, None]
        squares = moments.diagonal(axis1=2, axis2=3)
        ridge = np.where(squares, RIDGE * squares, 1)[..., None] * np.eye(width)
        errors = padded @ np.linalg.inv(np.linalg.cholesky(moments + ridge)).mT
        worst = np.square(errors).max(axis=(1, 3))
        bonuses: Array = np.log(worst.clip(min=USUAL) / USUAL).clip(max=MOST)
        return bonuses
