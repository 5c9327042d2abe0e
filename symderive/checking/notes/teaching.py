"""What to tell the author of a wrong step: the slip, a corrected line, and numbers that show it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from sympy import Expr

from symderive.algebra.partials import Partial
from symderive.algebra.trees import holds, length
from symderive.calculus.chain import worked_out
from symderive.calculus.simplify import Simplifier
from symderive.checking.notes.names import EXAMPLE
from symderive.checking.notes.outline import Link
from symderive.checking.notes.readings import Reading
from symderive.checking.notes.repairs import Repair, Repairs
from symderive.checking.notes.report import Example
from symderive.checking.notes.spelling import Speller
from symderive.checking.notes.statements import Side
from symderive.checking.notes.trials import Trial, Trials
from symderive.checking.slips import explain
from symderive.errors import ModelError
from symderive.syntax.latex.tokens import spelled

_MOST_REPAIRS = 90
_LONGEST_CORRECTION = 60  # marks


class Lesson(NamedTuple):
    diagnosis: str | None = None
    hint: str | None = None
    correction: str | None = None


def repairs_of(trials: Trials, link: Link) -> Repairs:
    statement, outline = link.statement, trials.outline
    side = statement.sides[link.at + 1]
    used = (
        d.body
        for key in outline.names.families([statement.sides[0].node])
        for d in outline.closure(key, statement.place)
    )
    context = [*reversed(statement.sides[: link.at + 1]), *sorted(used, key=lambda body: body.text)]
    return Repairs(side, Side.of(side.tokens, outline.words).nodes, context, outline.names)


def repaired(trials: Trials, link: Link, trial: Trial, repairs: Iterable[Repair]) -> Lesson | None:
    """The first small change that makes the step right, under the same reading."""
    left = link.statement.sides[link.at].node
    for repair in islice(repairs, _MOST_REPAIRS):
        right = trials.outline.read(Side.of(repair.tokens, trials.outline.words)).node
        if left and right and trials.under(Reading(trial.reading.changes), link.statement, link.at, left, right).holds:
            return Lesson(repair.sentence, repair.hint, spelled(repair.tokens))
    return None


def explained(trials: Trials, trial: Trial) -> Lesson:
    """The slip as the algebra sees it, where no small change to the text mends the step."""
    equation = trial.equation
    assert equation is not None
    speller, program = Speller(equation.scope, equation.letters), equation.program
    diagnosis = hint = correction = None
    with suppress(ModelError):
        truth = worked_out(equation.left, program)
        if equation.guard == 1 and (
            slip := explain(
                trials.judge(program), truth, worked_out(equation.right, program), trial.found, speller.doprint
            )
        ):
            diagnosis, hint = slip.sentence, slip.hint
        if length(truth) < 4 * _LONGEST_CORRECTION and not equation.sides[0].rank:
            forms: Iterator[Expr] = iter([Simplifier(program)(truth), truth])
            correction = next(
                (
                    speller.doprint(form)
                    for form in forms
                    if length(form) < _LONGEST_CORRECTION and not holds(form, Partial)
                ),
                None,
            )
    return Lesson(diagnosis, hint, correction)


def example_of(trial: Trial) -> Example | None:
    equation, found = trial.equation, trial.found
    if equation is None or found is None:
        return None
    scope = equation.scope
    sizes = {
        name: length
        for name, axis in scope.named_sizes.items()
        if (length := scope.extent(name).replaced(found.sizes)).terms == ()
    }
    shown = {
        q: value for q, value in found.values(*equation.guarded).items() if not scope.variables[q.name].is_stand_in
    }
    values = {
        q.name: _examples_first(value, len(q.shape)) if EXAMPLE in scope.variables[q.name].hidden else value
        for q, value in shown.items()
    }
    origins = {axis.size: scope.origin(axis) for axis in scope.axes}
    entries = iter(("row", "column") if equation.sides[0].rank == 2 else ("entry",))
    letters = {
        index: equation.letters.get(index) or next(entries, "next")
        for index in sorted(found.at, key=lambda index: index.label)
    }
    indices = {
        letter.replace(EXAMPLE, "example"): found.at[index] + origins.get(index.size, 1)
        for index, letter in letters.items()
    }
    left, right = (value if math.isfinite(value) else None for value in (found.left, found.right))
    return Example({name: size.constant for name, size in sizes.items()}, values, indices, left, right)


def _examples_first(value: list, rank: int) -> list:  # type: ignore[type-arg]
    """The example's axis is stored last, and is shown first."""
    if rank < 2:
        return value
    parts = [_examples_first(part, rank - 1) for part in value]
    return [list(row) for row in zip(*parts, strict=True)]
