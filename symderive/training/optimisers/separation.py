"""Tells an optimum at infinity, as separable classes give, from one that is merely far away."""

from collections.abc import Callable
from itertools import pairwise
from math import inf

import numpy as np

from symderive.codegen.blocks import sum_blocks
from symderive.training.optimisers import Array
from symderive.training.optimisers.columns import EPSILON
from symderive.training.optimisers.objective import Function, Objective, Point
from symderive.training.optimisers.scores import Coordinates, DerivedLoss, Scores


class Separation:
    """Watches a descent for a ray along which the objective falls for ever.

    `move` gives the largest change that a step makes to a score. `last_layer` marks the entries of θ
    that scale the scores. An entry of θ beyond `bound` has run away.
    """

    def __init__(
        self,
        function: Function,
        start: Point,
        rows: int,
        move: Callable[[Array], float],
        last_layer: Array | float = 1.0,
        bound: float = inf,
    ) -> None:
        self.function, self.move, self.last_layer = function, move, last_layer
        self.scale, self.bound = abs(start.value), bound
        # Below a tenth of one row's first loss, every row is on its right side.
        self.tiny = 0.1 * self.scale / rows
        self.small_gap = 1e-9
        self.settled = False  # the gap is small and so is the step
        self.drifting = False  # the gap is small and the step is not

    def unbounded(self, point: Point, step: Array, gap: float) -> bool:
        if point.value < -1e18 * (1 + self.scale) or abs(point.theta).max(initial=0) > self.bound:
            return True
        # Complete separation: the loss vanishes as the scores grow in proportion.
        if 0 < point.value < self.tiny:
            self.tiny = point.value / 2
            if _recedes(self.function, point, point.theta * self.last_layer / 4, far=1e6):
                return True
        # Separation in part: near a finite optimum the steps shrink with the gap, and here they do not.
        share = gap / (max(abs(point.value), self.scale / 100) or 1)
        self.settled = self.drifting = False
        if share < 3e-9:
            move = self.move(step) / max(1, abs(point.theta).max(initial=0) / 1000)
            self.settled, self.drifting = move <= 0.01, move > 0.1
        if self.drifting and share < self.small_gap:
            self.small_gap = share / 2
            # Once the gain is close to rounding, a shorter level stretch is all that can be shown.
            return _recedes(self.function, point, step, far=64 if share > 1e-11 else 16)
        return False


def separated_by_one_column(objective: Objective) -> bool:
    """Whether a linear model has a weight that every row with a say in it pushes the same way, for ever.

    A rare category of one class is such a case. It takes no Hessian to find, so it serves the widest problems.
    """
    design, loss, ((weights, bias),) = objective.design, DerivedLoss(objective), objective.layers

    def pushes(block: slice) -> Array:
        x = np.asarray(design.X[block], float)
        slopes = loss.head(np.zeros((len(weights), len(x))), block)[1]
        return np.array([slopes @ x, abs(slopes) @ abs(x)])

    net, gross = sum_blocks(pushes, len(design.X), 16 * (weights.shape[1] + len(weights)))
    unanimous = (abs(net) >= gross * (1 - 1e-12)) * (design.gain > 0) * gross
    k, j = np.unravel_index(unanimous.argmax(), unanimous.shape)
    if not unanimous[k, j] > 0:
        return False
    ray, raw_weight = np.zeros(objective.size), -np.sign(net[k, j]) / abs(design.X[:, j]).max()
    ray[weights[k, j]] = raw_weight / design.gain[j]
    if bias is not None:
        ray[bias[k]] = raw_weight * design.centre[j]
    return _recedes(objective, objective(np.zeros(objective.size)), ray, far=4096)


def saturates(coordinates: Coordinates, point: Point) -> bool:
    """Whether doubling the scores costs nothing though some rows are wrong: the loss's doing, and not the data's."""
    if coordinates(2 * point.theta).value > point.value + 1e-6 * abs(point.value):
        return False
    loss = DerivedLoss(coordinates.objective)
    z = Scores(coordinates, loss).at(point.theta)
    now, undecided = (loss.head(scores, slice(None))[0] for scores in (z, 0 * z))
    return bool((now > undecided + 0.01 * abs(undecided)).any())


def _recedes(function: Function, point: Point, ray: Array, far: float) -> bool:
    """Whether the objective falls along the ray, levels off without reaching its floor, and never rises."""
    values = [point.value]
    for t in (1, 2, 4, 8):
        values.append(function(point.theta + t * ray).value)
        if not values[-1] < values[-2] and (t < 8 or values[-1] == 0):
            return False
    fall = values[0] - values[-1]
    rounding = min(1e-3 * fall, 1e-12 * abs(point.value)) + 4 * EPSILON * abs(point.value)
    values += [function(point.theta + t * ray).value for t in (far / 2, far)]
    level = values[-2] - values[-1] <= 0.05 * fall
    return level and all(after <= before + rounding for before, after in pairwise(values))
