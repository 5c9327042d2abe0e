"""From an expression back to a formula, with terms and factors in the order that a person writes them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import sympy
from sympy import Expr, S

from symderive.algebra.brackets import Delta
from symderive.algebra.functions import NAMES, Comparison, Polygamma
from symderive.algebra.leaves import Entry, Leaf, Size, fingerprint, free
from symderive.algebra.normal import content, latest, powers
from symderive.algebra.sums import Operator
from symderive.algebra.trees import length, mentions
from symderive.syntax.old import formula as build
from symderive.syntax.old.formula import Formula

ROLES = ("adjoint", "param", "target", "defined", "input")  # the order of plain factors


class Reading:
    """Reads arithmetic. A subclass says how to write leaves and, if it must, products."""

    def leaf(self, leaf: Leaf) -> Formula:
        raise NotImplementedError

    def read(self, expr: Expr) -> Formula:
        if isinstance(expr, Size):
            return self.size(expr.name)
        if isinstance(expr, Leaf):
            return self.leaf(expr)
        if expr.is_Add and abs(content(expr)[0]) == 1:
            return self._sum(expr)
        if expr.is_Add or expr.is_Mul or expr.is_Rational or (expr.is_Pow and _is_negative(expr.exp)):
            negative, formula = self._term(expr)
            return build.apply("neg", formula) if negative else formula
        if expr.is_Pow and expr.exp == S.Half:
            return self.call("sqrt", self.read(expr.base))
        if expr.is_Pow:
            return build.apply("**", self.read(expr.base), self.read(expr.exp))
        if isinstance(expr, Comparison):
            return build.apply(expr.sign, *map(self.read, expr.args))
        if isinstance(expr, Polygamma) and expr.args[0] == 0:
            return self.call("digamma", self.read(expr.args[1]))
        if expr.args:
            return self.call(NAMES[type(expr)], *map(self.read, expr.args))
        return self.call("exp", build.number(1)) if expr == S.Exp1 else self.constant(expr)

    def call(self, function: str, *args: Formula) -> Formula:
        return build.apply(function, *args)

    def constant(self, expr: Expr) -> Formula:
        return {sympy.pi: Formula("pi", value="pi")}[expr]

    def size(self, name: str) -> Formula:
        return build.size(name)

    def fraction(self, above: Sequence[Expr], below: Sequence[Expr]) -> Formula:
        """The product of the factors above, over that of the factors below."""
        numerator = self.product(above) if above else build.number(1)
        return build.apply("/", numerator, self.product(below)) if below else numerator

    def product(self, factors: Sequence[Expr]) -> Formula:
        return chain("*", [_digits(factor) if factor.is_Rational else self.read(factor) for factor in factors])

    def _sum(self, expr: Expr) -> Formula:
        terms = [(*self._term(term), _term_order(term, expr)) for term in expr.args]
        (negative, result, _), *rest = sorted(terms, key=lambda term: (term[0], term[2]))
        result = build.apply("neg", result) if negative else result
        for negative, formula, _ in rest:
            result = build.apply("-" if negative else "+", result, formula)
        return result

    def _term(self, term: Expr) -> tuple[bool, Formula]:
        """Whether a product is negative, and the formula of its size."""
        coefficient, bases = powers(term)
        factors = {}
        for base, exponent in bases.items():
            if base.is_Add and exponent.is_Integer and _reads_better_negated(base, exponent, coefficient):
                base, coefficient = -base, coefficient * (-1) ** exponent
            factors[base] = exponent
        ordered = sorted(factors.items(), key=lambda pair: factor_order(pair[0]))
        above = [base**exponent for base, exponent in ordered if not _is_negative(exponent)]
        below = [base**-exponent for base, exponent in ordered if _is_negative(exponent)]
        size = abs(coefficient)
        top, bottom = (size, S.One) if _is_decimal(size) else size.as_numer_denom()
        return bool(coefficient < 0), self.fraction([top] * (top != 1) + above, [bottom] * (bottom != 1) + below)


def chain(op: str, formulas: Sequence[Formula]) -> Formula:
    return reduce(lambda left, right: build.apply(op, left, right), formulas)


def _is_negative(exponent: Expr) -> bool:
    return bool(exponent.is_Number and exponent < 0)


def _is_decimal(number: Expr) -> bool:
    """Whether a number reads best as digits: 0.9 or 1e-05, but not ½ or ⅓."""
    if not number.is_Rational or max(number.p, number.q) > 10**15:
        return True
    return bool(number.q >= 5 and 10**15 % number.q == 0 and (number.p > 1 or number.q % 10 == 0))


def _digits(number: Expr) -> Formula:
    return build.number(number if number.is_Integer and number < 10**15 else repr(float(number)))


def _reads_better_negated(bracket: Expr, exponent: Expr, coefficient: Expr) -> bool:
    """−(y − ŷ) x is written (ŷ − y) x, but −(1 − ŷ) x stays. A square starts with its shortest term."""
    negative = [length(term) for term in bracket.args if term.could_extract_minus_sign()]
    positive = [length(term) for term in bracket.args if not term.could_extract_minus_sign()]
    if not negative or not positive or any(term.is_Number for term in bracket.args):
        return False
    return min(negative) < min(positive) if exponent % 2 == 0 else bool(coefficient < 0)


def _term_order(term: Expr, whole: Expr) -> tuple[object, ...]:
    """Short terms come first, but a bias or a constant last; 1 + exp(u) keeps its 1 in front."""
    bare = term.as_coeff_Mul()[1]
    if term.is_Number:
        return (-1 if any(isinstance(other, sympy.exp | Operator) for other in whole.args) else 3,)
    roles = {quantity.role for quantity in mentions(term)}
    last = roles <= {"const"} or (isinstance(bare, Entry) and roles == {"param"} and length(whole) > 3)
    return int(last), length(term), -latest(term), fingerprint(term)


def factor_order(factor: Expr) -> tuple[object, ...]:
    """Constants come first and sums last. Between them: by index, then entries, brackets and functions."""
    base = factor.base if factor.is_Pow else factor
    roles = {quantity.role for quantity in mentions(base)} - {"const"}
    if not roles and not isinstance(base, Delta):
        return 0, latest(base), fingerprint(base)
    place = min((index.label for index in free(base)), default=-1)
    bracket = base.is_Add and not base.atoms(sympy.Function)
    plain = isinstance(base, Entry) or (bracket and length(base) <= 4)
    kind = 0 if isinstance(base, Delta) else 1 if plain else 2 if bracket else 3
    role = ROLES.index(roles.pop() if len(roles) == 1 else "defined")
    return (
        1 + isinstance(base, Operator),
        place,
        kind,
        role * plain,
        length(base),
        -len(free(base)),
        fingerprint(base),
    )
