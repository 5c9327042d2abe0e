"""Checking a gradient against its loss, with both as black boxes and no tolerance to choose."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from symderive.checking.differences import kinks
from symderive.checking.differences.diagnosis import NOT_A_SUBGRADIENT, diagnose
from symderive.checking.differences.noise import NEARBY
from symderive.checking.differences.probing import Probe, Prober
from symderive.checking.differences.problem import Problem
from symderive.checking.differences.survey import Survey, survey
from symderive.checking.report import ParamReport, Report
from symderive.checking.usercode import Function
from symderive.errors import without_warnings

Params = Mapping[str, ArrayLike] | ArrayLike

COARSEST_PRECISION = 0.01
"""A check that would let a larger relative error through is inconclusive."""

# A gradient this much smaller than it is nearby belongs to a stationary point.
_VANISHING = 1e-4
# A loss that changes by less than this share of itself may be a constant, rounded in float32.
_CONSTANT = 1e-6


def check_gradient(loss: Function, grad: Function, params: Params, *, seed: int = 0) -> Report:
    """Judge `grad` against finite differences of `loss` at `params`.

    With a dict of arrays, the calls are `loss(**params)` and `grad(**params)`, which returns a dict with the
    same keys. With one array they are `loss(x)` and `grad(x)`, and the report names the parameter `x`.
    Raises `UserCodeError` if either function cannot be evaluated at `params`.
    """
    with quietly():
        problem = Problem(loss, grad, params)
        prober = Prober(problem, np.random.default_rng(seed))
        surveys = [survey(prober, p) for p in problem.parameters if p.name not in problem.faults]
        reports = {s.parameter.name: _judge(prober, s) for s in _with_shared_kinks(prober, surveys)}
        notes = (*problem.notes, *_notes(prober, surveys))
    reports |= {
        name: ParamReport("wrong", diagnosis=fault) for name, fault in (problem.faults | problem.lapses).items()
    }
    return Report({p.name: reports[p.name] for p in problem.parameters}, notes)


def assert_gradient(loss: Function, grad: Function, params: Params, *, seed: int = 0) -> Report:
    """Like `check_gradient`, but raise `AssertionError` unless the verdict is `right`."""
    __tracebackhide__ = True  # pytest then shows the caller's line
    report = check_gradient(loss, grad, params, seed=seed)
    if report.verdict != "right":
        raise AssertionError(str(report))
    return report


@contextmanager
def quietly() -> Iterator[None]:
    """Steps often leave the domain of a loss. The warnings that this causes are not the user's concern."""
    with np.errstate(all="ignore"), without_warnings():
        yield


def _with_shared_kinks(prober: Prober, surveys: list[Survey]) -> list[Survey]:
    """Add the probes of a kink that spans several parameters, as max(a, b) does."""
    sharing = [s for s in surveys if s.kinked.size]
    if len(sharing) < 2 or any(s.fails for s in sharing):
        return surveys
    failing = [p for p in kinks.joint_probes(prober, np.concatenate([s.kinked for s in sharing])) if p.fails]
    return [replace(s, others=s.others + [p for p in failing if np.isin(p.entries, s.kinked).any()]) for s in surveys]


def _judge(prober: Prober, survey: Survey) -> ParamReport:
    if not survey.probes:
        return ParamReport("right", error=0.0, precision=0.0)
    size = _gradient_size(prober, survey)

    def relative(amount: float, probe: Probe) -> float:
        """Along a direction, the slope to expect is the root of the sum of its squared terms."""
        terms = prober.problem.gradient[probe.entries] * probe.weights
        expected = max(float(np.hypot.reduce(abs(terms))), size * abs(probe.weights).max(), abs(probe.numeric))
        return float(amount / expected) if math.isfinite(amount) else math.inf

    # Every entry must be measured well, but one good direction speaks for all that it moves.
    precision = max(
        max((relative(p.tolerance, p) for p in survey.singles), default=0.0),
        min((relative(p.tolerance + p.high - p.low, p) for p in survey.sweeps), default=0.0),
    )
    failing = [probe for probe in survey.probes if probe.fails]
    measured = [probe for probe in survey.singles if math.isfinite(probe.tolerance)]
    report = ParamReport("right", precision=precision)
    if evidence := [probe for probe in measured if probe.fails] or failing or measured:
        worst = max(evidence, key=lambda probe: relative(probe.error, probe))
        report = replace(report, error=relative(worst.error, worst))
        if worst in survey.singles:
            index = survey.parameter.index(worst.entries[0])
            report = replace(report, worst_index=index, analytic=worst.analytic, numeric=worst.numeric)
    if failing:
        shared = not any(np.isin(p.entries, survey.parameter.entries).all() for p in failing)
        return replace(report, verdict="wrong", diagnosis=NOT_A_SUBGRADIENT if shared else diagnose(prober, survey))
    # The true error may be as large as the one seen and the band together.
    hidden = max([precision, *(relative(p.error + p.tolerance, p) for p in survey.singles)])
    if prober.problem.fickle:
        return replace(report, verdict="inconclusive", diagnosis="The loss is finite in some calls and not in others.")
    if not hidden * (1 + COARSEST_PRECISION) <= COARSEST_PRECISION:
        return replace(report, verdict="inconclusive", diagnosis=_obstacle(prober, hidden))
    return report


def _gradient_size(prober: Prober, survey: Survey) -> float:
    """What errors are relative to: the largest entry or, if the gradient vanishes here, its size nearby."""
    problem, span = prober.problem, survey.parameter.span
    given = abs(problem.gradient[span])
    nearby = np.nan_to_num(abs(problem.grad(problem.point + NEARBY * prober.inward)[span]), posinf=0).max()
    slopes = [max(abs(p.low), abs(p.high)) for p in survey.singles if p.fails or p.kinked]
    size = max([given.max(), *slopes])
    if survey.fails and size > 0:
        return float(size)
    if size > _VANISHING * nearby and (given > prober.slack[span]).any():
        return float(size)
    # A loss that is constant, or constant but for rounding, has no scale to offer.
    swing = max(prober.noise.swing, _CONSTANT * min(1, abs(problem.value))) if prober.noise.swing else 1.0
    return float(max(size, nearby, swing / problem.typical[span].max()))


def _obstacle(prober: Prober, precision: float) -> str:
    """Why the check could not decide."""
    noise, problem = prober.noise, prober.problem
    if math.isinf(precision):
        cause = f": {problem.failure}" if problem.failure else ": it jumps, is infinitely steep or is not finite"
        return f"The loss has no slope to measure on either side of this point{cause}."
    missed = f"an error of {precision:.0%}" if precision < 1 else "even a wrong sign"
    once, again = problem.grad(problem.point), problem.grad(problem.point)
    if prober.random_loss or not np.array_equal(once, again, equal_nan=True):
        source = "The loss has random noise" if prober.random_loss else "grad is random"
        return f"{source}, which could hide {missed}. Fix the seed or the mini-batch, so that calls repeat."
    return (
        f"Rounding noise of about {noise.level:.1e} in a loss of {problem.value:.3g} could hide {missed}. "
        "Compute in float64, drop any large constant, or check at a point where the gradient is larger."
    )


def _notes(prober: Prober, surveys: list[Survey]) -> Iterator[str]:
    if prober.problem.loss(prober.problem.point) != prober.problem.value:
        yield f"The loss has random noise of about {prober.noise.level:.1e}, and was judged within that."
    if names := [s.parameter.name for s in surveys if s.kinked.size]:
        yield f"The loss has a kink in {', '.join(names)} at this point, where any subgradient is right."
