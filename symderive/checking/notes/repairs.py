"""Small changes to what the author wrote. One that mends a step names the slip, in the author's notation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from symderive.checking.notes.names import Names
from symderive.checking.notes.patterns import is_bracket, letters_in
from symderive.checking.notes.statements import Side
from symderive.syntax.latex.tokens import Token, Tokens, made, spelled
from symderive.syntax.latex.tree import (
    Big,
    Derivative,
    Factors,
    Fraction,
    Group,
    Node,
    Number,
    Postfix,
    Power,
    Symbol,
    Terms,
)

SIGNS, _FACTOR = "Look at the signs.", "A factor is missing, or there is one too many."
_LAYOUT, _SYMBOL = "Look at the transposes, and at which indices are summed.", "One symbol or number is wrong."


class Repair(NamedTuple):
    tokens: Tokens
    sentence: str
    hint: str


class Repairs:
    """The changes to one side, the likeliest first. `context` are the other sides, whose parts it may lack."""

    def __init__(self, side: Side, nodes: Sequence[Node], context: Sequence[Side], names: Names) -> None:
        self.tokens, self.names, self.context = list(side.tokens), names, context
        self.nodes = [node for node in nodes if node.span[0] < node.span[1]]

    def text(self, node: Node) -> str:
        return spelled(self.tokens[slice(*node.span)])

    def edited(self, start: int, end: int, tex: str) -> list[Token]:
        anchor = self.tokens[min(start, len(self.tokens) - 1)]
        return [*self.tokens[:start], *made(tex, anchor), *self.tokens[end:]]

    def _terms(self) -> Iterator[Node]:
        """Each term of each sum, and each whole that could be a term."""
        yield from self.nodes[:1] if not isinstance(self.nodes[0], Terms) else ()
        for node in self.nodes:
            inside = (
                node.items
                if isinstance(node, Group)
                else (node.exponent,)
                if isinstance(node, Power)
                else (node.above,)
                if isinstance(node, Fraction)
                else ()
            )
            parts = node.terms if isinstance(node, Terms) else [part for part in inside if not isinstance(part, Terms)]
            yield from (part for part in parts if part.span[0] < part.span[1])

    def signs(self) -> Iterator[Repair]:
        for term in self._terms():
            start = term.span[0]
            before = self.tokens[start - 1].text if start else ""
            is_first = start < 2 or self.tokens[start - 2].text in ("{", "(", "[")
            change = (
                (start - 1, start, {"+": "-", "-": "+" * (not is_first)}[before])
                if before in ("+", "-")
                else (start, start, "-")
            )
            if before not in ("^", "_"):
                yield Repair(self.edited(*change), f"The sign of ${self.text(term)}$ is wrong.", SIGNS)

    def layouts(self) -> Iterator[Repair]:
        for node in self.nodes:
            if isinstance(node, Postfix) and node.sign == "T" and node.base.span[1] < node.span[1]:
                yield Repair(
                    self.edited(node.base.span[1], node.span[1], ""),
                    f"${self.text(node.base)}$ should not be transposed.",
                    _LAYOUT,
                )
            for place, part in enumerate(node.factors if isinstance(node, Factors) else ()):
                if (
                    isinstance(part, Symbol | Group | Derivative)
                    and part.span[0] < part.span[1]
                    and not (isinstance(part, Symbol) and self.names.is_function(part))
                ):
                    tex = f"{{{self.text(part)}}}" if isinstance(part, Symbol) and part.above else self.text(part)
                    yield Repair(
                        self.edited(*part.span, tex + r"^\top"), f"${self.text(part)}$ needs a transpose.", _LAYOUT
                    )
                if isinstance(part, Big) and part.body is None:
                    yield Repair(
                        self.edited(*part.span, ""), f"The sum ${self.text(part)}$ should not be there.", _LAYOUT
                    )
                elif (
                    place
                    and isinstance(node, Factors)
                    and not isinstance(before := node.factors[place - 1], Big | Number | Fraction)
                ):
                    swapped = f"{self.text(part)} {node.signs[place]} {self.text(before)}"
                    yield Repair(
                        self.edited(before.span[0], part.span[1], swapped),
                        f"${self.text(before)}$ and ${self.text(part)}$ are in the wrong order.",
                        _LAYOUT,
                    )
        whole = spelled(self.tokens)
        yield Repair(
            self.edited(0, len(self.tokens), rf"\left({whole}\right)^\top"), "The whole is transposed.", _LAYOUT
        )

    def symbols(self) -> Iterator[Repair]:
        sides = [node for side in self.context for node in side.nodes]
        letters = sorted(
            {
                letter
                for node in (*sides, *self.nodes)
                if isinstance(node, Symbol)
                for place in self.names.name(node).places
                for letter in letters_in(place)
            }
        )
        scripts = [
            place
            for node in self.nodes
            if isinstance(node, Symbol) and self.names.name(node).places
            for place in sum(node.below, ())
        ]
        for place in scripts:
            for letter in (
                letter for letter in letters if letter != self.text(place) and place.span[0] < place.span[1]
            ):
                yield Repair(
                    self.edited(*place.span, letter), f"The index ${self.text(place)}$ should be ${letter}$.", _SYMBOL
                )
        for node in self.nodes:
            if isinstance(node, Number) and node.text.isdecimal() and not any(node is place for place in scripts):
                for other in dict.fromkeys(n for change in (1, -1, 2) if (n := int(node.text) + change) > 0):
                    yield Repair(self.edited(*node.span, str(other)), f"The {node.text} should be {other}.", _SYMBOL)

    def factors(self) -> Iterator[Repair]:
        for node in self.nodes:
            for place, part in enumerate(node.factors if isinstance(node, Factors) else ()):
                if isinstance(node, Factors) and not isinstance(part, Big) and part.span[0] < part.span[1]:
                    is_signed = bool(node.signs[place] or (not place and node.signs[1]))
                    start, end = part.span[0] - (is_signed and place > 0), part.span[1] + (is_signed and not place)
                    yield Repair(
                        self.edited(start, end, ""), f"The factor ${self.text(part)}$ should not be there.", _FACTOR
                    )
        terms = [term for term in self._terms() if self.tokens[term.span[0] - 1].text not in ("^", "_")][:6]
        for tex in ("2", r"\frac{1}{2}", *self._borrowed()):
            for term in terms:
                is_leading = tex[0] in "2" or tex.startswith(r"\frac{1}")
                place = term.span[not is_leading]
                change = f"{tex} " + r"\cdot " * self.tokens[place].text.isdecimal() if is_leading else rf"\, {tex}"
                yield Repair(
                    self.edited(place, place, change), f"${self.text(term)}$ lacks the factor ${tex}$.", _FACTOR
                )

    def _borrowed(self) -> list[str]:
        """The short factors of the other sides, and of the definitions."""
        found: dict[str, None] = {}
        for side in self.context:
            parts = (part for node in side.nodes if isinstance(node, Factors) for part in node.factors)
            for part in parts:
                is_short = isinstance(part, Fraction | Symbol) or (is_bracket(part) and isinstance(part, Group))
                if (
                    is_short
                    and 0 < part.span[1] - part.span[0] < 14
                    and not (isinstance(part, Symbol) and self.names.is_function(part))
                ):
                    found[spelled(side.tokens[slice(*part.span)])] = None
        return list(found)[:8]

    def __iter__(self) -> Iterator[Repair]:
        if self.nodes:
            for kind in (self.signs, self.layouts, self.symbols, self.factors):
                yield from kind()
