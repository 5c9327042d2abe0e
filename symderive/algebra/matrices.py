"""Inverses and determinants of transposes, multiples, products and inverses, as named rules.

Each holds wherever its left side has a value. A product is split only into square factors, which are then invertible.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import permutations, product

from sympy import Add, Expr, Mul, S, log

from symderive.algebra.brackets import Delta
from symderive.algebra.functions import Abs
from symderive.algebra.leaves import Size, fingerprint, free, rename
from symderive.algebra.normal import flattened, is_natural, nested
from symderive.algebra.operators import Det, Inverse, LogDet
from symderive.algebra.rules import Rule, rewritten, rule
from symderive.algebra.signs import Signs
from symderive.algebra.subscripts import Index, Subscript, fresh, runs_along
from symderive.algebra.sums import Sum, split, total
from symderive.algebra.trees import holds, length

OfMatrix = Inverse | Det | LogDet
_MOST_PASSES = 12  # each takes one factor off a product
_MOST_INNER = 3  # summed indices in a term of a matrix that is looked for beside its inverse


@rule("I⁻¹ = I and det I = 1")
def identity(expr: Expr) -> Expr | None:
    if not (isinstance(expr, OfMatrix) and expr.body == Delta(*expr.bound)):
        return None
    return Delta(*expr.at) if isinstance(expr, Inverse) else S.One if isinstance(expr, Det) else S.Zero


@rule("(A⁻¹)⁻¹ = A and det A⁻¹ = 1 / det A")
def of_inverse(expr: Expr) -> Expr | None:
    if not (isinstance(expr, OfMatrix) and isinstance(expr.body, Inverse)):
        return None
    inner, bound = expr.opened()
    if set(inner.at) != set(bound) or not free(inner.body).isdisjoint(bound):
        return None
    if isinstance(expr, Inverse):
        return inner.body_at(*(expr.at if inner.at == bound else expr.at[::-1]))
    same = type(expr).stored(inner.body, inner.bound)
    return 1 / same if isinstance(expr, Det) else -same


@rule("(cA)⁻¹ = A⁻¹ / c and det cA = cⁿ det A, and the like for a factor on each row or column")
def of_multiple(expr: Expr) -> Expr | None:
    if not isinstance(expr, OfMatrix):
        return None
    body, (row, column) = expr.opened()
    factors = Mul.make_args(body)
    if Delta(row, column) in factors:  # a diagonal
        factors = (Delta(row, column), *Mul.make_args(rename(body / Delta(row, column), {column: row})))
    # The factors that miss an index scale whole rows or columns. A determinant has no product to put them in.
    most = 0 if isinstance(expr, Det) else 1
    scales = [factor for factor in factors if len(free(factor) & {row, column}) <= most and factor != 1]
    if not scales or len(scales) == len(factors):
        return None
    rest = type(expr)(Mul(*(factor for factor in factors if factor not in scales)), (row, column), expr.at)
    if isinstance(expr, Inverse):
        return rest / rename(Mul(*scales), {column: expr.at[0], row: expr.at[1]})
    if isinstance(expr, Det):
        return rest * Mul(*scales) ** Size(row.size)
    return rest + Add(*(total(log(_magnitude(rename(scale, {column: row}))), row) for scale in scales))


def _magnitude(expr: Expr) -> Expr:
    return abs(expr) if expr.is_number else expr if Signs({}).positive(expr) else Abs(expr)


@rule("(AB)⁻¹ = B⁻¹A⁻¹ and det AB = det A det B, for square A and B")
def of_product(expr: Expr) -> Expr | None:
    if not (isinstance(expr, OfMatrix) and isinstance(expr.body, Sum)):
        return None
    body, (row, column) = expr.opened()
    term, indices = flattened(body)
    for middle in (index for index in indices if index.size == row.size):
        first = _linked(term, row, set(indices) - {middle})
        own = [index for index in indices if index in free(first) and index != middle]
        if column in free(first) or not all(middle in free(side) for side in (first, term / first)):
            continue
        left, right = nested(first, own), nested(term / first, set(indices) - {*own, middle})
        if not isinstance(expr, Inverse):
            both = type(expr)(left, (row, middle)), type(expr)(right, (middle, column))
            return Mul(*both) if isinstance(expr, Det) else Add(*both)
        (k,) = fresh([row.size], [*expr.free, row, column, *indices])
        i, j = expr.at
        return total(Inverse(right, (middle, column), (i, k)) * Inverse(left, (row, middle), (k, j)), k)
    return None


def _linked(term: Expr, start: Index, through: Collection[Index]) -> Expr:
    """The factors that have the index, or share one of the indices `through` with a factor that is among them."""
    reached, factors = {start}, Mul.make_args(term)
    for _ in range(len(through)):
        reached |= {i for factor in factors if free(factor) & reached for i in free(factor) if i in through}
    return Mul(*(factor for factor in factors if free(factor) & reached))


@rule("(Aᵀ)⁻¹ = (A⁻¹)ᵀ and det Aᵀ = det A")
def of_transpose(expr: Expr) -> Expr | None:
    """Of a matrix and its transpose, the same one is always kept: a named matrix, as it is declared."""
    if not isinstance(expr, OfMatrix):
        return None
    turned = expr.body_at(*expr.bound[::-1])
    if fingerprint(turned) >= fingerprint(expr.body):
        return None
    return type(expr).stored(turned, expr.bound, expr.at[::-1])


@rule("log(c det A) = log |c| + log |det A|, wherever it has a value")
def log_of_det(expr: Expr) -> Expr | None:
    if not isinstance(expr, log):
        return None
    inner = expr.args[0].args[0] if isinstance(expr.args[0], Abs) else expr.args[0]
    dets = dict(pair for factor in Mul.make_args(inner) if isinstance((pair := factor.as_base_exp())[0], Det))
    if not dets:
        return None
    rest = inner / Mul(*(det**times for det, times in dets.items()))
    return Add(log(_magnitude(rest)), *(times * LogDet.stored(det.body, det.bound) for det, times in dets.items()))


def cancelling(standard: Callable[[Expr], Expr] = lambda expr: expr) -> Rule:
    """A⁻¹A = I. `standard` gives each entry one form, as it must if Aᵢⱼ and Aⱼᵢ are to be known as equal.

    For A = B + C, the longest term is looked for: A⁻¹B = I − A⁻¹C.
    """

    def cancel(expr: Expr) -> Expr | None:
        if not (isinstance(expr, Sum) and holds(expr, Inverse)):
            return None
        term, indices = flattened(expr)
        for inverse, side in product((f for f in _factors(term) if isinstance(f, Inverse)), (0, 1)):
            if (
                inverse.at[side] in indices
                and (found := _cancelled(term, indices, inverse, side, standard)) is not None
            ):
                return found
        return None

    return Rule("cancel_inverse", "A⁻¹A = AA⁻¹ = I", cancel)


def _cancelled(
    term: Expr, indices: Sequence[Index], inverse: Inverse, side: int, standard: Callable[[Expr], Expr]
) -> Expr | None:
    """Σ term, if the subscript on this `side` of the inverse is summed against the matrix and against nothing else."""
    k, other, size = inverse.at[side], inverse.at[1 - side], inverse.bound[0].size
    assert isinstance(k, Index)
    if k == other or k in free(inverse.body) or not (runs_along(k, size) and runs_along(other, size)):
        return None
    ends = sorted(index for index in free(term) if index.size == size and index != k)
    # The choice must not depend on the labels, or two terms could each be put in place of the other for ever.
    stored = max(Add.make_args(inverse.body), key=lambda part: (length(part), fingerprint(part)))
    for end in ends:
        at = dict(zip(inverse.bound, (k, end) if side else (end, k), strict=True))
        matrix, longest = rename(inverse.body, at), rename(stored, at)
        scale, varying = split(longest, k)
        if holds(varying, Delta) or varying == 1 or end in free(scale):
            continue
        for rest, used in _without(term / inverse, varying, set(indices) - {k, end, other}, standard):
            if free(rest).isdisjoint({k, *used}) and free(inverse.body).isdisjoint(used):
                remainder = Delta(other, end) - total(inverse * (matrix - longest), k)
                return total(rest * remainder / scale, *(set(indices) - {k, *used}))
    return None


def _without(
    term: Expr, part: Expr, indices: Collection[Index], standard: Callable[[Expr], Expr]
) -> Iterator[tuple[Expr, Collection[Subscript]]]:
    """Each way to take `part` out of a product, with the part's own sums running over some of these indices."""
    inner: list[Index] = []
    while sums := [factor for factor in Mul.make_args(part) if isinstance(factor, Sum)]:
        body, bound = sums[0].opened([*free(term), *free(part), *inner])
        part, inner = part / sums[0] * body, [*inner, *bound]
    factors = [*map(standard, _factors(term))]
    for chosen in permutations(sorted(indices), len(inner)) if len(inner) <= _MOST_INNER else ():
        if all(old.size == new.size for old, new in zip(inner, chosen, strict=True)):
            wanted = [*map(standard, _factors(rename(part, dict(zip(inner, chosen, strict=True)))))]
            if all(factors.count(factor) >= wanted.count(factor) for factor in wanted):
                yield Mul(*factors) / Mul(*wanted), chosen


def _factors(term: Expr) -> list[Expr]:
    """A square counts as two."""
    listed = (factor.as_base_exp() if factor.is_Pow else (factor, S.One) for factor in Mul.make_args(term))
    return [each for base, times in listed for each in ([base] * times if is_natural(times) else [base**times])]


MATRIX_RULES = (identity, of_inverse, of_multiple, of_product, of_transpose, log_of_det, cancelling())


def by_matrix_rules(expr: Expr, rules: Sequence[Rule] = MATRIX_RULES) -> Expr:
    """`expr` with the rules applied until none is left to apply."""
    for _ in range(_MOST_PASSES):
        if not holds(expr, Inverse, Det, LogDet) or expr == (expr := rewritten(expr, rules)):
            break
    return expr
