"""Products and sums in a standard form: powers combined, brackets multiplied out, sums nested one way."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import permutations

from sympy import Add, Expr, Mul, S

from symderive.algebra.brackets import Delta
from symderive.algebra.leaves import Entry, Size, fingerprint, free
from symderive.algebra.memory import memoised
from symderive.algebra.subscripts import Index
from symderive.algebra.sums import Sum, split, total
from symderive.algebra.trees import length, mentions, rewrite, walk

MAX_NESTED = 4  # indices among which every order of summation is tried

Powers = Mapping[Expr, Expr]


@memoised
def powers(term: Expr) -> tuple[Expr, Powers]:
    """A product as its numeric coefficient and the exponent of each base. 1 − p and p − 1 are one base."""
    coefficient, rest = term.as_coeff_Mul()
    factors = [factor.args if factor.is_Pow else (factor, S.One) for factor in Mul.make_args(rest) if factor != 1]
    unturnable = {base for base, exponent in factors if not exponent.is_Integer}
    found: dict[Expr, Expr] = {}
    for base, exponent in factors:
        if base.is_Add and base not in unturnable:
            scale, base = content(base)
            if -base in unturnable:
                scale, base = -scale, -base
            coefficient *= scale**exponent
        found[base] = S.One if isinstance(base, Delta) and is_natural(exponent) else found.get(base, 0) + exponent
    return coefficient, {base: exponent for base, exponent in found.items() if exponent != 0}


@memoised
def content(bracket: Expr) -> tuple[Expr, Expr]:
    """A sum as a number times a sum whose constant, or else whose latest quantity, is positive."""
    scaled = [term.as_coeff_Mul() for term in bracket.args]
    lead, _ = max(scaled, key=lambda pair: (pair[1] == 1, latest(pair[1]), fingerprint(pair[1])))
    scale = lead if all(abs(number) == abs(lead) for number, _ in scaled) else S.One if lead > 0 else S.NegativeOne
    return scale, bracket if scale == 1 else Add(*(number / scale * rest for number, rest in scaled))


def latest(expr: Expr) -> int:
    """The place in the model of the last quantity that `expr` uses."""
    return max((quantity.order for quantity in mentions(expr)), default=-1)


def product(coefficient: Expr, bases: Powers) -> Expr:
    return Mul(coefficient, *(base**exponent for base, exponent in bases.items()))


def tidy(expr: Expr) -> Expr:
    """Combine the powers in every product."""

    def combined(part: Expr) -> Expr:
        if not part.is_Mul:
            return part
        coefficient, bases = powers(part)
        return product(coefficient, bases) if len(bases) < len(Mul.make_args(part.as_coeff_Mul()[1])) else part

    return rewrite(expr, combined)


def is_natural(exponent: Expr) -> bool:
    return bool(exponent.is_Integer and exponent.p > 0)


def is_simple(bracket: Expr) -> bool:
    """Whether a sum is as plain as 1 − p or x − μ."""
    return all(term.is_Number or isinstance(term.as_coeff_Mul()[1], Entry | Size) for term in bracket.args)


@memoised
def breadth(expr: Expr) -> float:
    """At most how many terms `expand` makes."""
    if expr.is_Add:
        return sum(map(breadth, expr.args))
    if expr.is_Mul:
        return math.prod(map(breadth, expr.args))
    if expr.is_Pow and is_natural(expr.exp):
        return min(breadth(expr.base), 1e6) ** min(int(expr.exp), 40)
    return breadth(expr.body) if isinstance(expr, Sum) else 1.0


@memoised
def expand(expr: Expr, keep_simple: bool = False) -> Expr:
    """Multiply out brackets, inside sums too. The arguments of functions, and denominators, stay as they are."""
    if expr.is_Add:
        return Add(*(expand(term, keep_simple) for term in expr.args))
    coefficient, bases = powers(expr)
    whole = [base for base, exponent in bases.items() if is_natural(exponent)]
    for base in whole:
        if isinstance(base, Sum) and (opened := _expand_sum(base, keep_simple)) != base:
            return expand(product(coefficient, {**bases, base: S.Zero}) * opened ** bases[base], keep_simple)
    brackets = [base for base in whole if base.is_Add and not (keep_simple and is_simple(base))]
    if not brackets:
        return product(coefficient, bases)
    # The longest bracket goes first, so that the others are still whole when they meet its denominators.
    bracket = max(brackets, key=lambda base: (length(base), fingerprint(base)))
    rest = [base ** (exponent - 1 if base == bracket else exponent) for base, exponent in bases.items()]
    return Add(*(expand(Mul(coefficient, term, *rest), keep_simple) for term in bracket.args))


@memoised
def _expand_sum(operator: Sum, keep_simple: bool) -> Expr:
    body, (index,) = operator.opened()
    return Add(*(_nest(term, index) for term in Add.make_args(expand(body, keep_simple))))


def _nest(term: Expr, index: Index) -> Expr:
    """Σ term, with the sums inside it put in the cheapest order, which is then the same for all equal sums."""
    outer, body = split(term, index)
    indices = [index]
    while len(indices) <= MAX_NESTED:
        inner = [base for base, power in powers(body)[1].items() if isinstance(base, Sum) and is_natural(power)]
        if not inner:
            break
        opened, bound = inner[0].opened([*free(body), *indices])
        body = body / inner[0] * opened
        indices += bound
    if not 1 < len(indices) <= MAX_NESTED:
        return total(term, index)
    orders = {_in_order(tidy(body), order) for order in permutations(indices)}
    return outer * min(orders, key=lambda nested: (_work(nested), fingerprint(nested)))


def _in_order(body: Expr, order: tuple[Index, ...]) -> Expr:
    for index in order:
        body = total(body, index)
    return body


def _work(expr: Expr) -> int:
    return sum(4 ** len(part.free) for part in walk(expr) if isinstance(part, Sum))
