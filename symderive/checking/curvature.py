"""Checks of the code that starts from the score, which Newton's method and boosting run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from decimal import Decimal
from functools import partial

import numpy as np

from symderive.algebra.numeric import Point
from symderive.algebra.precise import precision
from symderive.algebra.quantities import Quantity
from symderive.algebra.sampling import Sample
from symderive.calculus.batch import has_examples
from symderive.checking.findings import Check
from symderive.codegen.accuracy import TOLERANCE, Fault
from symderive.codegen.carried.for_numpy import Array
from symderive.codegen.kernel import Kernel
from symderive.codegen.reference import Batch, Reading, as_array, objective


def score_of(kernel: Kernel) -> Quantity | None:
    """The score, if each example has its own."""
    if kernel.model.is_layer or not kernel.structure.score:
        return None
    return kernel.structure.score if has_examples(kernel.score) else None


def check_hessian(kernel: Kernel, score: Quantity, samples: Iterable[Sample]) -> Check | None:
    """The loss from the score, its slope and its curvature, against differences of the model's text."""
    errors = []
    for point, where in samples:
        batch = Batch(kernel, [_naming(kernel, score, point)])
        for what, computed, order, vector in _computed(batch, score):
            read = partial(_reading, score=score, vector=vector, order=order, computed=computed)
            if reading := batch.settled(read, TOLERANCE):
                if reading.error > TOLERANCE:
                    return Check("Hessian", "wrong", str(Fault(where, what, reading)), reading.error)
                errors += [reading.error] * (order == 2)
    return Check("Hessian", "right", f"At {score.name}, against second differences.", max(errors)) if errors else None


def _naming(kernel: Kernel, score: Quantity, point: Point) -> Point:
    """The point in a program that has a line for the score, which the model may have written inside another."""
    if score in point.program:
        return point
    return point.under(replace(point.program, lines=kernel.structure.graph), kernel.structure.graph)


def _computed(batch: Batch, score: Quantity) -> Iterator[tuple[str, Array, int, Array]]:
    """What is computed, its terms, how many times it is differentiated, and along which vector."""
    kernel, scores = batch.kernel, as_array(batch.rows[0], score)
    arrays = batch.arrays | {score.name: scores[None]}
    vector, first = np.random.default_rng(0).uniform(0.5, 1.5, scores.shape), np.zeros(scores.shape)
    first.flat[0] = 1
    losses, slopes = kernel.head(**arrays)
    yield "the loss from the score", losses[0], 0, vector
    if not batch.rows[0].ties:  # the slope at a kink is judged with the gradient, and the curvature there is free
        yield "the slope at the score", slopes[0] * vector, 1, vector
        yield "the second derivative", kernel.curvature(**arrays)[0] * np.multiply.outer(vector, vector), 2, vector
        yield "the diagonal of the second derivative", kernel.curvature_diagonal(**arrays)[0].flat[0], 2, first


def _reading(batch: Batch, score: Quantity, vector: Array, order: int, computed: Array) -> Reading:
    direction, measure = {score: {place: Decimal(entry) for place, entry in np.ndenumerate(vector)}}, objective
    for _ in range(order):
        measure = partial(Point.slope, measure=measure, direction=direction)
    with precision(batch.rows[0].digits):
        exact = float(measure(batch.rows[0]))
    return Reading(float(np.sum(computed)), exact, float(np.nan_to_num(np.abs(computed), posinf=0).max(initial=1)))
