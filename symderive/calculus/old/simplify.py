"""Choosing the shortest of a few equal ways to write an expression."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sympy import Expr, S, exp

from symderive.algebra.factoring import collect, collect_throughout
from symderive.algebra.facts import Facts
from symderive.algebra.functions import Sigmoid
from symderive.algebra.names import Names
from symderive.algebra.normal import breadth, expand, is_simple, tidy
from symderive.algebra.quantities import Quantity
from symderive.algebra.rules import Fact
from symderive.algebra.trees import constant_value, holds, length, rewrite, walk

MAX_TERMS = 64
MAX_LENGTH = 600


class Simplified(NamedTuple):
    expr: Expr
    facts: tuple[Fact, ...] = ()  # that were used on the way
    before_facts: Expr | None = None


class Simplifier:
    """Simplifies within one model. `graph` grows as gradients are found; only its first contents are folded."""

    def __init__(self, graph: Mapping[Quantity, Expr]) -> None:
        self.facts = Facts(graph)
        self.facts.graph = graph  # type: ignore[assignment]
        self.names = Names({quantity: expr for quantity, expr in graph.items() if quantity.name != "loss"})

    def __call__(self, expr: Expr) -> Simplified:
        if length(expr) > MAX_LENGTH:
            return Simplified(expr)
        return min(self._options(expr), key=lambda option: length(option.expr))

    def _options(self, expr: Expr) -> Iterator[Simplified]:
        folded = tidy(self.names.fold(expr))
        yield Simplified(folded)
        yield Simplified(collect_throughout(folded))
        for start in dict.fromkeys([folded, tidy(self.names.solve(folded)), self.names.fold(_reflected(folded))]):
            if breadth(start) > MAX_TERMS:
                continue
            for form in dict.fromkeys([expand(start, is_simple), expand(start)]):
                used: list[Fact] = []
                known = self.facts.apply(form, used)
                result = self.names.fold(collect(known if known == form else expand(known, is_simple)))
                yield Simplified(result, tuple(used), form)


def _can_magnify(expr: Expr) -> bool:
    exponent = constant_value(expr.exp) if expr.is_Pow else S.One
    return isinstance(expr, exp) or exponent is None or not (exponent.is_zero or exponent >= 1)


def _reflected(expr: Expr) -> Expr:
    """σ(−u) → 1 − σ(u). That loses a tiny value's digits, so not where something could magnify the loss."""
    if not holds(expr, Sigmoid) or any(map(_can_magnify, walk(expr))):
        return expr

    def reflect(part: Expr) -> Expr:
        backwards = isinstance(part, Sigmoid) and part.args[0].could_extract_minus_sign()
        return 1 - Sigmoid(-part.args[0]) if backwards else part

    return rewrite(expr, reflect)
