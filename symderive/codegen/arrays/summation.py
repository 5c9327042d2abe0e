"""A nest of sums. A label in it is a look-up or a scatter-add, and so is a delta; the rest is matrix products."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol, Self

from sympy import Expr, Mul, S

from symderive.algebra.brackets import AtLeast, Delta, Inside
from symderive.algebra.leaves import Entry, Size, fingerprint, free, leaves, rename
from symderive.algebra.normal import content
from symderive.algebra.subscripts import Affine, Index, Subscript
from symderive.algebra.sums import Sum, solution
from symderive.codegen.arrays.contraction import Contractor
from symderive.codegen.arrays.indexed import Indexed, along, apply, lengths, number, scattered
from symderive.codegen.arrays.operations import Slice, Span
from symderive.codegen.arrays.switches import is_mask, labels_in, where_it_is
from symderive.codegen.arrays.windows import reach, subscripted


class Lower(Protocol):
    """What this needs of `Lowering`."""

    @property
    def contract(self) -> Contractor: ...
    @property
    def fixed(self) -> set[Index]: ...
    def __call__(self, expr: Expr) -> Indexed: ...
    def picking(self, index: Index, label: Indexed) -> Self: ...
    def is_axis(self, index: Index) -> bool: ...
    def is_hoisted(self, expr: Expr) -> bool: ...
    def label(self, entry: Entry) -> tuple[Indexed, Expr]: ...
    def place(self, subscript: Subscript, shift: Expr = ...) -> Indexed: ...


def summation(operator: Sum, lower: Lower) -> Indexed:
    factors, over = [operator], list[Index]()
    while inner := [f for f in factors if isinstance(f, Sum) and (f is operator or not lower.is_hoisted(f))]:
        body, bound = inner[0].opened([*operator.free, *over, *lower.fixed])
        factors.remove(inner[0])
        factors, over = [*factors, *Mul.make_args(body)], [*over, *bound]
    return _summed(Mul(*factors), over, lower)


def _summed(body: Expr, over: Sequence[Index], lower: Lower) -> Indexed:
    if not over:
        return lower(body)
    special = (way(body, over, lower) for way in (_through_delta, _through_label, _running))
    return next(filter(None, special), None) or _contracted(body, over, lower)


def _without(over: Sequence[Index], *gone: Index) -> list[Index]:
    return [index for index in over if index not in gone]


def _through_delta(body: Expr, over: Sequence[Index], lower: Lower) -> Indexed | None:
    extents = lower.contract.extents
    for delta in (factor for factor in Mul.make_args(body) if isinstance(factor, Delta) and factor.free & {*over}):
        solvable = [i for i, times in delta.gap.indices.items() if abs(times) == 1 and i not in lower.fixed]
        # With three indices, solving for a summed one would try every pair of the other two.
        index = max(
            solvable, key=lambda i: ((i in over) == (len(delta.free) <= 2), extents.guess(i.size)), default=None
        )
        if index is None:
            continue
        place = solution(delta, index)
        rest = rename(Mul(*(factor for factor in Mul.make_args(body) if factor != delta)), {index: place})
        if index in over:
            return _summed(Inside(place, index.size) * rest, _without(over, index), lower)
        before, after, _ = reach(place, index.size, extents)
        places = lower.place(place, before)
        values = _summed(rest, _without(over, *places.axes), lower)
        whole = scattered(values, index, places, over, before + Size(index.size) + after)
        if before == 0 and after == 0:
            return whole
        span = Span(None if before == 0 else before, before + Size(index.size))
        cuts = tuple(span if axis == index else Span() for axis in whole.axes)
        return Indexed(Slice((whole.op,), lengths(whole.axes), "real", cuts), whole.axes)
    return None


def _through_label(body: Expr, over: Sequence[Index], lower: Lower) -> Indexed | None:
    """Σ_k y[k] f(k) is f(label), and Σ_n y[n, k] f(n) adds each f(n) into the place of its label."""
    for entry, index in sorted(labels_in(body), key=lambda found: found[1] not in over):
        there = where_it_is(body, entry, 1)
        if index in lower.fixed or entry.free.isdisjoint(over) or there is None or where_it_is(body, entry, 0) != 0:
            continue
        label, inside = lower.label(entry)
        inner = lower.picking(index, label)
        if index in over:
            return _summed(inside * there, _without(over, index), inner)
        values = _summed(inside * there, _without(over, *label.axes), inner)
        return scattered(values, index, label, over, Size(index.size))
    return None


def _running(body: Expr, over: Sequence[Index], lower: Lower) -> Indexed | None:
    """Σ_s [s ≤ t − lag] f(s) is a cumulative sum, read at t − lag; and likewise from the other end."""
    for bracket in (factor for factor in Mul.make_args(body) if isinstance(factor, AtLeast) and len(factor.free) == 2):
        s, t = sorted(bracket.free, key=lambda index: index not in over)
        rest, lag = Mul(*(factor for factor in Mul.make_args(body) if factor != bracket)), -bracket.gap.constant
        sign = bracket.gap.indices[t]
        is_plain = bracket.gap == (Affine.of(t) - s) * sign - lag and abs(sign) == 1 and lag >= 0 and s.size == t.size
        if is_plain and s in over and t not in {*over, *free(rest)} and lower.fixed.isdisjoint(bracket.free):
            sums = along(
                "cumsum" if sign > 0 else "cumsum backwards", _summed(rest, _without(over, s), lower), (s,), True
            )
            at = [(Affine.of(t) - sign * lag).subscript if index == s else index for index in sums.axes]
            return subscripted(sums, at, lower.contract.extents)
    return None


def _contracted(body: Expr, over: Sequence[Index], lower: Lower) -> Indexed:
    if body.is_Add and all(term.could_extract_minus_sign() for term in body.args):
        return apply("negative", _contracted(-body, over, lower))
    if body.is_Add and abs(scale := content(body)[0]) != 1:
        return apply("*", number(abs(scale)), _contracted(body / abs(scale), over, lower))
    factors = list(Mul.make_args(_with_kernels_flipped(body, _without(over, *lower.fixed))))
    for mask in [factor for factor in factors if is_mask(factor)]:
        if mask in factors:
            guarded = _guarded_by(mask, factors)
            factors = [Mul(*guarded), *(factor for factor in factors if factor not in guarded)]
    alike = defaultdict[frozenset[Index], Expr](lambda: S.One)
    for factor in sorted(factors, key=fingerprint):
        alike[frozenset(filter(lower.is_axis, free(factor)))] *= factor
    return lower.contract([lower(product) for product in alike.values()], over)


def _guarded_by(mask: Expr, factors: Sequence[Expr]) -> list[Expr]:
    """The factors that a mask must meet before any sum, in case they are undefined where it is 0."""
    within = [factor for factor in factors if free(factor) <= free(mask)]
    wider = [factor for factor in factors if free(mask) < free(factor)]
    computed = [factor for factor in wider if not isinstance(factor, Entry)]
    return within + (computed or sorted(wider, key=lambda entry: entry.quantity.role != "defined")[:1])


def _with_kernels_flipped(body: Expr, over: Sequence[Index]) -> Expr:
    """Σ_s K[s] x[j − s] with s running backwards: it is cheaper to flip the kernel than every window."""
    entries = [leaf for leaf in leaves(body) if isinstance(leaf, Entry)]
    sliding = [at.indices for entry in entries for at in entry.at if isinstance(at, Affine) and len(at.indices) > 1]
    backwards = [i for i in over if {times[i] < 0 for times in sliding if i in times} == {True}]
    return rename(body, {index: (Affine.of(index.size) - 1 - index).subscript for index in backwards})
