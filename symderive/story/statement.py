"""The opening section: the model's shapes, conventions and definitions."""

from __future__ import annotations

from collections.abc import Sequence

from sympy import Expr

from symderive.algebra.functions import Sigmoid
from symderive.algebra.leaves import Entry
from symderive.algebra.operators import Softmax
from symderive.algebra.quantities import Quantity
from symderive.algebra.subscripts import axes
from symderive.algebra.trees import length
from symderive.calculus.kinks import kinks
from symderive.story.page import Page, Shown, Work
from symderive.story.records import Prose, Section, listed, prose, relation
from symderive.syntax.model import Model
from symderive.syntax.old import formula as build
from symderive.syntax.old.expressions import old_formula
from symderive.syntax.old.formula import Formula


def statement(work: Work) -> Section:
    model = work.model
    page = work.page("The model", (*_declarations(model), *_conventions(model)))
    for quantity, definition in model.definitions.items():
        page.about(*axes(quantity.shape))
        _define(page, work, quantity)
        if work.graph[quantity] != definition.expr:
            written = Shown(page.show(Entry(quantity)).formula, definition.expr)
            page.equate(prose("This has a name of its own."), written, page.show(work.graph[quantity]))
    return page.section()


def _define(page: Page, work: Work, quantity: Quantity) -> None:
    definition = work.model.definitions[quantity]
    whole = relation(build.name(quantity), "=", old_formula(work.model, quantity))
    entry = page.show(Entry(quantity)).formula
    spelled = page.show(_spelled(definition.expr)).formula
    used = old_formula(work.model, quantity).operations
    if quantity.shape:
        formula = Formula("beside", (whole, relation(entry, "=", spelled)))
    elif used & {"sum", "mean", "max", "logsumexp"}:
        formula = relation(entry, "=", spelled)
    elif "@" in used or _spelled(definition.expr) != definition.expr:
        formula = relation(build.name(quantity), "=", old_formula(work.model, quantity), "=", spelled)
    else:
        formula = whole
    page.define(prose(_role(work, quantity)), formula)


def _spelled(expr: Expr) -> Expr:
    """A line that is one sigmoid or softmax is written out."""
    return expr.meaning() if isinstance(expr, Sigmoid | Softmax) and length(expr) < 8 else expr


def _role(work: Work, quantity: Quantity) -> str:
    if quantity == work.model.loss:
        has_examples = work.model.inputs or work.model.targets
        return "The loss of one example." if has_examples else "The loss."
    if quantity == work.structure.score:
        return "The score, affine in the last layer's parameters." if work.structure.hidden else "The score."
    return "The prediction." if quantity == work.model.prediction else "On the way to the loss:"


def _declarations(model: Model) -> Prose:
    sentences = [
        _sentence("input", [_membership(quantity) for quantity in model.inputs]),
        _sentence("target", [_membership(quantity) for quantity in model.targets]),
        *(
            prose(f"The entries of {{}} {'are one-hot, so they ' * bool(q.domain.values)}sum to 1. ", build.name(q))
            for q in model.targets
            if q.domain and q.domain.sums_to_one and len(q.shape) == 1
        ),
        _sentence("parameter", [_membership(quantity) for quantity in model.params]),
        _sentence("constant", [relation(build.name(q), "=", _value(q)) for q in model.having("const")]),
    ]
    return tuple(piece for sentence in sentences for piece in sentence)


def _sentence(noun: str, formulas: list[Formula]) -> Prose:
    return prose(f"The {noun}{'s are' if len(formulas) > 1 else ' is'} {{}}. ", listed(formulas)) if formulas else ()


def _value(constant: Quantity) -> Formula:
    digits = build.number(f"{abs(constant.value or 0):.12g}")
    return build.apply("neg", digits) if (constant.value or 0) < 0 else digits


def _membership(quantity: Quantity) -> Formula:
    domain = quantity.domain
    values: Sequence[Formula] = ()
    if domain and domain.values:
        values = [Formula("list", tuple(map(build.number, domain.values)), value="{}")]
    elif domain and domain.nonnegative:
        ends = build.number(0), build.number(1) if domain.sums_to_one else Formula("words", value="∞")
        values = [Formula("list", ends, value="[]" if domain.sums_to_one else "()" if domain.positive else "[)")]
    return relation(build.name(quantity), "∈", Formula("space", tuple(values), value=quantity.shape))


def _conventions(model: Model) -> Prose:
    text = "Vectors are columns, and a gradient has the shape of what it is taken with respect to."
    if any(quantity.shape for quantity in model.definitions):
        text += " Functions and quotients act entry by entry, as does the product ⊙."
    if any(len(quantity.shape) == 2 for quantity in model.definitions):
        text += " A softmax works along rows, and a single row or column is repeated to fit a matrix."
    return (" ".join([text, *kinks(model)]),)
