"""Typeset pieces that know their width, and filling lines with them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum


class Binds(IntEnum):
    """How tightly a piece holds together. It needs brackets where something tighter is asked for."""

    RELATION = 0
    SUM = 1
    NEGATION = 2
    OPEN = 3  # reaches to its right, as Σ and log do
    ENTRYWISE = 4
    PRODUCT = 5
    POWER = 6
    ATOM = 7


@dataclass(frozen=True)
class Box:
    """If it is too wide for a line, it is set as its `parts`, and a line may start with any of them."""

    text: str
    width: float
    binds: Binds = Binds.ATOM
    tall: bool = False
    parts: tuple[Box, ...] = ()
    lead: str = ""  # goes in front of it at the start of a line, as × does for a factor


EMPTY = Box("", 0)


def row(parts: Sequence[Box], binds: Binds) -> Box:
    """Boxes side by side, with a possible break between each two."""
    flat = tuple(piece for part in parts for piece in (part.parts if part.binds == binds and part.parts else [part]))
    text, width = "".join(part.text for part in parts), sum(part.width for part in parts)
    return Box(text, width, binds, any(part.tall for part in parts), flat, next((p.lead for p in parts if p.text), ""))


def around(before: Box, box: Box, after: Box = EMPTY, binds: Binds = Binds.ATOM) -> Box:
    """A box with something joined to each end, with no break there."""
    parts = list(box.parts)
    if parts:
        parts[0] = around(before, parts[0])
        parts[-1] = around(EMPTY, parts[-1], after)
    return replace(row([before, box, after], binds), parts=tuple(parts))


def lines(box: Box, width: float) -> list[str]:
    """The box's text in lines of at most this width, as far as its parts allow."""
    filled, room = [""], width
    for piece in _pieces(box, width):
        if piece.width > room and filled[-1]:
            filled.append(piece.lead)
            room = width - bool(piece.lead)
        filled[-1] += piece.text
        room -= piece.width
    return [line.strip() for line in filled]


def _pieces(box: Box, width: float) -> Iterator[Box]:
    if box.width <= width or not box.parts:
        yield box
    else:
        for part in box.parts:
            yield from _pieces(part, width)
