"""A kernel's output and gradients at ordinary points, against differences of the model's own text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import numpy as np

from symderive.algebra.branches import Branches
from symderive.algebra.numeric import Point
from symderive.algebra.quantities import Quantity
from symderive.algebra.sampling import Sampler, defined, largest, least_sizes
from symderive.checking.blackbox import check_gradient
from symderive.checking.findings import Check
from symderive.checking.report import ParamReport
from symderive.checking.tables import BlackBox
from symderive.codegen.kernel import Kernel
from symderive.codegen.reference import Batch, Reading, sampler_of

TOLERANCE = 5e-10  # float64 leaves about 1e-15, and a few digits go wherever the model's own terms cancel
_FLOOR = 1e-2  # a gradient that is 0 but for rounding has no size of its own, and is given this share of the output's
_ROWS = (1, 5, 2)  # in the batch at each point; 5 is the length of no other axis
_SMALL = 200  # entries of an example, beyond which a batch has two rows at most
_MOST_DRAWS = 20  # of an example at which the model has a value, for the same parameters


def batches(kernel: Kernel, sampler: Sampler) -> Iterator[Batch]:
    """At three points of different sizes, and then on any branch that those miss."""
    lines = list(sampler.program.values())
    branches, points = (
        Branches(sampler, lines),
        [*islice(sampler.ordinary(largest(map(least_sizes, lines))), len(_ROWS))],
    )
    for turn, (point, count) in enumerate(zip(points, _ROWS, strict=False)):
        more = (count if point.entries <= _SMALL else min(count, 2)) - 1 if kernel.data else 0
        rows = [point, *islice(_other_rows(kernel, point, sampler.seed + turn + 1), more)]
        for row in rows:
            branches.note(row)
        yield Batch(kernel, rows, labels=turn != 2)
    for sample in branches.beyond(points, every=False):
        if (other := defined(sample.point)) and other.ties <= points[0].ties and branches.note(other):
            yield Batch(kernel, [other])


def _other_rows(kernel: Kernel, point: Point, seed: int) -> Iterator[Point]:
    sizes = {name: point.size(name) for name in kernel.model.size_names}
    for other in islice(sampler_of(kernel.model, seed, sizes).ordinary(), _MOST_DRAWS):
        if row := defined(point.having({quantity: other.given(quantity) for quantity in kernel.data})):
            yield row


@dataclass
class Tally:
    """What the batches so far have shown. Each gradient is measured alone once, and then only if in doubt."""

    sources: Sequence[Quantity]
    entries: dict[str, ParamReport] = field(default_factory=dict)  # at one entry, for the table
    errors: dict[str, float] = field(default_factory=dict)  # of the output, and along directions

    def add(self, batch: Batch) -> None:
        if (output := batch.settled(Batch.output, TOLERANCE)) is None:
            return
        self._note(batch.kernel.model.output.name, output)
        floor = _FLOOR * max(output.scale, abs(output.exact))
        together = batch.along(batch.random(self.sources, floor), 1) if self.entries else None
        passed = together and together.agrees(TOLERANCE)
        for source in self.sources:
            known = self.entries.get(source.name)
            if not (known and (passed or known.verdict == "wrong")):
                self._measure(batch, source, floor)

    def _measure(self, batch: Batch, source: Quantity, floor: float) -> None:
        along = batch.settled(partial(Batch.along, moves=batch.random([source], floor), scale=1), TOLERANCE)
        if along is None or along.beyond is not None:
            return
        self._note(source.name, along)
        if along.error > TOLERANCE:
            self.entries[source.name] = _diagnosed(batch, source, along)
        elif source.name not in self.entries:
            gradient = abs(batch.computed[1][source.name])
            place = tuple(map(int, np.unravel_index(gradient.argmax(), gradient.shape)))
            entry = batch.along(batch.unit(source, place), max(floor, gradient[place]))
            shown = (place, entry.computed, entry.exact) if entry.beyond is None else ()
            self.entries[source.name] = ParamReport("right", entry.error if shown else along.error, TOLERANCE, *shown)

    def _note(self, name: str, reading: Reading) -> None:
        self.errors[name] = max(self.errors.get(name, 0), reading.error)

    @property
    def check(self) -> Check | None:
        if not self.errors:
            return None
        worst = max(self.errors.values())
        if failing := [name for name, error in self.errors.items() if error > TOLERANCE]:
            return Check("high precision", "wrong", f"The model's text disagrees on {', '.join(failing)}.", worst)
        return Check("high precision", "right", "Against the model's text in 80 digits, by decimal and mpmath.", worst)


def _diagnosed(batch: Batch, source: Quantity, along: Reading) -> ParamReport:
    """If the gradient is at odds with the kernel's own loss, the checker of a person's code can name the slip."""
    box = BlackBox(batch.kernel, batch.arrays, batch.weights)
    if (
        batch.is_finite
        and (found := check_gradient(box.loss, box.grad, box.params).params[source.name]).verdict == "wrong"
    ):
        return found
    return ParamReport("wrong", along.error, TOLERANCE, diagnosis="It disagrees with the model's text.")
