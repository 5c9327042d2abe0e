"""The textbook experiment: the error of plain forward and central differences at each step size."""

from dataclasses import dataclass

import numpy as np

from symderive.checking.blackbox import Params, quietly
from symderive.checking.differences.problem import Parameter, Problem, Vector
from symderive.checking.report import Report, subscript
from symderive.checking.usercode import Function

STEPS = np.logspace(-14, 0, 57)


@dataclass(frozen=True, eq=False)
class StepErrors:
    """Relative errors along one direction, at steps relative to the size of what is moved."""

    title: str
    steps: Vector
    forward: Vector
    central: Vector


def step_errors(loss: Function, grad: Function, params: Params, report: Report, *, seed: int = 0) -> list[StepErrors]:
    """A pair of curves for each parameter that has a gradient, with the wrong ones first.

    A wrong parameter is moved at its worst entry, and any other along a random direction.
    """
    rng = np.random.default_rng(seed)
    with quietly():
        problem = Problem(loss, grad, params)
        usable = [p for p in problem.parameters if p.given.size and p.name not in problem.faults]
        usable.sort(key=lambda p: report.params[p.name].verdict != "wrong")
        return [_curves(problem, p, report, rng) for p in usable]


def _curves(problem: Problem, parameter: Parameter, report: Report, rng: np.random.Generator) -> StepErrors:
    result = report.params[parameter.name]
    direction = np.zeros(problem.point.size)
    own = direction[parameter.span].reshape(parameter.given.shape)
    index = result.worst_index if result.verdict == "wrong" else None
    own[... if index is None else index] = rng.normal(size=own.shape) if index is None else 1
    direction *= problem.scale / np.linalg.norm(direction)

    terms = (problem.gradient * direction)[parameter.span]
    ahead, behind = (np.array([problem.loss(problem.point + h * direction) for h in s]) for s in (STEPS, -STEPS))
    forward, central = (ahead - problem.value) / STEPS, (ahead - behind) / (2 * STEPS)
    size = float(np.linalg.norm(terms)) or float(np.nanmedian(abs(central))) or 1.0
    title = f"{parameter.name}{subscript(index)}: {result.verdict}"
    return StepErrors(title, STEPS, abs(forward - terms.sum()) / size, abs(central - terms.sum()) / size)
