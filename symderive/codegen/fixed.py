"""Terms that no parameter touches, such as lgamma(y + 1), which a solver need compute only once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from hashlib import blake2b

from sympy import Expr, exp, log

from symderive.algebra.functions import LogGamma, Polygamma
from symderive.algebra.leaves import Entry, Size, fingerprint, free
from symderive.algebra.program import Program
from symderive.algebra.quantities import Quantity
from symderive.algebra.trees import holds, mentions, parts, with_parts

DEAR = (exp, log, LogGamma, Polygamma)


def fixed_terms(program: Program) -> dict[Expr, Quantity]:
    """The largest such terms that are one number for each example, and a name for each as data.

    The name follows from the term alone, so that arrays made for one program cannot be mistaken in another.
    """

    def largest(expr: Expr) -> Iterator[Expr]:
        if _is_fixed(expr):
            yield expr
        elif holds(expr, *DEAR):
            for part in parts(expr):
                yield from largest(part)

    terms = (term for line in program.values() for term in largest(line))
    return {term: Quantity(f"fixed_{blake2b(fingerprint(term).encode()).hexdigest()[:12]}", "input") for term in terms}


def _is_fixed(expr: Expr) -> bool:
    data = [quantity for quantity in mentions(expr) if quantity.role != "const"]
    known = all(quantity.role == "target" or (quantity.role == "input" and not quantity.shape) for quantity in data)
    return known and bool(data) and not free(expr) and holds(expr, *DEAR) and not holds(expr, Size)


def reusing(program: Program, terms: Mapping[Expr, Quantity]) -> Program:
    """The program with these terms as inputs."""

    def replaced(expr: Expr) -> Expr:
        return Entry(terms[expr]) if expr in terms else with_parts(expr, replaced) if holds(expr, *DEAR) else expr

    return program.with_lines({quantity: replaced(expr) for quantity, expr in program.items()})
