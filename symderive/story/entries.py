"""The model and its gradients written out entry by entry, at given sizes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import product

from sympy import Expr

from symderive.algebra.leaves import Entry
from symderive.algebra.program import Program
from symderive.algebra.quantities import Quantity
from symderive.algebra.sums import Operator
from symderive.algebra.trees import entry_of, length, parts
from symderive.algebra.writing_out import write_out
from symderive.calculus.judge import Judge
from symderive.errors import DerivationError, ModelError
from symderive.story.backward import final
from symderive.story.page import Page, Work
from symderive.story.records import Check, Prose, Section, Step, listed, prose, relation
from symderive.syntax.model import Model
from symderive.syntax.old import formula as build
from symderive.syntax.old.formula import Formula

MAX_SIZE = 100
MAX_SYMBOLS = 30_000
MAX_COLUMNS, MAX_ROWS, MAX_ROW_LENGTH = 8, 12, 16  # of an array that is set as a matrix


def checked_sizes(model: Model, given: Mapping[str, int | str]) -> dict[str, int]:
    """Every size of the model as a number, from `given` or else from its default."""
    if not isinstance(given, Mapping):
        raise ModelError(f"expand must map sizes to numbers, as {{'D': 4}} does, and not be {given!r}")
    sizes = dict(model.sizes)
    for name, value in given.items():
        if name not in model.size_names:
            raise ModelError(f"cannot expand '{name}': the model's sizes are {', '.join(model.size_names) or 'none'}")
        if not (str(value).isdecimal() and len(str(value)) < 9 and 1 <= int(value) <= MAX_SIZE):
            raise ModelError(
                f"cannot expand {name}={value}: a size is a whole number from 1 to the limit of {MAX_SIZE}"
            )
        sizes[name] = int(value)
    if missing := [name for name in model.size_names if name not in sizes]:
        raise ModelError(f"expanding needs every size; add {','.join(f'{name}=2' for name in missing)}")
    return sizes


def _lines(work: Work) -> tuple[dict[Quantity, Expr], dict[Quantity, Expr]]:
    return work.model.graph, {quantity.adjoint: final(work, quantity) for quantity in work.sweep.gradients}


def refuse_if_too_long(work: Work, sizes: Mapping[str, int]) -> None:
    lines, gradients = _lines(work)
    symbols = sum(_count(q.shape, sizes) * _written_length(expr, sizes) for q, expr in (lines | gradients).items())
    if symbols > MAX_SYMBOLS:
        raise ModelError(
            f"written out, this has {symbols:,} symbols, beyond the limit of {MAX_SYMBOLS:,}; use smaller sizes"
        )


def written_out(work: Work, sizes: Mapping[str, int]) -> Iterator[Section]:
    model, (lines, gradients) = work.model, _lines(work)
    values = (
        listed([relation(build.size(name), "=", build.number(sizes[name])) for name in model.size_names])
        if model.size_names
        else ("its sizes",)
    )
    page = work.page("The model, written out", prose("Here is every entry, for {}.", values))
    for param in model.params:
        if param.shape and _fits(param, [Entry(param)], sizes):
            _write(page, param, Entry(param), sizes, prose("The parameters."), "definition")
    for quantity, expr in lines.items():
        _write(
            page,
            quantity,
            expr,
            sizes,
            prose("The entries of {}." if quantity.shape else "Then {}.", build.name(quantity)),
            "definition",
        )
    yield page.section()
    count = sum(_count(param.shape, sizes) for param in model.params)
    page = work.page(
        "The gradients, written out",
        prose(f"These are the results above at those sizes. The parameters have {count} entries in all."),
    )
    for adjoint, expr in gradients.items():
        assert adjoint.wrt is not None
        _write(
            page, adjoint, expr, sizes, prose("With respect to {}:", build.name(adjoint.wrt)), work.checks[adjoint.wrt]
        )
    yield page.section()


def _write(page: Page, quantity: Quantity, expr: Expr, sizes: Mapping[str, int], reason: Prose, check: Check) -> None:
    """Each entry is an instance of a line that has been checked at all sizes; the writing out is checked here."""
    entries = [Entry(quantity, at) for at in product(*(range(sizes[size]) for size in quantity.shape))]
    values = [write_out(entry_of(expr, entry), sizes) for entry in entries]
    gap = sum(
        n * (value - entry_of(expr, entry)) for n, (entry, value) in enumerate(zip(entries, values, strict=True), 1)
    )
    if gap != 0 and Judge(Program(page.facts.graph), sizes=sizes).refutes(gap, 0 * gap):
        raise DerivationError(f"the entries of {quantity.name} failed their check, so the derivation is not shown")
    shown = [page.show(value).formula for value in values]
    if quantity.shape and quantity.role != "defined" and _fits(quantity, values, sizes):
        columns = sizes[quantity.shape[1]] if len(quantity.shape) == 2 else 1
        page.steps.append(
            Step(relation(build.name(quantity), "=", Formula("matrix", tuple(shown), value=columns)), reason, check)
        )
    else:
        page.steps += [
            Step(relation(page.show(e).formula, "=", f), reason, check) for e, f in zip(entries, shown, strict=True)
        ]


def _fits(quantity: Quantity, values: list[Expr], sizes: Mapping[str, int]) -> bool:
    rows, columns = (*(sizes[size] for size in quantity.shape), 1)[:2]
    return rows <= MAX_ROWS and columns <= MAX_COLUMNS and columns * max(map(length, values)) <= MAX_ROW_LENGTH


def _count(shape: tuple[str, ...], sizes: Mapping[str, int]) -> int:
    return math.prod(sizes[size] for size in shape)


def _written_length(expr: Expr, sizes: Mapping[str, int]) -> int:
    times = _count(tuple(index.size for index in expr.bound), sizes) if isinstance(expr, Operator) else 1
    return 1 + times * sum(_written_length(part, sizes) for part in parts(expr))
