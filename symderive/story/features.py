"""Polynomial features: the same model, on the powers of its input."""

from __future__ import annotations

from dataclasses import replace

from sympy import S

from symderive.algebra.facts import Facts
from symderive.algebra.leaves import Entry, moved
from symderive.algebra.quantities import Derivative
from symderive.algebra.subscripts import axes, fresh_axes
from symderive.algebra.trees import entry_of, mentions, substitute
from symderive.calculus.old.chain import derivative, outside_axes
from symderive.calculus.old.sweep import Sweep
from symderive.errors import ModelError
from symderive.story.backward import final
from symderive.story.page import Page, Shown, Work, partial
from symderive.story.records import Section, prose, relation, words
from symderive.syntax.old import formula as build
from symderive.syntax.old.formula import Formula

LISTED = 4  # the highest degree whose powers are all written


def feature_map(work: Work, degree: int) -> Section:
    if not work.structure.input_layers or degree < 1:
        raise ModelError("a feature map needs a degree of 1 or more, and one input vector that enters through weights")
    (x,) = work.model.inputs
    scalar = replace(x, shape=())
    phi = work.symbol("phi", "psi", shape=x.shape, role="input", order=x.order, derivative=Derivative(None, (scalar,)))
    mapped = {quantity: substitute(expr, {x: Entry(phi)}) for quantity, expr in work.structure.graph.items()}
    sweep = Sweep(mapped, work.model.loss, work.model.params, work.structure.score)
    text = prose(
        "To fit a curve, replace the input by its powers; with several inputs, by all their monomials. The model is "
        "not linear in {}, but the features are fixed numbers, so nothing changes for the weights.",
        build.name(scalar),
    )
    page = Page("Polynomial features", text, Facts(sweep.graph), work.letters)
    powers = [
        page.show(Entry(scalar) ** n).formula for n in (range(1, degree + 1) if degree <= LISTED else (1, 2, degree))
    ]
    powers[2:2] = [words("…")] * (degree > LISTED)
    column = build.apply("T", Formula("list", tuple(powers), x.shape, "()"))
    length = relation(build.size(x.shape[0]), "=", build.number(degree))
    page.define(prose("The feature map, with {} entries.", length), relation(build.name(phi), "=", column))
    for layer in work.structure.input_layers:
        weight, at = layer.weight, outside_axes(layer.weight)
        (user,) = (quantity for quantity, expr in mapped.items() if weight in mentions(expr))
        page.define(
            prose("It takes the input's place."),
            relation(build.name(user), "=", page.array(mapped[user], axes(user.shape)).formula),
        )
        other = fresh_axes(weight.shape, axes(user.shape))
        page.about(*other, *at)
        slope = moved(derivative(mapped[user], weight), at, other)
        if weight not in mentions(slope):
            second = partial(
                page.show(Entry(user)),
                page.show(Entry(weight, other)),
                page.show(Entry(weight, at)),
                value=derivative(slope, weight),
            )
            page.equate(prose("The model stays linear in its weights."), second, page.show(S.Zero))
        same = entry_of(substitute(final(work, weight), {x: Entry(phi)}), Entry(weight, at))
        found = Shown(build.name(weight.adjoint), entry_of(sweep.gradients[weight].expr, Entry(weight, at)))
        reason = prose("So the gradient is the same, with {} for {}.", build.name(phi), build.name(x))
        page.equate(reason, found, page.array(same, at), result=True)
    return page.section()
