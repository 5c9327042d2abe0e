"""How the second-order optimisers go about a problem, by the model's structure and the data's size."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from symderive.errors import SymderiveError
from symderive.training.optimisers import curvature
from symderive.training.optimisers.kinks import minimise_kinked
from symderive.training.optimisers.minimise import Curvature, End, Goal, Outcome, minimise
from symderive.training.optimisers.objective import Objective, Point
from symderive.training.optimisers.sampling import Sampler
from symderive.training.optimisers.scores import Coordinates, DerivedLoss, Scores
from symderive.training.optimisers.separation import Separation

# The most parameters for which a whole Hessian is ever formed.
MOST_FOR_HESSIAN = 4000
# A small problem is solved to the last digit. A large one stops when this share of the objective is left.
TOLERANCE, LARGE_TOLERANCE = 1e-17, 1e-9


@dataclass(frozen=True)
class Run:
    optimizer: str  # "auto", "newton" or "lbfgs"
    steps: int | None
    seed: int
    large: bool
    report: Callable[[float], None]

    def choose(self, rough: Curvature, exact: list[Curvature], size: int) -> list[Curvature]:
        if self.optimizer == "newton":
            if size > MOST_FOR_HESSIAN:
                raise SymderiveError(
                    f"Newton's method takes at most {MOST_FOR_HESSIAN:,} parameters, and this fit has {size:,}. "
                    "Use --optimizer auto or lbfgs."
                )
            return [exact[-1]._replace(cost=0)]
        if size > MOST_FOR_HESSIAN or self.optimizer == "lbfgs":
            return [rough]
        return [rough, *exact]


def fit_general(objective: Objective, run: Run) -> Outcome:
    """Any model: nothing is known but the objective and its gradient."""
    structure, large = objective.kernel.structure, run.large
    start = objective.start(run.seed)
    run.report(start.value)
    last_layer = np.ones(objective.size)
    for weights, bias in objective.layers if structure.hidden else ():
        last_layer[weights if bias is None else np.append(weights, bias)] = 0
    # Hidden units saturate on the way to infinity, and then no ray shows it. Their size does.
    bound = 100 * max(1, abs(objective.y).max()) if structure.hidden and not objective.l2 else inf
    watch = Separation(objective, start, len(objective.y), lambda step: abs(step).max(), last_layer, bound)
    if run.optimizer == "auto" and (structure.hidden or structure.kinked or objective.size > 200):
        run = replace(run, optimizer="lbfgs")
    exact = [curvature.differenced(objective, objective.size)]
    curvatures = run.choose(curvature.uniform(start), exact, objective.size)
    tolerance = LARGE_TOLERANCE if large or structure.hidden else TOLERANCE
    goal = Goal(tolerance, run.steps or (1000 if large else 5000))
    return minimise(objective, start, curvatures, goal, watch, run.report, length=20)


def fit_linear(coordinates: Coordinates, sampler: Sampler | None, run: Run) -> Outcome:
    """A model of one affine score. The outcome is in the coordinates given."""
    objective = coordinates.objective
    everything = Scores(coordinates, DerivedLoss(objective))
    N, kinked = len(everything), objective.kernel.structure.kinked

    def curvatures(scores: Scores, guide: Scores | None = None) -> list[Curvature]:
        cost = curvature.evaluation_cost(len(scores), len(coordinates.Q), coordinates.shape[1])
        exact = [curvature.hessian(rows, cost) for rows in (guide, scores) if rows is not None]
        return run.choose(curvature.factored(guide or scores, cost), exact, coordinates.size)

    guide, warm = None, None
    if sampler:
        guide = replace(everything, sample=sampler.draw(N // 10))
        if run.optimizer == "auto":
            warm = _warm_start(guide, curvatures)
    start, point = warm or (_cold_start(coordinates, run.seed),) * 2
    run.report(point.value)
    watch = Separation(coordinates, start, N, (guide or everything).move)
    tolerance = LARGE_TOLERANCE if run.large else TOLERANCE
    goal = Goal(tolerance, run.steps or (50 if kinked else 2000))
    outcome = minimise(coordinates, point, curvatures(everything, guide), goal, watch, run.report)
    if kinked and outcome.end in (End.STALLED, End.OUT_OF_STEPS) and not run.steps:
        return minimise_kinked(everything, outcome.point, start.value, curvatures, run.report)
    return outcome


def _cold_start(coordinates: Coordinates, seed: int) -> Point:
    origin = coordinates(np.zeros(coordinates.size))
    if origin.finite and origin.gradient.any():
        return origin
    table = coordinates.Q.T @ coordinates.objective.start(seed).theta[coordinates.places]
    return coordinates(np.linalg.lstsq(coordinates.T, table.T)[0].T.ravel())


def _warm_start(guide: Scores, curvatures: Callable[[Scores], list[Curvature]]) -> tuple[Point, Point] | None:
    """The sample's objective at zero, and the whole objective at the sample's optimum if that is lower."""
    coordinates = guide.coordinates
    origin = guide(np.zeros(coordinates.size))
    if not origin.finite or not origin.gradient.any() or len(guide) < 2 * coordinates.size:
        return None
    # Sampling alone leaves a gap of about parameters / rows, so there is no use in going far below that.
    goal = Goal(0.1 * coordinates.size / len(guide), steps=40)
    point = coordinates(minimise(guide, origin, curvatures(guide), goal).point.theta)
    return (origin, point) if point.finite and point.value < origin.value else None
