"""Writing sums out term by term, at given sizes."""

from __future__ import annotations

from collections.abc import Mapping

from sympy import Add, Expr, Integer

from symderive.algebra.brackets import Bracket
from symderive.algebra.leaves import Size
from symderive.algebra.operators import LogSumExp, Softmax
from symderive.algebra.sums import Operator, Sum
from symderive.algebra.trees import with_parts


def write_out(expr: Expr, sizes: Mapping[str, int]) -> Expr:
    """`expr` with every sum over these sizes written out. An inverse, a determinant or a maximum stays whole."""
    if isinstance(expr, Size):
        return Integer(sizes[expr.name]) if expr.name in sizes else expr
    if isinstance(expr, Bracket) and not expr.free and all(part in sizes for m in expr.margins for part, _ in m.terms):
        return Integer(expr.holds({}, sizes))
    if isinstance(expr, Softmax | LogSumExp) and expr.bound[0].size in sizes:
        return write_out(expr.meaning(), sizes)
    if isinstance(expr, Sum) and expr.bound[0].size in sizes:
        return Add(*(write_out(expr.body_at(k), sizes) for k in range(sizes[expr.bound[0].size])))
    return expr if isinstance(expr, Operator) else with_parts(expr, lambda part: write_out(part, sizes))
