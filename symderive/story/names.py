"""How a name is written on paper: `yhat` is ŷ, `W1` is W₁ and `gamma` is γ."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

_LOWER = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi "
    "rho sigma tau upsilon phi chi psi omega"
)
_UPPER = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
LETTERS = dict(zip(f"{_LOWER} {_UPPER} ell".split(), "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩℓ", strict=True))
ACCENTS = {"hat": "\N{COMBINING CIRCUMFLEX ACCENT}", "bar": "\N{COMBINING MACRON}", "tilde": "\N{COMBINING TILDE}"}

LETTERED = {"sigmoid": "σ", "digamma": "ψ"}  # functions

_PARTS = re.compile(
    rf"(?P<stem>{'|'.join(LETTERS)}|eps|[^\W\d_])(?:_?(?P<accent>{'|'.join(ACCENTS)}))?"
    r"(?:(?P<digits>[0-9]+)|_(?P<label>[^\W_]+))?_?"
)


class Spelled(NamedTuple):
    stem: str  # one letter, or a word
    accent: str | None = None
    label: str | None = None  # a subscript that is part of the name
    primes: int = 0


def spelled(name: str) -> Spelled:
    bare = {"ŷ": "yhat"}.get(name, name.rstrip("′"))
    parts = _PARTS.fullmatch(bare)
    if parts is None:
        return Spelled(bare, primes=name.count("′"))
    stem = (LETTERS | {"eps": "ε"}).get(parts["stem"], parts["stem"])
    return Spelled(stem, parts["accent"], parts["digits"] or parts["label"], name.count("′"))


class Notation(NamedTuple):
    """How one derivation writes names."""

    loss: str = "L"
    as_typed: frozenset[str] = frozenset()  # names, of functions too, that would otherwise look like another

    @classmethod
    def of(cls, names: Collection[str]) -> Notation:
        every = [*names, *LETTERED]
        looks = Counter(map(_look, every))
        loss = next(name for name in ("L", "ell", "loss") if name == "loss" or spelled(name) not in looks)
        clashing = {name for name in every if looks[_look(name)] > 1}
        # The model's own letter wins over a function's.
        kept = {name for name in clashing if name not in LETTERED and [*map(_look, names)].count(_look(name)) == 1}
        return cls(loss, frozenset(clashing - kept))

    def spell(self, name: str) -> Spelled:
        name = self.loss if name == "loss" else name
        return Spelled(name) if name in self.as_typed else spelled(name)


def _look(name: str) -> Spelled:
    return spelled(LETTERED.get(name, name))
