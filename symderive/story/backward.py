"""The reverse sweep, told step by step: local derivatives, the chain rule, what cancels, and the matrix form."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from operator import add

from sympy import Expr, Mul

from symderive.algebra.brackets import Delta
from symderive.algebra.graph import downstream
from symderive.algebra.leaves import Entry
from symderive.algebra.operators import spell_out
from symderive.algebra.quantities import Quantity
from symderive.algebra.rules import Fact
from symderive.algebra.subscripts import axes
from symderive.algebra.sums import Sum
from symderive.algebra.trees import entry_of, holds, length, mentions, substitute, walk
from symderive.calculus.old.chain import derivative, outside_axes
from symderive.calculus.old.sweep import Gradient
from symderive.story.page import Page, Shown, Work, partial
from symderive.story.records import Prose, Section, listed, prose, relation
from symderive.syntax.old import formula as build
from symderive.syntax.old.matrix import matrix_form

BRIEF = 4  # the longest gradient that is written in for the reader's sake
MAX_LOCAL = 45  # the longest local derivative that gets a line
# By whether a local derivative has a delta, and whether an earlier gradient was written in.
REASONS = {
    (False, False): "Insert the derivatives.",
    (False, True): "Cancel and collect.",
    (True, False): "The Kronecker delta keeps one term of the sum.",
    (True, True): "The Kronecker delta keeps one term of the sum; collect the rest.",
}


def final(work: Work, quantity: Quantity) -> Expr:
    """A gradient as it is stated: (ŷ − y) xᵀ reads better than a name, where the formula is that short."""
    sweep = work.sweep
    expr = sweep.formula(quantity.adjoint) if quantity == work.structure.score else work.graph[quantity.adjoint]
    uses = [part.quantity for part in walk(expr) if isinstance(part, Entry) and part.quantity.role == "adjoint"]
    formulas = {adjoint: sweep.formula(adjoint) for adjoint in uses}
    plain = all(used.role != "adjoint" for formula in formulas.values() for used in mentions(formula))
    brief = len(uses) == 1 and plain and length(formulas[uses[0]]) <= BRIEF
    return substitute(expr, formulas) if brief and (formulas[uses[0]].is_Add or isinstance(expr, Entry)) else expr


def gradient_formulas(work: Work) -> dict[str, str]:
    return {
        quantity.adjoint.name: str(matrix_form(final(work, quantity), axes(quantity.shape), work.facts))
        for quantity in work.sweep.gradients
    }


def backward(work: Work) -> Iterator[Section]:
    score, gradients = work.structure.score, list(work.sweep.gradients.values())
    head = downstream(work.structure.graph, [score] if score else [])
    defined = [gradient for gradient in gradients if gradient.quantity.role == "defined"]
    stages = [
        (
            "The error at the score",
            "Work back from the loss, one definition at a time.",
            [gradient for gradient in defined if gradient.quantity in head],
        ),
        (
            "Back through the layers" if score else "Back from the loss",
            "Each gradient follows from those of the definitions that use the quantity.",
            [gradient for gradient in defined if gradient.quantity not in head],
        ),
        (
            "The gradients of the parameters",
            "",
            [gradient for gradient in gradients if gradient.quantity.role == "param"],
        ),
    ]
    for title, text, stage in stages:
        if stage:
            page = work.page(title, prose(text))
            for gradient in stage:
                first = len(page.steps)
                _tell(page, work, gradient)
                numeric = any(step.check == "numeric" for step in page.steps[first:])
                work.checks[gradient.quantity] = "numeric" if numeric else "proved"
            yield page.section()


def _tell(page: Page, work: Work, gradient: Gradient) -> None:
    quantity = gradient.quantity
    at = Entry(quantity, outside_axes(quantity))
    page.about(*at.at)
    left = page.show(Entry(quantity.adjoint, at.at))
    result = page.show(entry_of(final(work, quantity), at))
    if not gradient.users:
        page.equate(prose("The loss does not depend on {}.", build.name(quantity)), left, result)
    elif gradient.users == (work.model.loss,):
        value = derivative(spell_out(work.graph[work.model.loss]), quantity)
        page.equate(prose("Differentiate the loss."), Shown(left.formula, value), result)
    else:
        _chain_rule(page, work, gradient, at, result)
    whole = page.array(result.expr, at.at)
    if quantity.shape:
        page.equate(_form(quantity, whole), Shown(build.name(quantity.adjoint), result.expr), whole)
    elif "@" in whole.formula.operations:
        page.then(prose("As an inner product:"), whole)
    else:
        page.check(result.expr, whole.expr)
    if quantity.role == "param" or quantity == work.structure.score:
        page.box()


def _chain_rule(page: Page, work: Work, gradient: Gradient, at: Entry, result: Shown) -> None:
    quantity, loss = gradient.quantity, work.model.loss
    left = Shown(page.show(Entry(quantity.adjoint, at.at)).formula, entry_of(gradient.chained, at))
    links, inserted, slopes = [], [], []
    for user in gradient.users:
        page.about(*at.at, *axes(user.shape))
        local = partial(page.show(Entry(user)), page.show(at), value=derivative(spell_out(work.graph[user]), quantity))
        simplified = work.sweep.simplify(derivative(work.graph[user], quantity))
        for fact in simplified.facts:
            _establish(page, work, fact)
        slope = page.show(simplified.expr)
        slopes.append(slope)
        if user == loss:
            links.append(slope)
            inserted.append(slope)
            continue
        if (
            not _only_picks(slope.expr)
            and length(slope.expr) <= MAX_LOCAL
            and (user, quantity) not in work.differentiated
        ):
            page.equate(prose("From the definition of {}:", build.name(user)), local, slope)
        outer = Entry(user.adjoint)
        links.append(page.sum(page.show(outer) * local, *outer.at))
        value = work.sweep.formula(user.adjoint) if user.adjoint in gradient.written_in else outer
        inserted.append(page.sum(page.show(value) * slope, *outer.at))
    page.about(*at.at)
    for fact in gradient.simplified.facts:
        _establish(page, work, fact)
    if len(slopes) == 1 and _only_picks(slopes[0].expr):
        reason = prose("Since {}, the gradient passes straight through.", relation(local.formula, "=", slope.formula))
        page.equate(reason, left, page.show(left.expr), result)
        return
    page.equate(prose("By the chain rule:"), left, reduce(add, links))
    picks = any(isinstance(factor, Delta) for slope in slopes for factor in Mul.make_args(slope.expr))
    if gradient.written_in and not picks and length(reduce(add, inserted).expr) <= MAX_LOCAL:
        page.then(prose("Insert the derivatives."), reduce(add, inserted))
    _conclude(page, gradient, at, result, has_delta=any(holds(slope.expr, Delta) for slope in slopes))


def _conclude(page: Page, gradient: Gradient, at: Entry, result: Shown, has_delta: bool) -> None:
    simplified = gradient.simplified
    reason = REASONS[has_delta, bool(gradient.written_in)]
    if simplified.facts and simplified.before_facts is not None:
        if length(simplified.before_facts) <= MAX_LOCAL:
            page.then(prose(reason), page.show(entry_of(simplified.before_facts, at)))
        facts = [
            relation(page.show(fact.left).formula, "=", page.show(fact.right).formula) for fact in simplified.facts
        ]
        page.then(prose("Use {}.", listed(facts)), result)
    else:
        page.then(prose(reason), result)


def _establish(page: Page, work: Work, fact: Fact) -> None:
    """Give a fact a line of its own, unless a declaration or the softmax's section has stated it."""
    defined = [quantity for quantity in mentions(fact.left) if quantity.role == "defined"]
    if isinstance(fact.left, Sum) and defined and fact not in work.stated:
        work.stated.add(fact)
        reason = prose("From the definition of {}:", build.name(max(defined, key=lambda quantity: quantity.order)))
        page.equate(reason, page.show(fact.left), page.show(fact.right))


def _only_picks(slope: Expr) -> bool:
    return all(factor == 1 or isinstance(factor, Delta) for factor in Mul.make_args(slope))


def _form(quantity: Quantity, whole: Shown) -> Prose:
    if len(quantity.shape) == 1:
        return prose("As a vector:")
    shape = relation(build.size(quantity.shape[0]), "×", build.size(quantity.shape[1]))
    kind = "an outer product" if whole.formula.op == "outer" else "a matrix"
    return prose(f"As {kind}, with the shape {{}} of {{}}:", shape, build.name(quantity))
