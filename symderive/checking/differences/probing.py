"""Comparing the given gradient with the measured slope along one direction."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from symderive.checking.differences.noise import gradient_slack, inward, loss_noise
from symderive.checking.differences.problem import EPSILON, Indices, Problem, Vector
from symderive.checking.differences.slopes import RATIO, Estimate, measure_slopes

_FEW = 64
_REPEATS = 200  # enough to meet a mask that drops one entry in thirty


@dataclass(frozen=True, eq=False)
class Probe:
    """The outcome along one direction, which moves `entries` of the flat vector by `weights`."""

    entries: Indices
    weights: Vector
    analytic: float
    low: float
    high: float
    """Any slope from `low` to `high` is valid. They differ only at a kink."""
    tolerance: float
    """Infinite where the loss has no slope."""

    @property
    def kinked(self) -> bool:
        return self.low < self.high

    @property
    def numeric(self) -> float:
        return min(max(self.low, self.analytic), self.high)

    @property
    def error(self) -> float:
        return abs(self.analytic - self.numeric)

    @property
    def fails(self) -> bool:
        return self.error > self.tolerance

    def along(self, vector: Vector) -> float:
        return float(vector[self.entries] @ self.weights)


class Prober:
    """Measures the noise of a problem once, and then answers for any direction."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, self.rng = problem, rng
        self.inward = inward(problem, rng)
        self.slack = gradient_slack(problem, self.inward)
        self.noise = loss_noise(problem, self.inward)
        # The relative move that it takes to leave a kink, in spite of rounding.
        rate = max(self.noise.swing, float(np.nansum(abs(problem.gradient * self.inward))))
        self._nudge = max(1e-12, 500 * min(self.noise.level / rate if rate else 0, 1e-7))

    def entry(self, entry: int) -> Probe:
        """Probe one entry of the gradient."""
        return self.probe(np.array([entry]), np.ones(1))

    def probe(self, entries: Indices, weights: Vector) -> Probe:
        """Probe a direction. A failure stands only if it repeats and nothing in `grad` excuses it."""
        entries, weights = entries[weights != 0], weights[weights != 0]
        for _ in range(4 if self.noise.random else 2):  # other steps meet other noise
            probe, estimates = self._sharpest(entries, weights)
            if not probe.fails:
                return probe
        probe = self._allow_for_blur(probe, estimates)
        if probe.fails and (hidden := self._hidden_gap(probe)) > probe.tolerance:
            probe = replace(probe, low=probe.low - hidden, high=probe.high + hidden)
        if probe.fails and self._random_nearby:
            probe = replace(probe, tolerance=probe.tolerance + self._random_slope(probe, estimates[0].step))
        return probe

    def flanks(self, entries: Indices, weights: Vector) -> Probe:
        """Compare the mean of the left and right slopes with that of `grad` just beside the point.

        This judges nothing at the point itself, but is not blunted by kinks, and so finds suspect entries.
        """
        probe, _ = self._measure(entries, weights)
        middle = (probe.low + probe.high) / 2
        beside = probe.along(self.limit(entries, weights) + self.limit(entries, -weights)) / 2
        return replace(probe, analytic=beside, low=middle, high=middle, tolerance=3 * probe.tolerance)

    def random_weights(self, size: int) -> Vector:
        """Random signs and sizes from ½ to 1. The sizes are kept apart, so that a move breaks every tie."""
        sizes = (1 + (self.rng.permutation(size) + self.rng.uniform(0, 0.8, size)) / size) / 2
        return np.copysign(sizes, self.rng.uniform(-1, 1, size))

    def limit(self, entries: Indices, weights: Vector) -> Vector:
        """The limit of the given gradient as the point is approached from this direction."""
        move = self._nudge * self._unit(entries, weights) * weights
        return 2 * self._grad(entries, move) - self._grad(entries, 2 * move)

    def crossing(self, entries: Indices) -> Vector:
        """Two rows: the limits from a random direction through `entries`, and from its opposite."""
        weights = self.problem.scale[entries] * self.random_weights(entries.size)
        return np.array([self.limit(entries, weights), self.limit(entries, -weights)])

    @cached_property
    def limits(self) -> Vector:
        """Rows of limits from several directions. They differ only at a kink."""
        entries = np.arange(self.problem.point.size)
        # Chance seldom finds the corners where every ReLU is on or off, and conventions often pick them.
        upward = self.problem.scale * abs(self.random_weights(entries.size))
        corners = [self.limit(entries, upward), self.limit(entries, -upward)]
        return np.concatenate([corners, *(self.crossing(entries) for _ in range(12))])

    @cached_property
    def _rare_limits(self) -> Vector:
        """Many more, for a slope that few directions meet: one of n tied entries is the median in 1 of n."""
        return np.concatenate([self.crossing(np.arange(self.problem.point.size)) for _ in range(80)])

    def gaps(self, limits: Vector) -> Vector:
        """For each entry, the range of these limits, or zero if rounding or curvature explains it."""
        ranges = np.ptp(limits, axis=0)
        return np.where(ranges > 3 * self.slack + self._nudge * abs(self.problem.gradient), ranges, 0)

    def _grad(self, entries: Indices, move: Vector) -> Vector:
        point = self.problem.point.copy()
        point[entries] += move
        return self.problem.grad(point)

    def _unit(self, entries: Indices, weights: Vector) -> float:
        """The longest step that moves no entry by more than its own size."""
        return float(np.min(self.problem.scale[entries] / abs(weights)))

    def _sharpest(self, entries: Indices, weights: Vector) -> tuple[Probe, tuple[Estimate, ...]]:
        """Among kinks and rounding, luck decides how wide a band is. A wide one gets two more tries."""
        tries = [self._measure(entries, weights)]
        coarse = self.noise.level > 1e-9 * self.noise.swing
        if coarse and tries[0][0].tolerance > 3e-3 * np.linalg.norm(self.problem.gradient[entries] * weights):
            tries += [self._measure(entries, weights) for _ in range(2)]
        return min(tries, key=lambda attempt: attempt[0].tolerance)

    def _measure(
        self, entries: Indices, weights: Vector, ceiling: float = math.inf
    ) -> tuple[Probe, tuple[Estimate, ...]]:
        problem, sizes = self.problem, abs(weights)
        reach = np.maximum(problem.scale[entries], problem.typical[entries])
        direction = np.zeros(problem.point.size)
        direction[entries] = weights
        estimates = measure_slopes(
            lambda t: problem.loss(problem.point + t * direction),
            problem.value,
            self.noise,
            first=min(float(np.min(reach / sizes)) * self.rng.uniform(3e-4, 6e-4), ceiling / 20),
            smallest=max(self._unit(entries, weights) * EPSILON, 1e-305),
            largest=min(float(np.min(np.maximum(reach, 1) / sizes)) * 2, ceiling),
        )
        gradient, slack = problem.gradient[entries], self.slack[entries] * weights
        analytic = float(gradient @ weights)
        if not estimates:
            return Probe(entries, weights, analytic, math.nan, math.nan, math.inf), estimates
        # Rounding errors add as squares, but a common relative error adds up where the signs line up.
        own = max(float(np.hypot.reduce(abs(slack))), abs(float(slack @ np.sign(gradient))))
        values = [estimate.value for estimate in estimates]
        tolerance = own + min(estimates, key=lambda estimate: abs(estimate.value - analytic)).band
        return Probe(entries, weights, analytic, min(values), max(values), tolerance), estimates

    def _allow_for_blur(self, probe: Probe, estimates: tuple[Estimate, ...]) -> Probe:
        """Add the blur to the tolerance. If that excuses the failure, try smaller steps to escape it."""
        best = replace(probe, tolerance=math.inf)
        while estimates and probe.tolerance < best.tolerance:
            blur = max(self._blur(probe, estimate) for estimate in estimates)
            if probe.tolerance + blur < best.tolerance:
                best = replace(probe, tolerance=probe.tolerance + blur)
            ceiling = min(estimate.step for estimate in estimates)
            if best.fails or ceiling < 100 * EPSILON * self._unit(probe.entries, probe.weights):
                break
            probe, estimates = self._measure(probe.entries, probe.weights, ceiling)
        return best

    def _blur(self, probe: Probe, estimate: Estimate) -> float:
        """The error that the rule would make if the given gradient were right.

        A kink or a pole may lie so near that the loss cannot show it above its noise, though `grad` does.
        A quotient is the mean gradient over its step, so the rule is applied to gradients along the steps.
        """

        def slope(t: float) -> float:
            return probe.along(self._grad(probe.entries, t * probe.weights))

        rule, steps = estimate.rule, estimate.step * RATIO ** np.arange(len(estimate.rule.weights))
        seen = [[[slope(side * part * step) for step in steps] for part in (0.2, 0.5, 1)] for side in rule.sides]
        beside = 64 * EPSILON * self._unit(probe.entries, probe.weights)  # a jump at the point itself is no blur
        limits = [[slope(side * beside)] for side in rule.sides]
        blur = float(abs(np.mean(seen, axis=0) @ rule.weights - limits).max())
        return 1.5 * blur if math.isfinite(blur) else 0.0

    @cached_property
    def _random_nearby(self) -> bool:
        """Dropout leaves a loss at zero weights alone, and a few calls beside them may all draw the same mask."""
        if not self.noise.random and self._range(1e-3 * self.inward) > 0:
            self.noise = replace(self.noise, random=True)
        return self.noise.random

    def _random_slope(self, probe: Probe, step: float) -> float:
        """How much a quotient differs from call to call, beyond what the noise at the point explains."""
        move = np.zeros(self.problem.point.size)
        move[probe.entries] = step * probe.weights
        return max(0.0, max(self._range(move), self._range(-move)) - 1.5 * self._range(0 * move)) / step

    def _range(self, move: Vector) -> float:
        values = [self.problem.loss(self.problem.point + move) for _ in range(_REPEATS)]
        return float(np.nan_to_num(np.ptp(values)))

    def _hidden_gap(self, probe: Probe) -> float:
        """How much wider the valid slopes range than the left and right ones show.

        Along (1, 1) the kinks of |a| − |b| cancel, though its subgradients fill a square. Crossing them
        along (1, −1) shows the full range. Where the loss is convex, no other crossing shows more.
        """
        entries, weights = probe.entries, probe.weights
        right, left = self.limit(entries, weights), self.limit(entries, -weights)
        turned = np.copysign(weights * self.random_weights(entries.size), (right - left)[entries])
        limits = (self.limit(entries, turned), self.limit(entries, -turned), *self.limits)
        if entries.size <= _FEW and self.gaps(self.limits).any():
            limits = (*limits, *self._rare_limits)
        return float(np.ptp([probe.along(limit) for limit in limits])) - abs(probe.along(right - left))
