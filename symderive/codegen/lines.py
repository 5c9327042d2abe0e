"""From derived expressions to straight-line code, in which nothing is done twice."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator

from sympy import Expr, Pow

from symderive.algebra.functions import (
    COMPARISONS,
    FUNCTIONS,
    NAMES,
    Comparison,
    Function,
)
from symderive.algebra.graph import Graph
from symderive.algebra.leaves import Entry, free, moved, rename
from symderive.algebra.names import Glossary, pattern
from symderive.algebra.operators import Inverse
from symderive.algebra.quantities import Quantity
from symderive.algebra.subscripts import Index
from symderive.algebra.sums import Operator, Sum
from symderive.algebra.trees import length, mentions, with_parts
from symderive.calculus.batch import in_memory_order
from symderive.calculus.logarithms import fixed_value
from symderive.codegen.safe import SPELLINGS, Computed

WORDS = {Sum: "sum", Comparison: "mask", Pow: "power"}


class _Lines:
    """Assignments in order, to which intermediate values can be added under names of their own."""

    def __init__(self, unused: Callable[[str], str]) -> None:
        self.graph: dict[Quantity, Expr] = {}
        self.known = Glossary()
        self.unused = unused

    def named(self, expr: Expr, word: str, about: Expr) -> Expr:
        """An entry that holds `expr`, called after the word and the one quantity that it is about."""
        if (found := self.known.find(expr)) is not None:
            return found
        order = in_memory_order(free(expr))
        subjects = [quantity for quantity in mentions(about) if quantity.role != "const"]
        name = self.unused(f"{word}_{subjects[0].name}" if len(subjects) == 1 else word)
        quantity = Quantity(name, "defined", tuple(index.size for index in order), 9000 + len(self.graph))
        self.graph[quantity] = rename(expr, {index: Index(index.size, place) for place, index in enumerate(order)})
        self.known.add(expr, Entry(quantity, order))
        return Entry(quantity, order)


def straight_line(graph: Graph, unused: Callable[[str], str]) -> dict[Quantity, Expr]:
    """An equal graph in NumPy's own functions. `unused` hands out names for intermediate values."""
    lines = _Lines(unused)
    native = {*COMPARISONS.values(), *(row.symbolic for row in FUNCTIONS.values() if row.numeric)}

    def spelled(expr: Expr) -> Expr:
        if isinstance(expr, Function | Operator) and type(expr) not in native:
            plain = next((new for each in SPELLINGS if (new := each(expr)) != expr), None)
            if (plain := expr.meaning() if plain is None else plain) != expr:
                return lines.named(spelled(plain), "term", plain) if isinstance(expr, Computed) else spelled(plain)
        expr = with_parts(expr, spelled)
        if isinstance(expr, Inverse):
            body, bound = expr.opened()
            return moved(lines.named(Inverse(body, bound, bound), "inv", body), bound, expr.at)
        return expr

    for quantity, expr in graph.items():
        lines.graph[quantity] = spelled(expr)
    return _without_repeats(lines.graph, unused)


def _without_repeats(graph: Graph, unused: Callable[[str], str]) -> dict[Quantity, Expr]:
    counts: Counter[Expr] = Counter()
    for expr in graph.values():
        counts.update(_first_sightings(expr, counts))
    lines = _Lines(unused)

    def shared(part: Expr) -> Expr:
        if (found := lines.known.find(part)) is not None:
            return found
        inner = with_parts(part, shared)
        if not _is_costly(part) or counts[pattern(part)[0]] < 2:
            return inner
        word = next((word for kind, word in WORDS.items() if isinstance(part, kind)), NAMES.get(type(part), "term"))
        entry = lines.named(inner, word, part)
        lines.known.add(part, entry)
        return entry

    for quantity, expr in graph.items():
        found = lines.known.find(expr)
        lines.graph[quantity] = with_parts(expr, shared) if found is None else found
        if _is_costly(expr):
            lines.known.add(expr, Entry(quantity))
    return lines.graph


def _is_costly(expr: Expr) -> bool:
    least = 4 if expr.is_Add or expr.is_Mul else 3 if expr.is_Pow else 2
    return length(expr) >= least and fixed_value(expr) is None and not (expr.is_Pow and expr.exp == -1)


def _first_sightings(expr: Expr, seen: Counter[Expr]) -> Iterator[Expr]:
    """The pattern of each costly part. Inside one that was seen before there is nothing new to count."""
    if _is_costly(expr):
        form = pattern(expr)[0]
        repeated = form in seen
        yield form
        if repeated:
            return
    for part in (expr.opened()[0],) if isinstance(expr, Operator) else expr.args:
        yield from _first_sightings(part, seen)
