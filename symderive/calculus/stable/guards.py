"""Keeping 0 × ∞ out of values and slopes. Array code computes both sides of a choice, and every factor of a 0."""

from __future__ import annotations

from collections.abc import Callable

from sympy import Expr, Mul, S, erf, exp, log

from symderive.algebra import functions as f
from symderive.algebra.leaves import Entry, Infinity, Leaf, free
from symderive.algebra.normal import is_natural, powers
from symderive.algebra.operators import LogSumExp, Max, Softmax
from symderive.algebra.rules import rule
from symderive.algebra.sums import Operator, Sum
from symderive.algebra.trees import entry_of, holds, mentions, parts, with_parts
from symderive.calculus.stable.functions import (
    FlatPower,
    GammaGap,
    Harmless,
    Ln,
    Log1mExp,
    LogNdtr,
    Power,
    Saturating,
    Scaled,
    Secant,
    Shift,
)
from symderive.calculus.stable.lines import GROWING, ON_LOGITS, Known, Lines, surface, without
from symderive.calculus.stable.logarithms import is_tame

MAX_DEPTH = 3  # names through which a factor of 0 is looked for
PARTIAL = (*f.PARTIAL, Ln, Log1mExp, GammaGap, Secant)
FLAT_AT_INFINITY: tuple[type, ...] = (
    exp,
    f.Expm1,
    f.Sigmoid,
    f.Tanh,
    f.Softplus,
    f.Ndtr,
    f.Erfc,
    erf,
    f.LogAddExp,
    LogSumExp,
)
FLAT_AT_INFINITY += (LogNdtr, Log1mExp, Scaled)


@rule("at u = 0, the slope of uᵖ is 0 in p, in whatever does not move u, and altogether if u is least there")
def power_at_zero(expr: Expr, lines: Lines) -> Expr | None:
    known = lines.known
    if not expr.is_Pow or not known.moves(expr) or lines.signs.positive(expr.base):
        return None
    if (value := known.value(expr.exp)) in (0, 1):
        return expr.base if value else S.One
    if lines.signs.bounds(expr.exp).high < 0 or (is_tame(expr.exp, lines) and not known.moves(expr.exp)):
        return None
    if known.free_signs.nonnegative(expr.base):
        return FlatPower(*expr.args)
    base = lines.opened(expr.base)
    return None if isinstance(base, Leaf) and value is not None else Power(base, expr.exp)


@rule("the logsumexp of nothing but −∞ is −∞")
def nothing_to_sum(expr: Expr, lines: Lines) -> Expr | None:
    if isinstance(expr, f.LogAddExp) and all(map(lines.known.is_masked, expr.args)):
        return f.Where(f.Greater(f.Maximum(*expr.args), -Infinity()), expr, -Infinity())
    if isinstance(expr, LogSumExp) and lines.known.is_masked(expr.body, by_data=False):
        some = f.Greater(Max.stored(expr.body, expr.bound), -Infinity())
        return f.Where(some, expr.mapped(lambda body: Harmless(some, body)), -Infinity())
    return None


@rule("the branch that is not taken gives no slope, on whatever line it was computed")
def unused_branch(expr: Expr, lines: Lines) -> Expr | None:
    if not isinstance(expr, f.Where):
        return None
    condition, then, otherwise = expr.args
    return f.Where(condition, _defused(then, condition, lines), _defused(otherwise, 1 - condition, lines))


@rule("0 × anything = 0, for a target that is 0, a masked probability, and the first u of u log u")
def zero_factor(expr: Expr, lines: Lines) -> Expr | None:
    if not expr.is_Mul:
        return None
    bases = {factor: _base(factor, lines) for factor in expr.args}
    zeros = {factor: u for factor, u in bases.items() if _is_under_log(u, expr, lines)}
    targets = {factor: u for factor in expr.args if (u := _target_in(factor, lines, MAX_DEPTH)) is not None}
    others = without(expr, *zeros, *targets)
    for u in dict.fromkeys([*zeros.values(), *targets.values()]):
        used = f.NotEqual(u, 0)
        if not f.is_switch(u):  # whose 0 is strong enough for a mask
            others = _unmasked(others, used, lines)
        risky = [part for part in Mul.make_args(others) if is_dangerous(lines.known, _defused(part, used, lines))]
        if risky:
            others = without(others, *risky) * f.Where(used, _defused(Mul(*risky), used, lines), 0)
    for factor, base in bases.items():
        if factor in Mul.make_args(others) and _is_masked_probability(base, lines):
            others = factor * _unmasked(without(others, factor), f.NotEqual(base, 0), lines)
    return Mul(*(zeros | targets), others)


def _base(factor: Expr, lines: Lines) -> Expr:
    """What is 0 where the factor is."""
    is_power = factor.is_Pow or isinstance(factor, Power)
    return factor.args[0] if is_power and lines.signs.positive(factor.args[1]) else factor


def _target_in(factor: Expr, lines: Lines, depth: int) -> Expr | None:
    """Something without a slope, and often 0, of which the factor is a multiple."""
    if _is_often_zero(base := _base(factor, lines), lines):
        return base
    program = lines.known.program
    if not (depth and isinstance(base, Entry) and base.plain and program.get(base.quantity, base).is_Mul):
        return None
    inner = (_target_in(part, lines, depth - 1) for part in Mul.make_args(entry_of(program[base.quantity], base)))
    return next((target for target in inner if target is not None and not f.is_switch(target)), None)


def _is_often_zero(factor: Expr, lines: Lines) -> bool:
    size = lines.signs.bounds(factor)
    if lines.known.moves(factor) or 0 not in (size.low, size.high) or size.nonzero:
        return False
    return not lines.known.is_masked(factor) and not is_dangerous(lines.known, lines.opened(factor))  # as log y is


def _is_under_log(factor: Expr, product: Expr, lines: Lines) -> bool:
    logs = [part for part in surface(lines.opened(product)) if isinstance(part, log | Ln)]
    own = {base for base, exponent in powers(factor)[1].items() if exponent.is_positive}
    return any(own & powers(found.args[0])[1].keys() for found in logs) and not lines.signs.positive(factor)


def _is_masked_probability(factor: Expr, lines: Lines) -> bool:
    factor = lines.known.program.get(factor.quantity, factor) if isinstance(factor, Entry) else factor
    if isinstance(factor, Softmax | exp):
        return lines.known.is_masked(factor.body if isinstance(factor, Softmax) else factor.args[0])
    return factor.is_Add and all(_is_masked_probability(term.as_coeff_Mul()[1], lines) for term in factor.args)


def is_dangerous(known: Known, expr: Expr) -> bool:
    """Whether a part of `expr` can fail, where it is not yet known to be used."""
    inner = () if isinstance(expr, Harmless | f.Comparison | Shift) else parts(expr)
    return _can_fail(expr, known) or any(is_dangerous(known, part) for part in inner)


def _can_fail(expr: Expr, known: Known) -> bool:
    """Whether this function, or its slope, is infinite or undefined for some value that its argument can take."""
    if isinstance(expr, GROWING) and not isinstance(expr, Operator):
        return known.grows(expr)
    if not isinstance(expr, (*PARTIAL, Power)) and not (expr.is_Pow and not is_natural(expr.exp)):
        return False
    if expr.is_Pow and known.signs.nonnegative(expr.base) and (known.value(expr.exp) or 0) >= 2:
        return known.grows(expr)
    u = expr.args[0] if expr.is_Pow or isinstance(expr, Power) else expr.args[-1 - isinstance(expr, GammaGap)]
    safe = known.has_floor(u + int(isinstance(expr, f.Log1p))) or (known.signs.positive(u) and not known.moves(u))
    return not safe or known.grows(expr)


def _defused(expr: Expr, used: Expr, lines: Lines) -> Expr:
    """`expr`, made safe to choose from. The slope of a choice is a choice, but only as far as the nearest leaves.

    So a name that can fail is written out, and under an operator such a function gets 1 where it is not used.
    """

    def visit(part: Expr, is_below: bool) -> Expr:
        if isinstance(part, Entry | Operator) and not free(used) <= part.free:
            return part  # it is computed once for many uses
        if isinstance(part, Entry):
            opened = lines.opened(part)
            is_shared = lines.known.uses[part.quantity] > 1 and holds(opened, Sum)  # and too costly to repeat
            return part if part.quantity in mentions(used) or opened == part or is_shared else visit(opened, is_below)
        if isinstance(part, f.Comparison | Shift) or not mentions(part):
            return part
        inner = with_parts(part, lambda u: visit(u, is_below or isinstance(part, Operator)), free(used))
        if not (is_below and free(used) <= free(part) and _can_fail(part, lines.known)):
            return inner
        raised = inner.is_Pow or isinstance(inner, Power)
        return inner.func(
            *(u if u.is_number or (raised and n) else Harmless(used, u) for n, u in enumerate(inner.args))
        )

    return visit(expr, False)


def _unmasked(expr: Expr, used: Expr, lines: Lines) -> Expr:
    """`expr`, with 1 in place of each value that a mask can make infinite, wherever it is not used."""
    if not lines.known.is_masked(expr):
        return expr
    return with_parts(expr, lambda u: _unmasked(u, used, lines)) if expr.is_Add or expr.is_Mul else Harmless(used, expr)


GUARDS = (power_at_zero, nothing_to_sum, unused_branch, zero_factor)


@rule("a function that is flat at ±∞ does not feel the slope of an argument that has overflowed")
def overflowed_argument(expr: Expr, lines: Lines) -> Expr | None:
    return _held(expr, lines, Known.grows) if isinstance(expr, FLAT_AT_INFINITY) else None


@rule("a logit that a mask has made −∞ gives no slope to what multiplies it, such as a temperature")
def masked_product(expr: Expr, lines: Lines) -> Expr | None:
    return _held(expr, lines, _multiplies_mask) if isinstance(expr, (*ON_LOGITS, exp)) else None


def _held(expr: Expr, lines: Lines, is_infinite: Callable[[Known, Expr], bool]) -> Expr:
    known = lines.known

    def held(u: Expr) -> Expr:
        return Saturating(inside(opened)) if is_infinite(known, opened := lines.opened(u)) and known.moves(u) else u

    def inside(u: Expr) -> Expr:
        """The chain rule starts afresh under a sum."""
        if isinstance(u, Sum):
            return u if known.is_outer(*Mul.make_args(u.body)) else u.mapped(held)
        return with_parts(u, inside) if u.is_Add or u.is_Mul else u

    return Scaled(expr.rest, held(expr.scale)) if isinstance(expr, Scaled) else with_parts(expr, held)


def _multiplies_mask(known: Known, expr: Expr) -> bool:
    products = (part for part in surface(expr) if part.is_Mul and known.is_masked(part))
    return any(sum(map(known.moves, product.args)) > 1 for product in products)


def can_be_infinite(known: Known, expr: Expr) -> bool:
    return known.grows(expr) or _multiplies_mask(known, expr)


INFINITIES = (overflowed_argument, masked_product)
