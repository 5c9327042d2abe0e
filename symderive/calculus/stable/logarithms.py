"""Logarithms, powers and products of values that underflow or overflow are taken from their scales."""

from __future__ import annotations

from sympy import Add, Expr, Mul, exp, log

from symderive.algebra import functions as f
from symderive.algebra.leaves import free
from symderive.algebra.normal import is_natural
from symderive.algebra.rules import rule
from symderive.algebra.trees import holds
from symderive.calculus.stable.functions import GammaGap, Scaled, Shift
from symderive.calculus.stable.lines import LARGEST_EXPONENT, Lines, shows, surface


def argument(expr: Expr) -> Expr | None:
    """u, for log u, however that is written."""
    return expr.args[0] if isinstance(expr, log) else 1 + expr.args[0] if isinstance(expr, f.Log1p) else None


def is_tame(exponent: Expr, lines: Lines) -> bool:
    """Whether uᵖ and its first two derivatives are bounded as u → 0."""
    return is_natural(exponent) or lines.signs.bounds(exponent).low >= 2


def _is_sound(u: Expr, lines: Lines) -> bool:
    """Whether u, as it is written, stays well inside the floats and loses no digit to a subtraction."""
    terms = (term for part in surface(u) if part.is_Add for term in part.args)
    return lines.known.has_floor(u) and not lines.known.grows(u) and all(map(lines.signs.nonnegative, terms))


@rule("log(r eᵃ) = a + log r")
def log_of_scaled(expr: Expr, lines: Lines) -> Expr | None:
    if (u := argument(expr)) is None or _is_sound(u := lines.opened(u), lines):
        return None
    rest, scale = lines.scaled(u, positive=True).args
    if scale == 0 or rest.is_negative:
        return None
    if rest.is_Add and Scaled(1, -scale) in rest.args:  # the 1 of log(1 + u)
        return scale + f.Log1p(rest - Scaled(1, -scale) + f.Expm1(-scale))
    return scale + log(rest)


@rule("(r eᵃ)ᵖ = rᵖ exp(p a)")
def power_of_scaled(expr: Expr, lines: Lines) -> Expr | None:
    if not expr.is_Pow:
        return None
    base = lines.opened(expr.base)
    if not lines.known.is_delicate(base) or _is_sound(base, lines) or is_natural(expr.exp):
        return None
    if is_tame(expr.exp, lines) and not lines.known.moves(expr.exp):
        return None
    found = lines.scaled(base**expr.exp)
    if found.scale == 0 or (holds(found, Shift) and not _needs_shift(base, lines)):
        return None
    return found.rest * exp(found.scale)


@rule("eᵃ eᵇ = exp(a + b), where one factor can overflow while another underflows")
def one_exponential(expr: Expr, lines: Lines) -> Expr | None:
    if not expr.is_Mul or not lines.known.grows(opened := lines.opened(expr)):
        return None
    found = [_scaled_factor(factor, lines) for factor in Mul.make_args(opened)]
    was_delicate = [factor for factor in expr.args if lines.known.is_delicate(lines.opened(factor))]
    if sum(part.scale != 0 for part in found) < 2:
        return opened if len(was_delicate) > 1 and len(found) < len(expr.args) else None  # they cancelled as they met
    scales = [part.scale for part in found if part.scale != 0]
    if frozenset.intersection(*map(free, scales)) and lines.known.is_outer(*scales):  # as in Σ exp(q) exp(k)
        return None
    return Mul(*(part.rest for part in found)) * exp(Add(*(part.scale for part in found)))


def _scaled_factor(factor: Expr, lines: Lines) -> Scaled:
    """A sum of terms of unknown sign is costly to scale, so that is done only if it needs to be."""
    found = lines.scaled(factor)
    return Scaled(factor, 0) if holds(found, Shift) and not _needs_shift(factor, lines) else found


def _needs_shift(u: Expr, lines: Lines) -> bool:
    return lines.known.grows(u) or lines.signs.nonnegative(u) or shows(u, exp)


@rule("lgamma(u) = lgamma(1 + u) − log |u|, where u can underflow")
def gamma_near_zero(expr: Expr, lines: Lines) -> Expr | None:
    if not isinstance(expr, f.LogGamma) or lines.known.has_floor(expr.args[0]):
        return None
    rest, scale = lines.scaled(lines.opened(expr.args[0])).args
    if scale == 0 or holds(scale, Shift):
        return None
    return f.LogGamma(1 + expr.args[0]) - scale - log(rest if lines.signs.nonnegative(rest) else f.Abs(rest))


@rule("Γ(u + h)/Γ(u) = Γ(1 + u + h)/Γ(1 + u) / (1 + h/u), and that is uʰ to the last digit long before u overflows")
def gamma_gap_at_the_ends(expr: Expr, lines: Lines) -> Expr | None:
    if not isinstance(expr, GammaGap):
        return None
    (n, u, h), beyond = expr.args, 0
    opened = lines.opened(u)
    if lines.known.grows(opened) and not lines.known.moves(h) and (known := lines.logarithm(opened)) is not None:
        held = f.Where(f.Less(known, LARGEST_EXPONENT), known, LARGEST_EXPONENT)
        u, beyond = exp(held), h * (known - held)
    if (known := _log_of_small(opened, lines)) is None or not lines.signs.nonnegative(h):
        return GammaGap(n, u, h) + beyond
    return GammaGap(n, 1 + u, h) + beyond - log_of_scaled.given(lines)(f.Log1p(h * exp(-known)))


def _log_of_small(u: Expr, lines: Lines) -> Expr | None:
    u = lines.opened(u)
    return lines.logarithm(u) if lines.known.is_delicate(u) and not lines.known.has_floor(u) else None


LOGARITHMS = (log_of_scaled, power_of_scaled, one_exponential, gamma_near_zero, gamma_gap_at_the_ends)
