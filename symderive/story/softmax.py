"""What holds for any softmax, and what it says of the model that uses one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from sympy import exp, log

from symderive.algebra.brackets import Delta
from symderive.algebra.leaves import Entry
from symderive.algebra.operators import Max, Softmax
from symderive.algebra.quantities import Quantity
from symderive.algebra.subscripts import Index
from symderive.algebra.sums import Operator, total
from symderive.algebra.trees import holds, substitute, walk
from symderive.story.formulas import ONE, TWO, ZERO, cases, minus, over, power, relation, times
from symderive.story.page import Page
from symderive.story.records import Section, prose
from symderive.story.work import LAST, Work
from symderive.syntax.tree import Along, Compare, Differentiate, Label, Letter, Name, Negate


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

    @property
    def is_own(self) -> bool:
        return self.output in self.work.forward

    def page(self, title: str) -> Page:
        page = Page(self.work, title, None if self.is_own else self.work.judge.with_lines({self.output: self.softmax}))
        page.about(self.index)
        return page


def find(work: Work) -> Use | None:
    """The softmax that a page is about. In a network it is one line among many, and gets no sections."""
    if work.deep or work.long:
        return None
    for quantity, expr in reversed(list(work.forward.items())):
        logits = expr.body.quantity if isinstance(expr, Softmax) and isinstance(expr.body, Entry) else None
        if logits and logits.shape == quantity.shape and len(quantity.shape) == 1:
            return Use(work, quantity, logits)
    for part in (part for expr in work.forward.values() for part in walk(expr) if isinstance(part, Softmax)):
        shape = (part.bound[0].size,)
        output = work.symbol("p", "s", "r", shape=shape, order=LAST + 1)
        return Use(work, output, work.symbol("u", "v", "a", shape=shape, role="input"))
    return None


def properties(use: Use) -> Iterator[Section]:
    yield _distribution(use)
    yield _shift_invariance(use)
    yield _jacobian(use)


def true_class(page: Page, target: Quantity, *others: Index) -> Index:
    """Make the steps that follow hold for the class at which the target is 1, under a letter of its own."""
    work, true = page.work, Index(target.shape[0], 1)
    work.true_class = work.true_class or work.letter("t", "c", "r")
    page.about(*others, **{work.true_class: true})
    page.when = Compare("==", Letter(work.true_class), Label(Name(target)))
    return true


def _distribution(use: Use) -> Section:
    page = use.page("The softmax")
    show, output, k = page.show, Entry(use.output), use.index
    page.say("The softmax turns the scores of two or more classes into probabilities.")
    if not use.is_own:
        page.say("Let {} be any vector of scores.", Name(use.logits))
        page.define(Name(use.output), Along.usual("softmax", Name(use.logits)), "definition")
        page.define(show(output), show(use.softmax.meaning()), "entry by entry", joins=True)
    page.ascend(ZERO, show(output), ONE, reason="every exponential is positive")
    page.about()
    powers = show(total(exp(Entry(use.logits)), k))
    page.equate(show(total(output, k)), over(powers, powers), "the same sum above and below")
    page.then(ONE, "cancel", joins=True)
    page.result(total(output, k))
    target = use.work.target
    loss = use.work.loss_in(use.output, target) if target and target.one_hot and use.is_own else None
    if target and loss is not None and target.shape == use.output.shape:
        true = true_class(page, target)
        picked = substitute(loss, {target: Delta(k, true)})
        if not holds(picked, Operator):
            page.say(
                "Let {} be the true class, so that {}.",
                _letter(page, true),
                relation(show(Entry(target, (true,))), "=", ONE),
            )
            short = use.work.simplify(picked)
            if short == -log(Entry(use.output, (true,))):
                page.say("The loss, called the cross-entropy, is small when that class gets a high probability.")
            page.equate(Name(use.work.model.loss), show(short), "the other terms are 0")
    return page.section()


def _letter(page: Page, index: Index) -> Letter:
    return Letter(str(page.view.named[index]))


def _shift_invariance(use: Use) -> Section:
    page = use.page("Shift invariance")
    show, k, logits = page.show, use.index, Entry(use.logits)
    c = Entry(use.work.symbol("c", "a", "kappa", role="input", order=-1))
    page.say(
        "Adding one number {} to every score leaves the softmax as it is: it sees only their differences.", show(c)
    )
    shifted = Softmax(logits + c, (k,), (k,))
    left = page.array(shifted, ())
    assert left is not None
    page.equate(left, show(shifted.meaning()), prose("{} is a common factor", show(exp(c))))
    above, below = show(exp(logits)), show(total(exp(logits), k))
    page.then(over(times(show(exp(c)), above), times(show(exp(c)), below)), "take the factor out", joins=True)
    page.then(show(use.softmax), "cancel", joins=True)
    page.say("So code takes the largest score away first. Then no exponent is above 0, and nothing overflows.")
    plain, safe = (page.array(Softmax(z, (k,), (k,)), (k,)) for z in (logits, logits - Max(logits, (k,))))
    assert plain and safe
    page.equate(plain, safe, prose("with {} for {}", Negate(Along.usual("max", Name(use.logits))), show(c)))
    page.result("shift", boxed=True)
    return page.section()


def _jacobian(use: Use) -> Section:
    page = use.page("The Jacobian of the softmax")
    show, k = page.show, use.index
    j = Index(k.size, 1)
    page.about(k, j)
    page.say("Every output depends on every score, through the denominator.")
    own, moved = (show(exp(Entry(use.logits, (index,)))) for index in (j, k))
    yj, yk = (show(Entry(use.output, (index,))) for index in (j, k))
    delta, below = show(Delta(j, k)), show(total(exp(Entry(use.logits)), k))
    quotient = over(minus(times(delta, own, below), times(own, moved)), power(below, TWO))
    page.equate(Differentiate(yj, show(Entry(use.logits, (k,)))), quotient, "quotient rule")
    page.then(minus(times(delta, over(own, below)), times(over(own, below), over(moved, below))), "split the fraction")
    page.then(times(yj, minus(delta, yk)), prose("definition of {}", Name(use.output)))
    page.result((use.output, use.logits))
    letters = _letter(page, j), _letter(page, k)
    rows = (times(yk, minus(ONE, yk)), Compare("==", *letters)), (Negate(times(yj, yk)), Compare("!=", *letters))
    page.then(cases(*rows), "on the diagonal, and off it")
    matrix = page.array(Entry(use.output, (j,)) * (Delta(j, k) - Entry(use.output)), (j, k))
    assert matrix is not None
    page.equate(Differentiate(Name(use.output), Name(use.logits)), matrix, "as a matrix, a row per output")
    page.result(boxed=True)
    return page.section()
