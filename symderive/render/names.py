"""How a name is written on paper: `yhat` is ŷ, `W1` is W₁ and `gamma` is γ."""

from __future__ import annotations

import re
from typing import NamedTuple

_LOWER = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi "
    "rho sigma tau upsilon phi chi psi omega"
)
_UPPER = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
LETTERS = dict(zip(f"{_LOWER} {_UPPER} ell".split(), "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩℓ", strict=True))
ACCENTS = {
    "hat": "\N{COMBINING CIRCUMFLEX ACCENT}",
    "bar": "\N{COMBINING MACRON}",
    "tilde": "\N{COMBINING TILDE}",
}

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
