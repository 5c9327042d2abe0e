"""A claim's right formula and its counterexample, in the model's own words."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from sympy import Expr

from symderive.algebra.leaves import Entry, free
from symderive.algebra.program import Program
from symderive.algebra.quantities import Quantity
from symderive.algebra.subscripts import axes
from symderive.algebra.trees import length, mentions, substitute
from symderive.calculus import judge
from symderive.calculus.polish import polished
from symderive.calculus.simplify import Simplifier
from symderive.checking.findings import Counterexample
from symderive.syntax.entrywise import IndexView
from symderive.syntax.letters import Letters
from symderive.syntax.model import Model
from symderive.syntax.views import best_line, matrix_form

_BRIEF = 5  # the length of a gradient that reads better written in than named, such as yhat - y
_MOST_FORMULAS = 6  # the right one, and those of the gradients that it names


class Writer:
    """Spells expressions about one model."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @cached_property
    def letters(self) -> Letters:
        return Letters(self.model)

    def __call__(self, expr: Expr) -> str:
        """On whole arrays if it can be, with only the axes that it varies along."""
        at = tuple(sorted(free(expr), key=lambda index: index.label))
        return str(matrix_form(expr, at, self.letters) or IndexView(self.letters).with_indices(*at).read(expr))

    def formulas(self, wanted: Quantity, derived: Program) -> dict[str, str]:
        """A derivative's line, and those of the derivatives that it names. Each is a claim, as KEY = VALUE."""
        lines, pending, simplify = dict[str, str](), [wanted], Simplifier(derived)
        for quantity in pending:
            if quantity in derived and len(lines) < _MOST_FORMULAS:
                expr = stated(quantity, derived)
                expr = steps[-1].after if (steps := polished(expr, simplify)) else expr
                line = best_line(quantity, expr, self.letters, simplify.facts, by_step=quantity in derived.recurrent)
                lines[str(line.left)] = str(line.right)
                pending += sorted({q for q in mentions(expr) if q.derivative} - set(pending), key=lambda q: q.key)
        return lines


def stated(quantity: Quantity, derived: Program) -> Expr:
    """A derivative's line, with the one gradient in it written in if that is brief."""
    expr = derived.get(quantity, Entry(quantity))
    named = [q for q in mentions(expr) if q.derivative and q in derived and q not in derived.recurrent]
    if len(named) != 1 or any(q.derivative for q in mentions(derived[named[0]])):
        return expr
    brief = length(derived[named[0]]) <= _BRIEF and derived[named[0]].is_Add
    return substitute(expr, {named[0]: derived[named[0]]}) if brief or isinstance(expr, Entry) else expr


def example(
    found: judge.Counterexample, model: Model, quantity: Quantity, claimed: Expr, shown: Iterable[Quantity]
) -> Counterexample:
    """With the model's data, and the values of the `shown` quantities. Tokens are given as their labels."""
    point = found.point.in_digits(found.point.digits_needed)

    def values(each: Quantity) -> Any:
        nested = point.floats(Entry(each), each.shape)
        return _labels(nested) if each.is_token else nested

    data = [q for q in model.quantities.values() if q not in model.definitions]
    given = {q.name: values(q) for q in (*data, *mentions(model.program.seed))}
    ordered = sorted(set(shown), key=lambda q: (bool(q.derivative), -q.order if q.derivative else q.order, q.name))
    computed = {q.name: values(q) for q in ordered if q.name not in given and q != quantity}
    index = tuple(found.at.get(axis, 0) for axis in axes(quantity.shape))  # type: ignore[arg-type]
    sizes = {name: point.size(name) for name in (*model.size_names, *model.derived_sizes)}
    return Counterexample(sizes, given, computed, point.floats(claimed, quantity.shape), values(quantity), index)


def _labels(one_hot: list[Any]) -> Any:
    return [*map(_labels, one_hot)] if isinstance(one_hot[0], list) else one_hot.index(1)
