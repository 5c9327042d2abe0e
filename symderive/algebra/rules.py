"""Rewrites as named rules, and the steps that they leave."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from sympy import Expr

from symderive.algebra.quantities import Quantity
from symderive.algebra.trees import rewrite


class Fact(NamedTuple):
    """One instance of an identity."""

    left: Expr
    right: Expr


class Step(NamedTuple):
    """`before` = `after`, by the rule of this name."""

    rule: str
    reason: str
    before: Expr
    after: Expr
    facts: tuple[Fact, ...] = ()  # the parts that were replaced, where a reader needs to see them
    names: tuple[Quantity, ...] = ()  # the quantities whose formulas were used


@dataclass(frozen=True)
class Rule:
    """`apply` gives something equal to its argument, or None where the rule has nothing to say.

    A rule that needs to know more takes that as a second argument, and is `given` it before use.
    """

    name: str
    identity: str
    apply: Callable[..., Expr | None]

    def __call__(self, expr: Expr) -> Expr:
        result = self.apply(expr)
        return expr if result is None else result

    def given(self, context: object) -> Rule:
        return replace(self, apply=lambda expr: self.apply(expr, context))

    def once(self, expr: Expr) -> Step:
        """Apply the rule to the expression as a whole."""
        return Step(self.name, self.identity, expr, self(expr))

    def everywhere(self, expr: Expr) -> Step:
        """Apply the rule to every part, innermost first."""
        fired: dict[Fact, None] = {}

        def noted(part: Expr) -> Expr:
            if (result := self(part)) != part:
                fired[Fact(part, result)] = None
            return result

        return Step(self.name, self.identity, expr, rewrite(expr, noted), tuple(fired))


def rule(identity: str) -> Callable[[Callable[..., Expr | None]], Rule]:
    """Make a function a rule under its own name."""
    return lambda apply: Rule(apply.__name__.strip("_"), identity, apply)


def rewritten(expr: Expr, rules: Iterable[Rule]) -> Expr:
    """At every part, innermost first, apply the first of the rules that changes it."""
    listed = tuple(rules)
    return rewrite(expr, lambda part: next((new for each in listed if (new := each(part)) != part), part))


def in_turn(expr: Expr, moves: Iterable[Callable[[Expr], Step]]) -> Iterator[Step]:
    """The steps of those moves that change something, each from where the one before ended."""
    for move in moves:
        if (step := move(expr)).after != expr:
            yield step
            expr = step.after
