"""Tells an optimum at infinity, as separable classes give, from one that is merely far away."""

from collections.abc import Callable
from itertools import pairwise

from symderive.training.optimisers import Array
from symderive.training.optimisers.columns import EPSILON
from symderive.training.optimisers.objective import Function, Point


class Separation:
    """Watches a descent for a ray along which the objective falls for ever.

    `move` gives the largest change that a step makes to a score. `last_layer` marks the entries of θ
    that scale the scores.
    """

    def __init__(
        self, function: Function, start: Point, rows: int, move: Callable[[Array], float], last_layer: Array
    ) -> None:
        self.function, self.move, self.last_layer = function, move, last_layer
        self.scale = abs(start.value)
        # Below a tenth of one row's first loss, every row is on its right side.
        self.tiny = 0.1 * self.scale / rows
        self.small_gap = 1e-9

    def unbounded(self, point: Point, step: Array, gap: float) -> bool:
        if point.value < -1e30 * (1 + self.scale):
            return True
        # Complete separation: the loss vanishes as the scores grow in proportion.
        if 0 < point.value < self.tiny:
            self.tiny = point.value / 2
            if self._recedes(point, point.theta * self.last_layer / 4, far=1e6):
                return True
        # Separation in part: near a finite optimum the steps shrink with the gap, and here they do not.
        scale = max(abs(point.value), self.scale / 100)
        if gap < self.small_gap * scale and self.move(step) > 0.1:
            self.small_gap = gap / scale / 2
            return self._recedes(point, step, far=64)
        return False

    def settled(self, point: Point, step: Array) -> bool:
        return self.move(step) <= max(0.01, 1e-4 * abs(point.theta).max(initial=0))

    def _recedes(self, point: Point, ray: Array, far: float) -> bool:
        """Whether the objective falls along the ray, levels off without reaching its floor, and never rises."""
        values = [point.value]
        for t in (1, 2, 4, 8):
            values.append(self.function(point.theta + t * ray).value)
            if not values[-1] < values[-2] and (t < 8 or values[-1] == 0):
                return False
        fall = values[0] - values[-1]
        rounding = min(1e-3 * fall, 1e-12 * abs(point.value)) + 4 * EPSILON * abs(point.value)
        values += [self.function(point.theta + t * ray).value for t in (far / 2, far)]
        level = values[-2] - values[-1] <= 0.05 * fall
        return level and all(after <= before + rounding for before, after in pairwise(values))
