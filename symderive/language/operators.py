"""The functions of a whole vector or matrix, in index notation."""

from __future__ import annotations

from sympy import Add, Expr, exp, log

from symderive.language.functions import Equal, Function, Where
from symderive.language.indices import (
    Delta,
    Index,
    Operator,
    Subscript,
    free,
    fresh,
    rename,
    rewrite,
    total,
)


class Softmax(Operator):
    """exp(u_i) / Σ_k exp(u_k)."""

    __slots__ = ()

    def meaning(self) -> Expr:
        body, bound = self.opened()
        return exp(self.body_at(*self.at)) / total(exp(body), *bound)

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
    """The largest entry. Entries that tie for it share its slope equally."""

    __slots__ = ()

    def slope(self, *at: Index) -> Expr:
        tie = Where(Equal(self.body_at(*at), self), 1, 0)
        others = fresh([index.size for index in at], free(tie))
        return tie / total(rename(tie, dict(zip(at, others, strict=True))), *others)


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
    """Replace every named function by its meaning in elementary terms."""

    def spelled(part: Expr) -> Expr:
        meaning = part.meaning() if isinstance(part, Function | Operator) else part
        return part if meaning == part else rewrite(meaning, spelled)

    return rewrite(expr, spelled)
