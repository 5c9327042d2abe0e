"""Recognising the sigmoid, softplus, softmax and log-sum-exp, however they are spelled."""

from __future__ import annotations

from sympy import Add, Expr, Mul, S, exp, log

from symderive.algebra.functions import Abs, Log1p, Maximum, Minimum, Relu, Sigmoid, Softplus
from symderive.algebra.leaves import fingerprint, free
from symderive.algebra.normal import is_natural, powers, product
from symderive.algebra.operators import LogSoftmax, LogSumExp, Softmax, without_shift
from symderive.algebra.rules import rewritten, rule
from symderive.algebra.sums import Sum, total

MAX_TURNED = 8  # factors of a power of σ


def recognise(expr: Expr) -> Expr:
    """`expr` with each spelled-out function replaced by the named one."""
    return rewritten(expr, RECOGNISED)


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


@rule("log(eᵃ + eᵇ) = a + softplus(b − a), and log Σ exp(u) = logsumexp(u)")
def log_of_exponentials(expr: Expr) -> Expr | None:
    if not isinstance(expr, log | Log1p):
        return None
    argument = expr.args[0] + int(isinstance(expr, Log1p))
    if pair := _two_exponentials(argument):
        return pair[0] + Softplus(pair[1] - pair[0])
    summed = _summed_exponent(argument)
    return None if summed is None else unshifted(summed)


@rule("softmax(u + c) = softmax(u), and logsumexp(u + c) = logsumexp(u) + c")
def unshifted(expr: Expr) -> Expr | None:
    if not isinstance(expr, Softmax | LogSoftmax | LogSumExp) or len(expr.bound) != 1:
        return None
    body, bound = expr.opened()
    varying, shift = without_shift(body, bound[0])
    return type(expr)(varying, bound, expr.at) + (shift if isinstance(expr, LogSumExp) else 0)


@rule("(u²)ᵖ = |u|²ᵖ")
def root_of_square(expr: Expr) -> Expr | None:
    if not (expr.is_Pow and expr.base.is_Pow and expr.base.exp.is_even):
        return None
    return Abs(expr.base.base) ** (expr.base.exp * expr.exp)


@rule("1/(eᵃ + eᵇ) = e⁻ᵃ σ(a − b)")
def reciprocal(expr: Expr) -> Expr | None:
    pair = _two_exponentials(expr.base) if expr.is_Pow and is_natural(-expr.exp) else None
    return (exp(-pair[0]) * Sigmoid(pair[0] - pair[1])) ** -expr.exp if pair else None


@rule("exp(−u) σ(u) = σ(−u)")
def turned_sigmoid(expr: Expr) -> Expr | None:
    coefficient, bases = powers(expr) if expr.is_Mul else (expr, {})
    growth = Add(*(base.args[0] * power for base, power in bases.items() if isinstance(base, exp)))
    others = {base: power for base, power in bases.items() if not isinstance(base, exp)}
    sigmoids = [base for base, power in others.items() if isinstance(base, Sigmoid) and is_natural(power)]
    for sigmoid in sigmoids if len(others) < len(bases) else ():
        (u,) = sigmoid.args
        for times in range(min(others[sigmoid], MAX_TURNED) + 1):
            if growth + times * u == 0:
                return product(coefficient, others) * (Sigmoid(-u) / sigmoid) ** times
    return None


@rule("exp(u_i) / Σ exp(u) = softmax(u)_i")
def softmax(expr: Expr) -> Expr | None:
    coefficient, bases = powers(expr) if expr.is_Mul else (expr, {})
    growth = Add(*(base.args[0] * power for base, power in bases.items() if isinstance(base, exp)))
    for base, power in bases.items():
        summed = _summed_exponent(base) if is_natural(-power) else None
        for index in sorted(free(growth)) if summed else ():
            if summed and index.size == summed.bound[0].size and growth + power * summed.body_at(index) == 0:
                others = {b: e for b, e in bases.items() if b != base and not isinstance(b, exp)}
                named = unshifted(Softmax.stored(summed.body, summed.bound, (index,)))
                return product(coefficient, others) * named**-power
    return None


@rule("Σ a exp(u) / Σ exp(u) = Σ a softmax(u)")
def softmax_under_sum(expr: Expr) -> Expr | None:
    bases = powers(expr)[1] if expr.is_Mul else {}
    for below in (base for base, power in bases.items() if power == -1 and _summed_exponent(base)):
        for above in (base for base, power in bases.items() if power == 1 and isinstance(base, Sum)):
            body, bound = above.opened(free(expr))
            if (named := softmax.apply(body / below)) is not None:
                return expr / above * below * total(named, *bound)
    return None


@rule("max(u, 0) + softplus(−|u|) = softplus(u)")
def softplus_from_pieces(expr: Expr) -> Expr | None:
    terms = {rest: number for number, rest in (term.as_coeff_Mul() for term in expr.args)} if expr.is_Add else {}
    for tail, weight in terms.items():
        if isinstance(tail, Softplus) and isinstance(size := -tail.args[0], Abs):
            for u in (size.args[0], -size.args[0]):
                zero = S.Zero
                for ramp in (Relu(u), Maximum(u, zero), Maximum(zero, u), -Minimum(-u, zero), -Minimum(zero, -u)):
                    if weight * ramp in expr.args:
                        return expr + weight * (Softplus(u) - ramp - tail)
    return None


RECOGNISED = (
    log_of_exponentials,
    unshifted,
    root_of_square,
    reciprocal,
    turned_sigmoid,
    softmax,
    softmax_under_sum,
    softplus_from_pieces,
)
