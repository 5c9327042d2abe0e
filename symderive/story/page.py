"""Writing checked steps. What is shown and what is checked travel together, so that they cannot drift apart."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from sympy import Expr, sympify

from symderive.algebra.facts import Facts
from symderive.algebra.graph import Graph, downstream, unfolded
from symderive.algebra.leaves import Entry, free
from symderive.algebra.program import Program
from symderive.algebra.quantities import Quantity, Role, Shape
from symderive.algebra.rules import Fact
from symderive.algebra.subscripts import Index, Subscript
from symderive.algebra.sums import total
from symderive.algebra.trees import length, mentions
from symderive.calculus.judge import Judge
from symderive.calculus.old.sweep import Sweep
from symderive.calculus.proof import proves, proves_positive
from symderive.calculus.structure import Structure
from symderive.calculus.verdicts import Numeric
from symderive.errors import DerivationError
from symderive.story.names import Notation, spelled
from symderive.story.records import Check, Prose, Section, Step, relation
from symderive.syntax.model import Model
from symderive.syntax.old import formula as build
from symderive.syntax.old.entrywise import EntryReading, Letters
from symderive.syntax.old.formula import Formula
from symderive.syntax.old.lowering import ARITHMETIC, lower
from symderive.syntax.old.matrix import matrix_form

RESTATED = 40  # the longest loss that a section restates
LAST = 5000  # the place of a symbol that is not the model's own


@dataclass(frozen=True)
class Shown:
    """A formula as it is printed, and its value. Arithmetic on these is printed just as it is written."""

    formula: Formula
    expr: Expr

    def _with(self, op: str, other: Shown) -> Shown:
        return Shown(build.apply(op, self.formula, other.formula), ARITHMETIC[op](self.expr, other.expr))

    def __add__(self, other: Shown) -> Shown:
        return self._with("+", other)

    def __mul__(self, other: Shown) -> Shown:
        bracketed = replace(self, formula=Formula("list", (self.formula,), value="()"))
        return (bracketed if self.formula.op == "neg" else self)._with("*", other)

    def __truediv__(self, other: Shown) -> Shown:
        return self._with("/", other)


class Work:
    """A model with its structure and its gradients: all that a section needs."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.structure = Structure(model)
        self.sweep = Sweep(self.structure.graph, model.loss, model.params, self.structure.score)
        self.graph = self.sweep.graph
        self.facts = self.sweep.simplify.facts
        self.notation = Notation.of([*model.quantities, *model.size_names])
        self.examples = model.unused("N", "M", "B")
        sizes = dict.fromkeys(size for quantity in model.quantities.values() for size in quantity.shape)
        self.letters = Letters([self.examples, *sizes], model.quantities)
        self.differentiated: set[tuple[Quantity, Quantity]] = set()  # (a definition, by what) already on the page
        self.stated: set[Fact] = set()
        self.checks: dict[Quantity, Check] = {}  # how each gradient was confirmed

    def symbol(self, *wishes: str, shape: Shape = (), role: Role = "defined", **details: Any) -> Quantity:
        """A quantity for the telling, under the first of these names that the model leaves free."""
        taken = {spelled(name) for name in (*self.model.quantities, *self.model.size_names)}
        free_ones = self.letters.claim(wish for wish in wishes if spelled(wish) not in taken)
        name = free_ones[0] if free_ones else self.model.unused(f"{wishes[0]}tilde")
        return Quantity(name, role, shape, details.pop("order", LAST), **details)

    def loss_in(self, *quantities: Quantity) -> Expr | None:
        """The loss in these quantities and constants alone, if it has a short form like that."""
        loss = unfolded(Entry(self.model.loss), self.structure.graph, keeping=quantities)
        used = {quantity for quantity in mentions(loss) if quantity.role != "const"} if loss is not None else None
        return loss if used == set(quantities) and length(loss) <= RESTATED else None

    def opened_to(self, expr: Expr, *starts: Quantity) -> Expr | None:
        """`expr` with everything written in that is computed from the starts, unless that is very long."""
        return unfolded(expr, self.graph, keeping=self.graph.keys() - (downstream(self.graph, starts) - set(starts)))

    def page(self, title: str, text: Prose, more: Graph | None = None) -> Page:
        """A new section, in which the model's definitions hold, and `more`."""
        return Page(title, text, Facts({**self.graph, **more}) if more else self.facts, self.letters)


class Page:
    """The steps of one section. A step that fails its check raises `DerivationError`."""

    def __init__(self, title: str, text: Prose, facts: Facts, letters: Letters) -> None:
        self.title, self.text, self.facts = title, text, facts
        self.reading = EntryReading(letters)
        self.steps: list[Step] = []
        self._chain: tuple[Shown, Shown] | None = None  # the first and last sides of the latest equation

    def section(self) -> Section:
        return Section(self.title, self.text, tuple(self.steps))

    def about(self, *subscripts: Subscript, **fixed: Index) -> None:
        """Choose letters afresh: the ones given by name, then one for each of these indices in turn."""
        named = {index: letter for letter, index in fixed.items()}
        self.reading = EntryReading(self.reading.letters, named).with_indices(*subscripts)

    def show(self, expr: Expr | int, *summed: Subscript) -> Shown:
        """An expression in index form. `summed` are indices that a `sum` around it will bind."""
        expr = sympify(expr)
        return Shown(self.reading.with_indices(*summed, *sorted(free(expr))).read(expr), expr)

    def sum(self, term: Shown, *subscripts: Subscript) -> Shown:
        indices = [index for index in subscripts if isinstance(index, Index)]
        below = ",".join(self.reading.subscripts(indices))
        return (
            Shown(Formula("over", (term.formula,), value=("sum", below)), total(term.expr, *indices)) if below else term
        )

    def array(self, expr: Expr, at: tuple[Subscript, ...]) -> Shown:
        """An expression in matrix form. Its value is read back from that form, so a check covers the reading."""
        formula = matrix_form(expr, at, self.facts)
        return Shown(formula, lower(formula, at))

    def define(self, reason: Prose, formula: Formula) -> None:
        self._add(Step(formula, reason, "definition"))

    def equate(self, reason: Prose, *sides: Shown, result: bool = False, given: Formula | None = None) -> None:
        """State that the sides are equal. One that reads the same as the side before is left out."""
        sides = (sides[0], *(side for before, side in pairwise(sides) if side.formula != before.formula))
        formula = relation(sides[0].formula, *(part for side in sides[1:] for part in ("=", side.formula)))
        formula = Formula("beside", (formula, given)) if given else formula
        self._add(Step(formula, reason, self.check(*(side.expr for side in sides)), result=result))
        self._chain = sides[0], sides[-1]

    def then(self, reason: Prose, side: Shown) -> None:
        """Carry the latest equation on to another side, unless it is there already."""
        assert self._chain is not None
        first, last = self._chain
        check = self.check(last.expr, side.expr)
        if side.formula != last.formula:
            self._add(Step(relation(first.formula, "=", side.formula), reason, check, continues=True))
        self._chain = first, side

    def ascend(self, reason: Prose, *sides: Shown, sign: str = "<") -> None:
        """State that each side is less than the next, or with sign "≤" at most the next."""
        if not all(proves_positive(b.expr - a.expr, self.facts, or_zero=sign == "≤") for a, b in pairwise(sides)):
            raise self._failure()
        if len(sides) == 2:  # the subject comes first: H > 0
            sides, sign = sides[::-1], {"<": ">", "≤": "≥"}[sign]
        formula = relation(sides[0].formula, *(part for side in sides[1:] for part in (sign, side.formula)))
        self._add(Step(formula, reason, "proved"))

    def equivalent(self, reason: Prose, left: Shown, right: Shown, vanishing: Expr) -> None:
        """State, as a result, the equation that holds exactly when `vanishing` is 0."""
        check = self.check(left.expr - right.expr, vanishing)
        self._add(Step(relation(left.formula, "=", right.formula), reason, check, result=True))

    def box(self) -> None:
        """Mark the latest step as a result."""
        self.steps[-1] = replace(self.steps[-1], result=True)

    def check(self, *exprs: Expr) -> Check:
        """How it is known that these are all equal."""
        unproved = [(left, right) for left, right in pairwise(exprs) if not proves(left, right, self.facts)]
        judge = Judge(Program(self.facts.graph))
        if not all(isinstance(judge(left, right, strict=False), Numeric) for left, right in unproved):
            raise self._failure()
        return "numeric" if unproved else "proved"

    def _add(self, step: Step) -> None:
        self.steps.append(step)
        self._chain = self._chain if step.continues else None

    def _failure(self) -> DerivationError:
        return DerivationError(
            f"step {len(self.steps) + 1} of '{self.title}' failed its check, so the derivation is not shown"
        )


def partial(of: Shown, *by: Shown, value: Expr) -> Shown:
    return Shown(Formula("partial", (of.formula, *(each.formula for each in by))), value)


def call(function: str, *args: Formula) -> Formula:
    """A function that is named only for the telling: P(y | x), σ′(z)."""
    return Formula("call", (build.name(Quantity(function, "defined")), *args))
