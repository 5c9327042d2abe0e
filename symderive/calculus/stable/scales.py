"""Writing a value as rest · exp(scale), so that its logarithm and its powers outlive its own underflow or overflow.

Each rule takes an expression, the lines above, and whether the expression is sure to be positive wherever it is
used, as the argument of a logarithm is. It gives a `Scaled` of the same value, whatever the signs of its parts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from math import comb

from sympy import Add, Expr, Mul, S, erf, exp, sqrt

from symderive.algebra import functions as f
from symderive.algebra.brackets import Bracket
from symderive.algebra.facts import class_index, picked_by
from symderive.algebra.leaves import Entry, Infinity, Size, fingerprint, free, leaves
from symderive.algebra.normal import breadth, expand, powers
from symderive.algebra.operators import Det, LogDet, LogSoftmax, LogSumExp, Max, Softmax
from symderive.algebra.rules import rule
from symderive.algebra.sums import Sum, total
from symderive.algebra.trees import holds, length, with_parts
from symderive.calculus.stable.functions import (
    Ln,
    Log1mExp,
    LogComplement,
    LogCosh,
    LogGumbel,
    LogNdtr,
    LogSoftplus,
    Scaled,
    Shift,
)
from symderive.calculus.stable.lines import Lines, operands, surface, without

# Each of these doubles the work, or worse, so a sum beyond them is left as it is written.
MAX_CASES, MAX_PROBABILITIES, MAX_DEGREE, MAX_TERMS, MAX_LENGTH = 4, 3, 8, 64, 1500


def scaled(expr: Expr, lines: Lines, positive: bool = False) -> Scaled:
    """`expr` as rest · exp(scale). The scale is 0 where there is nothing to gain."""
    if (expr, positive) not in lines.memory:
        found = lines.first(SCALES, expr, positive) if lines.known.is_delicate(expr) else None
        lines.memory[expr, positive] = Scaled(expr, 0) if found is None or length(found) > MAX_LENGTH else found
    return lines.memory[expr, positive]


def logarithm(expr: Expr, lines: Lines) -> Expr | None:
    """log(expr), if its form shows that it is positive."""
    rest, scale = scaled(expr, lines).args
    return scale + Ln(rest) if lines.signs.positive(rest) else None


ELEMENTARY: dict[type, Callable[[Expr], Scaled]] = {
    exp: lambda u: Scaled(1, u),
    f.Sigmoid: lambda u: Scaled(1, -f.Softplus(-u)),
    f.Softplus: lambda u: Scaled(1, LogSoftplus(u)),
    f.Cosh: lambda u: Scaled(1, LogCosh(u)),
    f.Sinh: lambda u: Scaled(f.Tanh(u), LogCosh(u)),
    f.Ndtr: lambda u: Scaled(1, LogNdtr(u)),
    f.Erfc: lambda u: Scaled(2, LogNdtr(-sqrt(2) * u)),
}


@rule("σ(u) = exp(−softplus(−u)), and likewise for softmax, softplus, cosh, sinh and Φ")
def elementary(expr: Expr, lines: Lines, positive: bool) -> Scaled | None:
    if isinstance(expr, Softmax):
        return Scaled(1, LogSoftmax.stored(expr.body, expr.bound, expr.at))
    if isinstance(expr, f.Expm1):
        return scaled(expr.meaning(), lines, positive)
    return ELEMENTARY[type(expr)](*expr.args) if type(expr) in ELEMENTARY else None


@rule("det A = ± exp(logdet A), with the sign of a multiple of A whose determinant is ±1")
def determinant(expr: Expr, lines: Lines, positive: bool) -> Scaled | None:
    if not isinstance(matrix := expr.args[0] if isinstance(expr, f.Abs) else expr, Det):
        return None
    size, (body, bound) = LogDet.stored(matrix.body, matrix.bound), matrix.opened()
    unit = Det(body * Scaled(1, -Shift(size) / Size(bound[0].size)), bound)
    return Scaled(1 if lines.signs.nonnegative(expr) else f.Sign(unit), size)


@rule("(r eᵃ)(s eᵇ) = r s exp(a + b)")
def product(expr: Expr, lines: Lines, positive: bool) -> Scaled | None:
    if not expr.is_Mul:
        return None
    # Where the product is positive, so is the one factor that is not known to be at least 0.
    unknown = [factor for factor in expr.args if not lines.signs.nonnegative(factor)]
    factors = list(expr.args)
    if len(unknown) == 2 and unknown[0].is_number and (bracket := _as_sum(unknown[1])).is_Add:
        factors, unknown = [-unknown[0], -bracket, *(part for part in factors if part not in unknown)], [-bracket]
    found = [scaled(factor, lines, positive and unknown == [factor]) for factor in factors]
    return Scaled(Mul(*(part.rest for part in found)), Add(*(part.scale for part in found)))


def _as_sum(expr: Expr) -> Expr:
    return expr.meaning() if isinstance(expr, f.Expm1) else expr


@rule("(r eᵃ)ᵖ = rᵖ exp(p a), and rᵖ = exp(p log r) where r > 0")
def power(expr: Expr, lines: Lines, positive: bool) -> Scaled | None:
    if not expr.is_Pow:
        return None
    rest, scale = scaled(expr.base, lines).args
    if lines.known.is_steep(expr) and rest != 1:
        above = S.One if lines.signs.positive(rest) else f.Greater(rest, 0)
        rest, scale = f.Where(above, 1, rest), scale + Ln(f.Where(above, rest, 1))
    return Scaled(rest**expr.exp, expr.exp * scale)


@rule("|r eᵃ| = |r| eᵃ, and max(eᵃ, eᵇ) = exp(max(a, b))")
def monotone(expr: Expr, lines: Lines, positive: bool) -> Scaled | None:
    if isinstance(expr, f.Abs):
        rest, scale = scaled(expr.args[0], lines).args
        return Scaled(_without_bars(rest, lines), scale)
    logs = [logarithm(part, lines) for part in expr.args] if isinstance(expr, f.Maximum | f.Minimum) else [None]
    return None if None in logs else Scaled(1, expr.func(*logs))


def _without_bars(u: Expr, lines: Lines) -> Expr:
    return next((side for side in (u, -u) if lines.signs.nonnegative(side)), f.Abs(u))


@rule("g(Σ y_k p_k) = Σ y_k g(p_k) for a one-hot y")
def by_label(expr: Expr, lines: Lines, positive: bool) -> Scaled | None:
    sums = [leaf for leaf in leaves(expr) if isinstance(leaf, Sum) and leaf in surface(expr)]
    for operator in filter(lines.known.is_delicate, sums):
        body, (index,) = operator.opened(free(expr))
        for y in Mul.make_args(body):
            if isinstance(y, Entry) and y.quantity.one_hot and class_index(y) == index:
                picked = {other: term for other in leaves(expr) if (term := picked_by(other, y)) is not None}
                found = scaled(expr.xreplace(picked), lines, positive)
                return Scaled(*(total(y * part, index) if index in free(part) else part for part in found.args))
    return None


@rule("g(where(c, a, b)) = where(c, g(a), g(b)), and a target with two values is one or the other")
def by_case(expr: Expr, lines: Lines, positive: bool) -> Scaled | None:
    if isinstance(expr, f.Where):
        condition, *cases = expr.args
    else:
        splits = dict(_splits(expr)) if expr.is_Add else {}
        if not 1 <= len(splits) <= MAX_CASES:
            return None
        condition = next(iter(splits))
        cases = [_assuming(expr, condition, splits[condition], holds) for holds in (True, False)]
    if any(case.has(S.NaN, S.ComplexInfinity) for case in cases):
        return None
    then, otherwise = (scaled(case, lines, positive) for case in cases)
    return Scaled(f.Where(condition, then.rest, otherwise.rest), f.Where(condition, then.scale, otherwise.scale))


def _splits(expr: Expr) -> Iterator[tuple[Expr, Entry | None]]:
    """Each condition on which the arithmetic of `expr` depends, and the target that it settles, if any."""
    if isinstance(expr, f.Where | Bracket):
        yield expr.args[0] if isinstance(expr, f.Where) else expr, None
    if isinstance(expr, Entry) and expr.plain and expr.quantity.domain and expr.quantity.domain.values:
        yield f.Equal(expr, expr.quantity.domain.values[1]), expr
    for part in () if isinstance(expr, Sum) else operands(expr):
        yield from _splits(part)


def _assuming(expr: Expr, condition: Expr, target: Entry | None, holds: bool) -> Expr:
    if target is not None and target.quantity.domain:
        return expr.xreplace({target: S(target.quantity.domain.values[holds])})
    return expr.xreplace({condition: S(int(holds))})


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
            own, other = scaled(p, lines).scale, _log_complement(p, lines)
            terms = ((scaled((sign or 1) * b, lines), i * own + j * other) for (i, j), b in mixed.items())
            found = _added([Scaled(b.rest, b.scale + scale) for b, scale in terms], lines)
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
        return _without_bars(_in_probabilities(expr.args[0], lines), lines)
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
    return _log1mexp(-p.args[0], lines) if isinstance(p, exp) else scaled(p.func(-p.args[0]), lines).scale


def _log1mexp(u: Expr, lines: Lines) -> Expr:
    """log(1 − exp(−u)), from log u where u itself may underflow."""
    opened = lines.opened(u)
    known = logarithm(opened, lines) if lines.known.is_delicate(opened) and not opened.is_Add else None
    return Log1mExp(u) if known is None else LogGumbel(known)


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
    a, b = logarithm(above, lines), logarithm(above - expr, lines)
    return None if a is None or b is None else _subtracted(a, b, lines, positive)


def _subtracted(a: Expr, b: Expr, lines: Lines, positive: bool) -> Scaled:
    for sign, larger, gap in (1, a, a - b), (-1, b, b - a):
        if lines.signs.positive(gap) or (positive and sign == 1):
            return Scaled(sign, larger + _log1mexp(gap, lines))
    return Scaled(f.Tanh((a - b) / 2), _logaddexp(a, b))


@rule("Σ r eᵃ = exp(logsumexp(a + log r)) for r > 0, and otherwise eᵐ Σ r exp(a − m), with m from the largest term")
def summed(expr: Expr, lines: Lines, positive: bool) -> Scaled | None:
    if expr.is_Add:
        terms = [scaled(term, lines) for term in expr.args]
        plain = Add(*(term.rest for term in terms if term.scale == 0))
        terms = [term for term in terms if term.scale != 0]
        return _added([Scaled(plain, 0)] * (plain != 0) + terms, lines) if terms else None
    if not isinstance(expr, Sum):
        return None
    body, bound = expr.opened()
    rest, scale = scaled(body, lines).args
    if bound[0] not in free(scale):
        return Scaled(total(rest, *bound), scale)
    is_product = not free(rest) <= free(scale) and lines.known.moves(rest)  # of matrices, which must stay one
    if lines.signs.positive(rest) and not is_product:
        return Scaled(1, LogSumExp(scale + Ln(rest), bound))
    if lines.known.moves(rest) and not lines.known.grows(body) and not holds(body, exp, f.Ndtr):
        return None  # a layer on top of activations
    top = Shift(Max(scale if is_product else _magnitude(Scaled(rest, scale), lines), bound))
    return Scaled(total(rest * Scaled(1, scale - top) if is_product else Scaled(rest, scale - top), *bound), top)


def _added(terms: list[Scaled], lines: Lines) -> Scaled:
    signs = lines.signs
    if len(terms) == 1:
        return terms[0]
    for sign in (1, -1):
        weights = [sign * term.rest for term in terms]
        # A weight that can be 0 has no logarithm there, which does not matter if it has no slope either.
        usable = (signs.positive(w) or (signs.nonnegative(w) and not lines.known.moves(w)) for w in weights)
        if all(usable) and any(map(signs.positive, weights)):
            ordered = sorted(terms, key=lambda term: not signs.positive(sign * term.rest))
            return Scaled(sign, reduce(_logaddexp, (_magnitude(term, lines) for term in ordered)))
    top = Shift(reduce(f.Maximum, (_magnitude(term, lines) for term in terms)))
    return Scaled(Add(*(Scaled(term.rest, term.scale - top) for term in terms)), top)


def _magnitude(term: Scaled, lines: Lines) -> Expr:
    """The logarithm of its absolute value, which is −∞ at 0."""
    size = _without_bars(term.rest, lines)
    if f.is_switch(size) and lines.signs.bounds(size).within(0, 1) and _is_whole(size):
        return f.Where(size, term.scale, -Infinity())
    return f.Where(S.One if lines.signs.positive(size) else f.NotEqual(size, 0), term.scale + Ln(size), -Infinity())


def _is_whole(expr: Expr) -> bool:
    return expr.is_Integer or (not expr.is_number and not expr.is_Pow and all(map(_is_whole, expr.args)))


def _logaddexp(a: Expr, b: Expr) -> Expr:
    return f.Softplus(a + b) if 0 in (a, b) else f.LogAddExp(a, b)


SCALES = (
    elementary,
    determinant,
    product,
    power,
    monotone,
    by_label,
    by_case,
    polynomial,
    interval,
    difference,
    summed,
)
