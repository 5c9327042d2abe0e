"""Find the parameters that minimise mean loss + (l2/2)·‖weights‖², for any model of one input and a target."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from symderive.codegen.blas import serial_blas
from symderive.codegen.kernel import Kernel
from symderive.errors import DataError, ModelError, SymderiveError
from symderive.training.optimisers import Array
from symderive.training.optimisers.descent import Adam, HeavyBall, descend, refuse_divergence
from symderive.training.optimisers.kinks import PROMISE
from symderive.training.optimisers.least_squares import least_squares
from symderive.training.optimisers.minimise import End
from symderive.training.optimisers.objective import Objective
from symderive.training.optimisers.options import FIRST_ORDER, Options
from symderive.training.optimisers.problem import WIDEST_EXACT, Problem
from symderive.training.optimisers.redundancy import redundancy_notes
from symderive.training.optimisers.starts import start
from symderive.training.optimisers.strategy import Run, fit

__all__ = ["Options", "Solution", "solve"]

# The penalty that stands in for none when there is no finite optimum.
SMALL_L2 = 1e-4
# An optimiser that sees no Hessian has converged when at most this share of the objective is left to gain.
CLOSE = 1e-8

Progress: TypeAlias = Callable[[int, int | None, float], None]


@dataclass(frozen=True)
class Solution:
    params: dict[str, Array]  # in the units of the X given
    objective: float
    converged: bool
    l2: float
    optimizer: str
    history: tuple[float, ...]  # the objective at the start and after each step
    notes: tuple[str, ...]
    # Where least squares needed twice float64's precision, the solution is params + remainder.
    remainder: dict[str, Array] | None = None


def solve(
    kernel: Kernel,
    X: Array,
    y: Array,
    sizes: Mapping[str, int],
    options: Options,
    *,
    names: Sequence[str] | None = None,
    X_remainder: Array | None = None,
    progress: Progress | None = None,
) -> Solution:
    """Fit the kernel's model to X (N × D, only ever read in blocks) and y (as the kernel takes it).

    `X_remainder` is what float64 left out of X, which least squares can use.
    `progress` is told each step, the number of steps if that is known, and the objective.
    """
    if not len(X):
        raise DataError("There are no rows to train on.")
    if options.method == "exact" and not kernel.structure.least_squares:
        raise ModelError("--optimizer exact needs a linear model with a squared error. Use --optimizer auto.")
    if options.method == "exact" and min(X.shape) > WIDEST_EXACT:
        raise SymderiveError(f"--optimizer exact takes at most {WIDEST_EXACT:,} columns. Use --optimizer auto.")
    names = [str(column) for column in range(X.shape[1])] if names is None else names
    progress = progress or _silent
    # A trial step may overflow. It is then refused, and nothing that is not finite is returned.
    with serial_blas(), np.errstate(all="ignore"):
        problem = Problem(kernel, X, y, sizes, options, names)
        notes = list(redundancy_notes(problem.design, problem.spectrum, names))
        if options.method in FIRST_ORDER:
            result = _descend(problem, progress)
        else:
            result = _optimum(problem, options.l2 or 0.0, options, progress, X_remainder)
        if options.method in (*FIRST_ORDER, "lbfgs") and not kernel.structure.hidden:
            result = _checked(result, problem)
        if result.end.infinite and options.l2 is None and options.method == "auto":
            notes.append(f"{_no_optimum(result)} A small penalty was added: --l2 {SMALL_L2:g}.")
            result = _optimum(problem, SMALL_L2, options, progress)
        if result.end is not End.CONVERGED:
            notes.append(_why_not_converged(result))
        params = result.objective.balanced(result.params)
    if not np.isfinite(params).all() or not np.isfinite(result.history[-1]):
        raise DataError("The fit overflows in the data's own units. Rescale the largest or smallest columns.")
    return Solution(
        params=result.objective.params(params),
        objective=result.history[-1],
        converged=result.end is End.CONVERGED,
        l2=result.objective.l2,
        optimizer=result.optimizer,
        history=tuple(result.history),
        notes=tuple(notes),
        remainder=None if result.remainder is None else result.objective.params(result.remainder),
    )


class _Result(NamedTuple):
    objective: Objective
    params: Array  # flat, in the data's units
    history: list[float]
    end: End
    optimizer: str
    remainder: Array | None = None
    optimum: float | None = None  # where another optimiser found it


def _silent(step: int, steps: int | None, value: float) -> None:
    """Shows no progress."""


def _optimum(
    problem: Problem, l2: float, options: Options, progress: Progress, X_remainder: Array | None = None
) -> _Result:
    objective = problem.objective(l2)
    coordinates = problem.coordinates(objective)
    if coordinates and problem.exact:
        params, remainder, values, converged = least_squares(coordinates, X_remainder)
        return _Result(objective, params, values, End.CONVERGED if converged else End.STALLED, "exact", remainder)
    history: list[float] = []

    def report(value: float) -> None:
        progress(len(history), None, value)
        history.append(value)

    run = Run(options.method, options.epochs, options.seed, problem.large, report)
    theta, end = fit(objective, coordinates, problem.sampler, run)
    optimizer = "lbfgs" if options.method == "auto" else options.method
    return _Result(objective, objective.in_data_units(theta), history, end, optimizer)


def _descend(problem: Problem, progress: Progress) -> _Result:
    options = problem.options
    objective = problem.objective(options.l2 or 0.0, textbook=True)
    update = HeavyBall(options.momentum) if options.method == "gd" else Adam(options.momentum or 0.9)
    epochs = options.epochs or (100 if options.batch_size else 1000)
    point = start(objective, options.seed, textbook=not options.standardize and options.method == "gd")
    history = [point.value]
    points = descend(objective, point, update, options.lr, options.batch_size, options.seed)
    for epoch, point in enumerate(islice(points, epochs), 1):
        history.append(point.value)
        if options.lr:
            refuse_divergence(history, options.lr, finished=epoch == epochs)
        progress(epoch, epochs, point.value)
        if not options.epochs and history[-1] == history[-2]:
            break
    # With a hidden layer there are many optima, so only the gradient can show that this is one.
    level = problem.structure.hidden and point.gradient @ point.gradient <= 1e-12 * abs(point.value)
    end = End.CONVERGED if level else End.OUT_OF_STEPS
    return _Result(objective, objective.in_data_units(point.theta), history, end, options.method)


def _checked(result: _Result, problem: Problem) -> _Result:
    """Judge an optimiser that sees no Hessian by the optimum that `auto` finds."""
    options = Options(epochs=100 if problem.large else None, seed=problem.options.seed)
    best = _optimum(problem, result.objective.l2, options, _silent)
    if best.end is not End.CONVERGED:
        return result._replace(end=best.end) if best.end.infinite else result
    optimum = best.history[-1]
    share = PROMISE if problem.structure.kinked else CLOSE
    if abs(result.history[-1] - optimum) <= share * max(abs(optimum), CLOSE * abs(result.history[0])):
        return result._replace(end=End.CONVERGED)
    return result._replace(end=End.OUT_OF_STEPS, optimum=optimum)


def _no_optimum(result: _Result) -> str:
    if result.end is End.UNBOUNDED:
        aside = " This loss can do that with or without separation." if result.objective.classifies else ""
        return f"The loss keeps falling as the parameters grow, so it has no finite optimum.{aside}"
    if result.objective.kernel.structure.hidden:
        return "The weights keep growing as the loss falls, as they do when hidden units make the classes separable."
    return "The classes are separable, fully or in part, so the loss has no finite optimum."


def _why_not_converged(result: _Result) -> str:
    if result.end.infinite:
        advice = "The penalty does not reach the biases." if result.objective.l2 else "Give --l2 above 0."
        return f"Not converged. {_no_optimum(result)} {advice}"
    if result.end is End.STALLED:
        return "Not converged: no step lowers the objective further, but this could not be shown to be its optimum."
    steps = f"Not converged after {len(result.history) - 1:,} steps"
    if result.optimum is not None:
        return f"{steps}: the objective is {result.history[-1]:.9g}, and --optimizer auto reaches {result.optimum:.9g}."
    return f"{steps}. Give more --epochs, or a larger --l2."
