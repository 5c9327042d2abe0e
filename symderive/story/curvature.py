"""The second derivative at the score, and convexity where it can be proved."""

from __future__ import annotations

from contextlib import suppress

from sympy import Expr

from symderive.algebra.brackets import Delta
from symderive.algebra.functions import PARTIAL, Log1p
from symderive.algebra.leaves import Entry, free
from symderive.algebra.normal import is_natural
from symderive.algebra.operators import Inverse, LogDet, Softmax, spell_out
from symderive.algebra.quantities import Quantity
from symderive.algebra.subscripts import axes, fresh_axes
from symderive.algebra.sums import total
from symderive.algebra.trees import holds, mentions, walk
from symderive.calculus.old.chain import derivative, outside_axes
from symderive.calculus.proof import proves, proves_positive
from symderive.errors import ModelError
from symderive.story.page import Page, Shown, Work, partial
from symderive.story.records import Section, prose
from symderive.syntax.old import formula as build
from symderive.syntax.old.formula import Formula


def curvature(work: Work) -> Section:
    score = work.structure.required_score("a Hessian at the score")
    (row, column), hessian = (axes(score.shape), outside_axes(score)), work.sweep.second_derivative(score)
    page = work.page("The second derivative", ())
    page.about(*row, *column)
    slope = work.opened_to(Entry(score.adjoint), score)
    if slope is None:
        raise ModelError("the loss is too long after the score for its second derivative to be shown")
    loss, value = page.show(Entry(work.model.loss)), derivative(spell_out(slope), score)
    left = partial(loss, page.show(Entry(score)), page.show(Entry(score, column)), value=value)
    page.equate(prose("Differentiate the error at the score once more."), left, page.show(hessian), result=not row)
    if row:
        whole = Shown(Formula("partial", (loss.formula, build.name(score), build.name(score))), hessian)
        with suppress(ModelError):  # it may have no form with two axes
            page.equate(prose("The Hessian, as a matrix:"), whole, page.array(hessian, row + column), result=True)
    convex = _is_smooth(work, score) and (
        _form_is_positive(page, work, score, hessian) if row else _is_positive(page, left, hessian)
    )
    page.text = prose(_conclusion(work, convex))
    return page.section()


def _is_smooth(work: Work, score: Quantity) -> bool:
    """A kink or a pole can bend the loss the wrong way without showing in its second derivative."""
    loss = work.opened_to(Entry(work.model.loss), score)
    if loss is None or work.structure.kinked:
        return False
    moving = (part for part in walk(loss) if score in mentions(part))
    partial_functions = [p for p in moving if isinstance(p, PARTIAL) or (p.is_Pow and not is_natural(p.exp))]
    arguments = (p.base if p.is_Pow else p.args[-1] + int(isinstance(p, Log1p)) for p in partial_functions)
    return not holds(loss, Inverse, LogDet) and all(proves_positive(u, work.facts) for u in arguments)


def _is_positive(page: Page, left: Shown, hessian: Expr) -> bool:
    sign = next((s for s in "<≤" if proves_positive(hessian, page.facts, or_zero=s == "≤")), None)
    if sign and not hessian.is_Number:
        page.ascend(prose("No factor is negative."), page.show(0), Shown(left.formula, hessian), sign=sign)
    return sign is not None


def _form_is_positive(page: Page, work: Work, score: Quantity, hessian: Expr) -> bool:
    """Show that vᵀHv ≥ 0 for every v: as a sum of squares, or as a variance under a softmax."""
    (j,), (k,) = axes(score.shape), outside_axes(score)
    direction = work.symbol("v", "u", shape=score.shape, role="input")
    v = Entry(direction)
    form = total(v * hessian * Entry(direction, (k,)), j, k)
    squares = [("It is a weighted sum of squares.", work.sweep.simplify(form).expr)]
    for quantity, expr in work.structure.graph.items():
        if isinstance(expr, Softmax) and quantity.shape == score.shape:
            p, other = Entry(quantity), fresh_axes(score.shape, [j])
            scale = work.sweep.simplify(hessian / (p * (Delta(j, k) - Entry(quantity, (k,))))).expr
            mean = total(Entry(quantity, other) * Entry(direction, other), *other)
            if not free(scale):
                squares.append(("It is a variance under the softmax.", scale * total(p * (v - mean) ** 2, j)))
    for remark, square in squares:
        if proves_positive(square, page.facts, or_zero=True) and proves(form, square, page.facts):
            page.about()
            matrix = Formula("name", shape=score.shape * 2, value=work.symbol("H", "A", shape=score.shape * 2))
            left = Shown(build.apply("@", build.apply("@", build.name(direction), matrix), build.name(direction)), form)
            page.equate(
                prose(f"Call it {{}}, and take any direction {{}}. {remark}", matrix, build.name(direction)),
                left,
                page.show(square),
            )
            page.ascend(
                prose("So the Hessian is positive semidefinite."), page.show(0), Shown(left.formula, square), sign="≤"
            )
            return True
    return False


def _conclusion(work: Work, convex: bool) -> str:
    if not convex:
        return (
            "This is the curvature between kinks."
            if work.structure.kinked
            else "Its sign is not settled here, so no convexity is claimed."
        )
    if work.structure.linear:
        return (
            "The loss is convex in the score, as the steps below show. The score is affine in the parameters, so the "
            "loss is convex in them too, and every local minimum is a global one."
        )
    return "The loss is convex in the score, as the steps below show. It need not be convex in all the parameters."
