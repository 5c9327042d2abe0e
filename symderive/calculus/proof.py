"""Proving that two expressions are equal at every size, wherever both are defined.

The difference is brought to a normal form: named functions are spelled out, exponentials and logarithms split,
brackets multiplied out, deltas contracted, facts applied and denominators cleared. If nothing is left, they are
equal. If something is, the latest definition is opened and the normal form is tried again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import sympy
from sympy import Add, Expr, Mul, S, exp, log

from symderive.algebra.brackets import Delta
from symderive.algebra.facts import Facts
from symderive.algebra.functions import Comparison, Greater
from symderive.algebra.leaves import free, rename
from symderive.algebra.memory import memoised
from symderive.algebra.normal import breadth, content, expand, is_natural, powers, product
from symderive.algebra.operators import spell_out
from symderive.algebra.signs import Signs
from symderive.algebra.subscripts import Index, fresh
from symderive.algebra.sums import Sum
from symderive.algebra.trees import length, mentions, rewrite, substitute, with_parts

MAX_TERMS = 400
MAX_WORK = 40_000
MAX_LENGTH = 1500
MAX_FACTORED = 40  # the longest sum that is factored under a logarithm
MAX_UNFOLDINGS = 8


def proves(left: Expr, right: Expr, facts: Facts) -> bool:
    """Whether left = right is proved. False means only that no proof was found."""
    for _ in range(MAX_UNFOLDINGS):
        gap = left - right
        if length(gap) > MAX_LENGTH:
            return False
        if any(_vanishes(form, facts) for form in dict.fromkeys([gap, spell_out(gap)])):
            return True
        defined = [quantity for quantity in mentions(gap) if quantity in facts.graph]
        if not defined:
            return False
        # A gradient that both sides use is better left as a name.
        shared = {quantity for quantity in mentions(left) & mentions(right) if quantity.role == "adjoint"}
        last = max(set(defined) - shared or defined, key=list(facts.graph).index)
        left, right = (substitute(side, {last: facts.graph[last]}) for side in (left, right))
    return False


def _vanishes(expr: Expr, facts: Facts) -> bool:
    if expr == 0:
        return True
    expr = rewrite(expr, _standard)
    if _is_too_much(expr):
        return False
    expr = _settled(expr, facts)
    if all(_settled(numerator, facts) == 0 for numerator in _numerators(expr)):
        return True
    return any(_vanishes(summand, facts) for summand in _summands(expr))


def _is_too_much(expr: Expr) -> bool:
    return breadth(expr) > MAX_TERMS or breadth(expr) * length(expr) > MAX_WORK


def _summands(expr: Expr) -> Iterator[Expr]:
    """f, for each way to write the whole of `expr` as Σ f."""
    terms = Add.make_args(expr)
    sums = [{f.bound[0].size: f for f in Mul.make_args(term) if isinstance(f, Sum)} for term in terms]
    for size in sorted(set.intersection(*map(set, sums))):
        (index,) = fresh([size], free(expr))
        yield Add(*(term / own[size] * own[size].body_at(index) for term, own in zip(terms, sums, strict=True)))


def _settled(expr: Expr, facts: Facts) -> Expr:
    for _ in range(3):
        if _is_too_much(expr):
            break
        expanded = expand(expr)
        expr = rewrite(facts.apply(expanded), _zero_or_one)
        if expr == expanded:
            break
    return expr


def _numerators(expr: Expr) -> list[Expr]:
    """Polynomials that must each be zero: terms grouped by their fractional powers, with denominators cleared."""
    groups = defaultdict(list)
    for term in Add.make_args(expr):
        coefficient, bases = powers(term)
        whole = {base: sympy.floor(exponent.as_coeff_Add()[0]) for base, exponent in bases.items()}
        fractional = frozenset((base, bases[base] - whole[base]) for base in bases if bases[base] != whole[base])
        groups[fractional].append((coefficient, whole))
    numerators = []
    for terms in groups.values():
        least = {base: min(other.get(base, S.Zero) for _, other in terms) for _, table in terms for base in table}
        cleared = (product(c, {base: table.get(base, 0) - low for base, low in least.items()}) for c, table in terms)
        numerators.append(Add(*cleared))
    return numerators


@memoised
def _standard(expr: Expr) -> Expr:
    """Give the inside of a function, a denominator or an operator its normal form."""
    if expr.is_Add or expr.is_Mul or isinstance(expr, Sum) or (expr.is_Pow and is_natural(expr.exp)):
        return expr
    expr = with_parts(expr, lambda part: expand(part) if breadth(part) <= MAX_TERMS else part)
    if isinstance(expr, exp):
        return Mul(*map(exp, Add.make_args(expr.args[0])))
    if isinstance(expr, log):
        return _split_logarithm(expr)
    if isinstance(expr, Greater) and expr.args[0].is_Add and expr.args[1] == 0:
        return Greater(expr.args[0] / abs(content(expr.args[0])[0]), 0)
    return expr


def _zero_or_one(expr: Expr) -> Expr:
    """Use that comparisons and deltas are 0 or 1: c² = c, [u > 0][u < 0] = 0, and δᵢⱼ fⱼ = δᵢⱼ fᵢ."""
    if expr.is_Pow and isinstance(expr.base, Comparison) and is_natural(expr.exp):
        return expr.base
    for factor in expr.args if expr.is_Mul else ():
        if isinstance(factor, Greater) and Greater(-factor.args[0], -factor.args[1]) in expr.args:
            return S.Zero
        if isinstance(factor, Delta) and isinstance(factor.at[1], Index):
            return factor * rename(expr / factor, {factor.at[1]: factor.at[0]})
    return expr


def _split_logarithm(expr: log) -> Expr:
    """log(ab) = log a + log b and log eᵘ = u, for the factors that are positive."""
    signs, logs, rest = Signs({}), [], []
    for whole in Mul.make_args(expr.args[0]):
        is_sum = whole.as_base_exp()[0].is_Add and length(whole) < MAX_FACTORED and signs.positive(whole)
        for factor in Mul.make_args(sympy.factor(whole) if is_sum else whole):
            base, exponent = factor.as_base_exp()
            if signs.positive(base):
                logs.append(exponent * (sympy.expand_log(log(base), factor=True) if base.is_Rational else log(base)))
            else:
                rest.append(factor)
    return Add(*logs, log(Mul(*rest)))


def proves_positive(expr: Expr, facts: Facts, *, or_zero: bool = False) -> bool:
    signs = Signs(facts.graph)
    return signs.nonnegative(expr) if or_zero else signs.positive(expr)
