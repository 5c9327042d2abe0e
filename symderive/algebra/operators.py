"""The functions of a whole vector or matrix, in index notation."""

from __future__ import annotations

from sympy import Add, Expr, S, exp, log

from symderive.algebra.functions import Equal, Function, Where
from symderive.algebra.indices import Delta, Index, Operator, Subscript, free, total
from symderive.algebra.trees import length, rewrite

MAX_SPELLED = 200


class Softmax(Operator):
    """exp(u_i) / Σ_k exp(u_k)."""

    __slots__ = ()

    def meaning(self) -> Expr:
        body, bound = self.opened()
        return exp(self.body_at(*self.at)) / total(exp(body), *bound)

    def against_others(self) -> Expr:
        """The form that shows it to be less than 1."""
        body, bound = self.opened()
        own = exp(self.body_at(*self.at))
        return own / (own + SumOfOthers(exp(body), bound, self.at))

    def slope(self, *at: Index) -> Expr:
        return self * (Delta(*self.at, *at) - Softmax.stored(self.body, self.bound, at))


class LogSumExp(Operator):
    """log Σ_k exp(u_k)."""

    __slots__ = ()

    def meaning(self) -> Expr:
        body, bound = self.opened()
        return log(total(exp(body), *bound))

    def slope(self, *at: Index) -> Expr:
        return Softmax.stored(self.body, self.bound, at)


class Max(Operator):
    """The largest entry."""

    __slots__ = ()

    def slope(self, *at: Index) -> Expr:
        return ArgMax.stored(self.body, self.bound, at)


class ArgMax(Operator):
    """1 at the largest entry and 0 elsewhere. Entries that tie share the 1 equally."""

    __slots__ = ()

    def meaning(self) -> Expr:
        body, bound = self.opened()
        largest = Max.stored(self.body, self.bound)
        here, each = (Where(Equal(entry, largest), 1, 0) for entry in (self.body_at(*self.at), body))
        return here / total(each, *bound)

    def slope(self, *at: Index) -> Expr:
        return S.Zero


class SumOfOthers(Operator):
    """Σ_{k ≠ i} u_k, along an axis of at least two entries."""

    __slots__ = ()

    def meaning(self) -> Expr:
        body, bound = self.opened()
        return total(body, *bound) - self.body_at(*self.at)


class Inverse(Operator):
    """An entry of the inverse matrix."""

    __slots__ = ()

    def slope(self, *at: Index) -> Expr:
        (i, j), (a, b) = self.at, at
        return -Inverse.stored(self.body, self.bound, (i, a)) * Inverse.stored(self.body, self.bound, (b, j))


class LogDet(Operator):
    """log |det|."""

    __slots__ = ()

    def slope(self, *at: Index) -> Expr:
        return Inverse.stored(self.body, self.bound, at[::-1])


def without_shift(body: Expr, bound: Subscript) -> tuple[Expr, Expr]:
    """The terms of `body` that vary along `bound`, and the rest."""
    terms = Add.make_args(body)
    return Add(*(t for t in terms if bound in free(t))), Add(*(t for t in terms if bound not in free(t)))


def spell_out(expr: Expr) -> Expr:
    """Replace every named function by its meaning in elementary terms, as far as that stays manageable."""

    def spelled(part: Expr) -> Expr:
        meaning = part.meaning() if isinstance(part, Function | Operator) else part
        return part if meaning == part or length(part) > MAX_SPELLED else rewrite(meaning, spelled)

    return rewrite(expr, spelled)
