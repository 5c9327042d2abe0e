"""How far the values of a loss, and of its gradient, stray from a smooth curve.

As in Moré and Wild's "Estimating computational noise", a polynomial is taken out of values along a short
line, and the rest is the roughness at that width. Roughness from curvature or kinks grows with the width.
Noise is the roughness that stays level, and that ends in a jump however closely one looks.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symderive.checking.problem import Problem, Vector

EPSILON = float(np.finfo(float).eps)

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
    """The relative spacing of the float format that the values come in."""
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

    @property
    def residuals(self) -> Vector:
        centred = self.values - self.values[0]
        return centred - _CUBICS @ (_CUBICS.T @ centred)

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

    repeats = np.nan_to_num([line(0) - problem.value for _ in range(5)])
    window = _Window.of(line, 0, _FINEST)
    seen = [window]
    base = level = float(np.nanmax([window.roughness, np.std([0, *repeats])]))
    slope = float(np.nansum(problem.gradient * direction))
    while _worth_widening(window, level, slope, problem):
        narrower, window = window, _Window.of(line, 0, 10 * window.width)
        if not math.isfinite(roughness := float(window.roughness)):
            break
        seen.append(window)
        level_with_narrower = roughness < 4 * narrower.roughness or np.ptp(narrower.values) == 0
        if roughness > level and level_with_narrower:
            is_noise = roughness < 3 * base or _ends_in_a_jump(line, window, 3 * base)
            level = roughness if is_noise else level

    epsilon = spacing(np.concatenate([window.values for window in seen]))
    changes = (abs(line(t) - problem.value) / t for t in (0.1, 1e-3, 1e-6))
    swing = next(filter(math.isfinite, changes), 0.0)
    return Noise(max(level, epsilon * abs(problem.value) / 3), epsilon, bool(repeats.any()), swing)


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
        k = np.argmax(abs(np.diff(window.residuals)))
        left, right = window.start + window.width * _NODES[k : k + 2]
        width = (right - left) / (_NODES[-1] - _NODES[0])
        window = _Window.of(line, left - width * _NODES[0], width)
        if not window.roughness > floor:
            return False
    return True


def gradient_slack(problem: Problem, direction: Vector) -> Vector:
    """For each entry, how far rounding or randomness in `grad` itself may have moved it."""

    def roughness(width: float) -> Vector:
        window = _Window.of(lambda t: problem.grad(problem.point + t * direction, rounded=True), 0, width)
        return np.nan_to_num(window.roughness, posinf=0)

    formats = [p.given.dtype for p in problem.parameters if p.given.dtype.kind == "f"]
    coarsest = max([EPSILON, *(float(np.finfo(dtype).eps) for dtype in formats)])
    level = roughness(max(1e-11, 30 * coarsest))
    narrow, wide = roughness(3e-6), roughness(3e-5)  # float32 may hide behind float64 arguments
    level = np.maximum(level, np.where(wide < 10 * narrow, np.maximum(narrow, wide), 0))

    slack = 10 * level
    for p in problem.parameters:
        if (sizes := abs(problem.gradient[p.span])).size:
            # Small whole numbers fit any format, and tell nothing about the one in use.
            epsilon = spacing(sizes) if (sizes * 64 % 1).any() else EPSILON
            epsilon = max(epsilon, float(np.finfo(p.given.dtype).eps) if p.given.dtype.kind == "f" else 0)
            slack[p.span] += 1e-11 * sizes + 4 * epsilon * (sizes + np.sort(sizes)[(sizes.size - 1) // 2])
    return slack
