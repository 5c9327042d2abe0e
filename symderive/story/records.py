"""A derivation as plain records, ready for any format.

Besides the operations of the language and of `EntryReading`, a formula here may use these:

op          value           args
"relation"  the signs       the sides
"partial"                   what is differentiated, then by what
"call"                      a function's symbol, then its arguments
"cases"                     a value, its condition, a value, its condition, ...
"matrix"    its columns     its entries, row by row
"list"      its brackets    the items
"space"     a shape         the set of one entry's values, unless they are the reals
"words"     the text
"beside"                    formulas that share a line
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from symderive.story.names import Notation
from symderive.syntax.old.formula import Formula

Check = Literal["definition", "proved", "numeric"]
Prose = tuple[str | Formula, ...]  # plain text, with formulas in line


@dataclass(frozen=True)
class Step:
    """A relation, why it holds, and how that was checked."""

    formula: Formula
    reason: Prose
    check: Check
    continues: bool = False  # its left side is that of the step before
    result: bool = False  # worth a box


@dataclass(frozen=True)
class Section:
    """`text` links the steps, and is not checked. The first row of `table` is its header."""

    title: str
    text: Prose
    steps: tuple[Step, ...]
    table: tuple[tuple[Prose, ...], ...] = ()


@dataclass(frozen=True)
class Document:
    """`gradients` maps `d_NAME` to a formula in the model language, in an order in which they can be evaluated."""

    title: str
    sections: tuple[Section, ...]
    gradients: Mapping[str, str]
    notation: Notation


def prose(template: str, *formulas: Formula | Prose) -> Prose:
    """The text with a formula, or more prose, in place of each `{}`."""
    first, *rest = template.split("{}")
    pieces: list[str | Formula] = [first]
    for inserted, text in zip(formulas, rest, strict=True):
        pieces += [*inserted, text] if isinstance(inserted, tuple) else [inserted, text]
    return tuple(piece for piece in pieces if piece != "")


def listed(formulas: list[Formula]) -> Prose:
    """a, b and c."""
    return prose(", ".join(["{}"] * (len(formulas) - 1)) + " and " * (len(formulas) > 1) + "{}", *formulas)


def words(text: str) -> Formula:
    return Formula("words", value=text)


def relation(first: Formula, *rest: str | Formula) -> Formula:
    """`relation(a, "=", b, "<", c)`."""
    return Formula("relation", (first, *(side for side in rest if isinstance(side, Formula))), value=rest[::2])
