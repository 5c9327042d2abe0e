"""Reading the matrix form off the indices: Σ_d W[k, d] x[d] is W @ x."""

from __future__ import annotations

from collections.abc import Sequence

from sympy import Add, Expr, Mul

from symderive.algebra.brackets import Delta
from symderive.algebra.facts import Facts
from symderive.algebra.leaves import Entry, Leaf, Size, free, leaves, rename
from symderive.algebra.normal import expand, is_simple
from symderive.algebra.operators import ArgMax, Inverse, LogDet, Max, Softmax
from symderive.algebra.quantities import Shape
from symderive.algebra.subscripts import Index, Subscript
from symderive.algebra.sums import Operator, Sum
from symderive.algebra.trees import holds
from symderive.errors import ModelError
from symderive.syntax.old import formula as build
from symderive.syntax.old.formula import Formula, apply
from symderive.syntax.old.reading import Reading, chain, factor_order

Axes = tuple[Subscript, ...]


def matrix_form(expr: Expr, axes: Axes, facts: Facts | None = None) -> Formula:
    """The formula whose entry at `axes` is `expr`, with exactly their shape."""
    if len(axes) > 2 or not free(expr) <= set(axes):
        raise ModelError("this needs an array with more than two axes, which the language cannot write")
    if any(isinstance(leaf, Delta) for leaf in leaves(expr)):
        expr = expand(expr, is_simple)
    formula = _MatrixReading(axes, facts).read(expr)
    if len(free(expr)) == 2 and _transposes(formula) > 1 and not holds(expr, Operator):
        formula = min(formula, apply("T", _MatrixReading(axes[::-1], facts).read(expr)), key=_transposes)
    shape = _shape(axes)
    if formula.shape == shape:
        return formula
    ones = [_ones(size) for size in shape]
    if len(shape) == 2 and formula.shape == shape[1:]:
        return apply("outer", ones[0], formula)
    filler = apply("outer", *ones) if len(shape) == 2 else ones[0]
    return filler if expr == 1 else apply("*", formula, filler)


def _shape(axes: Axes) -> Shape:
    return tuple(index.size if isinstance(index, Index) else "1" for index in axes)


def _ones(size: str) -> Formula:
    return apply("ones", build.size(size))


class _MatrixReading(Reading):
    """Reads expressions as arrays that broadcast to `axes`."""

    def __init__(self, axes: Axes, facts: Facts | None) -> None:
        self.axes, self.facts = axes, facts

    def _on(self, expr: Expr, *axes: Subscript) -> Formula:
        return matrix_form(expr, axes, self.facts)

    def read(self, expr: Expr) -> Formula:
        if len(self.axes) == 2 and free(expr) == {self.axes[0]} and not all(map(_is_column, leaves(expr))):
            return apply("outer", self._on(expr, self.axes[0]), _ones(_shape(self.axes)[1]))
        if expr.is_Pow and expr.exp.is_Rational and expr.exp.q == 2 and expr.exp > 0 and _is_squares(expr.base):
            length = self.leaf(_Norm.stored(expr.base.body.base, expr.base.bound))
            return length if expr.exp.p == 1 else apply("**", length, build.number(expr.exp.p))
        return super().read(expr)

    def fraction(self, above: Sequence[Expr], below: Sequence[Expr]) -> Formula:
        """As on paper, where a sum over a size is a mean."""
        for operator in [f for f in above if type(f) is Sum and len(f.free) < 2 and _is_column(f)]:
            if (size := Size(operator.bound[0].size)) in below and size.is_Symbol:
                rest = [factor for factor in below if factor != size]
                mean = _Mean.stored(operator.body, operator.bound)
                return self.fraction([mean if factor == operator else factor for factor in above], rest)
        if len(self.axes) == 2 and any(free(factor) == {self.axes[0]} for factor in below):
            # What divides rows joins the other factors of the rows: u v' / s = outer(u / s, v).
            rows = [f for f in below if free(f) == {self.axes[0]} and not all(map(_is_column, leaves(f)))]
            return super().fraction([*above, *(1 / f for f in rows)], [f for f in below if f not in rows])
        return super().fraction(above, below)

    def product(self, factors: Sequence[Expr]) -> Formula:
        if len(self.axes) < 2:
            return super().product(factors)
        row, column = self.axes
        scalars, rows, columns, both = (
            [factor for factor in factors if free(factor) == indices]
            for indices in (set(), {row}, {column}, {row, column})
        )
        front = [super().product(scalars)] if scalars else []
        if any(isinstance(factor, Delta) for factor in both) and len(factors) > len(scalars) + 1:
            rest = Mul(*rows, *columns, *(factor for factor in both if not isinstance(factor, Delta)))
            return chain("*", [*front, apply("diag", self._on(_on_diagonal(rest, row, column), row))])
        if rows and columns and not both:
            return chain("*", [*front, apply("outer", self._on(Mul(*rows), row), self._on(Mul(*columns), column))])
        if not rows or all(_is_column(leaf) for factor in rows for leaf in leaves(factor)):
            return super().product(factors)
        if not both:
            return chain("*", [*front, self.read(Mul(*rows))])
        scaled = apply("@", apply("diag", self._on(Mul(*rows), row)), super().product(both + columns))
        return chain("*", [*front, scaled])

    def leaf(self, leaf: Leaf) -> Formula:
        if isinstance(leaf, Entry):
            return self._arranged(build.name(leaf.quantity), leaf.at, leaf)
        if isinstance(leaf, Delta):
            return apply("eye", build.size(_shape(leaf.at)[0]))
        assert isinstance(leaf, Operator)
        body, bound = leaf.opened(self.axes)
        others = tuple(index for index in self.axes if index in free(body))
        if isinstance(leaf, Inverse):
            return self._arranged(apply("inv", self._on(body, *bound)), leaf.at, leaf)
        if isinstance(leaf, LogDet):
            return apply("logdet", self._on(body, *bound))
        if isinstance(leaf, Softmax):
            return self._arranged(apply("softmax", self._on(body, *others, *bound)), others + leaf.at)
        if isinstance(leaf, ArgMax):
            return self._arranged(_largest(self._on(body, *others, *bound), by_row=bool(others)), others + leaf.at)
        if type(leaf) is Sum and (contracted := self._contraction(body, bound[0], others)):
            return self._arranged(contracted, others)
        function = {Sum: "sum", _Mean: "mean", _Norm: "norm", Max: "max"}.get(type(leaf), "logsumexp")
        if not others:
            return self._whole_reduction(function, body, bound)
        # Reduce along whichever axis needs no transpose, and keep the result a column where it must be one.
        column = others == self.axes[:1] and len(self.axes) == 2
        by_row = apply(function, self._on(body, *others, *bound), axis=1, keepdims=column)
        by_column = apply(function, self._on(body, *bound, *others), axis=0)
        return by_row if column else min(by_row, by_column, key=_transposes)

    def _whole_reduction(self, function: str, body: Expr, bound: tuple[Index, ...]) -> Formula:
        if function == "sum" and type(body) is Sum:
            inner, more = body.opened(bound)
            return apply("sum", min(self._on(inner, *bound, *more), self._on(inner, *more, *bound), key=_transposes))
        formula = self._on(body, *bound)
        if function == "sum" and formula.op == "diag":
            return apply("trace", *formula.args)
        return apply(function, formula)

    def _contraction(self, body: Expr, index: Index, others: Axes) -> Formula | None:
        """Σ body as a matrix product, if its factors fall on two sides."""
        factors = sorted(Mul.make_args(body), key=factor_order)
        left = [factor for factor in factors if others[0] in free(factor)] if others else [factors[0]]
        right = [factor for factor in factors if factor not in left]
        if len(others) == 2 and any(others[1] in free(factor) for factor in left):
            opened = expand(body)
            if opened == body:
                return None
            return self._on(Add(*(Sum.over(term, (index,)) for term in Add.make_args(opened))), *others)
        if not right or (not others and len(factors) > 2):
            return None
        return apply("@", self._on(Mul(*left), *others[:1], index), self._on(Mul(*right), index, *others[1:]))

    def _arranged(self, formula: Formula, at: Axes, matrix: Entry | Inverse | None = None) -> Formula:
        """Turn an array whose entry is taken `at` so that it lines up with the axes."""
        indices = tuple(index for index in at if isinstance(index, Index))
        wanted = tuple(index for index in self.axes if index in indices)
        column = len(self.axes) == 2 and wanted == self.axes[:1]
        if len(indices) == 2 and indices[0] == indices[1]:
            formula, at = apply("diag", formula), indices[:1]
        if len(wanted) == 2:
            symmetric = matrix is not None and self.facts is not None and self.facts.is_symmetric(matrix)
            return formula if indices == wanted or symmetric else apply("T", formula)
        if column:
            if len(at) == 1:
                return apply("outer", formula, _ones(_shape(self.axes)[1]))
            return formula if at[0] == wanted[0] else apply("T", formula)
        if len(at) == len(wanted) or (len(at) <= len(self.axes) and at[-1:] == (wanted or at[-1:])):
            return formula
        return apply("sum", formula, axis=at.index(0) if wanted else None)  # drops axes of size 1


def _largest(entries: Formula, by_row: bool) -> Formula:
    axis = 1 if by_row else None
    condition = apply("==", entries, apply("max", entries, axis=axis, keepdims=by_row))
    ties = apply("where", condition, build.number(1), build.number(0))
    return apply("/", ties, apply("sum", ties, axis=axis, keepdims=by_row))


class _Mean(Sum):
    __slots__ = ()


class _Norm(Operator):
    __slots__ = ()


def _is_squares(expr: Expr) -> bool:
    return type(expr) is Sum and expr.body.is_Pow and expr.body.exp == 2


def _is_column(leaf: Leaf) -> bool:
    """Whether a leaf with one index can be written as a column without `outer`."""
    if isinstance(leaf, Entry):
        return not leaf.free or 0 in leaf.at
    if type(leaf) is Sum:
        return all(leaf.free <= free(factor) for factor in Mul.make_args(leaf.body))
    return not leaf.free or (isinstance(leaf, Operator) and not leaf.at)


def _on_diagonal(expr: Expr, row: Subscript, column: Subscript) -> Expr:
    return rename(expr, {column: row}) if isinstance(column, Index) else expr


def _transposes(formula: Formula) -> int:
    return (formula.op == "T") + sum(map(_transposes, formula.args))
