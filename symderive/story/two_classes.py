"""The softmax of two classes is the sigmoid of their difference: in the prediction, the loss and the gradient."""

from __future__ import annotations

from sympy import Expr, exp

from symderive.algebra.functions import Sigmoid
from symderive.algebra.graph import unfolded
from symderive.algebra.leaves import Entry, rename
from symderive.algebra.sums import Operator
from symderive.algebra.trees import holds
from symderive.algebra.writing_out import write_out
from symderive.calculus.old.chain import partial as slope_of
from symderive.calculus.recognise import recognise
from symderive.story.page import Page, Shown, partial
from symderive.story.records import Section, prose
from symderive.story.softmax import Use
from symderive.syntax.old import formula as build


class _Pair:
    """Writes expressions out for two classes."""

    def __init__(self, use: Use, page: Page) -> None:
        self.use, self.page = use, page
        self.first, self.second = Entry(use.output, (0,)), Entry(use.output, (1,))
        self.fractions = {self.first: self.written(use.softmax), self.second: self.written(use.softmax, 1)}

    def written(self, expr: Expr, entry: int = 0) -> Expr:
        return write_out(rename(expr, {self.use.index: entry}), {self.use.index.size: 2})

    def show(self, expr: Expr, value: Expr | None = None) -> Shown:
        """`expr`, which stands for `value` if that is given. It is checked with the outputs as fractions."""
        return Shown(self.page.show(expr).formula, (expr if value is None else value).xreplace(self.fractions))


def two_classes(use: Use) -> Section:
    text = "With two classes, shift invariance leaves one number that matters, the difference of the two scores."
    page = use.page("Two classes: the sigmoid", prose(text))
    pair = _Pair(use, page)
    fraction = pair.fractions[pair.first]
    sigmoid = recognise(fraction)
    reason = prose("Divide above and below by {}.", page.show(exp(Entry(use.logits, (0,)))).formula)
    page.equate(reason, *map(pair.show, (pair.first, fraction, sigmoid.meaning(), sigmoid)), result=True)
    page.equate(prose("The other class has the rest."), pair.show(pair.second), pair.show(1 - pair.first))
    loss, gradient = use.loss(), use.work.sweep.gradients.get(use.logits)
    can_be_two = use.index.size == "2" or not use.index.size.isdigit()
    if loss is not None and gradient and gradient.users == (use.output,) and can_be_two:
        error = unfolded(Entry(use.logits.adjoint), use.work.graph, [use.output])
        if error is not None and not holds(pair.written(loss), Operator):
            _loss_and_gradient(pair, pair.written(loss), pair.written(error))
    return page.section()


def _loss_and_gradient(pair: _Pair, loss: Expr, error: Expr) -> None:
    page, work, logits = pair.page, pair.use.work, pair.use.logits
    (target,), name = work.model.targets, Entry(work.model.loss)
    rest = {Entry(target, (1,)): 1 - Entry(target, (0,))}
    binary = loss.xreplace({**rest, pair.second: 1 - pair.first})
    reason = prose("The same holds for the target, so the loss is one for a single probability.")
    page.equate(reason, pair.show(name, loss.xreplace(rest)), pair.show(binary))
    gap = Entry(work.symbol("s", "u", role="input"))
    slope = slope_of(binary, pair.first) * slope_of(Sigmoid(gap), gap).xreplace({Sigmoid(gap): pair.first})
    difference = page.show(Entry(logits, (0,)) - Entry(logits, (1,)))
    page.equate(
        prose("Through that sigmoid, the gradient is the first entry of {}.", build.name(logits.adjoint)),
        partial(page.show(name), difference, value=slope.xreplace(pair.fractions)),
        pair.show(Entry(logits.adjoint, (0,)), error.xreplace(rest)),
        pair.show(work.sweep.simplify(slope).expr),
    )
