"""Recognising the sigmoid, softplus, softmax and log-sum-exp, however they are spelled."""

from __future__ import annotations

from sympy import Add, Expr, Mul, S, exp, log

from symderive.algebra.functions import Abs, Log1p, Maximum, Minimum, Relu, Sigmoid, Softplus
from symderive.algebra.leaves import fingerprint, free
from symderive.algebra.normal import is_natural, powers, product
from symderive.algebra.operators import LogSumExp, Softmax, without_shift
from symderive.algebra.sums import Sum, total
from symderive.algebra.trees import rewrite


def recognise(expr: Expr) -> Expr:
    """`expr` with each spelled-out function replaced by the named one."""
    return rewrite(expr, _named)


def _named(expr: Expr) -> Expr:
    if isinstance(expr, log | Log1p):
        return _logarithm(expr, expr.args[0] + 1 if isinstance(expr, Log1p) else expr.args[0])
    if isinstance(expr, Softmax | LogSumExp) and len(expr.bound) == 1:
        return _unshifted(expr)
    if expr.is_Pow and expr.base.is_Pow and expr.base.exp.is_even:
        return Abs(expr.base.base) ** (expr.base.exp * expr.exp)
    if expr.is_Pow:
        return _reciprocal(expr)
    if expr.is_Mul:
        return _softmax_under_sum(_softmax(_turned_sigmoid(expr)))
    return _softplus_from_pieces(expr) if expr.is_Add else expr


def _exponent(term: Expr) -> Expr | None:
    """u, for a term that is exp(u): a product of exponentials and a positive number."""
    coefficient, rest = term.as_coeff_Mul()
    factors = [factor for factor in Mul.make_args(rest) if factor != 1]
    if coefficient > 0 and all(isinstance(factor, exp) for factor in factors):
        return Add(log(coefficient), *(factor.args[0] for factor in factors))
    return None


def _two_exponentials(expr: Expr) -> tuple[Expr, Expr] | None:
    """(a, b), for exp(a) + exp(b). A constant comes first."""
    exponents = [u for term in expr.args if expr.is_Add and (u := _exponent(term)) is not None]
    if not len(exponents) == len(expr.args) == 2 or expr.is_number:
        return None
    first, second = sorted(exponents, key=lambda u: (not u.is_number, fingerprint(u)))
    return first, second


def _summed_exponent(expr: Expr) -> LogSumExp | None:
    """log Σ exp(u), for Σ exp(u)."""
    if not isinstance(expr, Sum):
        return None
    body, bound = expr.opened()
    exponent = _exponent(body)
    return None if exponent is None else LogSumExp(exponent, bound)


def _logarithm(expr: Expr, argument: Expr) -> Expr:
    """log(eᵃ + eᵇ) = a + softplus(b − a), and log Σ exp(u) = logsumexp(u)."""
    if pair := _two_exponentials(argument):
        return pair[0] + Softplus(pair[1] - pair[0])
    summed = _summed_exponent(argument)
    return expr if summed is None else _unshifted(summed)


def _unshifted(operator: Softmax | LogSumExp) -> Expr:
    """softmax(u + c) = softmax(u), and logsumexp(u + c) = logsumexp(u) + c."""
    body, bound = operator.opened()
    varying, shift = without_shift(body, bound[0])
    return type(operator)(varying, bound, operator.at) + (shift if isinstance(operator, LogSumExp) else 0)


def _reciprocal(expr: Expr) -> Expr:
    """1/(eᵃ + eᵇ) = e⁻ᵃ σ(a − b)."""
    pair = _two_exponentials(expr.base) if is_natural(-expr.exp) else None
    return (exp(-pair[0]) * Sigmoid(pair[0] - pair[1])) ** -expr.exp if pair else expr


def _turned_sigmoid(expr: Expr) -> Expr:
    """exp(−u) σ(u) = σ(−u)."""
    coefficient, bases = powers(expr)
    growth = Add(*(base.args[0] * power for base, power in bases.items() if isinstance(base, exp)))
    others = {base: power for base, power in bases.items() if not isinstance(base, exp)}
    sigmoids = [base for base, power in others.items() if isinstance(base, Sigmoid) and is_natural(power)]
    for sigmoid in sigmoids if len(others) < len(bases) else ():
        (u,) = sigmoid.args
        for times in range(min(others[sigmoid], 8) + 1):
            if growth + times * u == 0:
                return product(coefficient, others) * (Sigmoid(-u) / sigmoid) ** times
    return expr


def _softmax(expr: Expr) -> Expr:
    """exp(u_i) / Σ exp(u) = softmax(u)_i."""
    coefficient, bases = powers(expr)
    growth = Add(*(base.args[0] * power for base, power in bases.items() if isinstance(base, exp)))
    for base, power in bases.items():
        summed = _summed_exponent(base) if is_natural(-power) else None
        for index in sorted(free(growth)) if summed else ():
            if summed and index.size == summed.bound[0].size and growth + power * summed.body_at(index) == 0:
                others = {b: e for b, e in bases.items() if b != base and not isinstance(b, exp)}
                softmax = _unshifted(Softmax.stored(summed.body, summed.bound, (index,)))
                return product(coefficient, others) * softmax**-power
    return expr


def _softmax_under_sum(expr: Expr) -> Expr:
    """Σ a exp(u) / Σ exp(u) = Σ a softmax(u)."""
    bases = powers(expr)[1]
    for below in (base for base, power in bases.items() if power == -1 and _summed_exponent(base)):
        for above in (base for base, power in bases.items() if power == 1 and isinstance(base, Sum)):
            body, bound = above.opened(free(expr))
            if (named := _softmax(body / below)) != body / below:
                return expr / above * below * total(named, *bound)
    return expr


def _softplus_from_pieces(expr: Expr) -> Expr:
    """max(u, 0) + softplus(−|u|) = softplus(u). In pieces it would get the wrong slope at 0."""
    terms = {rest: number for number, rest in (term.as_coeff_Mul() for term in expr.args)}
    for tail, weight in terms.items():
        if isinstance(tail, Softplus) and isinstance(size := -tail.args[0], Abs):
            for u in (size.args[0], -size.args[0]):
                zero = S.Zero
                for ramp in (Relu(u), Maximum(u, zero), Maximum(zero, u), -Minimum(-u, zero), -Minimum(zero, -u)):
                    if weight * ramp in expr.args:
                        return expr + weight * (Softplus(u) - ramp - tail)
    return expr
