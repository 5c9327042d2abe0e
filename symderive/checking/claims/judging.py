"""Judging a gradient that was derived by hand, such as `d_W = outer(yhat - y, x)`."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from symderive.algebra.leaves import Entry
from symderive.algebra.quantities import Quantity
from symderive.algebra.subscripts import axes
from symderive.algebra.trees import mentions
from symderive.calculus.old.sweep import Sweep
from symderive.calculus.proof import proves
from symderive.checking.claims.guesses import Guesses
from symderive.checking.claims.slips import likely_slip
from symderive.checking.claims.trials import Hunt, Trial
from symderive.checking.exact import Undefined
from symderive.checking.findings import ClaimReport, Counterexample, ModelReport
from symderive.checking.report import BEST_FIRST, ParamReport
from symderive.errors import ModelError
from symderive.story.backward import final
from symderive.story.page import Work
from symderive.syntax.model import Model
from symderive.syntax.old.expressions import Scope, refuse, suggestion
from symderive.syntax.old.formula import Formula, describe
from symderive.syntax.old.lowering import lower
from symderive.syntax.old.matrix import matrix_form
from symderive.syntax.source import FormulaError, located, syntax_tree

_TWO_VECTORS = re.compile(r"\[\w+\] (@|and) \[\w+\]")
_FORM = "write a claim as d_NAME = FORMULA, where d_NAME is the gradient of the loss with respect to NAME"


@dataclass(frozen=True)
class Claim:
    """That the gradient of the loss with respect to `quantity` is `formula`."""

    text: str
    quantity: Quantity
    formula: Formula


def read_claim(text: str, model: Model) -> Claim:
    """Raises `ModelError`, with a caret, for text that is not a claim about this model."""
    text = " ".join(text.replace("−", "-").split())
    adjoints = {q.adjoint.name: q.adjoint for q in model.quantities.values() if q != model.loss}
    with located(text, "claim"):
        if not (left := text.partition("=")[0].strip()).isidentifier() or "=" not in text:
            raise FormulaError(_FORM, (1, 0, len(left.encode())))
        match syntax_tree(text).body:
            case [
                ast.Assign([ast.Name() as name], value) | ast.Expr(ast.Compare(ast.Name() as name, [ast.Eq()], [value]))
            ]:
                pass
            case _:
                raise FormulaError(_FORM, (1, 0, len(text.encode())))
        if name.id in model.quantities or (quantity := getattr(adjoints.get(name.id), "wrt", None)) is None:
            hint = suggestion(f"d_{name.id}" if name.id in model.quantities else name.id, adjoints)
            raise refuse(
                name, f"'{name.id}' is not a gradient of this model{hint or '; it has ' + ', '.join(adjoints)}"
            )
        for node in ast.walk(value):
            if isinstance(node, ast.Name) and node.id == name.id:
                raise refuse(node, f"a claim about {name.id} cannot use {name.id} itself: that would check nothing")
        try:
            formula = Scope(adjoints | dict(model.quantities), model.size_names).read(value)
        except FormulaError as error:
            if len(quantity.shape) == 2 and _TWO_VECTORS.search(str(error)):
                raise FormulaError(f"{error}; a column times a row is outer(u, v)", error.span) from None
            if str(error).startswith("unknown name 'N'"):
                raise FormulaError(
                    "unknown name 'N'; a claim is about one example, so it has no mean", error.span
                ) from None
            raise
        lower(formula)
    return Claim(text, quantity, formula)


def check_claims(model: Model, texts: Sequence[str], seed: int) -> ModelReport:
    """Judge each claim on its own. A `d_NAME` in a claim stands for the true gradient, and not for another claim."""
    claims = [read_claim(text, model) for text in texts]
    named = [q.wrt for claim in claims for q in (claim.quantity.adjoint, *_names(claim.formula)) if q.wrt]
    work = Work(model)
    sweep = work.sweep
    if not sweep.gradients.keys() >= set(named):  # an input, say, which the derivation has no reason to reach
        sweep = Sweep(work.structure.graph, model.loss, [*dict.fromkeys([*model.params, *named])], sweep.score)
    reports = [_judge(claim, work, sweep, np.random.default_rng(seed)) for claim in claims]
    worst_last = sorted(reports, key=lambda report: BEST_FIRST.index(report.verdict))
    params = {report.name: _as_param(report) for report in worst_last}
    return ModelReport(params, title=model.title, claims=tuple(reports))


def _judge(claim: Claim, work: Work, sweep: Sweep, rng: np.random.Generator) -> ClaimReport:
    model, quantity, formula = work.model, claim.quantity, claim.formula
    formulas = _right_formulas(quantity, work, sweep)
    texts = {adjoint.name: str(right) for adjoint, right in formulas.items()}
    wrong = ClaimReport(claim.text, quantity.name, "wrong", None, texts, "It differs from the gradient.")
    hunt = Hunt(model, sweep.graph, quantity, lower(formula), formula.shape, rng)
    trials = _trials(hunt)
    guesses = Guesses(model, sweep.graph, quantity, formula)
    if formula.shape != quantity.shape:
        shapes = f"{_shape(formula.shape)}, but {quantity.adjoint.name} must have the shape of {quantity.name}"
        return replace(
            wrong, reason=f"It {shapes}: {describe(quantity.shape)}.", diagnosis=likely_slip(guesses, trials)
        )
    if not trials:
        if hunt.undefined:
            return replace(wrong, reason="It has no real value at any point tried, though the gradient has.")
        return replace(wrong, verdict="inconclusive", reason="No point was found at which the loss is smooth.")

    limits = []
    if any(trial.fails for trial in trials):
        sizes = {name: length for name, length in model.sizes.items() if name in model.size_names}
        # What fails at small sizes may still hold at those that the model declares.
        declared = _trials(hunt, sizes) if sizes else []
        if not declared or any(trial.fails for trial in declared):
            shown = [q for each in (formula, *formulas.values()) for q in _names(each)]
            return replace(
                wrong, diagnosis=likely_slip(guesses, trials), counterexample=_counterexample(trials, model, shown)
            )
        trials = declared
        limits.append(f"It holds for {_settings(sizes)}, as the model has it, but not at other sizes.")
    # In a derivation a constant is a symbol, so a claim must hold for values near its own, unless it was set.
    for constant in [constant for constant in model.having("const") if constant.name not in model.settings]:
        nearby = constant.value * 0.875 if constant.value else 0.125
        if failures := _with_constant(hunt, trials, constant, nearby):
            slip = f"It holds for {_settings({constant.name: constant.value or 0})}, but not in general."
            example = _counterexample(failures, model, _names(formula))
            return replace(wrong, diagnosis=f"{slip} Write {constant.name} for its value.", counterexample=example)
    limits += _limits(hunt, trials)
    right = replace(wrong, verdict="right", diagnosis=" ".join(limits) or None)
    if not limits and proves(lower(formula), Entry(quantity.adjoint), sweep.simplify.facts):
        return replace(right, check="proved", reason="Proved, for all sizes and values.")
    return replace(right, check="numeric", reason=f"Confirmed numerically at {len(trials)} points, but not proved.")


def _trials(hunt: Hunt, sizes: Mapping[str, int] | None = None) -> list[Trial]:
    trials = list(hunt.ordinary(sizes))
    return trials if any(trial.fails for trial in trials) else [*trials, *hunt.at_thresholds(trials)]


def _with_constant(hunt: Hunt, trials: Sequence[Trial], constant: Quantity, value: float) -> list[Trial]:
    """The trials that fail when the constant has another value."""
    declared = {name: n for name, n in hunt.model.sizes.items() if name in hunt.model.size_names}
    others = hunt.ordinary({**trials[0].example.sizes, **declared}, {constant: np.asarray(value)})
    return [trial for trial in islice(others, 5) if trial.fails]


def _limits(hunt: Hunt, trials: Sequence[Trial]) -> Iterator[str]:
    """What a claim that passed every trial still leaves open."""
    if hunt.uncrossed:
        yield "One of its branches was never reached, so that branch is not checked."
    for constant in hunt.model.having("const"):
        value = constant.value or 0
        for other in (value + 1.5, value / 2, value + 0.25, 100 * value, -value):
            if _with_constant(hunt, trials, constant, other):
                here, there = (_settings({constant.name: each}) for each in (value, other))
                yield f"It holds for {here}, as the model has it, but not in general: it is wrong for {there}."
                break


def _right_formulas(quantity: Quantity, work: Work, sweep: Sweep) -> dict[Quantity, Formula]:
    """A gradient as the derivation writes it, and the gradients in that. One with no matrix form is left out."""
    formulas, wanted = {}, [quantity]
    for each in wanted:
        expr = final(work, each) if each in work.sweep.gradients else sweep.formula(each.adjoint)
        with suppress(ModelError):
            formulas[each.adjoint] = matrix_form(expr, axes(each.shape), sweep.simplify.facts)
        wanted += sorted({q.wrt for q in mentions(expr) if q.wrt} - set(wanted), key=lambda q: q.order)
    return formulas


def _counterexample(trials: Sequence[Trial], model: Model, shown: Sequence[Quantity]) -> Counterexample:
    """The first failure that can be seen in four digits, or else the first."""
    failing = [trial for trial in trials if trial.fails]
    plain = (t for t in failing if t.true.any() and not np.allclose(t.claimed, t.true, rtol=1e-2, atol=1e-3))
    trial = next(plain, failing[0])
    example, gaps = trial.example, abs(trial.claimed - trial.true)
    given = {q.name: example.of(q).tolist() for q in model.quantities.values() if q not in model.definitions}
    computed = {}
    for quantity in sorted(set(shown), key=lambda q: (bool(q.wrt), -q.order if q.wrt else q.order)):
        with suppress(Undefined):
            if quantity.name not in given and np.isfinite(value := example.of(quantity)).all():
                computed[quantity.name] = value.tolist()
    index = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
    return Counterexample(example.sizes, given, computed, trial.claimed.tolist(), trial.true.tolist(), index)


def _as_param(report: ClaimReport) -> ParamReport:
    if (found := report.counterexample) is None:
        return ParamReport(report.verdict, diagnosis=report.diagnosis if report.verdict == "right" else report.reason)
    claimed, true = (float(np.asarray(array)[found.index]) for array in (found.claimed, found.true))
    error = abs(claimed - true) / (float(np.max(np.abs(found.true))) or abs(claimed))
    return ParamReport("wrong", error, None, found.index, claimed, true, report.diagnosis)


def _names(formula: Formula) -> list[Quantity]:
    return [part.value for part in formula.walk() if part.op == "name"]


def _shape(shape: tuple[str, ...]) -> str:
    return f"has shape {describe(shape)}" if shape else "is a scalar"


def _settings(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {value:g}" for name, value in values.items())
