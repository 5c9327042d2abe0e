"""What holds for any sigmoid, and for a loss on a probability and a target of 0 or 1."""

from __future__ import annotations

from collections.abc import Iterator

import sympy
from sympy import Expr, S, log

from symderive.algebra.functions import Greater, Sigmoid, Where
from symderive.algebra.leaves import Entry
from symderive.algebra.quantities import Quantity
from symderive.algebra.trees import holds
from symderive.calculus.old.chain import partial as slope_of
from symderive.calculus.proof import proves, proves_positive
from symderive.story.page import Page, Shown, Work, call, partial
from symderive.story.records import Section, prose, relation, words
from symderive.syntax.old import formula as build
from symderive.syntax.old.expressions import old_formula
from symderive.syntax.old.formula import Formula


def sections(work: Work) -> Iterator[Section]:
    graph, score = work.structure.graph, work.structure.score
    if not any(holds(expr, Sigmoid) for expr in graph.values()):
        return
    is_scalar = score is not None and not score.shape
    output = next((q for q, expr in graph.items() if score and is_scalar and expr == Sigmoid(Entry(score))), None)
    predicts = work.model.prediction in (None, output) or graph[work.model.prediction] == Entry(
        output or work.model.loss
    )
    yield _sigmoid(work, output if predicts else None)
    match work.model.targets:
        case (target,) if output and target.domain and target.domain.name == "Binary" and not target.shape:
            loss, y = work.loss_in(output, target), Entry(target)
            # 0 log 0 has no value for SymPy to put in a case.
            if loss is not None and not any(loss.xreplace({y: S(n)}).has(S.NaN, S.ComplexInfinity) for n in (0, 1)):
                yield from _loss(work, loss, Entry(output), y)


def _sigmoid(work: Work, output: Quantity | None) -> Section:
    """`output` is the sigmoid of the score, where the model has that."""
    score = work.structure.score if output else None
    z = Entry(score or work.symbol("u", "v", role="input"))
    text = "A classifier could threshold its score, but could not learn that way. The sigmoid is a smooth step."
    page = work.page("The sigmoid", prose(text if output else ""))
    show, sigmoid = page.show, Sigmoid(z)
    argument = show(z).formula
    if output:
        step = Where(Greater(z, 0), 1, 0)
        cases = (build.number(1), relation(argument, ">", build.number(0)), build.number(0), words("otherwise"))
        page.define(prose("A hard threshold."), relation(call("step", argument), "=", Formula("cases", cases)))
        reason = prose("It is flat almost everywhere, so it gives gradient descent no direction.")
        away = relation(argument, "≠", build.number(0))
        page.equate(reason, Shown(call("step′", argument), slope_of(step, z)), show(0), given=away)
    else:
        page.define(prose("For any number:"), relation(show(sigmoid).formula, "=", show(sigmoid.meaning()).formula))
    page.ascend(prose("An exponential is positive, so the sigmoid is a probability."), show(0), show(sigmoid), show(1))
    slope = slope_of(sigmoid.meaning(), z)
    page.equate(
        prose("Differentiate its definition."),
        Shown(call("sigmoid′" if "sigmoid" in work.notation.as_typed else "sigma′", argument), slope),
        show(slope),
    )
    page.then(prose("The slope is a function of the value, and is never 0."), show(slope_of(sigmoid, z)))
    page.box()
    if output and score:
        odds = log(Entry(output) / (1 - Entry(output)))
        page.equate(prose("The log-odds are the score."), show(odds), show(z))
        even = relation(argument, "=", build.number(0))
        if work.structure.linear:
            even = relation(old_formula(work.model, score), "=", build.number(0))
        shape = "the hyperplane " * work.structure.linear
        reason = prose(f"The odds are even at a score of 0, so the boundary between the classes is {shape}{{}}.", even)
        page.equate(reason, show(Sigmoid(0)), show(S.Half))
    return page.section()


def _loss(work: Work, loss: Expr, yhat: Entry, y: Entry) -> Iterator[Section]:
    likelihood = yhat**y * (1 - yhat) ** (1 - y)
    is_cross_entropy = proves(-log(likelihood), loss, work.facts)
    text = prose(
        "Read {} as the probability that {}.",
        build.name(yhat.quantity),
        relation(build.name(y.quantity), "=", build.number(1)),
    )
    page = work.page(
        "Cross-entropy" if is_cross_entropy else "The loss for each class", text if is_cross_entropy else ()
    )
    show, left = page.show, Shown(build.name(work.model.loss), loss)
    if is_cross_entropy:
        probability = call(work.model.unused("P", "Pr"), show(y).formula)
        page.define(
            prose("The Bernoulli likelihood of the label."), relation(probability, "=", show(likelihood).formula)
        )
        surprise = Shown(build.apply("neg", build.apply("log", probability)), -log(likelihood))
        page.equate(prose("The loss is its negative logarithm."), surprise, show(loss), left)
    one, zero = (loss.xreplace({y: value}) for value in (S.One, S.Zero))
    rows = [
        part
        for value, n in ((one, 1), (zero, 0))
        for part in (show(value).formula, relation(show(y).formula, "=", build.number(n)))
    ]
    page.equate(prose("The label is 1 or 0."), left, Shown(Formula("cases", tuple(rows)), y * one + (1 - y) * zero))
    yield page.section()
    yield from _scoring_rule(work, one, zero, yhat)


def _scoring_rule(work: Work, one: Expr, zero: Expr, yhat: Entry) -> Iterator[Section]:
    """The section on a proper scoring rule, if this loss is proved to be one."""
    truth = work.symbol("p", "q", order=-1)
    text = prose(
        "Let the label be 1 with probability {}, strictly between 0 and 1. The expected loss is least when "
        "the prediction is that probability.",
        build.name(truth),
    )
    # Every number between 0 and 1 is the sigmoid of something.
    page: Page = work.page(
        "A proper scoring rule", text, {truth: Sigmoid(Entry(work.symbol("t", "tau", role="input")))}
    )
    show, p = page.show, Entry(truth)
    risk = p * one + (1 - p) * zero
    slope = slope_of(risk, yhat)
    bend = slope_of(slope, yhat)
    if not (proves(slope.xreplace({yhat: p}), S.Zero, page.facts) and proves_positive(bend, page.facts)):
        return
    name = Shown(build.name(work.symbol("R", "risk")), risk)
    page.define(prose("The expected loss."), relation(name.formula, "=", show(risk).formula))
    reason = prose("Its slope is 0 at {}.", relation(show(yhat).formula, "=", show(p).formula))
    page.equate(reason, partial(name, show(yhat), value=slope), show(sympy.factor(slope)))
    second = partial(name, show(yhat), show(yhat), value=bend)
    page.equate(prose("Differentiate again."), second, show(bend))
    page.ascend(prose("The expected loss is strictly convex, so that point is its one minimum."), show(0), second)
    yield page.section()
