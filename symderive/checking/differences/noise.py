"""How far the values of a loss, and of its gradient, stray from a smooth curve.

As in Moré and Wild's "Estimating computational noise", a polynomial is taken out of values along a short
line, and the rest is the roughness at that width. Roughness from curvature or kinks grows with the width.
Noise is the roughness that stays level, and that ends in a jump however closely one looks.

Widths are relative to each entry's size.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symderive.checking.differences.problem import EPSILON, Problem, Vector

_NODES = (np.arange(1, 13) - np.sqrt(np.arange(2, 14) * np.pi) % 1 * 0.6) / 12  # uneven, to miss any period
_CUBICS = np.linalg.qr(np.vander(_NODES, 4))[0]
_FREEDOM = len(_NODES) - _CUBICS.shape[1]

# The narrowest window whose nodes are dozens of float64 numbers apart.
_FINEST = 1e-13
# Windows in which float32 takes dozens and thousands of values, while a smooth function is still a cubic.
_PAST_FLOAT32 = (3e-6, 3e-4)
# The factor between one window and the next. Over it, the roughness of a kink grows as much, and a curve's by more.
_WIDENING = 10
# Two measurements of one noise, on a dozen values each, seldom differ by more than this factor.
_LUCK = 4
# One quantity is negligible beside another below this share of it.
_NEGLIGIBLE = 1e-3
# A move that tells the size of things nearby, and keeps every entry's sign.
NEARBY = 0.1
# Float32 rounds to 1e-7, and a long computation makes that a hundred times worse. More is a kink or a pole.
_WORST_ROUNDING = 1e-5
# Deviations that a gradient's noise may reach, in thousands of entries whose roughness is itself a low estimate.
_GRADIENT_DEVIATIONS = 20
# No disagreement matters beneath this relative size: two right codes differ by as much.
FLOOR = 1e-11


@dataclass(frozen=True)
class Noise:
    """What is known of a loss's accuracy near the point."""

    level: float
    """The standard deviation of the error in one value."""
    epsilon: float
    """Further noise, as a share of the change in the loss."""
    swing: float
    """How much the loss would change, at its rate nearby, if the parameters moved by their own size."""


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


def inward(problem: Problem, rng: np.random.Generator) -> Vector:
    """A random direction, relative to each entry, that stays in the loss's domain if a usual one does."""
    sizes = problem.scale * rng.uniform(0.5, 1, problem.point.size)
    shrinking = np.where(problem.point > 0, -sizes, sizes)
    choices = (shrinking, -shrinking, shrinking * (problem.point != 0))
    return next((d for d in choices if math.isfinite(problem.loss(problem.point + _FINEST * d))), shrinking)


def loss_noise(problem: Problem, direction: Vector) -> Noise:
    """Measure the noise of the loss along `direction`, in wider and wider windows."""

    def line(t: float) -> float:
        return problem.loss(problem.point + t * direction)

    window = _Window.of(line, 0, _FINEST)
    values = [*window.values]
    base = level = float(np.nan_to_num(window.roughness))
    # Where the loss is 0, float32 inside it shows only as noise in proportion to the values.
    relative = base / abs(window.values).max()
    slope = float(np.nansum(problem.gradient * direction))
    while _may_hide_stairs(window, level, slope, problem):
        narrower, window = window, _Window.of(line, 0, _WIDENING * window.width)
        if not math.isfinite(roughness := float(window.roughness)):
            break
        values += [*window.values]
        stairs = np.ptp(narrower.values) == 0
        plateau = roughness > level and (stairs or roughness < _LUCK * narrower.roughness)
        if plateau and (roughness < _LUCK * base or _ends_in_a_jump(line, window, _LUCK * base)):
            level = max(roughness, window.stair / math.sqrt(12)) if stairs else roughness

    spacing = _spacing(values)
    changes = (abs(line(t) - problem.value) / t for t in (NEARBY, *reversed(_PAST_FLOAT32)))
    return Noise(
        level=max(level, spacing * abs(problem.value) / math.sqrt(12)),
        epsilon=max(spacing, _LUCK * relative) if relative < _WORST_ROUNDING else spacing,
        swing=next(filter(math.isfinite, changes), 0.0),
    )


def _may_hide_stairs(window: _Window, level: float, slope: float, problem: Problem) -> bool:
    """Whether a coarser rounding may still lie beyond this window."""
    if _WIDENING * window.width < _PAST_FLOAT32[-1]:
        return True
    change = window.values[-1] - window.values[0]
    expected = slope * window.width * (_NODES[-1] - _NODES[0])
    if max(level, abs(change - expected)) < _NEGLIGIBLE * abs(change):
        return False  # the loss already moves as the gradient says, so no part of it is stuck on a stair
    # Small parameters may have to move by many times their size, up to 1, before the loss notices.
    unmoved = abs(change) <= _NEGLIGIBLE * abs(problem.value) and window.width * problem.scale.max() < 1
    return _WIDENING * window.width < 2 or bool(unmoved)


def _ends_in_a_jump(line: Callable[[float], float], window: _Window, floor: float) -> bool:
    """Close in on the roughest spot. A fast wave turns smooth at some width, and rounding never does."""
    floor = max(floor, _NEGLIGIBLE * window.roughness)
    while window.width > _WIDENING**2 * _FINEST * max(1, window.start):
        spots = np.argsort(-abs(np.diff(window.residuals)))[: len(_NODES) // 3]
        closer = (window.between(line, int(k)) for k in spots)
        if (rough := next((part for part in closer if part.roughness > floor), None)) is None:
            return False
        window = rough
    return True


def gradient_slack(problem: Problem, direction: Vector) -> Vector:
    """For each entry, how far rounding or randomness in `grad` itself may have moved it."""

    def line(t: float) -> Vector:
        return problem.grad(problem.point + t * direction, rounded=True)

    finest = max(FLOOR, 2 * len(_NODES) * max(p.epsilon for p in problem.parameters))  # nodes two floats apart
    fine, *wider = (np.nan_to_num(_Window.of(line, w, w).roughness, posinf=0) for w in (finest, *_PAST_FLOAT32))
    wide = np.min(wider, axis=0)  # the windows do not overlap, so one kink spoils only one
    at_every_width = np.where(fine > 0, np.minimum(fine, wide), wide)
    nearby = np.fmax(abs(problem.gradient), np.nan_to_num(abs(line(NEARBY)), posinf=0))

    slack = np.zeros(problem.point.size)
    for p in (p for p in problem.parameters if p.given.size):
        rounding = np.maximum(fine, wide)[p.span]
        rounding[rounding > _WORST_ROUNDING * nearby[p.span].max()] = 0
        # An entry that is stuck on one stair shows no noise, but shares that of the others.
        rounding[fine[p.span] == 0] = rounding.max()
        sizes = abs(problem.gradient[p.span])
        # Numbers as short as 3 or 0.25 fit any format, and tell nothing about the one in use.
        spacing = max(p.epsilon, EPSILON if np.array_equal(np.float16(sizes), sizes) else _spacing(sizes))
        stored = FLOOR * sizes + _LUCK * spacing * (sizes + np.sort(sizes)[(sizes.size - 1) // 2])
        slack[p.span] = _GRADIENT_DEVIATIONS * np.maximum(rounding, at_every_width[p.span]) + stored
    return slack


def _spacing(values: ArrayLike) -> float:
    """The relative spacing of float32 if it holds these values exactly, or else of float64."""
    exact = np.array_equal(np.asarray(values, dtype=np.float32), values, equal_nan=True)
    return float(np.finfo(np.float32).eps) if exact else EPSILON
