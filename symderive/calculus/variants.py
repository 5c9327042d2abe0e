"""Graphs that have a model's lines under another loss, so that their derivatives are derived like any other."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import inf

from sympy import Add, Expr, Mul, Rational, S, log

from symderive.algebra.brackets import AtLeast
from symderive.algebra.functions import PARTIAL, Equal, Log1p, Where
from symderive.algebra.graph import Graph, downstream, upstream
from symderive.algebra.leaves import Entry, free
from symderive.algebra.operators import LogDet
from symderive.algebra.quantities import Quantity
from symderive.algebra.signs import Signs
from symderive.algebra.subscripts import Affine, axes, indices_in
from symderive.algebra.sums import Operator, total
from symderive.algebra.trees import constant_value, mentions, walk
from symderive.calculus.convexity import AFFINE, Bends, defining
from symderive.syntax.model import Model


def barrier(model: Model, graph: Graph) -> Graph | None:
    """−Σ log m over the margins m that must not turn negative, if there are any. It has no value outside.

    The margins are those that the parameters are asserted to keep, and the arguments of the logarithms and roots
    in the loss as it is written, which its stable form may hide.
    """
    signs, moving = Signs(graph, fixed=True), downstream(graph, model.params)
    lines: dict[Quantity, Quantity] = {}  # the barrier of each definition, entry by entry
    result: dict[Quantity, Expr] = {}

    def walls(expr: Expr) -> Expr:
        if isinstance(expr, Entry):
            return Entry(lines[expr.quantity], expr.at) if expr.quantity in lines else S.Zero
        if isinstance(expr, Operator):
            body, bound = expr.opened()
            return total(walls(body), *bound)
        if isinstance(expr, Where):
            return walls(expr.args[0]) + Where(expr.args[0], *map(walls, expr.args[1:]))
        margin = _argument(expr)
        factors = () if margin is None else Mul.make_args(defining(margin, graph))
        risky = any(not moving.isdisjoint(mentions(factor)) and not signs.nonnegative(factor) for factor in factors)
        return Add(_wall(margin, closed=True) if risky else S.Zero, *{walls(part) for part in expr.args})

    for quantity, expr in graph.items():
        if quantity == model.loss:
            result[quantity] = walls(expr) + Add(*(wall for param in model.params for wall in _asserted(param)))
            continue
        result[quantity] = expr
        if (inner := walls(expr)) != 0:
            lines[quantity] = replace(quantity, name=model.unused(f"barrier_{quantity.name}"))
            result[lines[quantity]] = inner
    return result if result[model.loss] != 0 else None


def _argument(expr: Expr) -> Expr | None:
    """What must not be negative for this function to have a value."""
    if isinstance(expr, PARTIAL):
        return expr.args[-1] + (1 if isinstance(expr, Log1p) else 0)
    if expr.is_Pow and ((power := constant_value(expr.exp)) is None or not float(power).is_integer()):
        return expr.base
    return None


def _wall(margin: Expr, closed: bool) -> Expr:
    """A margin of exactly 0, as a dose of 0 gives for any parameters, may stay there."""
    return Where(Equal(margin, 0), 0, -log(margin)) if closed else -log(margin)


def _asserted(param: Quantity) -> Iterator[Expr]:
    if (domain := param.domain) is None:
        return
    entry, at = Entry(param), axes(param.shape)
    if domain.low > -inf:
        yield total(_wall(entry - Rational(repr(float(domain.low))), not domain.open_low), *at)
    if domain.high < inf:
        yield total(_wall(Rational(repr(float(domain.high))) - entry, not domain.open_high), *at)
    if domain.increasing:
        before = Entry(param, (*at[:-1], (Affine.of(at[-1]) - 1).subscript))
        yield total(Where(AtLeast(at[-1], 1), -log(entry - before), 0), *at)
    if domain.positive_definite:
        yield total(-LogDet(entry, indices_in(at[-2:])), *at[:-2])


def residual(model: Model, graph: Graph) -> Graph | None:
    """The difference between a measured target and the model's value for it, where the model shows one.

    That is a sum in the loss, such as `yhat - y` or `log(t) - z`, or else the prediction less the target.
    """
    measured = [t for t in model.targets if not t.shape and not (t.domain and t.domain.values)]
    observed, moving = downstream(graph, measured), downstream(graph, model.params)
    live, yhat = upstream(graph, model.loss), model.prediction
    sums = [part for q, expr in graph.items() if q in live for part in walk(expr) if part.is_Add and not free(part)]
    if yhat and not yhat.shape and len(measured) == 1:
        sums = [*sorted(sums, key=lambda part: yhat not in mentions(part)), Entry(yhat) - Entry(measured[0])]
    for part in sums:
        seen, fitted = ({t for t in part.args if not side.isdisjoint(mentions(t))} for side in (observed, moving))
        signs = {term.could_extract_minus_sign() for term in seen | fitted}
        if seen and fitted and seen.isdisjoint(fitted) and len(signs) == 2:
            return {**{q: expr for q, expr in graph.items() if q != model.loss}, model.loss: part}
    return None


def linear_params(model: Model, graph: Graph) -> list[Quantity]:
    """Parameters in which the loss is affine, all at once, when the others are held."""
    chosen: list[Quantity] = []
    for param in model.params:
        if param in upstream(graph, model.loss) and Bends(graph, [*chosen, param]).known[model.loss] == AFFINE:
            chosen.append(param)
    return chosen
