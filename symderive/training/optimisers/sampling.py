"""Samples of the rows that miss nothing rare: a row that stands out is drawn more often and counts for less."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symderive.training.optimisers import Array


class Sample(NamedTuple):
    rows: Array
    weights: Array  # Σ weights · f(rows) estimates the mean of f over all rows


class Sampler:
    """Draws each row with a chance that grows with its leverage in X and in the other data.

    Smaller samples lie in larger.
    """

    def __init__(self, leverage: Array, others: Sequence[Array], weights: Array | None, seed: int) -> None:
        self.importance = (1 + _relative(leverage) + sum(_relative(_leverage(y)) for y in others)) / (2 + len(others))
        if weights is not None:
            self.importance = _relative(self.importance * weights.astype(np.float32))
        self.luck = np.random.default_rng(seed).random(len(leverage), np.float32) / self.importance

    def draw(self, size: int) -> Sample:
        rate = size / len(self.luck)
        rows = np.flatnonzero(self.luck < rate)
        weights = 1 / np.minimum(rate * self.importance[rows].astype(float), 1)
        return Sample(rows, weights / weights.sum())


def _leverage(y: Array) -> Array:
    """A class stands out by being rare, and a number by being far from the mean."""
    if y.dtype.kind in "iu" and y.ndim == 1 and 0 <= y.min() <= y.max() < len(y):
        return (1 / np.bincount(y)).astype(np.float32)[y]
    deviation = (y - y.mean(axis=0)).astype(np.float32).reshape(len(y), -1)
    deviation *= deviation
    return _relative(deviation).mean(axis=1) if y.ndim > 1 else deviation.ravel()


def _relative(values: Array) -> Array:
    mean = values.mean(axis=0)
    return values / mean if np.all((mean > 0) & (mean < np.inf)) else np.ones_like(values)
