"""How far the values of a loss, and of its gradient, stray from a smooth curve.

As in Moré and Wild's "Estimating computational noise", a polynomial is taken out of values along a short
line, and the rest is the roughness at that width. Roughness from curvature or kinks grows with the width.
Noise is the roughness that stays level, and that ends in a jump however closely one looks.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symderive.checking.differences.problem import EPSILON, Parameter, Problem, Vector

_NODES = (np.arange(1, 13) - np.sqrt(np.arange(2, 14) * np.pi) % 1 * 0.6) / 12  # uneven, to miss any period
_CUBICS = np.linalg.qr(np.vander(_NODES, 4))[0]
_FREEDOM = len(_NODES) - 4
_FINEST = 1e-13
_BEYOND_FLOAT32 = 1e-4


@dataclass(frozen=True)
class Noise:
    """What is known of a loss's accuracy near the point."""

    level: float
    """The standard deviation of the error in one value."""
    epsilon: float
    """Further noise, as a share of the change in the loss."""
    random: bool
    """The loss differs between calls with the same arguments."""
    swing: float
    """How much the loss changes when the parameters move by a tenth of their size, times ten."""


@dataclass(frozen=True)
class _Window:
    """Values at `start + width * _NODES` along a line."""

    start: float
    width: float
    values: Vector

    @classmethod
    def of(cls, line: Callable[[float], Any], start: float, width: float) -> "_Window":
        return cls(start, width, np.array([line(start + width * node) for node in _NODES]))

    def between(self, line: Callable[[float], Any], k: int) -> "_Window":
        """The window that reaches from node k to the next."""
        width = self.width * (_NODES[k + 1] - _NODES[k]) / (_NODES[-1] - _NODES[0])
        return _Window.of(line, self.start + self.width * _NODES[k] - width * _NODES[0], width)

    @property
    def residuals(self) -> Vector:
        centred = self.values - self.values[0]
        return centred - _CUBICS @ (_CUBICS.T @ centred)

    @property
    def stair(self) -> float:
        """The least change between neighbours. Rounding to such stairs has a deviation of 1/√12 of it."""
        return float(min(filter(None, abs(np.diff(self.values))), default=0))

    @property
    def roughness(self) -> Any:
        return np.hypot.reduce(self.residuals) / math.sqrt(_FREEDOM)


def spacing(values: ArrayLike) -> float:
    """The relative spacing of float32 if it holds these values exactly, or else of float64."""
    exact = np.array_equal(np.asarray(values, dtype=np.float32), values, equal_nan=True)
    return float(np.finfo(np.float32).eps) if exact else EPSILON


def inward(problem: Problem, rng: np.random.Generator) -> Vector:
    """A random direction, relative to each entry, that stays in the loss's domain if a usual one does."""
    sizes = problem.scale * rng.uniform(0.5, 1, problem.point.size)
    shrinking = np.where(problem.point > 0, -sizes, sizes)
    choices = (shrinking, -shrinking, shrinking * (problem.point != 0))
    return next((d for d in choices if math.isfinite(problem.loss(problem.point + 1e-9 * d))), shrinking)


def loss_noise(problem: Problem, direction: Vector) -> Noise:
    """Measure the noise of the loss along `direction`, in windows that widen by tens."""

    def line(t: float) -> float:
        return problem.loss(problem.point + t * direction)

    here, away = (np.array([line(t) for _ in range(6)]) - problem.value for t in (0, 0.03))
    window = _Window.of(line, 0, _FINEST)
    seen = [window]
    base = level = float(np.nanmax([window.roughness, _scatter(here)]))
    slope = float(np.nansum(problem.gradient * direction))
    while _worth_widening(window, level, slope, problem):
        narrower, window = window, _Window.of(line, 0, 10 * window.width)
        if not math.isfinite(roughness := float(window.roughness)):
            break
        seen.append(window)
        stairs = np.ptp(narrower.values) == 0
        plateau = roughness > level and (stairs or roughness < 4 * narrower.roughness)
        if plateau and (roughness < 3 * base or _ends_in_a_jump(line, window, 3 * base)):
            level = max(roughness, window.stair / math.sqrt(12)) if stairs else roughness

    epsilon = spacing(np.concatenate([window.values for window in seen]))
    level = max(level, epsilon * abs(problem.value) / 3)
    if np.ptp(np.concatenate([window.values for window in seen if window.width < 2 * _BEYOND_FLOAT32])) == 0:
        level = max(level, _stair_uphill(problem) / math.sqrt(12))
    # Where the loss is 0, a hidden float32 shows only as noise in proportion to the values.
    relative = float(seen[0].roughness / abs(seen[0].values).max())
    epsilon = max(epsilon, 10 * relative) if relative < 1e-5 else epsilon
    # Dropout adds noise that grows with the distance moved.
    epsilon = max(epsilon, float(np.nan_to_num((_scatter(away) - 4 * level) / abs(away).mean(), posinf=0)))
    changes = (abs(line(t) - problem.value) / t for t in (0.1, 1e-3, 1e-6))
    swing = next(filter(math.isfinite, changes), 0.0)
    return Noise(level, epsilon, _scatter(here) + _scatter(away) > 0, swing)


def _stair_uphill(problem: Problem) -> float:
    """For a loss that is level here: the jump that rounding would put where the gradient says, if there is one."""
    uphill = np.nan_to_num(problem.gradient)
    if not (rate := float(uphill @ uphill)):
        return 0.0

    def rise(t: float) -> float:
        """The change where the gradient promises one of t."""
        return abs(problem.loss(problem.point + t / rate * uphill) - problem.value)

    for side in (1, -1):
        low, high = 0.0, next((side * t for t in 2.0 ** np.arange(-40, 20) if rise(side * t)), 0.0)
        for _ in range(40):
            middle = (low + high) / 2
            low, high = (low, middle) if rise(middle) else (middle, high)
        if rise(high) > abs(high) / 10:  # a kink, where the loss leaves the level without a jump, gives far less
            return rise(high)
    return 0.0


def _scatter(repeats: Vector) -> float:
    """The standard deviation, and exactly 0 for equal values."""
    return float(np.nan_to_num(np.std(repeats - repeats[0], ddof=1)))


def _worth_widening(window: _Window, level: float, slope: float, problem: Problem) -> bool:
    """Whether a coarser rounding may still lie hidden beyond this window."""
    if window.width < _BEYOND_FLOAT32 / 2:
        return True
    change = window.values[-1] - window.values[0]
    expected = slope * window.width * (_NODES[-1] - _NODES[0])
    if abs(change) > 1e3 * level and abs(change - expected) < 1e-3 * abs(change):
        return False  # the loss already moves as the gradient says, so no part of it is stuck on a stair
    tiny_parameters = window.width * problem.scale.max() < 0.05 and abs(change) <= 1e-4 * abs(problem.value)
    return window.width < 0.5 or bool(tiny_parameters)


def _ends_in_a_jump(line: Callable[[float], float], window: _Window, floor: float) -> bool:
    """Close in on the roughest spot. A fast wave turns smooth at some width, and rounding never does."""
    floor = max(floor, 1e-3 * window.roughness)
    while window.width > 100 * _FINEST * max(1, window.start):
        spots = np.argsort(-abs(np.diff(window.residuals)))[:4]
        closer = (window.between(line, int(k)) for k in spots)
        if (rough := next((part for part in closer if part.roughness > floor), None)) is None:
            return False
        window = rough
    return True


def gradient_slack(problem: Problem, direction: Vector) -> Vector:
    """For each entry, how far rounding or randomness in `grad` itself may have moved it."""

    def line(t: float) -> Vector:
        return problem.grad(problem.point + t * direction, rounded=True)

    def roughness(width: float) -> Vector:
        return np.nan_to_num(_Window.of(line, width, width).roughness, posinf=0)

    finest = roughness(max(1e-11, 30 * max(p.epsilon for p in problem.parameters)))
    wider = [roughness(width) for width in (3e-6, 3e-5, 3e-4)]  # float32 may hide behind float64 arguments
    level = [np.where(wide < 5 * narrow, np.maximum(narrow, wide), 0) for narrow, wide in pairwise(wider)]
    suspected = np.max([finest, *level], axis=0)
    everywhere = np.min([np.where(finest > 0, finest, np.inf), *wider], axis=0)
    certain = roughness(0) if problem.random_gradient else 2 * everywhere
    nearby = np.fmax(abs(problem.gradient), np.nan_to_num(abs(line(0.1)), posinf=0))

    slack = np.zeros(problem.point.size)
    for p in (p for p in problem.parameters if p.given.size):
        # More roughness than rounding can make comes from kinks or poles, unless it shows at every width.
        rounding = suspected[p.span] * (suspected[p.span] < max(1e-5, 100 * p.epsilon) * nearby[p.span].max())
        # An entry that is stuck on one stair shows no noise, but shares that of the others.
        rounding = np.where(finest[p.span] == 0, rounding.max(), rounding)
        slack[p.span] = 10 * np.maximum(rounding, certain[p.span]) + _last_digits(problem.gradient[p.span], p)
    return slack


def _last_digits(gradient: Vector, parameter: Parameter) -> Vector:
    """The error that storing a gradient makes, and a floor beneath which no disagreement matters."""
    sizes = abs(gradient)
    # Small whole numbers fit any format, and tell nothing about the one in use.
    epsilon = max(parameter.epsilon, spacing(sizes) if (sizes * 64 % 1).any() else 0)
    return 1e-11 * sizes + 4 * epsilon * (sizes + np.sort(sizes)[(sizes.size - 1) // 2])
