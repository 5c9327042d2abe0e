"""What an ellipsis leaves out: w₁x₁ + ⋯ + wₙxₙ is a sum, and (x₁, …, xₙ) a vector."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from symderive.syntax.latex.tokens import Unreadable
from symderive.syntax.latex.tree import Big, Dots, Factors, Node, Number, Power, Symbol, Terms


def general_term(items: Sequence[Node], place: int, word: str, letter: str = "ι") -> tuple[Big, int]:
    """The run of items around the ellipsis at `place`, as one operator with a body, and where that run starts."""
    if not 0 < place < len(items) - 1:
        raise Unreadable("an ellipsis needs a term on each side of it")
    pairs: set[tuple[Node, Node]] = set()
    body = _common(items[place - 1], items[place + 1], Symbol(letter), pairs)
    low, high = next(iter(pairs), (None, None))
    if body is None or len(pairs) != 1 or not isinstance(low, Number) or not low.text.isdecimal():
        raise Unreadable(r"the terms around the ellipsis follow no plain pattern. Write them with \sum")
    start, first = place - 1, int(low.text)
    while start and items[start - 1] in _at(body, Symbol(letter), first - 1):
        start, first = start - 1, first - 1
    return Big(word, (letter,), Number(str(first)), high, body=body), start


def _at(body: Node, letter: Symbol, number: int) -> list[Node]:
    """The ways to write one term, such as x for x¹."""
    term = body.substituted(letter, Number(str(number)))
    is_power = isinstance(body, Power) and body.exponent == letter and number in (0, 1)
    return [term, body.base if number else Number("1")] if isinstance(body, Power) and is_power else [term]


def _common(first: Node, last: Node, letter: Symbol, pairs: set[tuple[Node, Node]]) -> Node | None:
    """`last`, with the letter wherever `first` has another number."""
    if first == last:
        return last
    if isinstance(first, Number):
        pairs.add((first, last))
        return letter
    if isinstance(first, Symbol) and len(first.below) == 1 and isinstance(last, Symbol) and last.below:
        digits = first.below[0][0]
        if len(first.below[0]) == 1 < len(last.below[0]) and isinstance(digits, Number):  # x_{11} beside x_{1n}
            first = replace(first, below=(tuple(map(Number, digits.text)),))
    ours, theirs = list(first.children()), list(last.children())
    parts = [_common(a, b, letter, pairs) for a, b in zip(ours, theirs, strict=False)]
    if first.mapped(lambda _: letter) != last.mapped(lambda _: letter) or None in parts:
        return None
    found = iter(parts)
    return last.mapped(lambda child: next(found) or child)


def without_dots(terms: Terms) -> Terms:
    while Dots() in terms.terms:
        place = terms.terms.index(Dots())
        total, start = general_term(terms.terms, place, "sum")
        if len(set(terms.signs[start : place + 2])) > 1:
            raise Unreadable(r"the signs around the ellipsis differ. Write the terms with \sum")
        signs = (*terms.signs[: start + 1], *terms.signs[place + 2 :])
        terms = Terms(signs, (*terms.terms[:start], total, *terms.terms[place + 2 :]), span=terms.span)
    return terms


def listed(items: Sequence[Node]) -> Node | None:
    """The vector whose entries these are, if they are a list with an ellipsis."""
    items = [Dots() if isinstance(item, Factors) and set(item.factors) == {Dots()} else item for item in items]
    if Dots() not in items:
        return None
    inner = sum(isinstance(node, Big) for item in items for node in item.walk()) > 0
    vector, start = general_term(items, items.index(Dots()), "stack", "κ" if inner else "ι")
    if start or items.index(Dots()) != len(items) - 2:
        raise Unreadable("the entries around the ellipsis follow no plain pattern")
    return vector
