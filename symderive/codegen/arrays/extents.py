"""What is known of sizes before there is any data."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from sympy import Expr, Integer, Mul, S

from symderive.algebra.functions import Maximum
from symderive.algebra.leaves import Position, leaves
from symderive.algebra.sizes import SizeFormulas, is_never_negative
from symderive.algebra.subscripts import EXAMPLES, Affine, Index

# Only the order of these guesses matters: a kernel's width is less than a signal's, and examples are many.
OF_PARAMETERS, OF_DATA, OF_EXAMPLES = 48, 64, 1024


@dataclass(frozen=True)
class Extents:
    formulas: SizeFormulas
    of_parameters: Collection[str]

    def guess(self, size: str) -> int:
        """A likely value, by which to choose between equal ways to compute something."""
        if size.isdigit():
            return int(size)
        return OF_EXAMPLES if size == EXAMPLES else OF_PARAMETERS if size in self.of_parameters else OF_DATA

    def volume(self, indices: Iterable[Index]) -> int:
        return math.prod(self.guess(index.size) for index in indices)

    def is_never_negative(self, form: Affine) -> bool:
        return form.is_never_negative() or is_never_negative(form, self.formulas)

    def positive_part(self, form: Affine) -> Expr:
        if self.is_never_negative(form * -1):
            return S.Zero
        return Position(form) if self.is_never_negative(form) else Maximum(Position(form), 0)


def entries(shape: Iterable[Expr], size: Callable[[str], int]) -> int:
    """How many an array has, at the sizes that this function gives by name."""
    volume = Mul(*shape)
    return int(volume.xreplace({leaf: Integer(size(leaf.name)) for leaf in leaves(volume)}).replace(Maximum, max))
