"""Where a descent starts: at zero if that will do, and otherwise where the model can move."""

from collections.abc import Iterator

import numpy as np

from symderive.errors import ModelError
from symderive.training.optimisers import Array
from symderive.training.optimisers.objective import Objective, Point

# The most rows that are looked at, and the most columns that are regressed on, to find a start.
FEW_ROWS, FEW_COLUMNS = 3000, 300


def start(objective: Objective, seed: int, textbook: bool = False) -> Point:
    """The first guess from which the loss can fall. `textbook` keeps zero wherever the loss is finite there."""
    weights = np.zeros(objective.size, bool)
    for name in objective.kernel.structure.weights:
        weights[objective.places[name]] = True
    live = weights & (objective.gain > 0)
    flat = None
    for theta in _guesses(objective, weights, seed):
        point = objective(theta)
        if not point.finite:
            continue
        if not textbook and redescends(objective, theta):
            point = min(point, objective(_near_target(objective, theta)), key=lambda p: (not p.finite, p.value))
        if textbook or not point.value:
            return point
        point = _unstuck(objective, point, seed)
        if not live.any() or slopes(point, live):
            return point
        flat = flat or point
    raise ModelError(
        f"The loss is {'flat' if flat else 'not finite'} at every starting point that was tried. "
        "Check that the model is defined for every row, and that it suits the size of the target's values."
    )


def _unstuck(objective: Objective, point: Point, seed: int) -> Point:
    """A parameter that is zero and has no gradient, as b in b² has none, would stay so. It starts at random."""
    stuck = np.zeros(objective.size, bool)
    for places in objective.places.values():
        stuck[places] = not point.theta[places].any() and not point.gradient[places].any()
    # In a linear model, no gradient is a coincidence, as balanced classes give the bias.
    if objective.kernel.structure.linear or not stuck.any():
        return point
    moved = objective(np.where(stuck, nudged(objective, point.theta, seed), point.theta))
    return moved if moved.finite else point


def nudged(objective: Objective, theta: Array, seed: int) -> Array:
    """θ moved at random: each entry by a hundredth of itself, or by a tenth of a standard unit if it is about 0."""
    reach = np.where(abs(theta) > 1e-6 * abs(theta).max(initial=0), abs(theta) / 100, 0.1)
    return theta + reach * (objective.gain > 0) * np.random.default_rng(seed).normal(size=len(theta))


def slopes(point: Point, along: Array | slice) -> bool:
    return bool(abs(point.gradient[along]).max(initial=0) > 1e-30 * abs(point.value))


def _guesses(objective: Objective, weights: Array, seed: int) -> Iterator[Array]:
    structure, y = objective.kernel.structure, objective.y
    if not structure.hidden:
        yield np.zeros(objective.size)
    rng = np.random.default_rng(seed)
    drawn = rng.normal(size=objective.size) * weights * (objective.gain > 0)
    for name in structure.weights:
        # Variance 1 / (mean of fan-in and fan-out) keeps the activations near unit size.
        places = objective.places[name]
        drawn[places] *= np.sqrt(2 / (1 + sum(places.shape)))
    for level in (0, 1, 0.5, -1, float(np.median(y[:FEW_ROWS])), 2 * float(abs(y).max())):
        others = level * ~weights
        yield drawn + others if structure.hidden else others
        yield drawn / 100 + others
    yield rng.uniform(0.1, 1, objective.size)


def _few(objective: Objective) -> slice:
    return slice(None, None, -(-len(objective.y) // FEW_ROWS))


def redescends(objective: Objective, theta: Array) -> bool:
    """Whether the loss at score = target lies below its tangent at score = 0, which no convex loss does.

    Such a loss, as Tukey's is, flattens far from the data, and zero may be far from it.
    """
    kernel, (target,) = objective.kernel, objective.kernel.model.targets
    score = kernel.structure.score
    if not score or not target.domain or target.domain.name != "Real" or score.shape != target.shape:
        return False
    rows = _few(objective)
    y = objective.y[rows]
    known = {**objective.params(theta), kernel.model.inputs[0].name: objective.design.rows(rows), target.name: y}
    (far, slope), (near, _) = (kernel.head(**known, **{score.name: z}) for z in (0 * y, y))
    rise = (slope * y).reshape(len(y), -1).sum(axis=1)
    return bool((near < far + rise - 1e-6 * (abs(far) + abs(rise))).any())


def _near_target(objective: Objective, theta: Array) -> Array:
    """θ with the score near the target: at the least absolute error, which outliers barely move."""
    theta, rows = theta.copy(), _few(objective)
    Y = objective.y[rows].reshape(len(objective.y[rows]), -1)
    if (bias := objective.score_bias) is not None:
        theta[bias.ravel()] = np.median(Y, axis=0)
    if objective.kernel.structure.hidden or len(objective.layers) != 1 or objective.design.X.shape[1] > FEW_COLUMNS:
        return theta
    ((places, own_bias),) = objective.layers
    A = objective.design.rows(rows)
    if own_bias is not None:
        A, places = np.column_stack([A, np.ones(len(A))]), np.column_stack([places, own_bias])
    for row, y in zip(places, Y.T, strict=False):
        # Least squares, with each row weighted by one over its last error.
        for _ in range(20):
            errors = abs(y - A @ theta[row])
            roots = 1 / np.sqrt(errors + (np.median(errors) / 100 or 1))
            theta[row] = np.linalg.lstsq(A * roots[:, None], y * roots)[0]
    return theta
