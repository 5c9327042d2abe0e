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
from symderive.algebra.functions import Comparison, Cosh, Greater, Sigmoid, Softplus, Where
from symderive.algebra.leaves import Entry, Leaf, Size, free, rename
from symderive.algebra.memory import memoised
from symderive.algebra.normal import breadth, content, expand, is_natural, powers, product
from symderive.algebra.operators import Softmax, SumOfOthers, spell_out
from symderive.algebra.subscripts import Index, fresh
from symderive.algebra.sums import Sum
from symderive.algebra.trees import entry_of, length, mentions, rewrite, substitute, with_parts

MAX_TERMS = 400
MAX_WORK = 40_000
MAX_LENGTH = 1500
MAX_SIGNED = 40  # the longest expression whose sign is looked for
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
    """log(ab) = log a + log b and log eᵘ = u, where SymPy's assumptions say that the factors are positive."""
    argument, back = with_assumptions(expr.args[0])
    logs, rest = [], []
    for factor in Mul.make_args(argument):
        base, exponent = factor.as_base_exp()
        if _has_sign(base, "positive") and length(base) < MAX_SIGNED:
            logs.append(exponent * sympy.expand_log(log(sympy.factor(base) if base.is_Add else base)))
        else:
            rest.append(factor)
    return Add(*logs, log(Mul(*rest))).xreplace(back).replace(log, _log_of_exp)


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
    """A constant is taken to keep the sign of its value."""
    if isinstance(leaf, Sum | SumOfOthers):
        body, _ = with_assumptions(leaf.opened()[0])
        positive, nonnegative = _has_sign(body, "positive"), _has_sign(body, "nonnegative")
    elif isinstance(leaf, Entry):
        domain = leaf.quantity.domain
        positive = (leaf.quantity.value or 0) > 0 or (domain is not None and domain.positive)
        nonnegative = domain is not None and domain.nonnegative
    else:
        positive = nonnegative = isinstance(leaf, Size)
    return {"positive" if positive else "nonnegative" if nonnegative else "real": True}


def _has_sign(expr: Expr, sign: str) -> bool:
    return bool(getattr(expr, f"is_{sign}") or getattr(sympy.together(expr, deep=True), f"is_{sign}"))


def proves_positive(expr: Expr, facts: Facts, *, or_zero: bool = False) -> bool:
    """Whether SymPy's assumptions give `expr` > 0, or ≥ 0, once its names and functions are opened."""

    def opened(part: Expr) -> Expr:
        if isinstance(part, Entry) and isinstance(facts.graph.get(part.quantity), Sigmoid | Softmax | exp):
            part = entry_of(facts.graph[part.quantity], part)
        if isinstance(part, Sigmoid | Softplus | Cosh):
            return part.meaning()
        return part.against_others() if isinstance(part, Softmax) else part

    def is_signed(form: Expr) -> bool:
        if isinstance(form, Where):
            return all(map(is_signed, form.args[1:]))
        return _has_sign(with_assumptions(form)[0], "nonnegative" if or_zero else "positive")

    return length(expr) <= MAX_SIGNED and is_signed(rewrite(expr, opened))
