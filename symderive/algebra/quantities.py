"""Named arrays, and the values that they may take."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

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
