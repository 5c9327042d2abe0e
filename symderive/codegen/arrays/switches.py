"""The parts of an expression that are 0 or 1: brackets, comparisons, and the entries of labels."""

from __future__ import annotations

from collections.abc import Iterator

from sympy import Expr, Mul, S

from symderive.algebra.brackets import Bracket, Delta
from symderive.algebra.leaves import Entry, Leaf, leaves
from symderive.algebra.subscripts import Index, runs_along

MOST_STACKED = 8  # parts, such as the gates of a recurrent cell


def is_mask(expr: Expr) -> bool:
    """Whether this is a bracket, a label's entry, or the opposite or a product of such. Its 0 is strong."""
    if expr.is_Add:
        return len(expr.args) == 2 and S.One in expr.args and is_mask(1 - expr)
    if expr.is_Mul:
        return all(map(is_mask, expr.args))
    return isinstance(expr, Bracket) or is_label(expr)


def is_label(expr: Expr) -> bool:
    return isinstance(expr, Entry) and expr.quantity.one_hot


def class_of(entry: Entry) -> tuple[int, Index | None]:
    """The place of a label's class axis, and the index that runs along it, if one does and stands nowhere else."""
    place = entry.quantity.rank - 1
    index = entry.at[place]
    elsewhere = Entry(entry.quantity, (*entry.at[:place], 0, *entry.at[place + 1 :])).free
    runs = isinstance(index, Index) and runs_along(index, entry.quantity.shape[place]) and index not in elsewhere
    return place, index if runs and isinstance(index, Index) else None


def labels_in(expr: Expr) -> Iterator[tuple[Entry, Index]]:
    """Each entry of a label that is not under an operator, with its class index."""
    for leaf in leaves(expr):
        if isinstance(leaf, Entry) and is_label(leaf) and (index := class_of(leaf)[1]):
            yield leaf, index


def where_it_is(expr: Expr, switch: Leaf, value: int) -> Expr | None:
    """`expr` where the switch has this value. None if SymPy would have to divide by 0 to say."""

    def visit(part: Expr) -> Expr:
        if isinstance(part, Leaf) or switch not in leaves(part):
            return S(value) if part == switch else part
        parts = [visit(each) for each in part.args]
        return S.Zero if part.is_Mul and S.Zero in parts else part.func(*parts)

    found = visit(expr)
    return None if found.has(S.NaN, S.ComplexInfinity, S.Infinity, S.NegativeInfinity, S.ImaginaryUnit) else found


def split_masks(expr: Expr) -> tuple[Expr, Expr]:
    """A product's masks, and its other factors."""
    factors = Mul.make_args(expr)
    return Mul(*filter(is_mask, factors)), Mul(*(factor for factor in factors if not is_mask(factor)))


def index_of_cases(expr: Expr) -> Index | None:
    """The index n of a sum [n = 0] a + [n = 1] b + …, which is best made by stacking a, b, …."""
    tested = [
        min(leaf.free)
        for leaf in leaves(expr)
        if isinstance(leaf, Delta) and len(leaf.gap.terms) == len(leaf.free) == 1
    ]
    few = (index for index in tested if index.size.isdigit() and int(index.size) <= MOST_STACKED)
    return next((index for index in few if tested.count(index) > 1), None)
