"""Sums over shifted subscripts. Σ_t Σ_s [j = t + s] K_s d_t, Σ_s K_s d_(j−s) and Σ_t K_(j−t) d_t are one sum."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sympy import Expr, Mul

from symderive.algebra.brackets import AtLeast, Delta, Inside
from symderive.algebra.leaves import Entry, fingerprint, free, rename
from symderive.algebra.normal import flattened, nested, tidy
from symderive.algebra.rules import rule
from symderive.algebra.subscripts import Affine, Index, Subscript, fresh, indices_in, runs_along
from symderive.algebra.sums import Sum, is_polynomial, picked, ranges_in, solution
from symderive.algebra.trees import length

MAX_EQUATIONS = 4  # among which every way to eliminate indices is tried: enough for a convolution in four dimensions


@rule("a bracket [j = i + s] keeps one term of a sum")
def solve(expr: Expr) -> Expr | None:
    """A strided window's gradient reads best as a transposed convolution, though code should scatter it."""
    if isinstance(expr, Sum):
        body, indices = flattened(expr)
        for delta, index in _equations(body, indices):
            if (term := picked(body / delta, delta, index)) is not None:
                return solve(nested(term, [other for other in indices if other != index]))
    return None


@rule("an entry outside its array is 0")
def absorb(expr: Expr) -> Expr | None:
    for guard in (factor for factor in expr.args if expr.is_Mul and isinstance(factor, AtLeast | Inside)):
        if ranges_in(rest := expr / guard).issuperset(guard.margins):
            return absorb(rest)
    return None


@rule("an entry outside its array is 0")
def absorb_safely(expr: Expr) -> Expr | None:
    """Only where the other factors have a value outside too, so that code needs no strong 0."""
    guards = [factor for factor in expr.args if expr.is_Mul and isinstance(factor, AtLeast | Inside)]
    return absorb(expr) if guards and all(is_polynomial(expr, i) for guard in guards for i in guard.free) else None


@rule("a change of the indices of summation")
def standard_indices(expr: Expr) -> Expr | None:
    """One form for all such sums: each shifted subscript gets an index and a delta, and the deltas are solved."""
    if not isinstance(expr, Sum):
        return None
    body, indices = flattened(expr)
    for subscript, size in dict.fromkeys(_shifted(body, indices)):
        (index,) = fresh([size], [*free(body), *indices])
        body, indices = body * Delta(index, subscript), [*indices, index]
    count = len({delta for delta, _ in _equations(body, indices)})
    if not 0 < count <= MAX_EQUATIONS:
        return None
    return min(_eliminations(body, indices), key=lambda form: (length(form), fingerprint(form)))


def _shifted(body: Expr, indices: Sequence[Index]) -> Iterator[tuple[Subscript, str]]:
    """The summed subscripts that must lie on an axis, and its size, if the product is not to be 0."""
    for factor in Mul.make_args(body):
        base = factor.base if factor.is_Pow and factor.exp.is_positive else factor
        places = zip(base.at, base.quantity.shape, strict=True) if isinstance(base, Entry) else ()
        for subscript, size in [(base.gap.subscript, base.size)] if isinstance(base, Inside) else places:
            if not runs_along(subscript, size) and not set(indices).isdisjoint(indices_in([subscript])):
                yield subscript, size


def _equations(body: Expr, indices: Sequence[Index]) -> Iterator[tuple[Delta, Index]]:
    for delta in (factor for factor in Mul.make_args(body) if isinstance(factor, Delta)):
        yield from ((delta, index) for index in indices if abs(Affine.of(delta.gap).indices.get(index, 0)) == 1)


def _eliminations(body: Expr, indices: Sequence[Index]) -> Iterator[Expr]:
    equations = list(_equations(body, indices))
    if not equations:
        yield nested(absorb(body), indices)
    for delta, index in (pair for pair in equations if pair[0] == equations[0][0]):
        place = solution(delta, index)
        term = tidy(Inside(place, index.size) * rename(body / delta, {index: place}))
        yield from _eliminations(term, [other for other in indices if other != index])
