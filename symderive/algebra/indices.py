"""Index notation at symbolic sizes.

An expression here is an ordinary SymPy scalar whose symbols are *leaves*: an entry W[k, d], a Kronecker delta,
a size, or an operator such as a sum. SymPy treats each leaf as opaque, so it can differentiate and multiply
freely and never moves a term across a sum or captures an index. Only the functions here look inside a leaf.

Free indices have labels from 0 up. An operator stores its bound indices under negative labels that follow from
the depth of its body, so two sums that differ only in the name of the bound index are the same symbol.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from hashlib import blake2b
from itertools import count
from typing import NamedTuple, Self

import sympy
from sympy import Add, Expr, Mul

from symderive.algebra.memory import memoised as memoised
from symderive.algebra.quantities import Quantity

EXAMPLES = "#"  # the size of the example axis, under a name that no model can use


class Index(NamedTuple):
    """Runs from 1 to `size`."""

    size: str
    label: int

    def __repr__(self) -> str:
        return f"{self.size}'{self.label}"


Subscript = Index | int  # a number picks one entry, counting from 1
Renaming = Mapping[Index, Subscript]


class Leaf(sympy.Symbol):
    """A symbol with indices."""

    __slots__ = ("depth", "free")
    free: frozenset[Index]
    depth: int  # how many bound indices are nested inside

    @classmethod
    def _named(cls, name: str, subscripts: Iterable[Subscript], depth: int = 0) -> Self:
        leaf = sympy.Symbol.__xnew__(cls, name)
        leaf.free = frozenset(index for index in subscripts if isinstance(index, Index))
        leaf.depth = depth
        return leaf

    def renamed(self, renaming: Renaming) -> Expr:
        return self

    def _sympystr(self, printer: object) -> str:
        return self.name


class Size(Leaf):
    """A size used as a number."""

    __slots__ = ()

    def __new__(cls, name: str) -> Expr:
        return sympy.Integer(name) if name.isdigit() else cls._named(name, ())


class Entry(Leaf):
    """One entry of a quantity. Without subscripts, the entry at its standard indices."""

    __slots__ = ("at", "quantity")
    quantity: Quantity
    at: tuple[Subscript, ...]

    def __new__(cls, quantity: Quantity, at: Iterable[Subscript] | None = None) -> Self:
        at = axes(quantity.shape) if at is None else tuple(at)
        entry = cls._named(f"{quantity.key}{at}", at)
        entry.quantity, entry.at = quantity, at
        return entry

    def renamed(self, renaming: Renaming) -> Expr:
        return Entry(self.quantity, _replaced(self.at, renaming))


class Delta(Leaf):
    """The Kronecker delta: 1 where its subscripts are equal, else 0."""

    __slots__ = ("at",)
    at: tuple[Subscript, ...]

    def __new__(cls, first: Subscript, second: Subscript) -> Expr:
        if first == second or (isinstance(first, int) and isinstance(second, int)):
            return sympy.Integer(first == second)
        at = tuple(sorted((first, second), key=repr))
        delta = cls._named(f"delta{at}", at)
        delta.at = at
        return delta

    def renamed(self, renaming: Renaming) -> Expr:
        return Delta(*_replaced(self.at, renaming))


class Operator(Leaf):
    """A function of all the entries of `body` along the `bound` indices. Its own entry is picked by `at`."""

    __slots__ = ("at", "body", "bound")
    body: Expr
    bound: tuple[Index, ...]
    at: tuple[Subscript, ...]

    def __new__(cls, body: Expr, bound: tuple[Index, ...], at: tuple[Subscript, ...] = ()) -> Self:
        depth = max((leaf.depth for leaf in leaves(body)), default=0)
        hidden = tuple(Index(index.size, -depth - place) for place, index in enumerate(bound, 1))
        return cls.stored(rename(body, dict(zip(bound, hidden, strict=True))), hidden, at)

    @classmethod
    def stored(cls, body: Expr, bound: tuple[Index, ...], at: tuple[Subscript, ...] = ()) -> Self:
        """The operator on a body whose bound indices already have their stored labels."""
        name = f"{cls.__name__}{bound}{at}({fingerprint(body)})"
        operator = cls._named(name, [*(free(body) - set(bound)), *at], -bound[-1].label)
        operator.body, operator.bound, operator.at = body, bound, at
        return operator

    @classmethod
    def over(cls, body: Expr, bound: tuple[Index, ...], at: tuple[Subscript, ...] = ()) -> Expr:
        """The operator, or something simpler that equals it."""
        return cls(body, bound, at)

    def renamed(self, renaming: Renaming) -> Expr:
        outer = {old: new for old, new in renaming.items() if old not in self.bound}
        return self.stored(rename(self.body, outer), self.bound, _replaced(self.at, outer))

    def body_at(self, *subscripts: Subscript) -> Expr:
        return rename(self.body, dict(zip(self.bound, subscripts, strict=True)))

    def opened(self, avoid: Iterable[Subscript] = ()) -> tuple[Expr, tuple[Index, ...]]:
        """The body, and the fresh free indices that stand in it for the bound ones."""
        bound = fresh([index.size for index in self.bound], [*self.free, *avoid])
        return self.body_at(*bound), bound

    def mapped(self, change: Callable[[Expr], Expr], avoid: Iterable[Subscript] = ()) -> Expr:
        """The same operator on a changed body. `avoid` lists any index that the change brings in."""
        body, bound = self.opened(avoid)
        changed = change(body)
        return self if changed == body else self.over(changed, bound, self.at)

    def slope(self, *at: Index) -> Expr:
        """The derivative of this operator with respect to its body's entry `at`."""
        raise NotImplementedError

    def meaning(self) -> Expr:
        """The operator in terms of sums and elementary functions, where it has such a form."""
        return self


class Sum(Operator):
    """Σ body, over one index. Build it with `total`."""

    __slots__ = ()

    @classmethod
    def over(cls, body: Expr, bound: tuple[Index, ...], at: tuple[Subscript, ...] = ()) -> Expr:
        return total(body, *bound)

    def slope(self, *at: Index) -> Expr:
        return sympy.S.One


def total(body: Expr, *subscripts: Subscript) -> Expr:
    """Σ body over the indices, with deltas contracted and constant factors taken out.

    The sum that couples the fewest indices goes innermost, as in the cheapest order of matrix products.
    """
    remaining = sorted(index for index in subscripts if isinstance(index, Index))
    while remaining:
        index = min(remaining, key=lambda i: (not _has_delta(body, i), len(free(split(body, i)[1]))))
        remaining.remove(index)
        body = _sum(body, index)
    return body


def _sum(body: Expr, index: Index) -> Expr:
    outer, inner = split(body, index)
    if inner == 1:
        return Size(index.size) * body
    factors = Mul.make_args(inner)
    picked = [factor for factor in factors if _has_delta(factor, index)]
    if not picked:
        return outer * Sum(inner, (index,))
    first = min(picked, key=lambda factor: factor.is_Add)
    if first.is_Add:
        rest = [factor for factor in factors if factor != first]
        return outer * Add(*(_sum(Mul(term, *rest), index) for term in first.args))
    (other,) = set(first.at) - {index}
    return rename(body, {index: other})


def _has_delta(expr: Expr, index: Index) -> bool:
    if expr.is_Add or expr.is_Mul:
        return any(_has_delta(part, index) for part in expr.args)
    return isinstance(expr, Delta) and index in expr.free


@memoised
def split(product: Expr, index: Index) -> tuple[Expr, Expr]:
    """The factors without `index`, and those with it."""
    factors = Mul.make_args(product)
    return Mul(*(f for f in factors if index not in free(f))), Mul(*(f for f in factors if index in free(f)))


def axes(shape: Iterable[str]) -> tuple[Subscript, ...]:
    """The standard subscripts of a shape, in which definitions are written. An axis of size 1 has no index."""
    return tuple(1 if size == "1" else Index(size, place) for place, size in enumerate(shape))


def fresh(sizes: Iterable[str], avoid: Iterable[Subscript]) -> tuple[Index, ...]:
    """An index for each size, with labels that are not in use."""
    used = {index.label for index in avoid if isinstance(index, Index)}
    return tuple(map(Index, sizes, (label for label in count() if label not in used)))


def fresh_axes(shape: Iterable[str], avoid: Iterable[Subscript]) -> tuple[Subscript, ...]:
    """Like `axes`, with labels that are not in use."""
    return tuple(1 if index.size == "1" else index for index in fresh(shape, avoid))


def _replaced(subscripts: tuple[Subscript, ...], renaming: Renaming) -> tuple[Subscript, ...]:
    return tuple(renaming.get(index, index) if isinstance(index, Index) else index for index in subscripts)


def rename(expr: Expr, renaming: Renaming) -> Expr:
    """Put other subscripts in place of free indices, all at once."""
    present = free(expr)
    pairs = tuple((old, new) for old, new in renaming.items() if old != new and old in present)
    return _rename(expr, pairs) if pairs else expr


@memoised
def _rename(expr: Expr, pairs: tuple[tuple[Index, Subscript], ...]) -> Expr:
    renaming = dict(pairs)
    if isinstance(expr, Leaf):
        return expr.renamed(renaming)
    return expr.func(*(rename(part, renaming) for part in expr.args))


def moved(expr: Expr, old: Iterable[Subscript], new: Iterable[Subscript]) -> Expr:
    """`expr`, which is written at the old subscripts, at the new ones."""
    return rename(expr, {before: after for before, after in zip(old, new, strict=True) if isinstance(before, Index)})


def entry_of(expr: Expr, entry: Entry) -> Expr:
    """`expr`, which is written in a quantity's standard indices, at the subscripts of `entry`."""
    return moved(expr, axes(entry.quantity.shape), entry.at)


@memoised
def leaves(expr: Expr) -> tuple[Leaf, ...]:
    """The outermost leaves, in a fixed order."""
    if isinstance(expr, Leaf):
        return (expr,)
    return tuple(sorted({leaf for part in expr.args for leaf in leaves(part)}, key=lambda leaf: leaf.name))


@memoised
def free(expr: Expr) -> frozenset[Index]:
    return frozenset().union(*(leaf.free for leaf in leaves(expr)))


@memoised
def fingerprint(expr: Expr) -> str:
    """Text that identifies an expression; also a fixed order to sort by."""
    if isinstance(expr, Leaf):
        return expr.name
    if expr.is_Rational:
        return f"{expr.p}/{expr.q}"
    text = f"{type(expr).__name__}({','.join(map(fingerprint, expr.args))})"
    return text if len(text) < 400 else text[:300] + blake2b(text.encode()).hexdigest()
