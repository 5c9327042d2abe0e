"""Losses with corners, such as hinge and quantile, by smoothing the tangents of each row's loss.

A convex loss lies above each of its tangents, so the least mean of their maximum is a floor under the optimum.
The floor and the best point close in on each other, and their distance is the check of convergence.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from symderive.training.optimisers import Array, Rows
from symderive.training.optimisers.columns import EPSILON
from symderive.training.optimisers.minimise import Curvature, End, Goal, Outcome, minimise
from symderive.training.optimisers.objective import Point
from symderive.training.optimisers.scores import RowLoss, Scores

AIM = 1e-6
PROMISE = 1e-4
MOST_ROUNDS = 60
MOST_NUMBERS = 1 << 27


@dataclass(frozen=True)
class Tangents:
    """The loss μ·log Σⱼ exp((offsetⱼ + slopeⱼ·z) / μ), which tends to the highest tangent as μ tends to 0."""

    offsets: Array  # tangents × N
    slopes: Array  # tangents × K × N
    mu: float

    def heights(self, z: Array, rows: Rows) -> Array:
        return self.offsets[:, rows] + np.einsum("jkn,kn->jn", self.slopes[:, :, rows], z)

    def shares(self, z: Array, rows: Rows) -> tuple[Array, Array]:
        """The smoothed loss, and each tangent's share of it."""
        heights = self.heights(z, rows)
        top = heights.max(axis=0)
        shares = np.exp(np.maximum((heights - top) / self.mu, -300))
        total = shares.sum(axis=0)
        return top + self.mu * np.log(total), shares / total

    def head(self, z: Array, rows: Rows) -> tuple[Array, Array]:
        losses, shares = self.shares(z, rows)
        return losses, np.einsum("jn,jkn->kn", shares, self.slopes[:, :, rows])

    def _deviations(self, z: Array, rows: Rows) -> Array:
        """The curvature is the covariance of the slopes under the shares, over μ. These are its square roots."""
        shares, slopes = self.shares(z, rows)[1], self.slopes[:, :, rows]
        return (slopes - np.einsum("jn,jkn->kn", shares, slopes)) * np.sqrt(shares / self.mu)[:, None]

    def curvature(self, z: Array, rows: Rows) -> Array:
        deviations = self._deviations(z, rows)
        return np.einsum("jkn,jln->kln", deviations, deviations)

    def curvature_diagonal(self, z: Array, rows: Rows) -> Array:
        return (self._deviations(z, rows) ** 2).sum(axis=0)

    def touching(self, loss: RowLoss, z: Array) -> "Tangents":
        """With the tangent at z added, in the rows where the loss lies above all the others."""
        losses, slopes = loss.head(z, slice(None))
        offsets = losses - (slopes * z).sum(axis=0)
        height = self.heights(z, slice(None)).max(axis=0, initial=-inf)
        new = np.isfinite(offsets) & (losses > height + 4 * EPSILON * (abs(losses) + abs(offsets)))
        if not new.any():
            return self
        offsets = np.vstack([self.offsets, np.where(new, offsets, -inf)])
        return Tangents(offsets, np.concatenate([self.slopes, np.where(new, slopes, 0)[None]]), self.mu)


def minimise_kinked(
    scores: Scores,
    best: Point,
    first_value: float,
    curvatures: Callable[[Scores], list[Curvature]],
    rounds: int | None,
    report: Callable[[float], None],
) -> Outcome:
    """Go on from `best`. Each round either adds a tangent to each row or sharpens the smoothing."""
    function, everything, N = scores.coordinates, slice(None), len(scores)

    def size(value: float) -> float:
        """What a gap is measured against. An optimum of zero has no size of its own."""
        return max(abs(value), 1e-8 * abs(first_value)) or 1

    phi, z = best.theta, scores.at(best.theta)
    if (2 * len(z) + 1) * z.size > MOST_NUMBERS:
        return Outcome(best, End.STALLED)
    reach = 2 * (1 + abs(z).max() + abs(function.objective.y).max())
    tangents = Tangents(np.empty((0, N)), np.empty((0, *z.shape)), 0.1 * size(best.value))
    for shift in (*np.eye(len(z)), *-np.eye(len(z)), np.zeros(len(z))):
        tangents = tangents.touching(scores.loss, z + reach * shift[:, None])

    floor = -inf
    for _ in range(rounds or MOST_ROUNDS):
        smoothed = replace(scores, loss=tangents)
        goal = Goal(relative=0, absolute=1e-9 * tangents.mu / N, steps=200)
        (phi, _, _), end = minimise(smoothed, smoothed(phi), curvatures(smoothed), goal)
        point, z = function(phi), scores.at(phi)
        best = point if point.value < best.value else best
        report(best.value)
        heights, losses = tangents.heights(z, everything), scores.loss.head(z, everything)[0]
        uncovered = losses - heights.max(axis=0)
        if uncovered.min() < -1e-9 * (abs(losses).max() + abs(first_value)):
            return Outcome(best, End.STALLED)  # The loss is not convex.
        # The shares are dual variables, and at a stationary point they give the dual objective.
        slack = (losses - (tangents.shares(z, everything)[1] * heights).sum(axis=0, where=heights > -inf)).mean()
        if end is End.CONVERGED:
            floor = point.value - slack
        if best.value - floor <= AIM * size(best.value):
            break
        coarse = uncovered.mean() > slack / 3 and tangents.slopes.size + z.size <= MOST_NUMBERS
        finer = tangents.touching(scores.loss, z) if coarse else tangents
        tangents = replace(tangents, mu=tangents.mu / 4) if finer is tangents else finer
    close = best.value - floor <= PROMISE * size(best.value)
    return Outcome(best, End.CONVERGED if close else End.STALLED)
