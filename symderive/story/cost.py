"""From one example to many: the mean cost, its gradient with the design matrix, and how it is minimised."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from sympy import Add, Expr, S

from symderive.algebra.brackets import Delta
from symderive.algebra.graph import downstream
from symderive.algebra.leaves import Entry, Size, moved, rename
from symderive.algebra.normal import expand
from symderive.algebra.quantities import Derivative, Quantity
from symderive.algebra.subscripts import Index, axes
from symderive.algebra.sums import total
from symderive.algebra.trees import mentions, substitute
from symderive.calculus.old.batch import batched, of_example
from symderive.calculus.old.chain import derivative, outside_axes
from symderive.calculus.proof import proves_positive
from symderive.story.backward import final
from symderive.story.page import Page, Shown, Work, call, partial
from symderive.story.records import Section, prose, relation
from symderive.syntax.old import formula as build
from symderive.syntax.old.formula import Formula


class Batch:
    """The model for many examples, each a row: the input vectors x become the rows of X."""

    def __init__(self, work: Work) -> None:
        self.work = work
        data = (*work.model.inputs, *work.model.targets)
        gradients = [quantity for quantity in work.graph if quantity.wrt and quantity.wrt.role == "defined"]
        self.varying = downstream(work.graph, [*data, *gradients])
        self.graph = batched(work.graph, self.varying, self.stacked)
        self.example = Index(work.examples, 0)
        self.cost = work.symbol("J", "C")
        self.rate = work.symbol("eta", "alpha", role="const", value=1.0)

    def stacked(self, quantity: Quantity) -> Quantity:
        name = quantity.name
        if quantity.shape and quantity.role != "adjoint":
            name = self.work.model.unused(name[0].upper() + name[1:], f"{name}_all")
        of = Derivative(None, (self.stacked(quantity.wrt),)) if quantity.wrt else None
        return replace(quantity, name=name, shape=(self.work.examples, *quantity.shape), derivative=of)

    def mean(self, expr: Expr, quantity: Quantity) -> Expr:
        """The mean over examples of a formula for `quantity`, at that quantity's `outside_axes`."""
        _, *own = axes(self.stacked(quantity).shape)
        each = of_example(expr, quantity, self.varying, self.stacked)
        return total(moved(each, own, outside_axes(quantity)), self.example) / Size(self.work.examples)


def sections(work: Work) -> Iterator[Section]:
    if not (work.model.inputs and work.model.targets):
        return
    batch = Batch(work)
    gradients: dict[Quantity, Shown] = {}
    yield _mean_cost(batch, gradients)
    yield _descent(batch, gradients)
    if work.structure.least_squares:
        yield _normal_equations(batch, gradients)


def _mean_cost(batch: Batch, gradients: dict[Quantity, Shown]) -> Section:
    work, model = batch.work, batch.work.model
    size, theta = build.size(work.examples), build.name(work.symbol("theta", "Theta"))
    text = prose("Training minimises the mean loss of {} examples. Its gradient is the mean of their gradients.", size)
    page = work.page("Many examples", text, batch.graph)
    loss = model.loss
    mean = page.show(batch.mean(work.graph[loss], loss) if work.structure.linear else batch.mean(Entry(loss), loss))
    cost = call(batch.cost.name, theta)
    page.define(prose("The cost, where an example's index comes first."), relation(cost, "=", mean.formula))
    params = Formula("list", tuple(map(build.name, model.params)), value="{}")
    problem = Formula("over", (cost,), value=("min", theta))
    page.define(
        prose("It is minimised over all the parameters."), Formula("beside", (problem, relation(theta, "=", params)))
    )
    if not work.structure.linear:
        return page.section()
    score = work.structure.required_score("the design matrix")
    scores = of_example(work.opened_to(work.graph[score], *model.params), score, batch.varying, batch.stacked)
    errors = Entry(batch.stacked(score.adjoint))
    x = batch.stacked(model.inputs[0])
    shape = relation(size, "×", build.size(x.shape[1]))
    page.text += prose(
        " Stack the examples as rows: the inputs make the design matrix {}, of shape {}.", build.name(x), shape
    )
    for param in model.params:
        at = outside_axes(param)
        page.about(*at)
        value = total(errors * derivative(scores, param), *errors.at) / Size(work.examples)
        result = batch.mean(final(work, param), param)
        left = partial(Shown(build.name(batch.cost), S.Zero), page.show(Entry(param, at)), value=value)
        page.equate(prose("The mean gradient for {}:", build.name(param)), left, page.show(result))
        gradients[param] = page.array(result, at) if at else page.show(result)
        if at:
            named = Shown(Formula("partial", (build.name(batch.cost), build.name(param))), result)
            page.equate(prose("For all entries at once:"), named, gradients[param])
        page.box()
    return page.section()


def _descent(batch: Batch, gradients: dict[Quantity, Shown]) -> Section:
    work, rate = batch.work, build.name(batch.rate)
    page = work.page(
        "Gradient descent",
        prose("Step against the gradient, at a learning rate {}.", relation(rate, ">", build.number(0))),
    )
    updates = []
    for param in work.model.params if gradients else [work.symbol("theta", "Theta")]:
        slope = Formula("partial", (build.name(batch.cost), build.name(param)), param.shape)
        updates.append(
            relation(build.name(param), "←", build.apply("-", build.name(param), build.apply("*", rate, slope)))
        )
    page.define(prose("Repeat until the cost stops falling."), Formula("beside", tuple(updates)))
    if work.structure.linear:
        _true_class_rises(page, batch)
    return page.section()


def _true_class_rises(page: Page, batch: Batch) -> None:
    """If it can be proved: a step on one example raises the score of its class."""
    work, score, (target, *_) = batch.work, batch.work.structure.required_score(""), batch.work.model.targets
    if not (target.one_hot and target.shape == score.shape):
        return
    (k,) = axes(score.shape)
    assert isinstance(k, Index)
    true = Index(k.size, 1)
    stepped = {param: Entry(param) - Entry(batch.rate) * final(work, param) for param in work.model.params}
    score_of = work.opened_to(work.graph[score], *work.model.params)
    change = substitute(rename(substitute(score_of, stepped) - score_of, {k: true}), {target: Delta(k, true)})
    short = work.sweep.simplify(change).expr
    if proves_positive(short, page.facts, or_zero=True):
        page.about(t=true)
        left = Shown(build.apply("*", build.size("Delta"), page.show(Entry(score, (true,))).formula), change)
        reason = prose("A step on a single example changes the score of its true class {} by:", build.size("t"))
        page.equate(reason, left, page.show(short))
        sign = "<" if proves_positive(short, page.facts) else "≤"
        page.ascend(prose("So the update raises that score."), page.show(0), Shown(left.formula, short), sign=sign)


def _normal_equations(batch: Batch, gradients: dict[Quantity, Shown]) -> Section:
    work = batch.work
    (layer,) = work.structure.input_layers
    x, weight, at = batch.stacked(work.model.inputs[0]), layer.weight, outside_axes(layer.weight)
    features, examples = build.size(x.shape[1]), build.size(work.examples)
    square, cube = (build.apply("**", features, build.number(n)) for n in (2, 3))
    gram = build.apply("@", build.apply("T", build.name(x)), build.name(x))
    text = prose("This cost is quadratic, so its minimum solves a linear system. ")
    if layer.bias:
        text += prose("Give {} a column of ones, and let {} hold the bias as well. ", build.name(x), build.name(weight))
    text += prose(
        "Forming {} takes {} operations and solving the system takes {}: the cost is cubic in the number of "
        "features, which is why gradient descent is used when there are many.",
        gram,
        call("O", build.apply("*", examples, square)),
        call("O", cube),
    )
    graph = {q: substitute(expr, {layer.bias: S.Zero}) if layer.bias else expr for q, expr in batch.graph.items()}
    page = work.page("The normal equations", text, graph)
    slope = gradients[weight].expr
    for quantity in reversed(graph):
        slope = substitute(slope, {quantity: graph[quantity]})
    slope = expand(slope)
    left = Shown(Formula("partial", (build.name(batch.cost), build.name(weight))), gradients[weight].expr)
    page.equate(prose("Insert the score."), left, page.array(slope, at))
    moving = Add(*(term for term in Add.make_args(slope) if weight in mentions(term)))
    scale = moving / next(factor for factor in moving.args if weight in mentions(factor))
    sides = page.array(moving / scale, at), page.array(expand((moving - slope) / scale), at)
    page.equivalent(prose("At the minimum the gradient is 0, which is to say:"), *sides, vanishing=left.expr / scale)
    return page.section()
