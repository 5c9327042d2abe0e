"""Logarithms of positive quantities, in forms that stay accurate when the quantity itself underflows."""

from __future__ import annotations

from collections.abc import Callable
from math import comb

from sympy import Add, Expr, Mul, S, exp, log

from symderive.algebra.brackets import Delta
from symderive.algebra.functions import Abs, Cosh, Equal, Function, Greater, Sigmoid, Softplus, Tanh, Where
from symderive.algebra.leaves import Entry, Size, fingerprint, leaves
from symderive.algebra.memory import memoised
from symderive.algebra.normal import breadth, expand, powers, product
from symderive.algebra.operators import LogSoftmax, LogSumExp, Softmax
from symderive.algebra.sums import Sum, total
from symderive.algebra.trees import constant_value

SATURATING = (exp, Cosh, Tanh, Sigmoid, Softplus, Softmax)  # whose values reach 0, 1 or ∞ in floating point
MAX_DEGREE = 8


class LogSoftplus(Function):
    def meaning(self) -> Expr:
        return log(Softplus(self.args[0]))

    def fdiff(self, argindex: int = 1) -> Expr:
        return exp(-Softplus(-self.args[0]) - self)


class LogCosh(Function):
    def meaning(self) -> Expr:
        return log(Cosh(self.args[0]))

    def fdiff(self, argindex: int = 1) -> Expr:
        return Tanh(self.args[0])


LOGARITHMS: dict[type, Callable[[Expr], Expr]] = {
    exp: lambda u: u,
    Sigmoid: lambda u: -Softplus(-u),
    Softplus: LogSoftplus,
    Cosh: LogCosh,
}


def fixed_value(expr: Expr) -> Expr | None:
    """The value of an expression in numbers and constants, with every size taken as large."""
    return constant_value(expr.xreplace({leaf: S(1000) for leaf in leaves(expr) if isinstance(leaf, Size)}))


@memoised
def logarithm(expr: Expr) -> Expr | None:
    """log(expr), if the form of `expr` shows that it is positive."""
    if (value := fixed_value(expr)) is not None:
        return log(expr) if value > 0 else None
    if isinstance(expr, Entry):
        return log(expr) if expr.quantity.domain and expr.quantity.domain.positive else None
    if isinstance(expr, Softmax):
        return LogSoftmax.stored(expr.body, expr.bound, expr.at)
    if isinstance(expr, Sum | Add) and (selected := _by_class(expr) or _by_case(expr)) is not None:
        return selected
    if isinstance(expr, Sum):
        return _of_sum(expr)
    if expr.is_Add:
        return _of_positive_terms(expr) or _of_polynomial(expr)
    if expr.is_Mul or expr.is_Pow:
        known, rest = positive_part(expr)
        return known if rest == 1 else None
    if isinstance(expr, Abs):
        logs = (logarithm(expr.args[0]), logarithm(-expr.args[0]), _by_case(expr))
        return next((known for known in logs if known is not None), None)
    if isinstance(expr, Where):
        return _choice(*expr.args)
    return LOGARITHMS[type(expr)](*expr.args) if type(expr) in LOGARITHMS else None


def positive_part(expr: Expr) -> tuple[Expr, Expr]:
    """(u, r) such that expr = exp(u) r, where r holds the factors that are not known to be positive."""
    if not (expr.is_Mul or expr.is_Pow):
        known = logarithm(expr)
        return (S.Zero, expr) if known is None else (known, S.One)
    coefficient, bases = powers(expr)
    logs, rest = [], {}
    for base, exponent in bases.items():
        if (known := logarithm(base)) is None and exponent.is_Integer and base.is_Add:
            known = logarithm(-base)
            coefficient *= 1 if known is None else (-1) ** exponent
        if known is None:
            rest[base] = exponent
        else:
            logs.append(exponent * known)
    return Add(log(abs(coefficient)), *logs), product(coefficient / abs(coefficient), rest)


def _choice(condition: Expr, then: Expr, otherwise: Expr) -> Expr | None:
    first, second = logarithm(then), logarithm(otherwise)
    return None if first is None or second is None else Where(condition, first, second)


def _values(factor: Expr) -> tuple[int, ...]:
    return factor.quantity.domain.values if isinstance(factor, Entry) and factor.quantity.domain else ()


def by_case(expr: Expr) -> tuple[Expr, Expr, Expr] | None:
    """A target with two values is one or the other: the condition, and `expr` where it holds and where not."""
    target = next((leaf for leaf in leaves(expr) if _values(leaf)), None)
    if target is None:
        return None
    low, high = _values(target)
    return Equal(target, high), expr.xreplace({target: S(high)}), expr.xreplace({target: S(low)})


def _by_case(expr: Expr) -> Expr | None:
    """y p + (1 − y)(1 − p) is p or 1 − p."""
    cases = by_case(expr)
    return cases and _choice(*cases)


def _by_class(expr: Expr) -> Expr | None:
    """f(Σ y_k p_k) = Σ y_k f(p_k) for a one-hot y."""
    for operator in leaves(expr):
        if isinstance(operator, Sum):
            body, (index,) = operator.opened({i for leaf in leaves(expr) for i in leaf.free})
            for y in Mul.make_args(body):
                if isinstance(y, Entry) and y.quantity.one_hot and y.at[-1] == index and y.at.count(index) == 1:
                    picked = logarithm(expr.xreplace({operator: body / y}))
                    return None if picked is None else total(y * picked, index)
    return None


def _of_sum(operator: Sum) -> Expr | None:
    """log Σ w exp(u) = logsumexp(u + log w), where w is 1 or a distribution."""
    body, bound = operator.opened()
    known, weight = positive_part(body)
    if isinstance(weight, Entry) and weight.quantity.domain and weight.quantity.domain.sums_to_one:
        return LogSumExp(logarithm_or_minus_infinity(body), bound) if weight.at[-1:] == bound else None
    return LogSumExp(known, bound) if weight == 1 else None


def logarithm_or_minus_infinity(expr: Expr) -> Expr | None:
    """log(expr), if `expr` is something positive times a target that may be 0, or is a sum of such terms."""
    known, weight = positive_part(expr)
    if isinstance(weight, Sum):
        body, bound = weight.opened()
        each, weight = logarithm_or_minus_infinity(body), positive_part(body)[1]
        if each is None or not _is_weight(weight):
            return None
        some = Greater(total(weight, *bound), 0)
        return Where(some, known + LogSumExp(Where(some, each, 0), bound), -S.Infinity)
    return Where(Greater(weight, 0), known + log(weight), -S.Infinity) if _is_weight(weight) else None


def _is_weight(expr: Expr) -> bool:
    """Whether this is y for a target that is never negative, or 1 − y for one that is at most 1."""
    target = expr if isinstance(expr, Entry) else 1 - expr
    domain = target.quantity.domain if isinstance(target, Entry) else None
    return bool(domain and domain.nonnegative and (target == expr or domain.values or domain.sums_to_one))


def _of_positive_terms(expr: Expr) -> Expr | None:
    """log(eᵃ + eᵇ) = a + softplus(b − a). Only the first term must be more than 0."""
    terms = sorted(expr.args, key=lambda t: (logarithm(t) is None, fixed_value(t) is None, fingerprint(t)))
    others = (logarithm_or_minus_infinity(t) if logarithm(t) is None else logarithm(t) for t in terms[1:])
    return _added([logarithm(terms[0]), *others])


def _added(logs: list[Expr | None]) -> Expr | None:
    result = logs[0]
    for known in logs[1:]:
        result = None if result is None or known is None else result + Softplus(known - result)
    return result


def _of_polynomial(expr: Expr) -> Expr | None:
    """Write a polynomial in a probability p as Σ c_j pʲ (1 − p)ⁿ⁻ʲ. If no c_j is negative, nothing cancels."""
    expr = expr.replace(Tanh, lambda u: Tanh(u).meaning()).replace(Abs, _without_bars)
    candidates = sorted(expr.atoms(Sigmoid, Softmax), key=fingerprint)
    if not 1 <= len(candidates) <= 3 or breadth(expr) > 64:
        return None
    p = candidates[0]
    plain = [S.Zero] * (MAX_DEGREE + 1)
    for term in Add.make_args(expand(expr)):
        degree = powers(term)[1].get(p, S.Zero)
        if not (degree.is_Integer and 0 <= degree <= MAX_DEGREE) or (term / p**degree).has(p):
            return None
        plain[degree] += term / p**degree
    n = max((degree for degree, coefficient in enumerate(plain) if coefficient != 0), default=0)
    mixed = [Add(*(comb(n - i, j - i) * plain[i] for i in range(j + 1))) for j in range(n + 1)]
    logs = {j: logarithm(coefficient) for j, coefficient in enumerate(mixed) if coefficient != 0}
    own, complement = positive_part(p)[0], _of_complement(p)
    terms = [None if known is None else known + j * own + (n - j) * complement for j, known in logs.items()]
    return _added(terms) if terms else None


def _without_bars(u: Expr) -> Expr:
    return next((side for side in (u, -u) if logarithm(side) is not None), Abs(u))


def _of_complement(p: Sigmoid | Softmax) -> Expr:
    """log(1 − p). For a softmax, 1 − p is the share of all the other classes."""
    if isinstance(p, Sigmoid):
        return -Softplus(p.args[0])
    body, bound = p.opened()
    others = Where(Greater(Delta(*p.at, *bound), 0), -S.Infinity, body)
    return LogSumExp(others, bound) - LogSumExp(body, bound)
