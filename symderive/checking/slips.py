"""Naming the slip behind a wrong claim.

Each slip is a formula that someone who made it would reach. It is named only if it equals the claim at every trial.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain, islice, product

import numpy as np
from sympy import Add, Expr, Mul, S

from symderive.calculus.chain import derivative, outside_axes, pull_back
from symderive.calculus.matrix import matrix_form
from symderive.calculus.sweep import Graph, downstream, upstream
from symderive.checking.exact import Example, Undefined
from symderive.checking.problem import Vector
from symderive.checking.trials import Trial, differ
from symderive.errors import ModelError
from symderive.language import formula as build
from symderive.language.formula import Formula
from symderive.language.functions import Comparison, Equal, Where
from symderive.language.indices import Entry, Index, Size, axes, free, holds, mentions, rename, walk
from symderive.language.lowering import lower
from symderive.language.model import Model, Quantity
from symderive.language.operators import Operator, Softmax

_MOST_GUESSES = 150  # of each kind
_ENOUGH_TRIALS = 8


@dataclass(frozen=True)
class _Guess:
    """If the slip was made, `left` equals `right`: one is the claim or its repair, the other the truth or its fault."""

    slip: str
    left: Expr
    right: Expr
    faulty: Graph | None = None
    """The graph in which `right` is evaluated, if not the true one."""


@dataclass(frozen=True)
class Diagnosis:
    """`graph` has the model's definitions, with named functions recognised, and its derived gradients."""

    model: Model
    graph: Graph
    quantity: Quantity
    formula: Formula
    trials: Sequence[Trial]

    def slip(self) -> str | None:
        """The likely slip in a sentence or two, or None if the numbers support none."""
        if self.formula.shape != self.quantity.shape:
            return self._in_shape()
        if not any(trial.true.any() for trial in self.trials):
            unused = self.quantity not in upstream(self.graph, self.model.loss)
            return f"The loss {'is not computed from' if unused else 'does not change with'} {self.quantity.name}."
        if not any(trial.claimed.any() for trial in self.trials):
            return f"The claim is always 0, but the loss depends on {self.quantity.name}."
        if (ratio := self._ratio(_Guess("", self._claimed, self._true))) is not None:
            return _constant_factor(ratio)
        kinds = (self._transposed, self._scales, self._broken_links, self._factors, self._edits, self._terms)
        scaled = None
        for guess in chain.from_iterable(islice(kind(), _MOST_GUESSES) for kind in kinds):
            if (ratio := self._ratio(guess)) == 1:
                return " ".join(filter(None, [guess.slip, self._region()]))
            if ratio is not None and scaled is None:
                scaled = guess.slip + _also(ratio)
        return self._region() or scaled

    @property
    def _claimed(self) -> Expr:
        return lower(self.formula)

    @property
    def _true(self) -> Expr:
        return Entry(self.quantity.adjoint)

    def _ratio(self, guess: _Guess, shape: tuple[str, ...] | None = None) -> float | None:
        """The number c for which left = c × right at every trial, if there is one and chance cannot explain it."""
        shape, ratio, support = self.quantity.shape if shape is None else shape, None, 0
        failing_first = sorted(self.trials, key=lambda trial: not trial.fails)
        for trial in dict.fromkeys([*failing_first[:_ENOUGH_TRIALS], *failing_first[-_ENOUGH_TRIALS:]]):
            example = trial.example
            other = Example(guess.faulty, example.sizes, example.values) if guess.faulty else example
            try:
                left, right = example.array(guess.left, shape), other.array(guess.right, shape)
            except Undefined:
                continue
            if ratio is None and right.any():
                ratio = float(f"{left.flat[abs(right).argmax()] / right.flat[abs(right).argmax()]:.14g}")
            if differ(left, right * (ratio or 0)).any():
                return None
            support += bool(right.any())
        return ratio if ratio and support >= min(3, len(self.trials)) else None

    def _in_shape(self) -> str | None:
        name, shape = self.quantity.name, self.formula.shape
        turned = build.apply("T", self.formula)
        if turned.shape == self.quantity.shape and (ratio := self._ratio(_Guess("", lower(turned), self._true))):
            return _TRANSPOSED + _also(ratio)
        later = downstream(self.graph, [self.quantity])
        for other in (q for q in self.model.definitions if q.shape == shape and q in later and q.adjoint in self.graph):
            if self._ratio(_Guess("", self._claimed, Entry(other.adjoint)), shape) == 1:
                return f"This is {other.adjoint.name}. The chain rule must go on from {other.name} to {name}."
        for axis in (None, *range(len(shape))):
            summed = build.apply("sum", self.formula, axis=axis)
            if summed.shape == self.quantity.shape and self._ratio(_Guess("", lower(summed), self._true)) == 1:
                return f"A sum is missing: {name} reaches the loss through every entry, so their shares add up."
        return None

    def _transposed(self) -> Iterator[_Guess]:
        if len(self.formula.shape) == 2 and len(set(self.formula.shape)) == 1:
            yield _Guess(_TRANSPOSED, lower(build.apply("T", self.formula)), self._true)

    def _scales(self) -> Iterator[_Guess]:
        """A size or a constant that was dropped, or put in."""
        scales = [*map(Size, self.model.size_names), *map(Entry, self.model.having("const"))]
        for factor in (scale**power for power in (1, S.Half, 2) for scale in scales):
            text = self._text(factor, ())
            yield _Guess(f"It is off by a factor: divide it by {text}.", self._claimed / factor, self._true)
            yield _Guess(f"It is off by a factor: multiply it by {text}.", self._claimed * factor, self._true)

    def _broken_links(self) -> Iterator[_Guess]:
        """The chain rule with one link mishandled, and all the others right."""
        definitions = {quantity: self.graph[quantity] for quantity in self.model.definitions}
        path = downstream(definitions, [self.quantity]) & upstream(definitions, self.model.loss)
        shares: dict[Quantity, dict[Quantity, Expr]] = {quantity: {} for quantity in path}
        for user in (quantity for quantity in definitions if quantity in path and quantity != self.quantity):
            for used, share in pull_back(user, definitions[user], _adjoint(user, self.model), path).items():
                shares[used][user] = share
        chained = {used.adjoint: Add(*own.values()) for used, own in shares.items()}
        for used in sorted(shares, key=lambda quantity: quantity.order):
            for user, right in shares[used].items():
                for slip, share in self._mishandled(user, used, len(shares[used]) > 1):
                    faulty = {**definitions, **chained, used.adjoint: chained[used.adjoint] - right + share}
                    yield _Guess(slip, self._claimed, self._true, faulty)

    def _mishandled(self, user: Quantity, used: Quantity, forks: bool) -> Iterator[tuple[str, Expr]]:
        """Wrong shares that the line of `user` may be thought to add to the gradient of `used`."""
        if forks:
            route = "directly" if user == self.model.loss else f"through {user.name}"
            yield f"A path is missing: {used.name} also reaches the loss {route}, and the shares add up.", S.Zero
        if user.shape != used.shape or user == self.model.loss:
            return
        jacobian, link = derivative(self.graph[user], used), f"∂{user.name}/∂{used.name}"
        pairs = zip(outside_axes(used), axes(used.shape), strict=True)
        diagonal = rename(jacobian, {outside: own for outside, own in pairs if isinstance(outside, Index)})
        diagonal = diagonal.xreplace({self.graph[user]: Entry(user)}) if self.graph[user] != Entry(used) else diagonal
        coupled = any(isinstance(part, Operator) and used in mentions(part) for part in walk(self.graph[user]))
        if coupled and used.shape:
            kind = "softmax Jacobian" if holds(self.graph[user], Softmax) else "Jacobian"
            slip = f"Only the diagonal of the {kind} {link} is used. Each entry of {used.name} also moves the other"
            yield f"{slip} entries of {user.name}, and those terms are missing.", Entry(user.adjoint) * diagonal
        value = "" if coupled and used.shape else f" = {self._text(diagonal, used.shape)}"
        yield f"A chain-rule factor is missing: {link}{value}.", Entry(user.adjoint)

    def _factors(self) -> Iterator[_Guess]:
        """A factor of a derived formula on the way, or the slope of a function within a line."""
        exprs = [self.graph[q] for q in reversed(list(self.graph)) if q in upstream(self.graph, self.quantity.adjoint)]
        parts = (part for expr in exprs for part in walk(expr) if part.is_Mul)
        factors = dict.fromkeys(factor for part in parts for factor in part.args if not factor.is_Number)
        for factor in chain.from_iterable(map(self._placed, factors)):
            text = self._text(factor, self.quantity.shape)
            yield _Guess(f"A chain-rule factor is missing: {text}.", self._claimed * factor, self._true)
            yield _Guess(f"There is one factor too many: {text}.", self._claimed, self._true * factor)

    def _edits(self) -> Iterator[_Guess]:
        for slip, edited in _edited(self.formula, self.model):
            with suppress(ModelError):  # the edit divides by zero
                yield _Guess(slip, lower(edited), self._true)

    def _terms(self) -> Iterator[_Guess]:
        expr = self.graph[self.quantity.adjoint]
        for bracket in (factor for factor in Mul.make_args(expr) if factor.is_Add):
            for term in (term * (expr / bracket) for term in bracket.args):
                slip = f"A term is missing: {self._text(term, self.quantity.shape)}."
                yield _Guess(slip, self._claimed + term, self._true)

    def _region(self) -> str | None:
        """A condition that tells the entries where the claim holds from those where it fails."""
        exprs = [
            self._claimed,
            *(self.graph[q] for q in self.graph if q in upstream(self.graph, self.quantity.adjoint)),
        ]
        conditions = [Equal(Entry(y), v) for y in self.model.targets if y.domain for v in y.domain.values or (0,)]
        conditions += [part for expr in exprs for part in walk(expr) if isinstance(part, Comparison)]
        conditions += [Equal(Size(name), 2) for name in self.model.size_names]
        wrong = np.concatenate([differ(trial.claimed, trial.true).ravel() for trial in self.trials])
        for condition in chain.from_iterable(map(self._placed, dict.fromkeys(conditions))) if sum(~wrong) > 3 else ():
            with suppress(Undefined):
                met = self._everywhere(condition) == 1
                text = (
                    self._text(Where(condition, 1, 0), self.quantity.shape)
                    .removeprefix("where(")
                    .rpartition(", 1, 0)")[0]
                )
                if text and np.array_equal(met, ~wrong):
                    return f"The claim holds only where {text}."
                if text and np.array_equal(met, wrong):
                    return f"The claim fails only where {text}."
        return None

    def _everywhere(self, expr: Expr) -> Vector:
        return np.concatenate([trial.example.array(expr, self.quantity.shape).ravel() for trial in self.trials])

    def _placed(self, expr: Expr) -> Iterator[Expr]:
        """`expr` with its indices on the axes of the claim, in every way that their sizes allow."""
        indices = sorted(free(expr))
        own = [axis for axis in axes(self.quantity.shape) if isinstance(axis, Index)]
        for places in product(*([axis for axis in own if axis.size == index.size] for index in indices)):
            if len(set(places)) == len(places):
                yield rename(expr, dict(zip(indices, places, strict=True)))

    @staticmethod
    def _text(expr: Expr, shape: tuple[str, ...]) -> str:
        """In the model language, with only the axes that it varies along."""
        return str(matrix_form(expr, tuple(axis for axis in axes(shape) if axis in free(expr))))


_TRANSPOSED = (
    "It is transposed: a gradient has the layout of its quantity, and outer(u, v) has a row for each entry of u."
)


def _adjoint(quantity: Quantity, model: Model) -> Expr:
    return S.One if quantity == model.loss else Entry(quantity.adjoint)


def _constant_factor(ratio: float) -> str:
    if ratio == -1:
        return "The sign is flipped."
    fraction = Fraction(abs(ratio)).limit_denominator(100)
    size = str(fraction) if abs(fraction - abs(ratio)) < 1e-12 else f"{abs(ratio):.10g}"
    lead = "The sign is flipped, and it" if ratio < 0 else "It"
    return f"{lead} is off by a constant factor: it is {size} times the truth."


def _also(ratio: float) -> str:
    """A second slip, which is left once the first is mended."""
    return "" if ratio == 1 else f" Apart from that, {_constant_factor(ratio)[0].lower()}{_constant_factor(ratio)[1:]}"


def _edited(formula: Formula, model: Model) -> Iterator[tuple[str, Formula]]:
    """The formula with one small change that keeps its shape, and the slip that this would undo."""
    swaps = {"+": "-", "-": "+", "*": "/", "/": "*", "sum": "mean", "mean": "sum"}
    options = []
    if formula.op in swaps:
        options.append(
            (
                "A sign is flipped" if formula.op in "+-" else "An operation is wrong",
                replace(formula, op=swaps[formula.op]),
            )
        )
    if formula.op == "neg":
        options.append(("A sign is flipped", formula.args[0]))
    if len(formula.shape) == 2 and len(set(formula.shape)) == 1:
        turned = formula.args[0] if formula.op == "T" else build.apply("T", formula)
        options.append(("A matrix is transposed", turned))
    if formula.op == "name":
        others = (q for q in model.quantities.values() if q.shape == formula.shape and q != formula.value)
        options += [("One quantity is mistaken for another", build.name(other)) for other in others]
    for slip, option in options:
        yield f"{slip}: {formula} should be {option}.", option
    for place, arg in enumerate(formula.args):
        for slip, edited in _edited(arg, model):
            if arg.op == "name":
                slip = f"{slip[:-1]}, in {formula}."
            yield slip, replace(formula, args=(*formula.args[:place], edited, *formula.args[place + 1 :]))
