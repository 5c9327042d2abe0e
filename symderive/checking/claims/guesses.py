"""The slips that people make in deriving a gradient, each as an equation that holds if it was made."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, product

from sympy import Add, Expr, Mul, S

from symderive.algebra.functions import COMPARISONS
from symderive.algebra.graph import Graph, downstream, upstream
from symderive.algebra.leaves import Entry, Size, free, moved, rename
from symderive.algebra.normal import breadth, expand
from symderive.algebra.operators import Softmax
from symderive.algebra.quantities import Quantity, Shape
from symderive.algebra.subscripts import Index, axes
from symderive.algebra.sums import Operator
from symderive.algebra.trees import holds, mentions, substitute, walk
from symderive.calculus.old.chain import derivative, outside_axes, pull_back
from symderive.errors import ModelError
from symderive.syntax.model import Model
from symderive.syntax.old import formula as build
from symderive.syntax.old.formula import Formula
from symderive.syntax.old.lowering import lower
from symderive.syntax.old.matrix import matrix_form

_MOST_TERMS = 12
_SWAPS = {"+": "-", "-": "+", "*": "/", "/": "*", "sum": "mean", "mean": "sum"}


@dataclass(frozen=True)
class Guess:
    """If the slip was made, `left` equals `right`: the mended claim and the truth, or the claim and a spoiled truth."""

    slip: str
    left: Expr
    right: Expr
    faulty: Graph | None = None
    """The graph in which `right` is evaluated, if not the true one."""
    shape: Shape | None = None
    """That of both sides, if not the gradient's."""


@dataclass(frozen=True)
class Guesses:
    """`graph` has the model's definitions, with named functions recognised, and its derived gradients."""

    model: Model
    graph: Graph
    quantity: Quantity
    formula: Formula

    @cached_property
    def claimed(self) -> Expr:
        return lower(self.formula)

    @property
    def true(self) -> Expr:
        return Entry(self.quantity.adjoint)

    @cached_property
    def behind(self) -> list[Expr]:
        """The gradient's derived formula, and then all that it rests on."""
        used = upstream(self.graph, self.quantity.adjoint)
        return [self.graph[quantity] for quantity in reversed(list(self.graph)) if quantity in used]

    def in_layout(self) -> Iterator[Guess]:
        """A transpose, a sum that was left out, or a chain rule that stopped early."""
        name, shape = self.quantity.name, self.formula.shape
        if len(shape) == 2 and shape[::-1] == self.quantity.shape:
            yield self._mended(
                f"It is transposed: a gradient has the layout of {name}.", build.apply("T", self.formula)
            )
        if shape == self.quantity.shape:
            return
        for other in self.model.definitions:
            if other.shape == shape and other in self._path and other.adjoint in self.graph:
                slip = f"This is {other.adjoint.name}. The chain rule must go on from {other.name} to {name}."
                yield Guess(slip, self.claimed, Entry(other.adjoint), shape=shape)
        for axis in (None, *range(len(shape))):
            if (summed := build.apply("sum", self.formula, axis=axis)).shape == self.quantity.shape:
                yield self._mended(f"A sum is missing: {name} reaches the loss through many entries.", summed)

    def in_scale(self) -> Iterator[Guess]:
        """A size or a constant that was dropped, or put in."""
        scales = [*map(Size, self.model.size_names), *map(Entry, self.model.having("const"))]
        for factor in (scale**power for power in (1, S.Half, 2) for scale in scales):
            yield Guess(f"It is off by a factor: divide it by {self.text(factor)}.", self.claimed / factor, self.true)
            yield Guess(f"It is off by a factor: multiply it by {self.text(factor)}.", self.claimed * factor, self.true)

    def in_one_link(self) -> Iterator[Guess]:
        """The chain rule with one link mishandled, and all the others right."""
        definitions = {quantity: self.graph[quantity] for quantity in self.model.definitions}
        chained = {used.adjoint: Add(*own.values()) for used, own in self._shares.items()}
        for used in self._shares:
            for slip, gradient in self._mishandled(used):
                yield Guess(slip, self.claimed, self.true, {**definitions, **chained, used.adjoint: gradient})

    def in_one_symbol(self) -> Iterator[Guess]:
        """A sign, an operation, a name or a transpose within the claim."""
        for slip, edited in _edited(self.formula, self.model):
            with suppress(ModelError):  # the edit divides by zero
                yield self._mended(slip, edited)
        for matrix in sorted(mentions(self.claimed), key=lambda quantity: quantity.order):
            if _is_square(matrix.shape):
                symmetric = (Entry(matrix) + Entry(matrix, axes(matrix.shape)[::-1])) / 2
                slip = f"It takes {matrix.name} to be symmetric, which it need not be."
                yield Guess(slip, substitute(self.claimed, {matrix: symmetric}), self.true)

    def in_one_part(self) -> Iterator[Guess]:
        """A factor or a term of a derived formula."""
        products = (part for expr in self.behind for part in walk(expr) if part.is_Mul)
        factors = dict.fromkeys(factor for part in products for factor in part.args if not factor.is_Number)
        for factor in chain.from_iterable(map(self.placed, factors)):
            yield Guess(f"A factor is missing: {self.text(factor)}.", self.claimed * factor, self.true)
            yield Guess(f"There is one factor too many: {self.text(factor)}.", self.claimed, self.true * factor)
        whole = self.graph[self.quantity.adjoint]
        terms = [term * (whole / part) for part in Mul.make_args(whole) if part.is_Add for term in part.args]
        for term in [*terms, *(Add.make_args(expand(whole)) if breadth(whole) <= _MOST_TERMS else ())]:
            yield Guess(f"A term is missing: {self.text(term)}.", self.claimed + term, self.true)

    def in_the_slope(self) -> Iterator[Guess]:
        """The right gradient from above, times something other than the slope of the line that uses the quantity."""
        for user in self._shares.get(self.quantity, ()):
            above = Entry(user.adjoint)
            if above in Mul.make_args(self.claimed) and (slope := self._diagonal(user, self.quantity)) is not None:
                link, theirs = f"∂{user.name}/∂{self.quantity.name}", self.text(self.claimed / above)
                yield Guess(f"The factor {link} is {self.text(slope)}, not {theirs}.", above * slope, self.true)

    def placed(self, expr: Expr) -> Iterator[Expr]:
        """`expr` with its indices on the gradient's axes, in every way that their sizes allow."""
        indices = sorted(free(expr))
        own = [axis for axis in axes(self.quantity.shape) if isinstance(axis, Index)]
        for places in product(*([axis for axis in own if axis.size == index.size] for index in indices)):
            if len(set(places)) == len(places):
                yield rename(expr, dict(zip(indices, places, strict=True)))

    @staticmethod
    def text(expr: Expr) -> str:
        """In the model language, with only the axes that it varies along."""
        return str(matrix_form(expr, tuple(sorted(free(expr), key=lambda index: index.label))))

    def _mended(self, slip: str, formula: Formula) -> Guess:
        return Guess(slip, lower(formula), self.true)

    @cached_property
    def _path(self) -> set[Quantity]:
        return downstream(self.graph, [self.quantity]) & upstream(self.graph, self.model.loss)

    @cached_property
    def _shares(self) -> dict[Quantity, dict[Quantity, Expr]]:
        """For each quantity on the way to the loss, what each line that uses it adds to its gradient."""
        shares: dict[Quantity, dict[Quantity, Expr]] = {
            q: {} for q in self.model.quantities.values() if q in self._path
        }
        for user in (quantity for quantity in shares if quantity != self.quantity):
            above = S.One if user == self.model.loss else Entry(user.adjoint)
            for used, share in pull_back(user, self.graph[user], above, self._path).items():
                shares[used][user] = share
        return shares

    def _mishandled(self, used: Quantity) -> Iterator[tuple[str, Expr]]:
        """Wrong gradients of `used`, from right ones of the lines that use it."""
        shares = self._shares[used]
        routes = {user: "directly" if user == self.model.loss else f"through {user.name}" for user in shares}
        for user, share in shares.items():
            others = Add(*shares.values()) - share
            if len(shares) > 1:
                yield f"A path is missing: {used.name} also reaches the loss {routes[user]}.", others
            if len(shares) > 2:
                missing = " and ".join(route for other, route in routes.items() if other != user)
                yield f"Paths are missing: {used.name} also reaches the loss {missing}.", share
            if (diagonal := self._diagonal(user, used)) is None:
                continue
            above, link, line = Entry(user.adjoint), f"∂{user.name}/∂{used.name}", self.graph[user]
            if used.shape and any(isinstance(part, Operator) and used in mentions(part) for part in walk(line)):
                slip = (
                    f"Only the diagonal of the {'softmax ' * holds(line, Softmax)}Jacobian {link} is used. Each entry "
                    f"of {used.name} also moves the other entries of {user.name}, and those terms are missing."
                )
                yield slip, others + above * diagonal
                link = f"the Jacobian {link}"
            else:
                link = f"{link} = {self.text(diagonal)}"
            yield f"A chain-rule factor is missing: {link}.", others + above
            slip = f"A chain-rule factor is applied twice: {link}. It is already part of {used.adjoint.name}."
            yield slip, others + share * diagonal

    def _diagonal(self, user: Quantity, used: Quantity) -> Expr | None:
        """∂userᵢ/∂usedᵢ, for a line that keeps the shape."""
        if user.shape != used.shape or user == self.model.loss:
            return None
        diagonal = moved(derivative(self.graph[user], used), outside_axes(used), axes(used.shape))
        return diagonal.xreplace({self.graph[user]: Entry(user)})


def _is_square(shape: Shape) -> bool:
    return len(shape) == 2 and shape[0] == shape[1]


def _edited(formula: Formula, model: Model) -> Iterator[tuple[str, Formula]]:
    """The formula with one small change that keeps its shape, and the slip that this would undo."""
    if formula.op in COMPARISONS:  # any change that disables a wrong branch would seem to mend it
        return
    options = []
    if formula.op in _SWAPS:
        slip = "A sign is flipped" if formula.op in ("+", "-") else "An operation is wrong"
        options.append((slip, replace(formula, op=_SWAPS[formula.op])))
    if formula.op == "neg":
        options.append(("A sign is flipped", formula.args[0]))
    if _is_square(formula.shape):
        options.append(("A matrix is transposed", formula.args[0] if formula.op == "T" else build.apply("T", formula)))
    if formula.op == "name":
        others = (q for q in model.quantities.values() if q.shape == formula.shape and q != formula.value)
        options += [("One quantity is mistaken for another", build.name(other)) for other in others]
    for slip, option in options:
        yield f"{slip}: {formula} should be {option}.", option
    for place, arg in enumerate(formula.args):
        for slip, edited in _edited(arg, model):
            slip = f"{slip[:-1]}, in {formula}." if arg.op == "name" else slip
            yield slip, replace(formula, args=(*formula.args[:place], edited, *formula.args[place + 1 :]))
