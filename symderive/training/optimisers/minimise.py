"""Newton's method and L-BFGS as one loop: quasi-Newton steps on top of a curvature that is renewed when it pays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from math import inf, log
from typing import NamedTuple, TypeAlias

import numpy as np

from symderive.training.optimisers import Array
from symderive.training.optimisers.objective import Function, Point
from symderive.training.optimisers.separation import Separation

Inverse: TypeAlias = Callable[[Array], Array]

# When rounding stops all progress, a predicted gap below this share of the objective still counts as converged.
NEAR = 1e-9


class Curvature(NamedTuple):
    """A way to estimate the Hessian. `invert` gives v ↦ H⁻¹v, and costs about `cost` evaluations."""

    cost: float
    invert: Callable[[Point], Inverse]


class End(Enum):
    CONVERGED = auto()
    UNBOUNDED = auto()
    SEPARABLE = auto()  # unbounded, because of the classes
    STALLED = auto()
    OUT_OF_STEPS = auto()

    @property
    def infinite(self) -> bool:
        return self in (End.UNBOUNDED, End.SEPARABLE)


class Outcome(NamedTuple):
    point: Point
    end: End


@dataclass(frozen=True)
class Goal:
    """Stop when the predicted gap to the optimum is at most `relative`·|objective| + `absolute`."""

    relative: float
    steps: int
    absolute: float = 0.0


class Memory:
    """The last steps and the changes of gradient along them, which correct an inverse Hessian (L-BFGS)."""

    def __init__(self, inverse: Inverse, pairs: list[tuple[Array, Array, float]], length: int) -> None:
        self.inverse, self.pairs, self.length = inverse, pairs, length

    def learn(self, step: Array, change: Array) -> None:
        bend = float(step @ change)
        if bend > 0:
            self.pairs = [*self.pairs[1 - self.length :], (step, change, bend)]

    def step(self, gradient: Array) -> tuple[Array, float]:
        """The step, and the gap ½ gᵀH⁻¹g by the larger of the corrected and the uncorrected estimate."""
        plain = self.inverse(gradient)
        step = -plain
        if self.pairs:
            step, shares = -gradient, []
            for s, change, bend in reversed(self.pairs):
                shares.append(s @ step / bend)
                step -= shares[-1] * change
            _, change, bend = self.pairs[-1]
            step = self.inverse(step) * (bend / (change @ self.inverse(change)))
            for s, change, bend in self.pairs:
                step += (shares.pop() - change @ step / bend) * s
        return step, float(max(gradient @ plain, -gradient @ step)) / 2


def minimise(
    function: Function,
    point: Point,
    curvatures: Sequence[Curvature],
    goal: Goal,
    watch: Separation | None = None,
    report: Callable[[float], None] = lambda value: None,
    length: int = 12,
) -> Outcome:
    """Descend from `point`. `curvatures` run from the roughest to the most exact.

    The one in use is the most exact that costs no more than the work so far, so easy problems never pay for it.
    """
    spent, idle, stride = 3.0, 0, 1.0
    memory: Memory | None = None
    gaps: list[float] = []  # since the curvature was last renewed
    values: list[float] = []  # since the memory was last emptied
    for _ in range(goal.steps):
        target = goal.relative * abs(point.value) + goal.absolute
        # Only a true Newton step can show whether the optimum is at infinity.
        if watch and watch.drifting and len(curvatures) > 1:
            spent, memory = max(spent, curvatures[1].cost), None
        curvature = next((c for c in reversed(curvatures) if c.cost <= spent), curvatures[0])
        if memory is None or _renewal_pays(curvature.cost, gaps, target, abs(point.value)):
            # A Hessian makes the old steps obsolete. A rough curvature still needs their corrections.
            pairs = memory.pairs if memory and curvature is curvatures[0] and curvature.cost else []
            memory, gaps = Memory(curvature.invert(point), pairs, length), []
            values = values if pairs else []
            spent += curvature.cost
        step, gap = memory.step(point.gradient)
        gaps.append(gap)
        values.append(point.value)
        if watch and watch.unbounded(point, step, gap):
            return Outcome(point, End.UNBOUNDED)
        settled = not watch or watch.settled
        # A descent that has needed many steps underrates its gap, so its last eighth must have gained as little.
        lately = values[-1 - len(values) // 8] - point.value
        if gap <= target and lately <= target + 1e-12 * abs(point.value) and settled:
            return Outcome(point, End.CONVERGED)
        following = line_search(function, point, step * stride if len(gaps) == 1 else step)
        idle = 0 if following and following.value < point.value else idle + 1
        if idle > 4 or (not following and len(gaps) == 1):
            near = min(gaps) <= NEAR * abs(point.value) or np.linalg.norm(step) <= 1e-12 * np.linalg.norm(point.theta)
            return Outcome(point, End.CONVERGED if near and settled else End.STALLED)
        if following:
            taken, change = following.theta - point.theta, following.gradient - point.gradient
            memory.learn(taken, change)
            # Newton's steps fall short along an exponential tail, each by about as much as the last.
            ideal = -(point.gradient @ taken) / (change @ step)
            stride = min(max(ideal, 1), 1.5) if gap > 1e-2 * abs(point.value) and ideal > 0 else 1
            point = following
            report(point.value)
        else:
            memory = None
        spent += 1
    return Outcome(point, End.OUT_OF_STEPS)


def _renewal_pays(cost: float, gaps: list[float], target: float, size: float) -> bool:
    """Whether the steps that remain, at the recent rate, cost more than a new curvature and a few steps."""
    # Far from the optimum, the curvature changes with every step.
    if not cost or (cost < 2.5 and gaps[-1] > 1e-2 * size):
        return True
    if len(gaps) < max(2, cost / 3):
        return False
    recent = gaps[-5:]
    if not 0 < recent[-1] < recent[0] < inf:
        return True
    rate = log(recent[0] / recent[-1]) / (len(recent) - 1)
    return log(recent[-1] / max(target, 1e-300)) / rate > cost + 2


def line_search(function: Function, point: Point, step: Array) -> Point | None:
    """A point along the step that meets the weak Wolfe conditions, or failing that a lower one."""
    slope = float(point.gradient @ step)
    if not -inf < slope < 0:
        return None
    # Where there is next to no curvature, the step promises many times the whole objective.
    low, high, t, lower = 0.0, inf, min(1.0, 10 * abs(point.value) / -slope) or 1.0, None
    for _ in range(60):
        trial = function(point.theta + t * step)
        rise, new_slope = trial.value - point.value, float(trial.gradient @ step)
        # Close to the optimum a decrease is lost in rounding, and only the slope can show it (Hager and Zhang).
        flat = rise <= 1e-11 * abs(point.value) and abs(new_slope) <= -0.9 * slope
        if not (np.isfinite(rise + new_slope) and (rise <= 1e-4 * t * slope or flat)):
            high = t
        elif new_slope < 0.9 * slope:
            low, lower = t, trial
        else:
            return trial
        if high == inf:
            t *= 4
        elif low:
            t = (low + high) / 2
        else:
            # The lowest point of the parabola through both ends.
            t *= min(0.5, max(0.1, -t * slope / (2 * (rise - t * slope)))) if rise > t * slope else 0.1
        if (high - low) * -slope <= 1e-17 * abs(point.value):
            break
    return lower
