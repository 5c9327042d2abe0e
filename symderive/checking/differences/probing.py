"""Comparing the given gradient with the measured slope along one direction."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from symderive.checking.differences.limits import Limits, random_weights
from symderive.checking.differences.noise import gradient_slack, inward, loss_noise
from symderive.checking.differences.problem import EPSILON, Indices, Problem, Vector
from symderive.checking.differences.slopes import RATIO, SPAN, Estimate, measure_slopes

# Up to this many entries, it is affordable to treat each on its own.
FEW = 64
# The first step, relative to what it moves. Near EPSILON**(1/5), where a fourth-order rule is at its best.
_FIRST_STEPS = (3e-4, 6e-4)
# A failure must show this often with other steps, which meet other noise.
_CONFIRMATIONS = 3
# Enough calls to meet a random mask that drops one entry in thirty.
_REPEATS = 200
# A relative move that no rounding of the point undoes, and too short to pass anything but a kink at the point itself.
_BESIDE = 64 * EPSILON
# An effect that is sampled at a few places may be this much larger between them.
_UNSAMPLED = 1.5
_PARTS_OF_A_STEP = (0.2, 0.5, 1)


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
        self.limits = Limits(problem, self.noise, self.slack, rng)

    def entry(self, entry: int) -> Probe:
        """Probe one entry of the gradient."""
        return self.probe(np.array([entry]), np.ones(1))

    def probe(self, entries: Indices, weights: Vector) -> Probe:
        """Probe a direction. A failure stands only if it repeats and nothing in `grad` or in chance excuses it."""
        entries, weights = entries[weights != 0], weights[weights != 0]
        for _ in range(_CONFIRMATIONS):
            probe, estimates = self.measure(entries, weights)
            if not probe.fails:
                return probe
        probe = self._allowing_for_blur(probe, estimates)
        if probe.fails and (hidden := self._hidden_gap(probe)) > probe.tolerance:
            probe = replace(probe, low=probe.low - hidden, high=probe.high + hidden)
        if probe.fails and self.random_loss:
            probe = replace(probe, tolerance=probe.tolerance + self._random_slope(probe, estimates[0].step))
        return probe

    def measure(
        self, entries: Indices, weights: Vector, ceiling: float = math.inf
    ) -> tuple[Probe, tuple[Estimate, ...]]:
        """One measurement, with steps below `ceiling` and no second thoughts."""
        problem, sizes = self.problem, abs(weights)
        reach = np.maximum(problem.scale[entries], problem.typical[entries])
        estimates = measure_slopes(
            lambda t: problem.loss(problem.moved(entries, t * weights)),
            problem.value,
            self.noise,
            first=min(float(np.min(reach / sizes)) * self.rng.uniform(*_FIRST_STEPS), ceiling / SPAN),
            smallest=max(problem.unit(entries, weights) * EPSILON, np.finfo(float).tiny),
            largest=min(2 * float(np.min(np.maximum(reach, 1) / sizes)), ceiling),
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

    @cached_property
    def random_loss(self) -> bool:
        """Tried beside the point, because dropout leaves a loss at zero weights alone."""
        return _spread(self.problem.loss, self.problem.point + _FIRST_STEPS[0] * self.inward) > 0

    def _allowing_for_blur(self, probe: Probe, estimates: tuple[Estimate, ...]) -> Probe:
        """Add the blur to the tolerance. If that excuses the failure, try smaller steps to escape it."""
        best = replace(probe, tolerance=math.inf)
        while estimates and probe.tolerance < best.tolerance:
            tolerance = probe.tolerance + max(self._blur(probe, estimate) for estimate in estimates)
            best = replace(probe, tolerance=tolerance) if tolerance < best.tolerance else best
            ceiling = min(estimate.step for estimate in estimates)
            if best.fails or ceiling < _BESIDE * self.problem.unit(probe.entries, probe.weights):
                break
            probe, estimates = self.measure(probe.entries, probe.weights, ceiling)
        return best

    def _blur(self, probe: Probe, estimate: Estimate) -> float:
        """The error that the rule would make if the given gradient were right.

        A kink or a pole may lie so near that the loss cannot show it above its noise, though `grad` does.
        A quotient is the mean gradient over its step, so the rule is applied to gradients along the steps.
        """

        def slope(t: float) -> float:
            return probe.along(self.problem.grad(self.problem.moved(probe.entries, t * probe.weights)))

        rule, steps = estimate.rule, estimate.step * RATIO ** np.arange(len(estimate.rule.weights))
        seen = [[[slope(side * part * step) for step in steps] for part in _PARTS_OF_A_STEP] for side in rule.sides]
        beside = _BESIDE * self.problem.unit(probe.entries, probe.weights)
        limits = [[slope(side * beside)] for side in rule.sides]
        blur = float(abs(np.mean(seen, axis=0) @ rule.weights - limits).max())
        return _UNSAMPLED * blur if math.isfinite(blur) else 0.0

    def _hidden_gap(self, probe: Probe) -> float:
        """How much wider the valid slopes range than the left and right ones show.

        Along (1, 1) the kinks of |a| − |b| cancel, though its subgradients fill a square. Crossing them
        along (1, −1) shows the full range. Where the loss is convex, no other crossing shows more.
        """
        entries, weights, limits = probe.entries, probe.weights, self.limits
        jump = limits.along(entries, weights) - limits.along(entries, -weights)
        turned = np.copysign(weights * random_weights(entries.size, self.rng), jump[entries])
        around = limits.many if entries.size <= FEW and limits.gaps(limits.few).any() else limits.few
        slopes = [
            probe.along(limit) for limit in (limits.along(entries, turned), limits.along(entries, -turned), *around)
        ]
        return float(np.ptp(slopes)) - abs(probe.along(jump))

    def _random_slope(self, probe: Probe, step: float) -> float:
        """How much a quotient differs from call to call, beyond what the noise at the point explains."""
        points = (self.problem.moved(probe.entries, side * step * probe.weights) for side in (0, -1, 1))
        here, *beside = (_spread(self.problem.loss, point) for point in points)
        return max(0.0, max(beside) - _UNSAMPLED * here) / step


def _spread(loss: Callable[[Vector], float], point: Vector) -> float:
    return float(np.nan_to_num(np.ptp([loss(point) for _ in range(_REPEATS)])))
