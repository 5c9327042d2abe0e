"""Comparing the given gradient with the measured slope along one direction."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from symderive.checking.noise import EPSILON, gradient_slack, inward, loss_noise
from symderive.checking.problem import Indices, Problem, Vector
from symderive.checking.slopes import Estimate, measure_slopes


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
        # A relative move that is just large enough to leave a kink in spite of rounding.
        blindness = self.noise.level / self.noise.swing if self.noise.swing else 0
        self._nudge = 64 * min(max(blindness, EPSILON), 1e-7)

    def entry(self, entry: int) -> Probe:
        """Probe one entry of the gradient."""
        return self.probe(np.array([entry]), np.ones(1))

    def probe(self, entries: Indices, weights: Vector) -> Probe:
        """Probe a direction. A failure stands only if it repeats and nothing in `grad` excuses it."""
        entries, weights = entries[weights != 0], weights[weights != 0]
        for _ in range(4 if self.noise.random else 2):  # other steps meet other noise
            probe, estimates = self._measure(entries, weights)
            if not probe.fails:
                return probe
        blur = max(self._blur(probe, estimate) for estimate in estimates)
        probe = replace(probe, tolerance=probe.tolerance + blur)
        if probe.fails and (hidden := self._hidden_gap(probe)):
            probe = replace(probe, low=probe.low - hidden, high=probe.high + hidden)
        return probe

    def random_weights(self, size: int) -> Vector:
        """Random signs and sizes, none of them near zero."""
        weights = self.rng.uniform(-0.5, 0.5, size)
        return weights + np.copysign(0.5, weights)

    def jump(self, entries: Indices, weights: Vector) -> Vector:
        """How the given gradient jumps as the point is crossed in this direction; zero where it is smooth."""
        t = self._nudge_along(entries, weights)
        near, far = (
            self._grad(entries, k * t * weights) - self._grad(entries, -k * t * weights) for k in (1, 2)
        )
        jump = 2 * near - far  # the smooth change is proportional to the step, and cancels
        return np.where(abs(jump) > 3 * self.slack + abs(far - near), jump, 0)

    @cached_property
    def jumps(self) -> Vector:
        """A row of jumps for each of several random directions."""
        entries = np.arange(self.problem.point.size)
        return np.array(
            [self.jump(entries, self.problem.scale * self.random_weights(entries.size)) for _ in range(8)]
        )

    def _moved(self, entries: Indices, move: Vector) -> Vector:
        point = self.problem.point.copy()
        point[entries] += move
        return point

    def _grad(self, entries: Indices, move: Vector) -> Vector:
        return self.problem.grad(self._moved(entries, move))

    def _nudge_along(self, entries: Indices, weights: Vector) -> float:
        return self._nudge / float(np.max(abs(weights) / self.problem.scale[entries]))

    def _measure(self, entries: Indices, weights: Vector) -> tuple[Probe, tuple[Estimate, ...]]:
        problem, sizes = self.problem, abs(weights)
        reach = np.maximum(problem.scale[entries], problem.typical[entries])
        direction = np.zeros(problem.point.size)
        direction[entries] = weights
        estimates = measure_slopes(
            lambda t: problem.loss(problem.point + t * direction),
            problem.value,
            self.noise,
            first=float(np.min(reach / sizes)) * self.rng.uniform(3e-4, 6e-4),
            smallest=max(float(np.min(problem.scale[entries] / sizes)) * EPSILON, 1e-305),
            largest=float(np.min(np.maximum(reach, 1) / sizes)) * 2,
        )
        gradient, slack = problem.gradient[entries], self.slack[entries] * weights
        analytic = float(gradient @ weights)
        if not estimates:
            return Probe(entries, weights, analytic, math.nan, math.nan, math.inf), estimates
        # Rounding errors add as squares, but a common relative error adds up where the signs line up.
        own = max(float(np.hypot.reduce(abs(slack))), abs(float(slack @ np.sign(gradient))))
        values = [estimate.value for estimate in estimates]
        tolerance = own + max(estimate.band for estimate in estimates)
        return Probe(entries, weights, analytic, min(values), max(values), tolerance), estimates

    def _blur(self, probe: Probe, estimate: Estimate) -> float:
        """The error that the rule would make if the given gradient were right.

        A kink or a pole may lie so near that the loss cannot show it above its noise, though `grad` does.
        A quotient is about the gradient at its midpoint, so the rule is applied to those gradients.
        """

        def slope(t: float) -> float:
            return probe.along(self._grad(probe.entries, t * probe.weights))

        sides, steps = estimate.rule.sides, estimate.step * 2.0 ** np.arange(len(estimate.rule.weights))
        seen = np.mean([[slope(side * step / 2) for step in steps] for side in sides], axis=0)
        limits = [slope(side * self._nudge_along(probe.entries, probe.weights)) for side in sides]
        blur = max(abs(float(seen @ estimate.rule.weights) - limit) for limit in limits)
        return 1.5 * blur if math.isfinite(blur) else 0.0

    def _hidden_gap(self, probe: Probe) -> float:
        """How much wider the valid slopes range than the left and right ones show.

        Along (1, 1) the kinks of |a| − |b| cancel, though its subgradients fill a square. Crossing them
        along (1, −1) shows the full range. Where the loss is convex, no other crossing shows more.
        """
        if not self.jumps[:, probe.entries].any():
            return 0.0
        straight = self.jump(probe.entries, probe.weights)
        turned = self.jump(probe.entries, np.copysign(probe.weights, straight[probe.entries]))
        widest = max(abs(probe.along(jump)) for jump in (turned, *self.jumps))
        return max(0.0, widest - abs(probe.along(straight)))
