"""What holds for any softmax, and what it says of the model that uses one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from sympy import Expr, exp

from symderive.algebra.brackets import Delta
from symderive.algebra.leaves import Entry, leaves, rename
from symderive.algebra.operators import Max, Softmax, spell_out
from symderive.algebra.quantities import Quantity
from symderive.algebra.rules import Fact
from symderive.algebra.subscripts import Index
from symderive.algebra.sums import Operator, total
from symderive.algebra.trees import holds, substitute, walk
from symderive.calculus.old.chain import derivative, outside_axes
from symderive.story.page import Page, Shown, Work, partial
from symderive.story.records import Prose, Section, prose, relation
from symderive.syntax.old import formula as build
from symderive.syntax.old.formula import Formula


@dataclass(frozen=True)
class Use:
    """`output = softmax(logits)`: in the model's own names if it has such a line, else in new ones."""

    work: Work
    output: Quantity
    logits: Quantity

    @property
    def index(self) -> Index:
        return Index(self.output.shape[0], 0)

    @property
    def softmax(self) -> Softmax:
        return Softmax(Entry(self.logits), (self.index,), (self.index,))

    def page(self, title: str, text: Prose) -> Page:
        page = self.work.page(title, text, None if self.output in self.work.graph else {self.output: self.softmax})
        page.about(self.index)
        return page

    def loss(self) -> Expr | None:
        """The loss in the output and a distribution over the same classes alone, if it has that form."""
        match self.work.model.targets:
            case (target,) if target.domain and target.domain.sums_to_one and target.shape == self.output.shape:
                return self.work.loss_in(self.output, target)
        return None


def find(work: Work) -> Use | None:
    graph = work.structure.graph
    for quantity, expr in reversed(graph.items()):
        logits = expr.body.quantity if isinstance(expr, Softmax) and isinstance(expr.body, Entry) else None
        if logits and logits.shape == quantity.shape and len(quantity.shape) == 1:
            return Use(work, quantity, logits)
    for part in (part for expr in reversed(graph.values()) for part in walk(expr) if isinstance(part, Softmax)):
        shape = (part.bound[0].size,)
        return Use(
            work, work.symbol("p", "s", shape=shape, order=5001), work.symbol("u", "v", shape=shape, role="input")
        )
    return None


def properties(use: Use) -> Iterator[Section]:
    yield _distribution(use)
    yield _shift_invariance(use)
    yield _jacobian(use)


def _distribution(use: Use) -> Section:
    page = use.page("The softmax", prose("The softmax turns any scores for two or more classes into probabilities."))
    show, output, k = page.show, Entry(use.output), use.index
    if use.output not in use.work.graph:
        reason = prose("Write {} for the vector that it is applied to.", build.name(use.logits))
        page.define(
            reason,
            relation(show(output).formula, "=", show(use.softmax).formula, "=", show(use.softmax.meaning()).formula),
        )
    page.equate(prose("Take the class's own term out of the sum."), show(output), show(use.softmax.against_others()))
    page.ascend(prose("Every exponential is positive, so:"), show(0), show(output), show(1))
    page.about()
    summed = total(output, k)
    powers = show(total(exp(Entry(use.logits)), k))
    page.equate(prose("The numerators add up to the denominator."), show(summed), powers / powers, show(1))
    use.work.stated.add(Fact(summed, show(1).expr))
    _true_class(page, use)
    return page.section()


def _true_class(page: Page, use: Use) -> None:
    """The loss for a one-hot target, where no sum is left of it."""
    loss, k = use.loss(), use.index
    target = next((q for q in use.work.model.targets if q.domain and q.domain.values), None)
    true = Index(k.size, 1)
    picked = None if loss is None or target is None else substitute(loss, {target: Delta(k, true)})
    if target and picked is not None and not holds(picked, Operator):
        page.about(t=true)
        condition = relation(page.show(Entry(target)).formula, "=", page.show(Delta(k, true)).formula)
        reason = prose("A one-hot target picks the true class {}, since {}.", build.size("t"), condition)
        short = page.show(use.work.sweep.simplify(picked).expr)
        page.equate(reason, Shown(build.name(use.work.model.loss), picked), short)


def _shift_invariance(use: Use) -> Section:
    constant = use.work.symbol("c", "a", role="input", order=-1)
    text = (
        "Only the differences between scores matter. That makes it safe to subtract the largest score first: then no "
        "exponent is above 0, so nothing overflows, and the denominator is at least 1. The generated code does so."
    )
    page = use.page("Shift invariance", prose(text))
    show, k, logits, c = page.show, use.index, Entry(use.logits), Entry(constant)
    shifted = Softmax(logits + c, (k,), (k,))
    page.equate(
        prose("Add one number {} to every score.", build.name(constant)), show(shifted), show(shifted.meaning())
    )
    above, below = show(exp(logits)), show(total(exp(logits), k))
    page.then(prose("It comes out as a common factor."), show(exp(c)) * above / (show(exp(c)) * below))
    page.then(prose("The factor cancels."), show(use.softmax))
    largest = Max(logits, (k,))
    reason = prose("In particular, for {}:", relation(build.name(constant), "=", show(-largest).formula))
    page.equate(
        reason, page.array(use.softmax, (k,)), page.array(Softmax(logits - largest, (k,), (k,)), (k,)), result=True
    )
    return page.section()


def _jacobian(use: Use) -> Section:
    text = prose(
        "Every output depends on every score, through the denominator. The Kronecker delta is 1 where its two "
        "indices are equal, and 0 elsewhere."
    )
    page = use.page("The Jacobian of the softmax", text)
    show, j, (k,) = page.show, use.index, outside_axes(use.logits)
    page.about(k, j)
    quotient = derivative(spell_out(use.softmax), use.logits)
    left = partial(show(Entry(use.output)), show(Entry(use.logits, (k,))), value=quotient)
    named = derivative(use.softmax, use.logits)
    named = named.xreplace({leaf: Entry(use.output, leaf.at) for leaf in leaves(named) if isinstance(leaf, Softmax)})
    page.equate(prose("By the quotient rule:"), left, show(quotient))
    page.then(prose("Each fraction is an output again."), show(named))
    cases = [(rename(named, {j: k}), "="), (named.xreplace({Delta(j, k): 0}), "≠")]
    letters = [build.size(letter) for letter in page.reading.subscripts((j, k))]
    rows = [part for value, sign in cases for part in (show(value).formula, relation(letters[0], sign, letters[1]))]
    value = Delta(j, k) * cases[0][0] + (1 - Delta(j, k)) * cases[1][0]
    page.then(prose("On the diagonal, and off it:"), Shown(Formula("cases", tuple(rows)), value))
    whole = Shown(Formula("partial", (build.name(use.output), build.name(use.logits))), named)
    page.equate(prose("As a matrix, with a row for each output:"), whole, page.array(named, (j, k)), result=True)
    use.work.differentiated.add((use.output, use.logits))
    return page.section()
