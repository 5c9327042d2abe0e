"""Verifying a model: the kernel that training runs, against finite differences and against the model's own text."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from symderive.checking.blackbox import check_gradient, quietly
from symderive.checking.claims.judging import check_claims
from symderive.checking.differences.steps import StepErrors, step_errors
from symderive.checking.exact import Example, Undefined
from symderive.checking.findings import Check, Identities, ModelReport
from symderive.checking.points import Batch, count_entries, random_batches, small_sizes, table_rows
from symderive.checking.report import ParamReport, Report
from symderive.checking.scores import check_extremes, check_hessian, score_of
from symderive.codegen.blas import serial_blas
from symderive.codegen.kernel import Kernel, compile
from symderive.errors import DerivationError, ModelError, SymderiveError
from symderive.story.telling import tell
from symderive.syntax.loading import ModelLike, load
from symderive.syntax.model import Model

Data = Mapping[str, ArrayLike]

_SCALES = (0.5, 1.0, 1.5)  # of the parameters at each point, to meet every branch of a loss
_MOST_EXACT_ENTRIES = 1500
_EXACT_TOLERANCE = 1e-8
_SHARP = 1e-9


def verify(
    model: ModelLike, *, claims: str | Iterable[str] = (), hint: bool = False, data: Data | None = None, seed: int = 0
) -> ModelReport:
    """Check a model's generated code and its derivation or, if there are `claims`, check those instead.

    A claim is a formula such as "d_W = outer(yhat - y, x)". `data` maps the names of inputs and targets to arrays,
    as for `loss_and_grad`; the gradient is then checked on those rows and not on random ones.
    """
    model, claims = load(model), [claims] if isinstance(claims, str) else list(claims)
    if claims and data is not None:
        raise SymderiveError("a claim is checked for all data, so it cannot be given together with data")
    # Thousands of small products are slower on several threads than on one.
    with quietly(), serial_blas():
        return check_claims(model, claims, seed, hint) if claims else check_kernel(compile(model), data, seed)


def model_step_errors(model: ModelLike, *, data: Data | None = None, seed: int = 0) -> list[StepErrors]:
    """Error against step size, at the first point that `verify` checks."""
    with quietly():
        points = _points(compile(model), data, np.random.default_rng(seed), seed)
        batch, report = next(points, (None, None))
    return step_errors(batch.loss, batch.grad, batch.params, report, seed=seed) if batch and report is not None else []


def check_kernel(kernel: Kernel, data: Data | None, seed: int) -> ModelReport:
    """Every check of a kernel, and of its model's derivation."""
    model, rng = kernel.model, np.random.default_rng(seed)
    points = list(_points(kernel, data, rng, seed))
    if not points:
        cause = "No point was found at which the loss is finite."
        return ModelReport(
            {p.name: ParamReport("inconclusive", diagnosis=cause) for p in model.params}, (), model.title
        )
    batches = [batch for batch, _ in points]
    params = {p.name: _worst([report.params[p.name] for _, report in points]) for p in model.params}
    notes = [*_row_notes(data, batches[0])]

    small = [batch for batch in batches if count_entries(model, batch.sizes) <= _MOST_EXACT_ENTRIES]
    if not small:
        notes.append(f"There is no column for mpmath: an example has over {_MOST_EXACT_ENTRIES:,} entries.")
    errors = _exact_errors(small if data is None else small[:1], rng)  # a table's points share their rows
    for name, error in errors.items():
        if name in params and params[name].verdict == "inconclusive" and error <= _EXACT_TOLERANCE:
            params[name] = ParamReport("right", error, _EXACT_TOLERANCE)
            notes.append(f"Differences in float64 could not decide on {name}, so mpmath did.")
    checks = [_exact_check(errors)]
    if score := score_of(kernel):
        try:
            checks.append(check_hessian(score, batches, rng))
            with suppress(Undefined):
                for batch in islice(_small_batches(kernel, rng), 1):
                    extremes, limits = check_extremes(score, batch, rng)
                    checks.append(extremes)
                    notes += limits
        except ModelError as error:
            notes.append(f"The checks at the score are left out: {error}.")
    identities: tuple[Identities, ...] = ()
    try:
        identities = _identities(model, hessian=score in model.definitions)
        proved, numeric = sum(part.proved for part in identities), sum(part.numeric for part in identities)
        checks.append(Check("derivation", "right", f"{proved} steps proved, {numeric} confirmed numerically."))
    except DerivationError as error:
        checks.append(Check("derivation", "wrong", f"{str(error).partition(', so ')[0]}."))
    except ModelError as error:
        notes.append(f"The derivation is left out: {error}.")
    errors.pop(model.loss.name, None)
    return ModelReport(params, tuple(notes), model.title, errors, tuple(filter(None, checks)), identities)


def _points(kernel: Kernel, data: Data | None, rng: np.random.Generator, seed: int) -> Iterator[tuple[Batch, Report]]:
    """A point at each scale, with its report.

    A point at which the check is blunt is drawn again, at larger sizes: two entries, once normalised, barely move.
    """
    rows, fixed = (None, {}) if data is None else table_rows(kernel, data, rng)
    for turn, scale in enumerate(_SCALES):
        tried = []
        for more in range(3):
            sizes = {name: n + more for name, n in small_sizes(kernel.model, turn + seed).items()} | fixed
            if (batch := next(random_batches(kernel, sizes, rng, scale, rows), None)) is None:
                break
            batch = replace(batch, labels=turn != 1)
            tried.append((batch, check_gradient(batch.loss, batch.grad, batch.params, seed=seed + turn)))
            if _bluntness(tried[-1][1]) < _SHARP:
                break
        yield from sorted(tried, key=lambda point: _bluntness(point[1]))[:1]


def _bluntness(report: Report) -> float:
    """The coarsest precision. A failure is as sharp as can be."""
    return -1 if report.verdict == "wrong" else max(param.precision or 0 for param in report.params.values())


def _small_batches(kernel: Kernel, rng: np.random.Generator) -> Iterator[Batch]:
    sizes = small_sizes(kernel.model, 1)
    if count_entries(kernel.model, sizes) <= _MOST_EXACT_ENTRIES:
        yield from random_batches(kernel, sizes, rng, _SCALES[0])


def _worst(reports: Sequence[ParamReport]) -> ParamReport:
    """One failure is enough, but a point that could not decide gives way to those that could."""
    decided = [report for report in reports if report.verdict != "inconclusive"] or reports
    return max(decided, key=lambda report: (report.verdict == "wrong", bool(report.diagnosis), report.error or 0))


def _row_notes(data: Data | None, batch: Batch) -> Iterator[str]:
    if data and batch.rows < (rows := len(np.asarray(next(iter(data.values()))))):
        yield f"Checked on {batch.rows:,} of {rows:,} rows: a sample, and those with each column's extremes."


def _exact_errors(batches: Sequence[Batch], rng: np.random.Generator) -> dict[str, float]:
    """The largest relative errors of the loss, and of each parameter's gradient along a random direction."""
    errors: dict[str, float] = {}
    for batch in batches:
        with suppress(Undefined):
            for name, error in _against_text(batch.first(2), rng):
                errors[name] = max(errors.get(name, 0), math.inf if math.isnan(error) else error)
    return errors


def _against_text(batch: Batch, rng: np.random.Generator) -> Iterator[tuple[str, float]]:
    model = batch.kernel.model
    examples = [Example(model.graph, batch.sizes, batch.row(row)) for row in range(batch.rows)]
    losses = [float(example.of(model.loss)) for example in examples]
    size = max(1, *map(abs, losses))
    yield model.loss.name, abs(batch.loss(**batch.params) - float(np.mean(losses))) / size
    gradients = batch.grad(**batch.params)
    for param in model.params:
        direction = batch.values[param] * rng.normal(size=batch.values[param].shape)
        slopes = [example.slopes(model.loss, {param: direction}) for example in examples]
        if all(slope.smooth for slope in slopes):
            terms, exact = gradients[param.name] * direction, [slope.first for slope in slopes]
            # A gradient that is zero but for rounding has no size of its own.
            scale = max(float(np.linalg.norm(terms)), *map(abs, exact), 1e-5 * size)
            yield param.name, float(abs(terms.sum() - np.mean(exact))) / scale


def _exact_check(errors: Mapping[str, float]) -> Check | None:
    if not errors:
        return None
    worst = max(errors.values())
    if failing := [name for name, error in errors.items() if error > _EXACT_TOLERANCE]:
        return Check("high precision", "wrong", f"The model's text disagrees on {', '.join(failing)}.", worst)
    return Check("high precision", "right", "Loss and gradient, against mpmath.", worst)


def _identities(model: Model, hessian: bool) -> tuple[Identities, ...]:
    try:
        document = tell(model, hessian, None, None)
    except ModelError:
        if hessian:  # it may be too long to show
            return _identities(model, hessian=False)
        raise
    checks = [(section.title, [step.check for step in section.steps]) for section in document.sections]
    counted = (Identities(title, own.count("proved"), own.count("numeric")) for title, own in checks)
    return tuple(part for part in counted if part.proved or part.numeric)
