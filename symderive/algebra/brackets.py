"""Iverson brackets on subscripts: 1 where a relation holds, else 0.

As in Knuth's "Two notes on notation", that 0 is very strong: a product with it is 0 even where another factor is
undefined. A bracket that the ranges of its indices decide is built as its number.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Self

from sympy import Expr, Integer, S

from symderive.algebra.leaves import Leaf
from symderive.algebra.subscripts import Affine, Index, Renaming, Subscript, runs_along


class Bracket(Leaf):
    """1 where every one of its `margins` is at least 0."""

    __slots__ = ("gap",)
    gap: Affine

    @classmethod
    def _of(cls, gap: Affine, detail: str = "") -> Self:
        bracket = cls._named(f"{cls.__name__.lower()}({gap}{detail})", [gap])
        bracket.gap = gap
        return bracket

    def _decided(self) -> Expr:
        if any((margin * -1 - 1).is_never_negative() for margin in self.margins):
            return S.Zero
        return S.One if all(margin.is_never_negative() for margin in self.margins) else self

    @property
    def margins(self) -> tuple[Affine, ...]:
        raise NotImplementedError

    @property
    def at(self) -> tuple[Subscript, Subscript]:
        """The two sides, whose difference is `gap`. Neither has a negative multiple of an index."""
        right = Affine(tuple((part, -n) for part, n in self.gap.terms if n < 0 or not isinstance(part, Index)))
        right -= self.gap.constant
        return (self.gap + right).subscript, right.subscript

    def holds(self, indices: Mapping[Index, int], sizes: Mapping[str, int]) -> bool:
        return all(margin.replaced(indices).replaced(sizes).constant >= 0 for margin in self.margins)


class Delta(Bracket):
    """The Kronecker delta [first = second]."""

    __slots__ = ()

    def __new__(cls, first: Subscript, second: Subscript) -> Expr:
        gap = Affine.of(first) - second
        if not gap.terms:
            return Integer(gap.constant == 0)
        common = math.gcd(*(n for _, n in gap.terms)) * (1 if gap.terms[0][1] > 0 else -1)
        if gap.constant % common:
            return S.Zero
        return cls._of(Affine(tuple((part, n // common) for part, n in gap.terms), gap.constant // common))._decided()

    @property
    def margins(self) -> tuple[Affine, ...]:
        return self.gap, self.gap * -1

    @property
    def plain(self) -> bool:
        """Whether this is an entry of an identity matrix."""
        first, second = self.at
        return isinstance(first, Index) and runs_along(second, first.size)

    def renamed(self, renaming: Renaming) -> Expr:
        return Delta(self.gap.replaced(renaming), 0)


class AtLeast(Bracket):
    """[first ≥ second], as in a causal mask."""

    __slots__ = ()

    def __new__(cls, first: Subscript, second: Subscript) -> Expr:
        return cls._of(Affine.of(first) - second)._decided()

    @property
    def margins(self) -> tuple[Affine, ...]:
        return (self.gap,)

    def renamed(self, renaming: Renaming) -> Expr:
        return AtLeast(self.gap.replaced(renaming), 0)


class Inside(Bracket):
    """[0 ≤ gap < size]: the subscript `gap` lies on an axis of this size. If one end is sure, it is an `AtLeast`."""

    __slots__ = ("size",)
    size: str

    def __new__(cls, subscript: Subscript, size: str) -> Expr:
        if runs_along(subscript, size):
            return S.One
        bracket = cls._of(Affine.of(subscript), f" in {size}")
        bracket.size = size
        undecided = [margin for margin in bracket.margins if not margin.is_never_negative()]
        return AtLeast(undecided[0], 0) if len(undecided) == 1 else bracket._decided()

    @property
    def margins(self) -> tuple[Affine, ...]:
        return self.gap, Affine.of(self.size) - 1 - self.gap

    def renamed(self, renaming: Renaming) -> Expr:
        return Inside(self.gap.replaced(renaming).subscript, self.size)
