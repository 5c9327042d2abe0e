"""What a model's declarations and definitions imply: Σ y = 1, Σ x̂ = 0, y² = y, a symmetric matrix."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from sympy import Expr, S

from symderive.algebra.leaves import Entry, rename
from symderive.algebra.normal import breadth, expand, is_natural, is_simple
from symderive.algebra.operators import Inverse, Softmax
from symderive.algebra.quantities import Quantity
from symderive.algebra.subscripts import EXAMPLES, Index, axes
from symderive.algebra.sums import Operator, Sum
from symderive.algebra.trees import length, mentions, rewrite, substitute

MAX_UNFOLDINGS = 4
SMALL = 120  # the longest definition, and the most terms, worth opening to look for a fact


class Fact(NamedTuple):
    left: Expr
    right: Expr


class Facts:
    """Finds facts as they are needed. `graph` may grow while this is in use."""

    def __init__(self, graph: Mapping[Quantity, Expr]) -> None:
        self.graph = graph
        self._sums: dict[Expr, Expr | None] = {}
        self._symmetric: dict[Quantity, bool] = {}

    def apply(self, expr: Expr, used: list[Fact] | None = None) -> Expr:
        """`expr` with every fact put in. Those that changed it are added to `used`."""

        def known(part: Expr) -> Expr:
            value = self._sum(part) if isinstance(part, Sum) else _power(part)
            if value is None:
                return part
            if used is not None and Fact(part, value) not in used:
                used.append(Fact(part, value))
            return value

        return self._ordered(rewrite(expr, known))

    def is_symmetric(self, matrix: Entry | Inverse) -> bool:
        if isinstance(matrix, Inverse):
            inner = matrix.body
            return isinstance(inner, Entry) and set(inner.at) == set(matrix.bound) and self.is_symmetric(inner)
        quantity = matrix.quantity
        if quantity not in self._symmetric:
            self._symmetric[quantity] = self._is_symmetric(quantity)
        return self._symmetric[quantity]

    def _is_symmetric(self, quantity: Quantity) -> bool:
        match axes(quantity.shape):
            case (Index() as row, Index() as column, *_) if row.size == column.size and quantity in self.graph:
                expr = self.graph[quantity]
                gap = expr - rename(expr, {row: column, column: row})
                return breadth(gap) < SMALL and self.apply(expand(gap)) == 0
        return False

    def _ordered(self, expr: Expr) -> Expr:
        """Sort the subscripts of symmetric matrices. This works on stored bodies, whose labels are standard."""
        if isinstance(expr, Entry | Inverse) and len(expr.at) > 1 and repr(expr.at[0]) < repr(expr.at[1]):
            swapped = (expr.at[1], expr.at[0], *expr.at[2:])
            if isinstance(expr, Entry):
                return Entry(expr.quantity, swapped) if self.is_symmetric(expr) else expr
            return Inverse.stored(expr.body, expr.bound, swapped) if self.is_symmetric(expr) else expr
        if isinstance(expr, Sum):
            body = self._ordered(expr.body)
            return expr if body == expr.body else Sum.stored(body, expr.bound)
        changed = tuple(map(self._ordered, expr.args))
        return expr if changed == expr.args else expr.func(*changed)

    def _sum(self, operator: Sum) -> Expr | None:
        if operator not in self._sums:
            self._sums[operator] = None
            self._sums[operator] = _declared_sum(operator) or self._derived_sum(operator)
        return self._sums[operator]

    def _derived_sum(self, operator: Sum) -> Expr | None:
        """The number that a plain sum comes to once the latest definitions in it are opened, if it does."""
        if not (isinstance(operator.body, Entry) or (operator.body.is_Add and is_simple(operator.body))):
            return None
        expr: Expr = operator
        for _ in range(MAX_UNFOLDINGS):
            defined = [quantity for quantity in mentions(expr) if quantity.role == "defined"]
            if not defined:
                break
            last = max(defined, key=lambda quantity: quantity.order)
            expr = substitute(expr, {last: self.graph[last]})
            if length(expr) > SMALL or breadth(expr) > SMALL:
                break
            expr = rewrite(expand(expr), lambda part: (isinstance(part, Sum) and _declared_sum(part)) or part)
            if expr.is_Number:
                return expr
        return None


def _declared_sum(operator: Operator) -> Expr | None:
    """1, for the sum of a softmax or of a distribution along its classes."""
    body, (index,) = operator.body, operator.bound
    if isinstance(body, Softmax) and body.at == (index,) and index not in Sum.stored(body.body, body.bound).free:
        return S.One
    if isinstance(body, Entry) and body.quantity.domain and body.quantity.domain.sums_to_one:
        return S.One if [place for place, i in enumerate(body.at) if i == index] == [class_axis(body)] else None
    return None


def class_axis(entry: Entry) -> int:
    """The last declared axis. Code adds an example axis after it."""
    return len([size for size in entry.quantity.shape if size != EXAMPLES]) - 1


def _power(expr: Expr) -> Expr | None:
    """y² = y for a target of 0 or 1, and y² = 1 for one of ±1."""
    if expr.is_Pow and isinstance(expr.base, Entry) and is_natural(expr.exp):
        values = expr.base.quantity.domain.values if expr.base.quantity.domain else ()
        if values:
            return expr.base if 0 in values else expr.base ** (expr.exp % 2)
    return None
