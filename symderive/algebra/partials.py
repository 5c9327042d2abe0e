"""∂a/∂b, before it is worked out."""

from __future__ import annotations

from collections.abc import Callable

from sympy import Expr, S

from symderive.algebra.leaves import Entry, Leaf, fingerprint, free, leaves, rename
from symderive.algebra.subscripts import Renaming


class Partial(Leaf):
    """The derivative of `body` with respect to the entry `by`.

    Whatever a program computes from `by` moves with it. In a `direct` one, as in a link of the chain rule, nothing
    moves but `by` itself where it is written in `body`, or in the line that defines `body` if that is an entry.
    """

    __slots__ = ("body", "by", "direct")
    body: Expr
    by: Entry
    direct: bool

    def __new__(cls, body: Expr, by: Expr, direct: bool = False) -> Expr:
        if not isinstance(by, Entry):  # it lies outside its array
            return S.Zero
        depth = max((leaf.depth for leaf in leaves(body)), default=0)
        partial = cls._named(f"Partial{direct:d}({fingerprint(body)},{by.name})", [*free(body), *by.free], depth)
        partial.body, partial.by, partial.direct = body, by, direct
        return partial

    def renamed(self, renaming: Renaming) -> Expr:
        return Partial(rename(self.body, renaming), rename(self.by, renaming), self.direct)

    def mapped(self, change: Callable[[Expr], Expr]) -> Expr:
        """The same derivative of a changed body."""
        return Partial(change(self.body), self.by, self.direct)
