"""Rewriting a model, before it is differentiated, so that its values and slopes stay accurate in floating point.

Logarithms and awkward powers of saturating functions move to the log domain, and functions whose result is thrown
away are kept from dangerous arguments. Every rewrite is an identity: nothing is clipped and no epsilon is added.
"""

from __future__ import annotations

from sympy import Add, Expr, Mul, S, exp, log

from symderive.algebra.functions import (
    PARTIAL,
    Abs,
    Cosh,
    Expm1,
    Greater,
    Log1p,
    NotEqual,
    Piecewise,
    Sigmoid,
    Sinh,
    Softplus,
    Where,
)
from symderive.algebra.graph import Graph
from symderive.algebra.leaves import Entry, free
from symderive.algebra.names import Names
from symderive.algebra.normal import is_natural, powers, product
from symderive.algebra.operators import LogSoftmax, LogSumExp, Max, Softmax
from symderive.algebra.quantities import Quantity
from symderive.algebra.sums import Operator, Sum
from symderive.algebra.trees import holds, length, mentions, nesting, parts, rewrite, substitute, with_parts
from symderive.calculus.logarithms import (
    SATURATING,
    by_case,
    fixed_value,
    logarithm,
    logarithm_or_minus_infinity,
    positive_part,
)
from symderive.calculus.recognise import recognise

GROWING = (exp, Cosh, Sinh, Expm1)
MAX_OPENED, MAX_NESTING = 80, 10  # of the largest definition that a rewrite looks into


def stabilise(graph: Graph, score: Quantity | None) -> dict[Quantity, Expr]:
    """An equal graph that is safe to differentiate and evaluate. The score keeps its name."""
    stable: dict[Quantity, Expr] = {}
    openable: dict[Quantity, Expr] = {}
    names = Names({})
    for quantity, expr in graph.items():
        opened = substitute(expr, openable)
        recognised = recognise(opened)
        rewritten = rewrite(rewrite(recognised, _in_log_domain), _guarded)
        # Where nothing changed the line keeps its names, unless opening them let exponentials cancel.
        stable[quantity] = expr if rewritten == opened and not holds(opened, exp) else names.fold(rewritten)
        if (
            quantity != score
            and _is_delicate(recognised)
            and length(recognised) <= MAX_OPENED
            and nesting(recognised) <= MAX_NESTING
        ):
            openable[quantity] = recognised
            names.add(quantity, rewritten if isinstance(rewritten, Softmax | Sigmoid | exp) else S.Zero)
    return stable


def _is_delicate(expr: Expr) -> bool:
    """Whether a rewrite could care what is inside. A layer's product with its weights hides all that it sums."""
    if isinstance(expr, Sum) and any(isinstance(f, Entry) and f.quantity.role == "param" for f in expr.body.args):
        return False
    if isinstance(expr, (*SATURATING, *GROWING, *PARTIAL, Abs, Piecewise, Max, LogSumExp)):
        return True
    return (expr.is_Pow and not is_natural(expr.exp) and fixed_value(expr) is None) or any(
        map(_is_delicate, parts(expr))
    )


def _in_log_domain(expr: Expr) -> Expr:
    if isinstance(expr, log | Log1p) and holds(expr, *SATURATING):
        argument = expr.args[0] + 1 if isinstance(expr, Log1p) else expr.args[0]
        known, rest = positive_part(argument)
        if rest.is_Add and isinstance(1 - rest, exp):
            return known + log(-Expm1((1 - rest).args[0]))
        if difference := _difference_of_sigmoids(rest):
            a, b = difference
            return known - Softplus(-a) - Softplus(b) + log(-Expm1(b - a))
        if isinstance(rest, Sum) and (weighted := logarithm_or_minus_infinity(rest)) is not None:
            return known + weighted
        return expr if known == 0 or rest == -1 else known + log(rest)
    if expr.is_Pow and expr.exp == S.Half and isinstance(expr.base, Sum) and expr.base.body.as_base_exp()[1] == 2:
        return Where(Greater(expr.base, 0), expr, 0)  # a norm has slope 0 at 0
    if expr.is_Pow and holds(expr.base, *SATURATING) and not _is_tame(expr.exp):
        known, rest = positive_part(expr.base)
        weighted = logarithm_or_minus_infinity(rest) if isinstance(rest, Sum) else None
        if weighted is not None and (fixed_value(expr.exp) or 0) > 0:
            return exp(expr.exp * (known + weighted))
        return expr if rest == -1 and not expr.exp.is_Integer else exp(expr.exp * known) * rest**expr.exp
    return _one_exponential(expr) if expr.is_Mul else expr


def _difference_of_sigmoids(expr: Expr) -> tuple[Expr, Expr] | None:
    """(a, b), for σ(a) − σ(b), which is σ(a) σ(−b) (1 − exp(b − a))."""
    for first, second in (expr.args, expr.args[::-1]) if expr.is_Add and len(expr.args) == 2 else ():
        if isinstance(first, Sigmoid) and isinstance(-second, Sigmoid):
            return first.args[0], (-second).args[0]
    return None


def _is_tame(exponent: Expr) -> bool:
    """Whether uᵖ and its first two derivatives are bounded as u → 0."""
    value = fixed_value(exponent)
    return is_natural(exponent) or (value is not None and bool(value >= 2))


def _one_exponential(expr: Expr) -> Expr:
    """Join a factor that can overflow with those that can underflow: eᵘ σ(−u) = exp(u − softplus(u))."""
    coefficient, bases = powers(expr)
    if not any(map(_can_overflow, bases)):
        return expr
    for base in bases:  # y − σ(u) is σ(−u) or −σ(u)
        if base.is_Add and holds(base, *SATURATING) and logarithm(base) is None and (cases := by_case(base)):
            condition, *values = cases
            rest = product(coefficient, {**bases, base: S.Zero})
            return Where(condition, *(_in_log_domain(rest * value ** bases[base]) for value in values))
    logs = {base: logarithm(base) for base in bases if holds(base, *SATURATING) and not isinstance(base, Softplus)}
    joined = {base: known for base, known in logs.items() if known is not None}
    if len(joined) < 2:
        return expr
    rest = {base: exponent for base, exponent in bases.items() if base not in joined}
    return product(coefficient, rest) * exp(Add(*(bases[base] * known for base, known in joined.items())))


def _can_overflow(expr: Expr) -> bool:
    if isinstance(expr, exp):
        return not all(map(_is_nonpositive, Add.make_args(expr.args[0])))
    arithmetic = expr.is_Add or expr.is_Mul or expr.is_Pow or isinstance(expr, Sum)
    return isinstance(expr, GROWING) or (arithmetic and any(map(_can_overflow, parts(expr))))


def _is_nonpositive(term: Expr) -> bool:
    for factor in Mul.make_args(term):
        sign = -1 if isinstance(factor, LogSoftmax) else 1 if isinstance(factor, Softplus | Abs) else 0
        if sign and (value := fixed_value(term / factor)) is not None:
            return bool(sign * value <= 0)
    return False


def _guarded(expr: Expr) -> Expr:
    """NumPy computes every branch of a `where`, and 0 × ∞ is NaN. Give unused values a harmless argument."""
    if isinstance(expr, Where):
        condition, then, otherwise = expr.args
        return Where(condition, _masked(then, condition, True), _masked(otherwise, condition, False))
    for factor in expr.args if expr.is_Mul else ():
        base, exponent = factor.as_base_exp()
        others = Mul(*(other for other in expr.args if other != factor))
        vanishes = exponent.is_positive and (_is_switch(base) or _is_under_log(base, others))
        if vanishes and (masked := _masked(others, NotEqual(base, 0), True)) != others:
            return factor * masked
    return expr


def _is_switch(factor: Expr) -> bool:
    """Whether a factor is made of targets, and is often exactly 0."""
    domains = [quantity.domain for quantity in mentions(factor) if quantity.role != "const"]
    return bool(domains) and all(
        domain and ((domain.values and factor.is_Add) or (domain.nonnegative and not domain.positive))
        for domain in domains
    )


def _is_under_log(factor: Expr, others: Expr) -> bool:
    """Whether this is the first u of u log u."""
    logs = others.atoms(log) if fixed_value(factor) is None else ()
    return any(not powers(factor)[1].keys().isdisjoint(powers(found.args[0])[1]) for found in logs)


def _masked(expr: Expr, condition: Expr, used_when: bool) -> Expr:
    """`expr`, with 1 as the argument of each dangerous function wherever its value is not used."""

    def safe(argument: Expr) -> Expr:
        return Where(condition, argument, 1) if used_when else Where(condition, 1, argument)

    def visit(part: Expr) -> Expr:
        if fixed_value(part) is not None:
            return part
        if isinstance(part, Operator):
            return part.mapped(visit) if free(condition) <= part.free else part
        part = with_parts(part, visit)
        if isinstance(part, PARTIAL) or (isinstance(part, GROWING) and _can_overflow(part)):
            return part.func(*part.args[:-1], safe(part.args[-1]))
        if part.is_Pow and not is_natural(part.exp) and not (_is_tame(part.exp) and logarithm(part.base)):
            return safe(part.base) ** part.exp
        return part

    return visit(expr)
