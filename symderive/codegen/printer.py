"""Printing index notation as vectorised NumPy: contractions become `@`, and broadcasting follows the indices."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from string import ascii_lowercase
from typing import NamedTuple, Protocol

import sympy
from sympy import Expr, Mul

from symderive.algebra.brackets import Delta
from symderive.algebra.functions import FUNCTIONS, Where
from symderive.algebra.leaves import Entry, Leaf, free
from symderive.algebra.operators import Inverse, LogDet, Max
from symderive.algebra.quantities import Quantity
from symderive.algebra.subscripts import EXAMPLES, Index, Subscript
from symderive.algebra.sums import Operator, Sum
from symderive.algebra.trees import walk
from symderive.calculus.batch import in_memory_order
from symderive.syntax.old import formula as build
from symderive.syntax.old.formula import ATOM, PRECEDENCE, Formula
from symderive.syntax.old.reading import Reading

LONG_LINE = 90

Axes = tuple[Index, ...]


class Spelling(Protocol):
    """How sizes and modules are spelled, where the model has taken their usual names."""

    def module(self, name: str) -> str: ...

    def size(self, name: str) -> str: ...


class Array(NamedTuple):
    """The array whose entry at these subscripts is `expr`."""

    expr: Expr
    subscripts: tuple[Subscript, ...]


@dataclass
class NumPyPrinter(Reading):
    """Prints expressions as arrays that broadcast to `axes`. Anything that it does not know is an error."""

    rows_first: Collection[Quantity]  # the arguments, whose example axis comes first
    spelling: Spelling
    axes: Axes = ()

    def doprint(self, item: Array | sympy.Symbol | str) -> str:
        """The entry point for `lambdify`. Anything but an `Array` is code already."""
        if not isinstance(item, Array):
            return str(item)
        code, terms = self.array(*item), list[str]()
        first = code
        while len(str(code)) > LONG_LINE and first.op in ("+", "-"):  # one term to a line
            terms.insert(0, f"{first.op} {first.args[1].within(PRECEDENCE['*'])}")
            first = first.args[0]
        return "\n        ".join(["(", str(first), *terms]) + "\n    )" if terms else str(code)

    def array(self, expr: Expr, subscripts: Sequence[Subscript]) -> Formula:
        """Code for the array of exactly these axes."""
        axes = tuple(index for index in subscripts if isinstance(index, Index))
        code = replace(self, axes=axes).read(expr)
        if free(expr) != set(axes):
            code = self._np("full", self._shape(axes), _code(repr(float(expr))) if expr.is_Number else code)
        return code if len(axes) == len(subscripts) else self._np("reshape", code, self._shape(subscripts))

    def read(self, expr: Expr) -> Formula:
        own = tuple(index for index in self.axes if index in free(expr))
        if own and own != self.axes[-len(own) :]:
            return self._placed(self.array(expr, own), own)
        if isinstance(expr, Where) and expr.args[1:] == (1, 0):
            return build.apply("*", _code("1.0"), self.read(expr.args[0]))
        return super().read(expr)

    def product(self, factors: Sequence[Expr]) -> Formula:
        # After another factor, a condition multiplies as it is.
        plain = [f.args[0] if isinstance(f, Where) and f.args[1:] == (1, 0) else f for f in factors[1:]]
        return super().product([factors[0], *plain])

    def call(self, function: str, *args: Formula) -> Formula:
        module, name = str(FUNCTIONS[function].numeric).split(".")
        return Formula(f"{self.spelling.module(module)}.{name}", args)

    def constant(self, expr: Expr) -> Formula:
        infinity = _code(f"{self.spelling.module('np')}.inf")
        return {sympy.pi: _code(f"{self.spelling.module('np')}.pi"), -sympy.oo: build.apply("neg", infinity)}[expr]

    def size(self, name: str) -> Formula:
        return _code(self.spelling.size(name))

    def leaf(self, leaf: Leaf) -> Formula:
        if isinstance(leaf, Entry):
            return self._entry(leaf)
        if isinstance(leaf, Delta):
            return self._placed(self._np("eye", self.size(min(leaf.free).size)), self._among(leaf.free))
        assert isinstance(leaf, Operator)
        body, bound = leaf.opened(self.axes)
        others = self._among(free(body))
        if isinstance(leaf, Sum):
            return self._placed(self._contracted(body, bound[0], others), others)
        if isinstance(leaf, Max):
            return self._placed(self._reduced("max", body, bound, others), others)
        matrices = self.array(body, others + bound)
        if isinstance(leaf, Inverse):
            return self._placed(self._np("linalg.inv", matrices), others + leaf.at)
        assert isinstance(leaf, LogDet)
        return self._placed(_code(f"{self._np('linalg.slogdet', matrices)}.logabsdet"), others)

    def _entry(self, entry: Entry) -> Formula:
        code, at = _code(entry.quantity.name), self._layout(entry)
        if 0 in at:
            code = _code(f"{code}[{', '.join('0' if index == 0 else ':' for index in at)}]")
        indices = tuple(index for index in at if isinstance(index, Index))
        if len(set(indices)) < len(indices):
            return self._placed(self._einsum([(code, indices)], self._among(indices)), self._among(indices))
        return self._placed(code, indices)

    def _layout(self, entry: Entry) -> tuple[Subscript, ...]:
        return entry.at[-1:] + entry.at[:-1] if entry.quantity in self.rows_first else entry.at

    def _contracted(self, body: Expr, index: Index, others: Axes) -> Formula:
        factors = sorted(Mul.make_args(body), key=lambda factor: -len(free(factor)))
        left = [factor for factor in factors if others[0] in free(factor)] if others else factors[:1]
        right = [factor for factor in factors if factor not in left]
        if right and len(others) <= 2 and free(Mul(*left)).isdisjoint(others[1:]):
            if len(others) == 2:  # what varies with neither side multiplies the left, which is seldom the data
                left += [factor for factor in right if others[1] not in free(factor)]
                right = [factor for factor in right if factor not in left]
            return self._product(Mul(*left), Mul(*right), index, others)
        if free(factors[0]) == free(body):
            return self._reduced("sum", body, (index,), others)
        operands = [(factor, in_memory_order(free(factor))) for factor in factors]
        return self._einsum([(self.array(factor, axes), axes) for factor, axes in operands], others)

    def _product(self, left: Expr, right: Expr, index: Index, others: Axes) -> Formula:
        is_data = [isinstance(side, Entry) and side.quantity in self.rows_first for side in (left, right)]
        if index.size == EXAMPLES and len(others) == 2 and is_data == [False, True]:  # BLAS is quicker with data first
            return _code(f"{self._product(right, left, index, others[::-1])}.T")
        sides = self.array(left, (*others[:1], index)), self.array(right, (index, *others[1:]))
        # `@` keeps Python's lock while it makes a small result, however long the sum; `dot` lets threads run.
        return self._np("dot", *sides) if index.size == EXAMPLES else Formula("@", sides)

    def _reduced(self, method: str, body: Expr, bound: Axes, others: Axes) -> Formula:
        """`body.sum(axis=…)`, with the bound axes where the body's widest array has them."""
        entries = [part for part in walk(body) if isinstance(part, Entry)]
        layouts = [tuple(index for index in self._layout(entry) if isinstance(index, Index)) for entry in entries]
        fitting = [axes for axes in layouts if sorted(axes, key=repr) == sorted(bound + others, key=repr)]
        fitting = [axes for axes in fitting if tuple(index for index in axes if index not in bound) == others]
        axes = min(fitting, key=lambda found: found[0].size == EXAMPLES, default=bound + others)
        places = tuple(axes.index(index) for index in bound)
        option = f"axis={places[0] if len(places) == 1 else places}" if others else ""
        return _code(f"{self.array(body, axes).within(ATOM)}.{method}({option})")

    def _einsum(self, operands: Sequence[tuple[Formula, Axes]], result: Axes) -> Formula:
        letters = dict(zip(dict.fromkeys(i for _, axes in operands for i in axes), ascii_lowercase, strict=False))
        *inputs, output = ("".join(map(letters.__getitem__, axes)) for axes in (*(a for _, a in operands), result))
        return self._np("einsum", _code(f'"{",".join(inputs)}->{output}"'), *(code for code, _ in operands))

    def _placed(self, code: Formula, own: Sequence[Subscript]) -> Formula:
        """Transpose an array with these axes, and pad it, so that it lines up with `self.axes`."""
        order = self._among(own)
        if order != tuple(own):
            permutation = ", ".join(str(own.index(index)) for index in order)
            turned = order == tuple(own)[::-1]
            code = _code(f"{code.within(ATOM)}.T" if turned else f"{code.within(ATOM)}.transpose({permutation})")
        tail = self.axes[self.axes.index(order[0]) :] if order else ()
        if tail != order:
            code = _code(f"{code.within(ATOM)}[{', '.join(':' if index in order else 'None' for index in tail)}]")
        return code

    def _among(self, indices: Collection[Subscript]) -> Axes:
        return tuple(index for index in self.axes if index in indices)

    def _shape(self, subscripts: Sequence[Subscript]) -> Formula:
        sizes = [str(self.size(index.size)) if isinstance(index, Index) else "1" for index in subscripts]
        return _code(sizes[0] if len(sizes) == 1 else f"({', '.join(sizes)})")

    def _np(self, function: str, *args: Formula) -> Formula:
        return Formula(f"{self.spelling.module('np')}.{function}", args)


def _code(text: str) -> Formula:
    return Formula("code", value=text)
