"""Naming the slip behind a wrong gradient.

Each slip is a way to repair the gradient. It is named only if the repaired gradient agrees with every
measurement, and so closely that chance would hardly do as well.
"""

import math
from collections.abc import Iterator

import numpy as np

from symderive.checking.differences.probing import FEW, Probe, Prober
from symderive.checking.differences.problem import Indices, Parameter, Problem, Vector
from symderive.checking.differences.survey import Survey, sweep
from symderive.checking.report import subscript

# A slip is named only if chance would fit as well less than once in this many times.
_ODDS = 100
# A repair inherits noise from the probes that it was fitted to, and float32's from the numbers in the slip.
_REPAIR_TOLERANCES, _REPAIR_ROUNDING = 1.5, 1e-5
# Beside a place that is wrong, the rest counts as right only if an error this much smaller would have shown there.
_SMALLER = 10
_DIGITS = 4

NOT_A_SUBGRADIENT = (
    "The loss has a kink here. Each entry is possible alone, but together they are not a subgradient, "
    "as when every tied entry of a max gets the full gradient."
)


def diagnose(prober: Prober, survey: Survey) -> str | None:
    """The likely slip in a gradient that failed, or None if the numbers support none."""
    problem, parameter = prober.problem, survey.parameter
    failing = [probe for probe in survey.probes if probe.fails]
    if survey.kinked.size and all(np.isin(probe.entries, survey.kinked).all() for probe in failing):
        if any(probe.fails for probe in survey.singles):
            return "The loss has a kink here, and the gradient is not between the slopes on its two sides."
        return NOT_A_SUBGRADIENT
    if all(abs(probe.numeric) <= probe.tolerance for probe in survey.probes):
        return f"The loss is flat in {parameter.name} here, but the gradient is not zero."
    if slip := _slip(problem, parameter, survey.probes):
        return f"{slip[0].upper()}{slip[1:]}."
    if not problem.gradient[parameter.span].any():
        return f"The gradient is zero, but the loss depends on {parameter.name}."
    if _truncated(problem.gradient[parameter.span], survey.singles):
        return "The gradient is truncated to integers."
    for place, probes in _places(prober, survey):
        slip = _slip(problem, parameter, probes)
        return f"Only {place} is wrong{f': there {slip}' if slip else ''}."
    return None


def _slip(problem: Problem, parameter: Parameter, probes: list[Probe]) -> str | None:
    probes = [probe for probe in probes if math.isfinite(probe.tolerance)]
    repairs = _repairs(problem, parameter, probes)
    return next((slip for slip, repaired, fitted in repairs if _explains(repaired, probes, fitted)), None)


def _repairs(problem: Problem, parameter: Parameter, probes: list[Probe]) -> Iterator[tuple[str, Vector, bool]]:
    """Each slip, the gradient without it, and whether a free number was fitted to get that."""
    gradient, point, name = problem.gradient, problem.point, parameter.name
    own = gradient[parameter.span].reshape(parameter.given.shape)
    yield "the sign is flipped", -gradient, False

    if own.ndim >= 2 and len(set(own.shape[-2:])) == 1:
        yield "the gradient is transposed", _with(gradient, parameter, own.swapaxes(-1, -2)), False
    elif own.ndim == 2:
        repaired = _with(gradient, parameter, own.reshape(own.shape[::-1]).T)
        yield "the gradient is transposed, and then reshaped to fit", repaired, False

    if parameter.given.dtype.kind != "f":
        slip = f"the gradient is truncated to integers, because {name} has dtype {parameter.given.dtype}"
        yield f"{slip}; it is right when {name} is given as floats", problem.grad(point), False

    if ratio := 1 + _fit(gradient, probes):
        yield from _factors(gradient, 1 / ratio, probes)

    for term, spelled, penalty in ((point, name, "an L2"), (np.sign(point), f"sign({name})", "an L1")):
        if c := _fit(term, probes):
            slip = f"a term proportional to {spelled} is {'missing' if c > 0 else 'in excess'}"
            slip += (
                f", as with {penalty} regulariser: {'add' if c > 0 else 'subtract'} {abs(c):.{_DIGITS}g} * {spelled}"
            )
            yield slip, gradient + c * term, True


def _factors(gradient: Vector, factor: float, probes: list[Probe]) -> Iterator[tuple[str, Vector, bool]]:
    """The gradient as `factor` times the truth: first the usual factors, if one is near, and then any."""
    size = abs(factor)
    sign = math.copysign(1, factor)
    lead = f"{'the sign is flipped, and ' if sign < 0 else ''}the gradient is off by a constant factor"
    whole = max(size, 1 / size)
    sharpness = max(abs(probe.numeric) / probe.tolerance for probe in probes if probe.tolerance)
    if 2 <= (n := round(whole)) <= sharpness / _ODDS:
        if size > 1:
            cause = "" if n == 2 else f", as when the loss is a mean over N = {n} and 1/N is missing"
            yield f"{lead}: it is {n} times too large{cause}", sign * gradient / n, False
        else:
            cause = "" if n == 2 else f", as when the loss is a sum over N = {n} and 1/N is in excess"
            yield f"{lead}: it is {n} times too small (1/{n} of the truth){cause}", sign * gradient * n, False
    digits = _DIGITS + max(0, -math.floor(math.log10(abs(size - 1) or 1)) - 1)
    yield f"{lead}: it is {size:.{digits}g} times the truth", gradient / factor, True


def _truncated(gradient: Vector, singles: list[Probe]) -> bool:
    """Whether the gradient holds whole numbers, each the measured slope without its fraction."""
    if not gradient.any() or (gradient % 1).any() or sum(probe.fails for probe in singles) < 2:
        return False
    return all(not probe.fails or probe.analytic == math.trunc(probe.numeric) for probe in singles)


def _with(gradient: Vector, parameter: Parameter, array: Vector) -> Vector:
    repaired = gradient.copy()
    repaired[parameter.span] = array.ravel()
    return repaired


def _fit(term: Vector, probes: list[Probe]) -> float:
    """The c for which gradient + c * term best meets the smooth probes, or 0 if there is none."""
    smooth = [probe for probe in probes if not probe.kinked and probe.tolerance]
    column = np.array([probe.along(term) / probe.tolerance for probe in smooth])
    missing = np.array([(probe.numeric - probe.analytic) / probe.tolerance for probe in smooth])
    c = float(column @ missing / (column @ column))
    return c if math.isfinite(c) else 0.0


def _explains(repaired: Vector, probes: list[Probe], fitted: bool) -> bool:
    """Whether the repair meets every probe, against long odds. A fitted number meets one probe for free."""
    log_odds = []
    for probe in probes:
        allowed = _REPAIR_TOLERANCES * probe.tolerance + _REPAIR_ROUNDING * probe.error
        if not probe.low - allowed <= probe.along(repaired) <= probe.high + allowed:
            return False
        if probe.fails:
            log_odds.append(float(np.log(np.divide(probe.error, allowed + probe.high - probe.low))))
    return sum(sorted(log_odds)[: -1 if fitted else None]) > math.log(_ODDS)


def _places(prober: Prober, survey: Survey) -> Iterator[tuple[str, list[Probe]]]:
    """The entry, row or column outside which all is right, with probes of its entries."""
    parameter = survey.parameter
    failing = [probe for probe in survey.singles if probe.fails]
    if not failing:
        return
    visible = max(probe.error for probe in failing) / _SMALLER
    index, grid = parameter.index(failing[0].entries[0]), parameter.entries.reshape(parameter.given.shape)
    places = {f"the entry {parameter.name}{subscript(index)}": failing[0].entries}
    if grid.ndim == 2:
        places |= {f"row {index[0]}": grid[index[0]], f"column {index[1]}": grid[:, index[1]]}
    for place, inside in places.items():
        if inside.size < grid.size and _right_outside(prober, survey, inside, visible):
            yield place, [prober.entry(entry) for entry in inside[:FEW]] if inside.size > 1 else failing


def _right_outside(prober: Prober, survey: Survey, inside: Indices, visible: float) -> bool:
    rest = [probe for probe in survey.singles if probe.entries[0] not in inside]
    if not survey.complete and not any(probe.fails for probe in rest):
        entries = np.setdiff1d(survey.parameter.entries, np.concatenate([inside, survey.kinked]))
        rest += sweep(prober, entries)
    blind = [probe.tolerance > visible * abs(probe.weights).max() for probe in rest]
    return not any(probe.fails for probe in rest) and sum(blind) <= len(blind) / 2
