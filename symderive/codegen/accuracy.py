"""Whether a kernel holds up where careless code does not: at zeros, at the edges of domains, and far out.

It must be finite and accurate wherever the truth, and every quantity that the model names, fits a float.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np

from symderive.algebra.branches import gap_of
from symderive.algebra.extremes import far_out, masked, with_score
from symderive.algebra.functions import Comparison
from symderive.algebra.graph import upstream
from symderive.algebra.numeric import MOST_DIGITS, Point, TooLarge
from symderive.algebra.precise import INFINITY
from symderive.algebra.quantities import Quantity
from symderive.algebra.sampling import Sample, Sampler, edges
from symderive.codegen.kernel import Kernel
from symderive.codegen.reference import LARGEST, Batch, Reading, sampler_of

TOLERANCE = 1e-6  # relative to the value, or to 1 if that is smaller
_MOST_COMPARED = 6000  # entries, in all the points that are compared although the kernel is finite there
_MOST_PLACES = 40  # entries of a gradient in doubt that are looked at one by one
_MOST_SCREENED = 40_000  # entries, in all the points at which the kernel is run


class Fault(NamedTuple):
    where: str
    what: str
    reading: Reading

    def __str__(self) -> str:
        computed, exact, _, beyond = self.reading
        truth = f"{exact:.9g}" if beyond is None else f"between {exact:.6g} and {beyond:.6g}"
        return f"With {self.where}, {self.what} is {computed:.9g}, not {truth}."


class Outcome(NamedTuple):
    compared: list[Sample]
    error: float  # the largest among those
    fault: Fault | None = None


def first_fault(kernel: Kernel, seed: int = 0) -> Fault | None:
    """Where the generated code fails although the true values fit a float, if such a place is found.

    This is a quick look, which passes over a model whose literal sizes are large.
    """
    sampler = sampler_of(kernel.model, seed, most=_MOST_SCREENED)
    with suppress(TooLarge):
        return examine(kernel, at_scores(kernel, sampler)).fault or examine(kernel, elsewhere(kernel, sampler)).fault
    return None


def at_scores(kernel: Kernel, sampler: Sampler) -> Iterator[Sample]:
    """Each extreme score, for two labels."""
    model = kernel.model
    if not model.is_layer and (score := kernel.structure.score) in model.definitions and score:
        for start in islice(sampler.ordinary(), 2):
            yield from with_score(start, score)


def elsewhere(kernel: Kernel, sampler: Sampler) -> Iterator[Sample]:
    """The edges at the smallest sizes and at others, masks, and extreme values of each argument."""
    given, ordinary = kernel.arguments, [*islice(sampler.ordinary(), 3)]  # the third is positive throughout
    kinds = [edges(start, given) for start in (*islice(sampler.ordinary(rounded=True), 1), *ordinary[::2])]
    kinds += [kind(start, given) for start in ordinary[:2] for kind in (masked, far_out)]
    # In turns, so that a large model, which cannot afford them all, still meets some of each kind.
    yield from (sample for samples in zip_longest(*kinds) for sample in samples if sample)


def examine(kernel: Kernel, samples: Iterator[Sample]) -> Outcome:
    """As far as the work allows, run the kernel and compare it with the text; first of all where it is not finite."""
    compared, error = list[Sample](), 0.0
    for count, sample in enumerate(samples):
        if (work := count * sample.point.entries) > _MOST_SCREENED:
            break
        batch = Batch(kernel, [sample.point])
        readings = [] if batch.is_finite and work > _MOST_COMPARED else list(_readings(batch))
        for what, reading in readings:
            if reading.error > TOLERANCE:
                return Outcome(compared, reading.error, Fault(sample.where, what, reading))
            error = max(error, reading.error)
        compared += [sample] * bool(readings)
    return Outcome(compared, error)


def _readings(batch: Batch) -> Iterator[tuple[str, Reading]]:
    """The output and then the gradients, which are told apart only if they fail together."""
    model = batch.kernel.model
    output = batch.settled(Batch.output, TOLERANCE)
    if output is None or not (batch.is_finite or _names_fit(batch.rows[0])):
        return
    yield f"the {model.output.name}" if not model.is_layer else "an entry of out", output
    together = batch.along(batch.random(model.sources, 1), 1)
    if together.agrees(TOLERANCE):
        yield "the gradient", together
    elif output.error <= TOLERANCE:
        for source in model.sources:
            yield from _of_gradient(batch, source)


def _of_gradient(batch: Batch, source: Quantity) -> Iterator[tuple[str, Reading]]:
    gradient = batch.computed[1][source.name]
    whole = batch.settled(partial(Batch.along, moves=batch.random([source], 1), scale=1), TOLERANCE)
    if whole is None or whole.agrees(TOLERANCE):
        return
    lone = _has_one_kink(batch.rows[0])
    if whole.beyond is not None and math.isfinite(whole.computed) and not lone:
        return  # where several kinks cross, a valid slope need not lie between those on the two sides
    scale = float(np.nan_to_num(abs(gradient), posinf=0).max(initial=1))
    for place in islice(sorted(np.ndindex(gradient.shape), key=lambda p: math.isfinite(gradient[p])), _MOST_PLACES):
        reading = batch.settled(partial(Batch.along, moves=batch.unit(source, place), scale=scale), TOLERANCE)
        if reading and reading.error > TOLERANCE and (reading.beyond is None or lone or reading.error == math.inf):
            own = list(place[source in batch.kernel.data :])
            yield f"{source.adjoint.name}{own or ''}", reading
            return


def _has_one_kink(point: Point) -> bool:
    """Whether all the ties here are those of one number."""
    ties = [part for part in point.ties if isinstance(part, Comparison)]
    tied = {(gap_of(tie)[0], place) for tie in ties for place, gap in point.gaps[tie].items() if not gap}
    return len(tied) == 1 and len(ties) == len(point.ties)


def _names_fit(point: Point) -> bool:
    """Whether a float can hold every quantity that the model names. A mask's −∞ is meant."""
    program = point.program
    assert program.output is not None
    point = point.in_digits(min(point.digits_needed, MOST_DIGITS))
    entries = (entry for quantity in upstream(program, program.output) for entry in point.array(quantity).values())
    return all(entry.is_finite() and abs(float(entry)) < LARGEST for entry in entries if entry != -INFINITY)
