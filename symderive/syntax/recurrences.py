"""What a `for` block may read: its own lines at this step once they are defined, and at the steps before."""

from __future__ import annotations

from collections.abc import Collection

from sympy import Expr

from symderive.algebra.leaves import Entry
from symderive.algebra.quantities import Quantity
from symderive.algebra.subscripts import Affine, axes
from symderive.algebra.trees import walk
from symderive.syntax.source import FormulaError


def check_steps(
    line: Quantity, expr: Expr, block: Collection[Quantity], pending: Collection[Quantity], letter: str, backward: bool
) -> None:
    """Refuse a line that reads what the block has not yet computed. `pending` are the states still to be defined."""
    before = f"[{letter} {'+' if backward else '-'} 1]"
    for entry in (part for part in walk(expr) if isinstance(part, Entry) and part.quantity in block):
        name, lag = entry.quantity.name, Affine.of(axes(line.shape)[0] if line.shape else 0) - entry.at[0]
        if lag.terms or line.shape[:1] != entry.quantity.shape[:1]:
            raise FormulaError(f"inside its block, '{name}' is read one step at a time, as in {name}{before}")
        if lag.constant and (lag.constant < 0) != backward:
            other = f"'for {letter} in {'' if backward else 'reversed('}{line.shape[0]}{'' if backward else ')'}'"
            raise FormulaError(
                f"this reads '{name}' at a step that is yet to come; write {name}{before}, or use {other}"
            )
        if not lag.constant and entry.quantity in pending:
            raise FormulaError(
                f"this reads the state '{name}' at its own step, before it is defined; write {name}{before}"
            )
