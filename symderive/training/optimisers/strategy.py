"""How the second-order optimisers go about a problem, by the model's structure and the data's size."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from symderive.errors import SymderiveError
from symderive.training.optimisers import Array, curvature, starts
from symderive.training.optimisers.kinks import minimise_kinked
from symderive.training.optimisers.minimise import NEAR, Curvature, End, Goal, Outcome, minimise
from symderive.training.optimisers.objective import Objective, Point
from symderive.training.optimisers.sampling import Sampler
from symderive.training.optimisers.scores import Coordinates, DerivedLoss, Scores
from symderive.training.optimisers.separation import Separation, saturates, separated_by_one_column

# The most parameters for which a whole Hessian is ever formed.
MOST_FOR_HESSIAN = 4000
# With more parameters than this, it is slow to find separation by Newton's steps.
WIDE = 1000
# A small problem is solved to the last digit. A large one stops when this share of the objective is left.
TOLERANCE, LARGE_TOLERANCE = 1e-17, 1e-9
# A weight of this size, in standard units, makes a step function of a hidden unit.
RUNAWAY = 40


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


def fit(objective: Objective, coordinates: Coordinates | None, sampler: Sampler | None, run: Run) -> tuple[Array, End]:
    """θ where the descent ends, and why it ends."""
    structure = objective.kernel.structure
    wide = structure.linear and not structure.kinked and objective.size > WIDE
    hopeless = wide and not objective.l2 and separated_by_one_column(objective)
    if hopeless:
        run = replace(run, steps=run.steps or 20)
    point, end = _fit_linear(coordinates, sampler, run) if coordinates else _fit_general(objective, run)
    if hopeless or end is End.UNBOUNDED:
        mistaken = coordinates and not hopeless and saturates(coordinates, point)
        end = End.SEPARABLE if objective.classifies and not mistaken else End.UNBOUNDED
    return coordinates.theta(point.theta) if coordinates else point.theta, end


def _fit_general(objective: Objective, run: Run) -> Outcome:
    """Any model: nothing is known but the objective and its gradient."""
    structure = objective.kernel.structure
    start = starts.start(objective, run.seed)
    run.report(start.value)
    last_layer = np.ones(objective.size)
    for weights, bias in objective.layers if structure.hidden else ():
        last_layer[weights if bias is None else np.append(weights, bias)] = 0
    # Hidden units saturate on the way to infinity, and then no ray shows it. Their size does.
    bound = RUNAWAY if structure.hidden and objective.classifies and not objective.l2 else inf
    if run.optimizer == "auto" and (structure.hidden or structure.kinked or objective.size > 200):
        run = replace(run, optimizer="lbfgs")
    exact = [curvature.differenced(objective, objective.size)]
    curvatures = run.choose(curvature.uniform(start), exact, objective.size)
    tolerance = LARGE_TOLERANCE if run.large or structure.hidden else TOLERANCE
    affordable = 10**10 // (len(objective.y) * objective.size or 1)
    goal = Goal(tolerance, run.steps or min(max(affordable, 500), 5000))

    def descend(point: Point, report: Callable[[float], None]) -> Outcome:
        watch = Separation(objective, start, len(objective.y), lambda step: abs(step).max(initial=0), last_layer, bound)
        return minimise(objective, point, curvatures, goal, watch, report, length=20)

    outcome = descend(start, run.report)
    # A saddle has no gradient either, so a descent from close by must end no lower. Random starts meet none.
    for attempt in range(0 if structure.hidden or structure.linear else 5):
        if outcome.end is not End.CONVERGED:
            break
        again = descend(
            objective(starts.nudged(objective, outcome.point.theta, run.seed + attempt)), lambda value: None
        )
        if not again.point.value < outcome.point.value - NEAR * max(abs(outcome.point.value), NEAR * abs(start.value)):
            break
        outcome = again
        run.report(outcome.point.value)
    return outcome


def _fit_linear(coordinates: Coordinates, sampler: Sampler | None, run: Run) -> Outcome:
    """A model of one affine score. The outcome is in the coordinates given."""
    loss, kinked = DerivedLoss(coordinates.objective), coordinates.objective.kernel.structure.kinked
    everything = Scores(coordinates, loss)
    N, K = len(everything), len(coordinates.Q)
    straight = kinked and not loss.bends(K)
    # A tenth of the rows can stand in for all if it has a few for each parameter. If not, it only gives averages.
    ample = 4 * coordinates.size <= N // 10
    guide = replace(everything, sample=sampler.draw(N // 10 if ample else 2000)) if sampler and not straight else None

    def curvatures(scores: Scores, guide: Scores | None = None) -> list[Curvature]:
        cost = curvature.evaluation_cost(len(scores), K, coordinates.shape[1])
        exact = [curvature.hessian(rows, cost) for rows in (guide if ample else None, scores) if rows]
        return run.choose(curvature.factored(guide or scores, cost), exact, coordinates.size)

    far = starts.redescends(coordinates.objective, np.zeros(coordinates.objective.size))
    warm = _warm_start(guide, curvatures) if guide and ample and not far and run.optimizer == "auto" else None
    start, point = warm or (_cold_start(coordinates, run.seed, far),) * 2
    run.report(point.value)

    def by_gradients(point: Point) -> Outcome:
        watch = Separation(coordinates, start, N, (guide or everything).move)
        goal = Goal(LARGE_TOLERANCE if run.large else TOLERANCE, run.steps or (60 if kinked else 2000))
        return minimise(coordinates, point, curvatures(everything, guide), goal, watch, run.report)

    def by_tangents(point: Point) -> Outcome:
        return minimise_kinked(everything, point, start.value, curvatures, run.steps, run.report)

    # A loss with corners may yet be smooth enough, as Huber's is. One of straight pieces may not be convex.
    first, second = (by_tangents, by_gradients) if straight else (by_gradients, by_tangents)
    outcome = first(point)
    if kinked and outcome.end in (End.STALLED, End.OUT_OF_STEPS) and not run.steps:
        return second(outcome.point)
    return outcome


def _cold_start(coordinates: Coordinates, seed: int, far: bool) -> Point:
    origin = coordinates(np.zeros(coordinates.size))
    if origin.finite and starts.slopes(origin, slice(None)) and not far:
        return origin
    table = coordinates.Q.T @ starts.start(coordinates.objective, seed).theta[coordinates.places]
    return coordinates(np.linalg.lstsq(coordinates.T, table.T)[0].T.ravel())


def _warm_start(guide: Scores, curvatures: Callable[[Scores], list[Curvature]]) -> tuple[Point, Point] | None:
    """The sample's objective at zero, and the whole objective at the sample's optimum if that is lower."""
    coordinates = guide.coordinates
    origin = guide(np.zeros(coordinates.size))
    if not origin.finite or not origin.gradient.any():
        return None
    # Sampling alone leaves a gap of about parameters / rows, so there is no use in going far below that.
    goal = Goal(0.1 * coordinates.size / len(guide), steps=40)
    point = coordinates(minimise(guide, origin, curvatures(guide), goal).point.theta)
    return (origin, point) if point.finite and point.value < origin.value else None
