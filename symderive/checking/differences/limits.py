"""The given gradient just beside the point. At a kink, its limits from different directions are the subgradients."""

from functools import cached_property

import numpy as np

from symderive.checking.differences.noise import Noise
from symderive.checking.differences.problem import Indices, Problem, Vector

# A nudge must leave a kink in spite of rounding, so it changes the loss by this many times its noise.
_PAST_THE_NOISE = 500
# Its relative size stays between thousands of float64 numbers and hundreds of float32 ones.
_NUDGES = (1e-12, 5e-5)
# Crossings of the point that show most kinks, and enough to meet a piece that one direction in twenty reaches.
_FEW_CROSSINGS, _MANY_CROSSINGS = 12, 80
# A range of limits may come from the slack of two gradients, each of them extrapolated.
_SLACKS = 3


class Limits:
    def __init__(self, problem: Problem, noise: Noise, slack: Vector, rng: np.random.Generator) -> None:
        self.problem, self.slack, self.rng = problem, slack, rng
        rate = max(noise.swing, float(np.hypot.reduce(np.nan_to_num(problem.gradient) * problem.scale)))
        self._nudge = float(np.clip(_PAST_THE_NOISE * noise.level / rate if rate else 0, *_NUDGES))

    def along(self, entries: Indices, weights: Vector) -> Vector:
        """The limit as the point is approached from this direction."""
        move = self._nudge * self.problem.unit(entries, weights) * weights
        near, far = (self.problem.grad(self.problem.moved(entries, times * move)) for times in (1, 2))
        return 2 * near - far

    def crossing(self, entries: Indices) -> Vector:
        """Two rows: the limits from a random direction through `entries`, and from its opposite."""
        weights = self.problem.scale[entries] * random_weights(entries.size, self.rng)
        return np.array([self.along(entries, weights), self.along(entries, -weights)])

    @cached_property
    def few(self) -> Vector:
        """Rows of limits from several directions."""
        entries = np.arange(self.problem.point.size)
        # Chance seldom finds the corners where every ReLU is on or off, and conventions often pick them.
        upward = self.problem.scale * abs(random_weights(entries.size, self.rng))
        corners = [self.along(entries, upward), self.along(entries, -upward)]
        return np.concatenate([corners, *(self.crossing(entries) for _ in range(_FEW_CROSSINGS))])

    @cached_property
    def many(self) -> Vector:
        """More, for a slope that few directions meet: one of n tied entries is the median in 1 of n."""
        entries = np.arange(self.problem.point.size)
        return np.concatenate([self.few, *(self.crossing(entries) for _ in range(_MANY_CROSSINGS))])

    def gaps(self, limits: Vector) -> Vector:
        """For each entry, the range of these limits, or zero if rounding or curvature explains it."""
        ranges = np.ptp(limits, axis=0)
        return np.where(ranges > _SLACKS * self.slack + self._nudge * abs(self.problem.gradient), ranges, 0)


def random_weights(size: int, rng: np.random.Generator) -> Vector:
    """Random signs and sizes from ½ to 1. The sizes are kept apart, so that a move breaks every tie."""
    sizes = (1 + (rng.permutation(size) + rng.uniform(0, 0.5, size)) / size) / 2
    return np.copysign(sizes, rng.uniform(-1, 1, size))
