"""Slips that concern a formula as a whole: its layout, its scale, and a part of the truth that it lacks."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, combinations, product

from sympy import Add, Expr, Mul, S

from symderive.algebra.graph import upstream
from symderive.algebra.leaves import Entry, Size, free, rename
from symderive.algebra.normal import breadth, expand
from symderive.algebra.subscripts import axes
from symderive.algebra.sums import total
from symderive.algebra.trees import mentions, substitute, walk
from symderive.checking.slips.trials import Guess, Trials

_MOST_TERMS = 12  # in a truth that is multiplied out to look for a missing one


def in_layout(truth: Expr, claimed: Expr) -> Iterator[Guess]:
    """A transpose, or a sum that was left out."""
    for first, second in combinations(sorted(free(claimed) | free(truth)), 2):
        if first.size == second.size:
            yield Guess("layout", "It is transposed.", (), rename(claimed, {first: second, second: first}), truth)
    if extra := free(claimed) - free(truth):
        yield Guess("layout", "A sum is missing.", (), total(claimed, *extra), truth)


def in_scale(trials: Trials) -> Iterator[Guess]:
    """A size or a constant that was dropped, or put in."""
    for factor in (scale**power for power in (1, S.Half, 2) for scale in scales(trials)):
        for verb, mended in (("divide", trials.claimed / factor), ("multiply", trials.claimed * factor)):
            yield Guess("factor", f"It is off by a factor: {verb} it by {{}}.", (factor,), mended, trials.truth)


def scales(trials: Trials) -> list[Expr]:
    """The sizes and the constants that the equation rests on."""
    used = upstream(trials.judge.program, *mentions(trials.claimed).union(*map(mentions, trials.formulas)))
    ordered = sorted(used | mentions(trials.truth), key=lambda quantity: quantity.key)
    sizes = dict.fromkeys(size for quantity in ordered for size in quantity.shape if not size.isdigit())
    return [*map(Size, sizes), *(Entry(quantity) for quantity in ordered if quantity.value is not None)]


def in_symmetry(trials: Trials) -> Iterator[Guess]:
    """A matrix that was taken to be its own transpose."""
    for matrix in sorted(mentions(trials.claimed), key=lambda quantity: quantity.order):
        if len(matrix.shape) == 2 and matrix.shape[0] == matrix.shape[1]:
            symmetric = (Entry(matrix) + Entry(matrix, axes(matrix.shape)[::-1])) / 2
            mended = substitute(trials.claimed, {matrix: symmetric})
            sentence = "It takes {} to be symmetric, which it need not be."
            yield Guess("layout", sentence, (Entry(matrix),), mended, trials.truth)


def in_one_part(trials: Trials) -> Iterator[Guess]:
    """A term or a factor of the truth."""
    claimed, truth, whole = trials.claimed, trials.truth, trials.formulas[0]
    products = (part for expr in (*trials.formulas, claimed) for part in walk(expr) if part.is_Mul)
    factors = dict.fromkeys(factor for part in products for factor in part.args if not factor.is_Number)
    terms = [term * (whole / part) for part in Mul.make_args(whole) if part.is_Add for term in part.args]
    for term in [*terms, *(Add.make_args(expand(whole)) if breadth(whole) <= _MOST_TERMS else ())]:
        # A claim that has the term in another measure has not left it out.
        if term.as_coeff_Mul()[1] not in (own.as_coeff_Mul()[1] for own in Add.make_args(claimed)):
            yield Guess("term", "A term is missing: {}.", (term,), claimed + term, truth)
    for factor in chain.from_iterable(placed(factor, truth) for factor in factors):
        yield Guess("factor", "A factor is missing: {}.", (factor,), claimed * factor, truth)
        yield Guess("factor", "There is one factor too many: {}.", (factor,), claimed / factor, truth)


def placed(expr: Expr, beside: Expr) -> Iterator[Expr]:
    """`expr` with its indices among those of another expression, in every way that their sizes allow."""
    indices, own = sorted(free(expr)), sorted(free(beside))
    for places in product(*([axis for axis in own if axis.size == index.size] for index in indices)):
        if len(set(places)) == len(places):
            yield rename(expr, dict(zip(indices, places, strict=True)))
