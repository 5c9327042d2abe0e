"""The scales of differences, such as 1 − p, which would cancel if their terms were computed first."""

from __future__ import annotations

from math import comb

from sympy import Add, Expr, S, erf, exp, sqrt

from symderive.algebra import functions as f
from symderive.algebra.factoring import collect
from symderive.algebra.leaves import fingerprint
from symderive.algebra.normal import breadth, expand, powers
from symderive.algebra.operators import Softmax
from symderive.algebra.rules import rule
from symderive.algebra.trees import holds, length, with_parts
from symderive.calculus.stable.functions import (
    Ln,
    Log1mExp,
    LogComplement,
    LogGumbel,
    LogNdtr,
    Scaled,
    Shift,
)
from symderive.calculus.stable.lines import Lines, surface, without
from symderive.calculus.stable.scales import added, logaddexp, without_bars

# Of the largest polynomial that is multiplied out.
MAX_PROBABILITIES, MAX_DEGREE, MAX_TERMS = 3, 8, 64


@rule("Σ c_j pʲ = Σ b_j pʲ (1 − p)ⁿ⁻ʲ for a probability p, in which nothing cancels if the b_j have one sign")
def polynomial(expr: Expr, lines: Lines, positive: bool) -> Scaled | None:
    if not expr.is_Add or all(map(lines.signs.nonnegative, expr.args)):
        return None
    expr = _in_probabilities(expr, lines)
    candidates = sorted((part for part in _unknowns(expr) if _is_probability(part, lines)), key=fingerprint)
    if len(set(candidates)) > MAX_PROBABILITIES or breadth(expr) > MAX_TERMS:
        return None
    for p in dict.fromkeys(candidates):
        mixed = _bernstein(expr, p)
        sign = next((s for s in (1, -1) if all(lines.signs.nonnegative(s * b) for b in mixed.values())), None)
        if len(mixed) == 1 or (mixed and sign):
            own, other = lines.scaled(p).scale, _log_complement(p, lines)
            terms = ((lines.scaled((sign or 1) * b), i * own + j * other) for (i, j), b in mixed.items())
            found = added([Scaled(b.rest, b.scale + scale) for b, scale in terms], lines)
            return Scaled((sign or 1) * found.rest, found.scale)
    return None


def _in_probabilities(expr: Expr, lines: Lines) -> Expr:
    """With tanh, erf and their like written by σ and Φ, and with one name for σ(u) and σ(−u)."""
    if isinstance(expr, f.Tanh | f.Expm1):
        return _in_probabilities(expr.meaning(), lines)
    if isinstance(expr, erf | f.Erfc):
        p = _in_probabilities(f.Ndtr(sqrt(2) * expr.args[0]), lines)
        return 2 * p - 1 if isinstance(expr, erf) else 2 - 2 * p
    if isinstance(expr, f.Sigmoid | f.Ndtr) and expr.args[0].could_extract_minus_sign():
        return 1 - expr.func(-expr.args[0])
    if isinstance(expr, f.Abs):
        return without_bars(_in_probabilities(expr.args[0], lines), lines)
    return with_parts(expr, lambda part: _in_probabilities(part, lines)) if _is_polynomial(expr) else expr


def _is_polynomial(expr: Expr) -> bool:
    return expr.is_Add or expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer and 0 < expr.exp <= MAX_DEGREE)


def _unknowns(expr: Expr) -> list[Expr]:
    return [unknown for part in expr.args for unknown in _unknowns(part)] if _is_polynomial(expr) else [expr]


def _is_probability(expr: Expr, lines: Lines) -> bool:
    decays = isinstance(expr, exp) and lines.signs.nonnegative(-expr.args[0])
    return decays or isinstance(expr, f.Sigmoid | f.Ndtr | Softmax)


def _bernstein(expr: Expr, p: Expr) -> dict[tuple[int, int], Expr]:
    """The coefficient of each pⁱ (1 − p)ʲ; none if `expr` is no polynomial in p. Brackets without p stay whole."""
    plain = [S.Zero] * (MAX_DEGREE + 1)
    for term in Add.make_args(expand(expr, lambda bracket: not bracket.has(p))):
        degree = powers(term)[1].get(p, S.Zero)
        coefficient = without(term, p**degree)
        if not (degree.is_Integer and 0 <= degree <= MAX_DEGREE) or p in surface(coefficient):
            return {}
        plain[degree] += coefficient
    n = max((degree for degree, coefficient in enumerate(plain) if coefficient != 0), default=0)
    mixed = {(j, n - j): Add(*(comb(n - i, j - i) * plain[i] for i in range(j + 1))) for j in range(n + 1)}
    return {degrees: coefficient for degrees, coefficient in mixed.items() if coefficient != 0}


def _log_complement(p: Expr, lines: Lines) -> Expr:
    """log(1 − p)."""
    if isinstance(p, Softmax):
        return LogComplement.stored(p.body, p.bound, p.at)
    return _log1mexp(-p.args[0], lines) if isinstance(p, exp) else lines.scaled(p.func(-p.args[0])).scale


def _log1mexp(u: Expr, lines: Lines) -> Expr:
    """log(1 − exp(−u)), from log u where u itself may underflow."""
    rest, scale = lines.scaled(lines.opened(u), positive=True).args
    return LogGumbel(scale + Ln(rest)) if scale != 0 and not holds(scale, Shift) else Log1mExp(u)


@rule("σ(a) − σ(b) = σ(a) σ(−b) (1 − exp(b − a)), and Φ(a) − Φ(b) = Φ(−b) − Φ(−a), whichever is the smaller pair")
def interval(expr: Expr, lines: Lines, positive: bool) -> Scaled | None:
    terms = Add.make_args(expand(_in_probabilities(expr, lines))) if expr.is_Add and breadth(expr) <= 4 else ()
    weights = dict(term.as_coeff_Mul()[::-1] for term in terms)
    constant = weights.pop(S.One, S.Zero)
    if len(weights) != 2 or set(map(type, weights)) not in ({f.Sigmoid}, {f.Ndtr}):
        return None
    # c p + d q + k with |c| = |d|: each of p and q is turned round, if need be, until this is |c| (p − q).
    (p, c), (q, d) = sorted(weights.items(), key=lambda pair: -pair[1])
    if abs(c) != abs(d) or constant != min(0, -d) - min(0, c):
        return None
    a, b = p.args[0] * (1 if c > 0 else -1), q.args[0] * (1 if d < 0 else -1)
    if isinstance(p, f.Sigmoid):
        found = _subtracted(S.Zero, b - a, lines, positive)
        return Scaled(abs(c) * found.rest, found.scale - f.Softplus(-a) - f.Softplus(b))
    upper = f.Greater(a + b, 0)
    found = _subtracted(LogNdtr(f.Where(upper, -b, a)), LogNdtr(f.Where(upper, -a, b)), lines, positive)
    return Scaled(abs(c) * found.rest, found.scale)


@rule("eᵃ − eᵇ = eᵃ (1 − exp(b − a)) = (eᵃ + eᵇ) tanh((a − b)/2)")
def difference(expr: Expr, lines: Lines, positive: bool) -> Scaled | None:
    if not expr.is_Add:
        return None
    above = Add(*filter(lines.signs.nonnegative, expr.args))
    if above in (0, expr):
        return None
    a, b = lines.logarithm(above), lines.logarithm(above - expr)
    return None if a is None or b is None else _subtracted(a, b, lines, positive)


def _subtracted(a: Expr, b: Expr, lines: Lines, positive: bool) -> Scaled:
    gap = a - b
    if breadth(gap) <= MAX_TERMS and not (opened := collect(expand(gap))).is_Add:  # the rest cancels exactly
        gap = min(gap, opened, key=length)
    for sign, larger in (1, a), (-1, b):
        if lines.signs.positive(sign * gap) or (positive and sign == 1):
            return Scaled(sign, larger + _log1mexp(sign * gap, lines))
    return Scaled(f.Tanh(gap / 2), logaddexp(a, b))


DIFFERENCES = (polynomial, interval, difference)
