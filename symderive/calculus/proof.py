"""Proving that two expressions are equal at every size, wherever both are defined.

Their difference is brought to a normal form: named functions are spelled out, exponentials and logarithms split,
brackets multiplied out, deltas contracted, facts applied and denominators cleared. If nothing is left, they are
equal. If something is, the latest definition is opened and the normal form is tried again.
"""

from __future__ import annotations

from collections import defaultdict

import sympy
from sympy import Add, Expr, Mul, S, exp, log

from symderive.calculus.facts import Facts
from symderive.calculus.normal import breadth, content, expand, is_natural, powers, product
from symderive.language.functions import Comparison, Greater
from symderive.language.indices import (
    Entry,
    Leaf,
    Size,
    Sum,
    length,
    memoised,
    mentions,
    rewrite,
    substitute,
    with_parts,
)
from symderive.language.operators import spell_out

MAX_TERMS = 400
MAX_LENGTH = 1500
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
        lopsided = [
            quantity for quantity in defined if (quantity in mentions(left)) != (quantity in mentions(right))
        ]
        last = max(lopsided or defined, key=list(facts.graph).index)
        left, right = (substitute(side, {last: facts.graph[last]}) for side in (left, right))
    return False


def _vanishes(expr: Expr, facts: Facts) -> bool:
    if expr == 0:
        return True
    expr = rewrite(expr, _standard)
    if breadth(expr) > MAX_TERMS:
        return False
    expr = _settled(expr, facts)
    return all(_settled(numerator, facts) == 0 for numerator in _numerators(expr))


def _settled(expr: Expr, facts: Facts) -> Expr:
    for _ in range(3):
        if breadth(expr) > MAX_TERMS:
            break
        expanded = expand(expr)
        expr = rewrite(facts.apply(expanded), _idempotent)
        if expr == expanded:
            break
    return expr


def _numerators(expr: Expr) -> list[Expr]:
    """Polynomials that must each be zero: terms grouped by their fractional powers, with denominators cleared."""
    groups = defaultdict(list)
    for term in Add.make_args(expr):
        coefficient, bases = powers(term)
        whole = {base: sympy.floor(exponent.as_coeff_Add()[0]) for base, exponent in bases.items()}
        fractional = frozenset(
            (base, bases[base] - whole[base]) for base in bases if bases[base] != whole[base]
        )
        groups[fractional].append((coefficient, whole))
    numerators = []
    for terms in groups.values():
        least = {
            base: min(other.get(base, S.Zero) for _, other in terms) for _, table in terms for base in table
        }
        cleared = (
            product(c, {base: table.get(base, 0) - low for base, low in least.items()}) for c, table in terms
        )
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


def _idempotent(expr: Expr) -> Expr:
    """A comparison is 0 or 1, so it equals its own square; and u > 0 and −u > 0 never hold together."""
    if expr.is_Pow and isinstance(expr.base, Comparison) and is_natural(expr.exp):
        return expr.base
    if expr.is_Mul and any(
        isinstance(f, Greater) and Greater(-f.args[0], -f.args[1]) in expr.args for f in expr.args
    ):
        return S.Zero
    return expr


def _split_logarithm(expr: log) -> Expr:
    """log(ab) = log a + log b and log eᵘ = u, where SymPy's assumptions say that the factors are positive."""
    argument, back = with_assumptions(expr.args[0])
    if argument.atoms(Add) and length(expr) < 40:
        argument = sympy.factor(sympy.together(argument))
    return sympy.expand_log(log(argument)).xreplace(back).replace(log, _log_of_exp)


def _log_of_exp(argument: Expr) -> Expr:
    return argument.args[0] if isinstance(argument, exp) else log(argument)


def with_assumptions(expr: Expr) -> tuple[Expr, dict[Expr, Expr]]:
    """`expr` in real symbols that carry the known sign of each leaf and exponential, and the way back."""
    back: dict[Expr, Expr] = {}

    def assumed(part: Expr) -> Expr:
        if isinstance(part, exp):
            power, rest = part.args[0].as_coeff_Mul()
            part, power = (exp(rest), power) if power.is_Integer else (part, S.One)
            return symbol(part, positive=True) ** power
        return symbol(part, **_sign_of(part)) if isinstance(part, Leaf) else with_parts(part, assumed)

    def symbol(part: Expr, **sign: bool) -> Expr:
        stand_in = next((old for old in back if back[old] == part), None)
        stand_in = sympy.Symbol(f"s{len(back)}", **sign) if stand_in is None else stand_in
        back[stand_in] = part
        return stand_in

    return assumed(expr), back


def _sign_of(leaf: Leaf) -> dict[str, bool]:
    if isinstance(leaf, Sum):
        body, _ = with_assumptions(leaf.opened()[0])
        positive, nonnegative = body.is_positive, body.is_nonnegative
    else:
        domain = leaf.quantity.domain if isinstance(leaf, Entry) else None
        positive = isinstance(leaf, Size) or (domain is not None and domain.positive)
        nonnegative = domain is not None and domain.nonnegative
    return {"positive" if positive else "nonnegative" if nonnegative else "real": True}


def proves_positive(expr: Expr, *, or_zero: bool = False) -> bool:
    """Whether SymPy's assumptions give `expr` > 0, or ≥ 0, once its functions are spelled out."""
    assumed, _ = with_assumptions(spell_out(expr))
    return any(
        form.is_nonnegative if or_zero else form.is_positive for form in (assumed, sympy.together(assumed))
    )
