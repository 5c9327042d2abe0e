"""Checks at the score: the Hessian that Newton's method uses, and scores at which careless code overflows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from symderive.algebra.graph import upstream
from symderive.algebra.program import Program
from symderive.algebra.quantities import Quantity
from symderive.algebra.trees import mentions
from symderive.calculus.batch import has_examples
from symderive.calculus.stable import stabilise
from symderive.checking.blackbox import check_gradient
from symderive.checking.differences.problem import Vector
from symderive.checking.exact import Example, Slopes, Undefined
from symderive.checking.findings import Check
from symderive.checking.points import Batch, Values, shape_of
from symderive.checking.report import ParamReport
from symderive.codegen.kernel import Kernel

EXTREMES = (0, 17, -17, 40, -40, 800, -800)
"""1 + e⁻ᶻ rounds to 1 from 17 in float32 and from 37 in float64, and eᶻ overflows from 710."""

_TOLERANCE = 1e-6
_BEYOND_FLOAT64 = "The formula overflows or cancels in float64 there, so keep training away from such scores."


def score_of(kernel: Kernel) -> Quantity | None:
    """The score, if each example has its own."""
    return kernel.structure.score if kernel.structure.score and has_examples(kernel.score) else None


def check_hessian(score: Quantity, batches: Sequence[Batch], rng: np.random.Generator) -> Check | None:
    """For any v, Hv is the gradient of v · d_score, so the checker of gradients judges it."""
    checks = [
        _hessian_at(score, batch, scores, rng)
        for batch in (batch.first(2) for batch in batches)
        for scores in islice(_ordinary_scores(score, batch, rng), 1)
    ]
    decided = [check for check in checks if check.verdict != "inconclusive"] or checks
    return max(decided, key=lambda check: (check.verdict == "wrong", check.error or 0), default=None)


def _ordinary_scores(score: Quantity, batch: Batch, rng: np.random.Generator) -> Iterator[Vector]:
    for low, high in ((-3, 3), (0.1, 0.9), (1.2, 3), (-0.9, -0.1)):
        scores = rng.uniform(low, high, (batch.rows, *shape_of(score.shape, batch.sizes)))
        if all(
            np.isfinite(part).all() for part in batch.kernel.head(**batch.params, **batch.data, **{score.name: scores})
        ):
            yield scores


def _hessian_at(score: Quantity, batch: Batch, scores: Vector, rng: np.random.Generator) -> Check:
    kernel, others = batch.kernel, batch.params | batch.data
    weights = rng.uniform(0.5, 1.5, scores.shape)

    def slope(at: Vector) -> float:
        return float(np.sum(weights * kernel.head(**others | {score.name: at})[1]))

    def bend(at: Vector) -> Vector:
        hessian = kernel.curvature(**others | {score.name: at})
        return np.einsum("nj,njk->nk", weights, hessian) if score.shape else weights * hessian

    # The slope of a piecewise linear loss is a staircase, which the checker would take for coarse rounding.
    if slope(scores + 1e-6 * weights) == slope(scores):
        error = float(abs(bend(scores)).max())
        found = ParamReport("right" if error <= _TOLERANCE else "wrong", error, diagnosis="It should be zero.")
    else:
        found = check_gradient(slope, bend, scores, seed=int(rng.integers(2**32))).params["x"]
    if found.verdict != "right":
        return Check(
            "Hessian",
            found.verdict,
            f"At {score.name}: {found.diagnosis or 'It disagrees with differences of the gradient.'}",
            found.error,
        )
    whole, diagonal = (f(**others | {score.name: scores}) for f in (kernel.curvature, kernel.curvature_diagonal))
    whole = np.einsum("nkk->nk", whole) if score.shape else whole
    if not np.allclose(diagonal, whole, rtol=_TOLERANCE, atol=1e-12):
        return Check("Hessian", "wrong", "The code for its diagonal disagrees with that for the whole.")
    return Check("Hessian", "right", f"At {score.name}, against differences of the gradient.", found.error)


class _Comparison(NamedTuple):
    what: str
    computed: float
    exact: float
    size: float = 0.0
    """Of the terms that were added up."""

    @property
    def error(self) -> float:
        error = abs(self.computed - self.exact) / max(1, abs(self.exact), self.size)
        return math.inf if math.isnan(error) else error


def check_extremes(score: Quantity, batch: Batch, rng: np.random.Generator) -> tuple[Check | None, list[str]]:
    """Set the last layer so that the score is extreme, and compare the generated code with the model's text.

    Where no float64 code could follow the formula, a failure is a limit of the model, and gives a note instead.
    """
    errors: dict[int, float] = {}
    limits: dict[int, str] = {}
    for extreme, example in _extreme_examples(score, batch):
        with suppress(Undefined):
            reached = abs(example.of(score).flat[0] - extreme) < 1
            for each in _compare(score, batch, example, rng) if reached else ():
                if abs(each.exact) > 1e300:
                    continue
                if each.error <= _TOLERANCE:
                    errors[extreme] = max(errors.get(extreme, 0), each.error)
                    continue
                detail = f"At {score.name} = {extreme}, the {each.what} is {each.computed:.9g}, not {each.exact:.9g}."
                if _within_float64(score, batch.kernel, example):
                    return Check("extreme scores", "wrong", detail, each.error), []
                limits.setdefault(extreme, detail)
    notes = [f"{detail} {_BEYOND_FLOAT64}" for detail in islice(limits.values(), 1)]
    errors = {extreme: error for extreme, error in errors.items() if extreme not in limits}
    if not errors:
        return None, notes
    tried = ", ".join(dict.fromkeys(f"±{abs(s)}" if s and -s in errors else str(s) for s in errors))
    detail = f"At {score.name} = {tried}, against mpmath."
    detail += f" The formula is beyond float64 at {', '.join(map(str, limits))}." if limits else ""
    return Check("extreme scores", "right", detail, max(errors.values())), notes


def _within_float64(score: Quantity, kernel: Kernel, example: Example) -> bool:
    """Whether the loss survives rounding at each step, in the stable form from which code is generated."""
    stable = Example(stabilise(Program(kernel.structure.graph), [score]), example.sizes, example.values)
    loss = kernel.model.loss
    return _Comparison("loss", stable.in_float64(loss), float(example.of(loss))).error <= _TOLERANCE / 100


def _extreme_examples(score: Quantity, batch: Batch) -> Iterator[tuple[int, Example]]:
    """Each extreme in the score's first entry, with a label that agrees and one that does not."""
    kernel = batch.kernel
    graph = kernel.model.graph if score in kernel.model.definitions else kernel.structure.graph
    start, layer = Example(graph, batch.sizes, batch.row(0)), _last_layer(score, kernel)
    scores, rates = start.of(score).ravel(), np.linalg.pinv(np.array([*_columns(start, score, layer)]).T)
    for extreme, label in product(EXTREMES, range(2)):
        move = iter(rates @ (np.append(extreme, scores[1:]) - scores))
        values = {
            q: batch.values[q] + np.fromiter(move, float, batch.values[q].size).reshape(batch.values[q].shape)
            for q in layer
        }
        if not extreme:  # exactly 0, as where training starts
            values = {q: np.zeros_like(batch.values[q]) for q in kernel.model.params}
        labels = {q: _labelled(q, batch.values[q], label) for q in kernel.model.targets}
        yield extreme, start.having(values | labels)


def _last_layer(score: Quantity, kernel: Kernel) -> list[Quantity]:
    """The parameters nearest to the score, in which it is affine."""
    graph, params = kernel.structure.graph, kernel.model.params
    lines = (q for q in reversed(graph) if q in upstream(graph, score))
    return next(own for q in lines if (own := [p for p in params if p in mentions(graph[q])]))


def _columns(example: Example, score: Quantity, layer: list[Quantity]) -> Iterator[Vector]:
    """How the score changes when one entry of the layer grows by 1."""
    for quantity in layer:
        for place in np.ndindex(example.values[quantity].shape):
            moved = np.array(example.values[quantity])
            moved[place] += 1
            yield np.ravel(example.having({quantity: moved}).of(score) - example.of(score))


def _labelled(target: Quantity, rows: Vector, label: int) -> Vector:
    assert target.domain is not None
    row = rows[label % len(rows)]
    if not target.domain.values:
        return np.asarray(row)
    if target.domain.sums_to_one:
        return np.zeros_like(row) + np.eye(row.shape[-1])[label % row.shape[-1]]
    return np.full_like(row, target.domain.values[label])


def _compare(score: Quantity, batch: Batch, example: Example, rng: np.random.Generator) -> Iterator[_Comparison]:
    kernel = batch.kernel
    live = upstream(example.graph, kernel.model.loss)
    if not all(np.isfinite(example.of(quantity)).all() for quantity in example.graph if quantity in live):
        return  # a quantity that the model names does not fit a float
    batch = replace(batch, values={q: v if q.role == "param" else v[None] for q, v in example.values.items()})

    def along(direction: Values, gradients: Sequence[Vector]) -> tuple[Slopes, float, float]:
        terms = np.concatenate([np.ravel(g * v) for g, v in zip(gradients, direction.values(), strict=True)])
        return example.slopes(kernel.model.loss, direction), float(terms.sum()), float(abs(terms).max())

    direction = {q: rng.uniform(0.5, 1.5, batch.values[q].shape) for q in kernel.model.params}
    exact, slope, size = along(direction, [*batch.grad(**batch.params).values()])
    if not exact.smooth:
        return
    yield _Comparison("loss", batch.loss(**batch.params), exact.value)
    yield _Comparison("slope in the parameters", slope, exact.first, size)

    scores = example.of(score)
    arguments, v = batch.params | batch.data | {score.name: scores[None]}, rng.uniform(0.5, 1.5, scores.shape)
    losses, slopes = kernel.head(**arguments)
    exact, slope, size = along({score: v}, [slopes[0]])
    if not exact.smooth:
        return
    yield _Comparison("loss from the score", float(losses[0]), exact.value)
    yield _Comparison("slope at the score", slope, exact.first, size)
    if not kernel.structure.kinked:  # the second derivative can jump where the first does not
        terms = kernel.curvature(**arguments)[0] * np.multiply.outer(v, v)
        yield _Comparison("second derivative", float(terms.sum()), exact.second, float(abs(terms).max()))
