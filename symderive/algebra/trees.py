"""Measuring, searching and rewriting expressions in index notation, inside their operators too."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from sympy import Expr, Rational

from symderive.algebra.indices import Entry, Operator, entry_of, leaves, memoised
from symderive.algebra.quantities import Quantity


@memoised
def mentions(expr: Expr) -> frozenset[Quantity]:
    """The quantities whose entries appear, at any depth."""
    if isinstance(expr, Entry):
        return frozenset([expr.quantity])
    return frozenset().union(*map(mentions, parts(expr)))


@memoised
def length(expr: Expr) -> int:
    """About how many marks it takes to write. Signs are free."""
    if expr.is_Add or expr.is_Mul:
        return sum(length(part) for part in expr.args if expr.is_Add or part != -1) + expr.is_Add
    if expr.is_Pow and expr.exp.is_Number:
        return length(expr.base) + (expr.exp != -1)
    return 1 + sum(map(length, parts(expr)))


@memoised
def nesting(expr: Expr) -> int:
    return 1 + max(map(nesting, parts(expr)), default=0)


def parts(expr: Expr) -> tuple[Expr, ...]:
    """The immediate subexpressions, counting an operator's stored body."""
    return (expr.body,) if isinstance(expr, Operator) else expr.args


def walk(expr: Expr) -> Iterator[Expr]:
    """Every distinct subexpression, outermost first."""
    seen, pending = set(), [expr]
    while pending:
        if (part := pending.pop()) not in seen:
            seen.add(part)
            yield part
            pending.extend(reversed(parts(part)))


def holds(expr: Expr, *kinds: type) -> bool:
    """Whether a subexpression of one of these kinds appears, at any depth."""
    return any(isinstance(part, kinds) for part in walk(expr))


def with_parts(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """`expr` with `change` applied to each immediate subexpression."""
    if isinstance(expr, Operator):
        return expr.mapped(change)
    changed = tuple(map(change, expr.args))
    return expr if changed == expr.args else expr.func(*changed)


def rewrite(expr: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Apply `rule` to every subexpression, innermost first."""
    done: dict[Expr, Expr] = {}

    def visit(part: Expr) -> Expr:
        if part not in done:
            done[part] = rule(with_parts(part, visit))
        return done[part]

    return visit(expr)


def substitute(expr: Expr, definitions: Mapping[Quantity, Expr]) -> Expr:
    """Replace the entries of some quantities by their definitions, once."""
    if mentions(expr).isdisjoint(definitions):
        return expr
    if isinstance(expr, Entry):
        return entry_of(definitions[expr.quantity], expr)
    return with_parts(expr, lambda part: substitute(part, definitions))


def constant_value(expr: Expr) -> Expr | None:
    """The value of an expression in numbers and `Const`s alone."""
    if expr.is_Rational:
        return expr
    found = leaves(expr)
    if not all(isinstance(leaf, Entry) and leaf.quantity.role == "const" for leaf in found):
        return None
    return expr.xreplace({leaf: Rational(repr(leaf.quantity.value)) for leaf in found}).evalf()
