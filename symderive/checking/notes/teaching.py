"""What to tell the author of a wrong step: the slip, a corrected line, and numbers that show it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from sympy import Expr

from symderive.algebra.partials import Partial
from symderive.algebra.trees import holds, length
from symderive.calculus.chain import worked_out
from symderive.calculus.simplify import Simplifier
from symderive.checking.notes.glossary import Link
from symderive.checking.notes.names import EXAMPLE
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
    entries = "".join(map(speller.letter, equation.entries))

    def short(expr: Expr) -> str | None:
        """An array is given by its general entry."""
        if length(expr) > 4 * _LONGEST_CORRECTION or holds(expr, Partial):
            return None
        best = min(expr, Simplifier(program)(expr), key=length)
        text = speller.doprint(best) if length(best) < _LONGEST_CORRECTION else None
        return rf"\left[{text}\right]_{{{entries}}}" if text and entries else text

    lesson = Lesson("No single slip accounts for it.", "Work this step again.")
    with suppress(ModelError):
        truth, claimed = worked_out(equation.left, program), worked_out(equation.right, program)
        lesson = lesson._replace(correction=short(truth))
        judge = trials.judge(program)
        if equation.guard == 1 and (
            slip := explain(judge, truth, claimed, trial.found, lambda part: f"${speller.doprint(part)}$")
        ):
            return lesson._replace(diagnosis=slip.sentence, hint=slip.hint)
        if (gap := short(claimed - truth)) and len(gap) < 2 * _LONGEST_CORRECTION:
            return lesson._replace(diagnosis=f"The right side exceeds the left by ${gap}$.")
    return lesson


def example_of(trials: Trials, trial: Trial) -> Example | None:
    equation, found = trial.equation, trial.found
    if equation is None or found is None:
        return None
    rounder = trials.judge(equation.program).refutes(*equation.guarded)
    found, scope = rounder if rounder and math.isfinite(rounder.left - rounder.right) else found, equation.scope
    sizes = {
        name: length
        for name, axis in scope.named_sizes.items()
        if (length := scope.extent(name).replaced(found.sizes)).terms == ()
    }
    shown = {
        q: value for q, value in found.values(*equation.guarded).items() if not scope.variables[q.name].is_stand_in
    }
    values = {quantity.name: value for quantity, value in shown.items()}
    origins = {axis.size: scope.origin(axis) for axis in scope.axes}
    entries = iter(("row", "column") if len(equation.entries) == 2 else ("entry",))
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
