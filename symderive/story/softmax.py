"""What holds for any softmax, and what it says of the model that uses one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from sympy import Expr, exp

from symderive.calculus.chain import derivative, outside_axes
from symderive.calculus.chain import partial as slope_of
from symderive.calculus.facts import Fact
from symderive.calculus.recognise import recognise
from symderive.calculus.sweep import unfolded
from symderive.calculus.writing_out import write_out
from symderive.language import formula as build
from symderive.language.formula import Formula
from symderive.language.functions import Sigmoid
from symderive.language.indices import (
    Delta,
    Entry,
    Index,
    Operator,
    holds,
    leaves,
    rename,
    substitute,
    total,
    walk,
)
from symderive.language.model import Quantity
from symderive.language.operators import Max, Softmax, spell_out
from symderive.story.page import Page, Shown, Work, partial
from symderive.story.records import Prose, Section, prose, relation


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
            work,
            work.symbol("p", "s", shape=shape, order=5001),
            work.symbol("u", "v", shape=shape, role="input"),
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
    loss, target = use.loss(), use.work.model.targets[:1]
    if loss is not None and target[0].domain and target[0].domain.values:
        true = Index(k.size, 1)
        picked = substitute(loss, {target[0]: Delta(k, true)})
        page.about(t=true)
        condition = relation(show(Entry(target[0])).formula, "=", show(Delta(k, true)).formula)
        if not holds(picked, Operator):
            reason = prose("A one-hot target picks the true class {}, since {}.", build.size("t"), condition)
            page.equate(
                reason,
                Shown(build.name(use.work.model.loss), picked),
                show(use.work.sweep.simplify(picked).expr),
            )
    return page.section()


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
        prose("Add one number {} to every score.", build.name(constant)),
        show(shifted),
        show(shifted.meaning()),
    )
    above, below = show(exp(logits)), show(total(exp(logits), k))
    page.then(prose("It comes out as a common factor."), show(exp(c)) * above / (show(exp(c)) * below))
    page.then(prose("The factor cancels."), show(use.softmax))
    largest = Max(logits, (k,))
    reason = prose("In particular, for {}:", relation(build.name(constant), "=", show(-largest).formula))
    page.equate(
        reason,
        page.array(use.softmax, (k,)),
        page.array(Softmax(logits - largest, (k,), (k,)), (k,)),
        result=True,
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
    cases = [(named.xreplace({Delta(j, k): 1}), "="), (named.xreplace({Delta(j, k): 0}), "≠")]
    cases[0] = (rename(cases[0][0], {j: k}), "=")
    letters = [build.size(letter) for letter in page.reading.subscripts((j, k))]
    rows = [part for value, sign in cases for part in (show(value).formula, relation(letters[0], sign, letters[1]))]
    value = Delta(j, k) * cases[0][0] + (1 - Delta(j, k)) * cases[1][0]
    page.then(prose("On the diagonal, and off it:"), Shown(Formula("cases", tuple(rows)), value))
    whole = Shown(Formula("partial", (build.name(use.output), build.name(use.logits))), named)
    page.equate(prose("As a matrix, with a row for each output:"), whole, page.array(named, (j, k)), result=True)
    use.work.differentiated.add((use.output, use.logits))
    return page.section()


def two_classes(use: Use) -> Section:
    work, size = use.work, use.index.size
    text = "With two classes, shift invariance leaves one number that matters, the difference of the two scores."
    page = use.page("Two classes: the sigmoid", prose(text))
    show = page.show

    def pair(expr: Expr, k: int = 1) -> Expr:
        return write_out(rename(expr, {use.index: k}), {size: 2})

    first, second = Entry(use.output, (1,)), Entry(use.output, (2,))
    fractions = {first: pair(use.softmax, 1), second: pair(use.softmax, 2)}
    gap = Entry(use.logits, (1,)) - Entry(use.logits, (2,))
    reason = prose("Divide above and below by {}.", show(exp(Entry(use.logits, (1,)))).formula)
    sigmoid = recognise(fractions[first])
    page.equate(
        reason,
        Shown(show(first).formula, fractions[first]),
        show(fractions[first]),
        show(sigmoid.meaning()),
        show(sigmoid),
        result=True,
    )

    def opened(expr: Expr) -> Shown:
        return Shown(show(expr).formula, expr.xreplace(fractions))

    page.equate(prose("The other class has the rest."), opened(second), opened(1 - first))
    loss = use.loss()
    if loss is None or use.logits not in work.sweep.gradients or _reaches_loss_otherwise(use):
        return page.section()
    target = work.model.targets[0]
    rest = {Entry(target, (2,)): 1 - Entry(target, (1,))}
    binary = pair(loss).xreplace({**rest, second: 1 - first})
    reason = prose("The same holds for the target, so the loss is one for a single probability.")
    page.equate(
        reason,
        Shown(build.name(work.model.loss), pair(loss).xreplace(rest).xreplace(fractions)),
        opened(binary),
    )
    difference = Entry(work.symbol("s", "u", role="input"))
    slope = slope_of(binary, first) * slope_of(Sigmoid(difference), difference).xreplace({Sigmoid(difference): first})
    general = pair(unfolded(Entry(use.logits.adjoint), work.graph, [use.output])).xreplace(rest).xreplace(fractions)
    sides = (
        partial(show(Entry(work.model.loss)), show(gap), value=slope.xreplace(fractions)),
        Shown(show(Entry(use.logits.adjoint, (1,))).formula, general),
    )
    page.equate(
        prose("Through that sigmoid, the gradient is the first entry of the one above."),
        *sides,
        opened(work.sweep.simplify(slope).expr),
    )
    return page.section()


def _reaches_loss_otherwise(use: Use) -> bool:
    return use.work.sweep.gradients[use.logits].users != (use.output,)
