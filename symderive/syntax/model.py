"""What a model is: its quantities, and the lines that define some of them from the others."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count
from typing import TYPE_CHECKING, Any

from symderive.algebra.program import Program
from symderive.algebra.quantities import Quantity, Role

if TYPE_CHECKING:
    from sympy import Expr

    from symderive.syntax.formula import Formula


@dataclass(frozen=True)
class Definition:
    """One assignment: as it was written, and entry by entry in the quantity's standard indices."""

    formula: Formula
    expr: Expr


@dataclass(frozen=True)
class Model:
    """The loss of one example. Two models with the same text are equal."""

    source: str
    title: str = field(compare=False)
    quantities: Mapping[str, Quantity] = field(compare=False)
    definitions: Mapping[Quantity, Definition] = field(compare=False)
    size_names: tuple[str, ...] = field(compare=False)
    sizes: Mapping[str, int] = field(compare=False)  # defaults, and literal sizes
    starts: Mapping[str, float] = field(default_factory=dict, compare=False)  # where training starts, by parameter
    settings: tuple[str, ...] = field(default=(), compare=False)  # the names that were set when it was loaded

    def having(self, role: Role) -> tuple[Quantity, ...]:
        return tuple(quantity for quantity in self.quantities.values() if quantity.role == role)

    @property
    def params(self) -> tuple[Quantity, ...]:
        return self.having("param")

    @property
    def inputs(self) -> tuple[Quantity, ...]:
        return self.having("input")

    @property
    def targets(self) -> tuple[Quantity, ...]:
        return self.having("target")

    @property
    def loss(self) -> Quantity:
        return self.quantities["loss"]

    @property
    def prediction(self) -> Quantity | None:
        quantity = self.quantities.get("yhat")
        return quantity if quantity in self.definitions else None

    @property
    def graph(self) -> dict[Quantity, Expr]:
        """Each defined quantity's entries, in the order of the model's lines."""
        return {quantity: definition.expr for quantity, definition in self.definitions.items()}

    @cached_property
    def program(self) -> Program:
        return Program(self.graph, self.loss)

    def unused(self, *wishes: str) -> str:
        """The first of these names that the model does not have; failing that, the last with a number."""
        names = chain(wishes, (f"{wishes[-1]}{n}" for n in count(2)))
        return next(name for name in names if name not in self.quantities and name not in self.size_names)

    def __repr__(self) -> str:
        return f"<Model {self.title!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from symderive.syntax.loading import parse

        return parse, (self.source,)
