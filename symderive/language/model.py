"""What a model is: its quantities, and the lines that define some of them from the others."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, count
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from sympy import Expr

    from symderive.language.formula import Formula

Shape = tuple[str, ...]  # size names; a literal size is its digits
Role = Literal["param", "input", "target", "const", "defined", "adjoint"]


@dataclass(frozen=True)
class Domain:
    """The values that a target may take."""

    name: str
    description: str
    values: tuple[int, ...] = ()  # every value of an entry, where there are only a few
    nonnegative: bool = False
    positive: bool = False
    sums_to_one: bool = False  # along the last axis

    @property
    def one_hot(self) -> bool:
        return self.sums_to_one and bool(self.values)


DOMAINS = {
    domain.name: domain
    for domain in (
        Domain("Real", "a real number"),
        Domain("Binary", "0 or 1", values=(0, 1), nonnegative=True),
        Domain("Sign", "−1 or +1", values=(-1, 1)),
        Domain("Count", "zero or more", nonnegative=True),
        Domain("Positive", "greater than zero", nonnegative=True, positive=True),
        Domain("OneHot", "one-hot", values=(0, 1), nonnegative=True, sums_to_one=True),
        Domain("Probs", "probabilities that sum to 1", nonnegative=True, sums_to_one=True),
    )
}


@dataclass(frozen=True)
class Quantity:
    """A named scalar, vector or matrix."""

    name: str
    role: Role
    shape: Shape = ()
    order: int = 0  # its place among the model's lines
    domain: Domain | None = None  # of a target
    value: float | None = None  # of a constant
    of: Quantity | None = None  # an adjoint is the gradient of the loss with respect to this

    @property
    def one_hot(self) -> bool:
        return self.domain is not None and self.domain.one_hot

    @cached_property
    def adjoint(self) -> Quantity:
        """`d_NAME`: the gradient of the loss with respect to this quantity."""
        return replace(self, name=f"d_{self.name}", role="adjoint", domain=None, of=self)

    @cached_property
    def key(self) -> str:
        """Text that tells this quantity from every other, and sorts in the model's order."""
        detail = self.of.key if self.of else self.domain.name if self.domain else self.value
        return f"{self.order:04}{self.name}:{self.role}:{detail}:{','.join(self.shape)}"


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

    def unused(self, *wishes: str) -> str:
        """The first of these names that the model does not have; failing that, the last with a number."""
        names = chain(wishes, (f"{wishes[-1]}{n}" for n in count(2)))
        return next(name for name in names if name not in self.quantities and name not in self.size_names)

    def __repr__(self) -> str:
        return f"<Model {self.title!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from symderive.language.loading import parse

        return parse, (self.source,)
