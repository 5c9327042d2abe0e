"""Which case a step speaks of: by a condition on its row, in the sentence before it, or earlier in its section."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from symderive.checking.notes.outline import Outline
from symderive.checking.notes.readings import Fork, Kind, Reading
from symderive.checking.notes.statements import Statement
from symderive.syntax.latex.tree import Cases, Node, Relation, Symbol, letter_of

UNSTATED = Fork(Kind.LOCAL, "unstated case")
_OPPOSITES = {"=": r"\ne", r"\ne": "=", "<": r"\ge", r"\ge": "<", ">": r"\le", r"\le": ">"}
_OTHERWISE = r"otherwise|else|sonst|sinon|иначе|否则|其他|それ以外"
_LOOK_BACK = 200  # statements


def conditions_of(
    outline: Outline, statement: Statement, at: int, sides: Sequence[Node], reading: Reading
) -> list[Relation]:
    letters = {letter for side in sides for letter in outline.names.free_letters(side)} | set(outline.classes)
    families = {name for key in outline.names.families(sides) for name in (key, *outline.inputs(key, statement.place))}
    is_general = any(
        isinstance(n, Relation | Cases)
        or (isinstance(n, Symbol) and n.letter == r"\delta" and len(sum(n.below, ())) == 2)
        for side in sides
        for n in side.walk()
    )

    def bears(other: Statement) -> bool:
        condition = outline.conditions.get(other.place)
        if condition is None:
            return False
        own = outline.names.free_letters(condition)
        is_of_indices = all(letter_of(side) in own for side in condition.sides)
        named = {outline.key(symbol) for symbol in outline.names.symbols(condition)} - own
        return (
            own <= letters
            and not (is_of_indices and is_general and other.chain.follows is None)
            and (not named or bool(named & (families | outline.declared.sizes)))
        )

    after = outline.statements[statement.place + 1 : statement.place + 20]
    trailing = [other for other in after if other.chain.follows is statement.chain and bears(other)]
    if trailing:
        rows = {other.chain.row_of for other in trailing}
        row = max((row for row in rows if row <= at + 1), default=min(rows))
        return [outline.conditions[other.place] for other in trailing if other.chain.row_of == row]
    earlier = [other for other in _before(outline, statement) if bears(other)]
    sizes = [
        o
        for o in earlier
        if o.section == statement.section and outline.names.families([o.sides[0].node]) & outline.declared.sizes
    ]
    near = [other for other in earlier if other in sizes or _is_near(outline, other, statement)]
    following = [
        other
        for other in after[:2]
        if bears(other) and other.chain.follows is None and _is_same_sentence(other, statement)
    ]
    options: dict[tuple[Relation, ...], str] = {}
    is_otherwise = re.search(_OTHERWISE, (statement.chain.remarks + statement.chain.formula.before[-80:]).lower())
    if is_otherwise and earlier and len((last := outline.conditions[earlier[0].place]).signs) == 1:
        options[Relation((_OPPOSITES[last.signs[0]],), last.sides),] = ""
    for found in (near, [], following * (not near), earlier):
        latest = _latest(outline, found)
        words = " and ".join(f"{other.text} (line {other.line})" for other in latest)
        options.setdefault(
            tuple(outline.conditions[other.place] for other in latest),
            f"Line {statement.line} is for {words}." * bool(latest),
        )
    chosen = list(reading.pick(Fork(Kind.LOCAL, "case"), options))
    free = sorted({letter for side in sides[:1] for letter in outline.names.free_letters(side)})
    if not chosen and len(free) == 2 and not is_general and at == 0:
        chosen += reading.pick(
            UNSTATED, [(), *((Relation((sign,), tuple(map(Symbol, free))),) for sign in (r"\ne", "="))]
        )
    return chosen


def _before(outline: Outline, statement: Statement) -> Iterator[Statement]:
    """The statements before this one, from the nearest. Beyond its section, only the sentence that leads to it."""
    for other in reversed(outline.statements[max(0, statement.place - _LOOK_BACK) : statement.place]):
        is_index_case = other.place in outline.conditions and outline.names.free_letters(
            outline.conditions[other.place]
        )
        if other.chain.follows is None and (other.section == statement.section or not is_index_case):
            yield other


def _is_near(outline: Outline, condition: Statement, statement: Statement) -> bool:
    between = outline.statements[condition.place + 1 : statement.place]
    is_next = not any(
        other.chain.formula.displayed and other.chain.formula is not statement.chain.formula for other in between
    )
    return is_next and condition.section == statement.section


def _is_same_sentence(condition: Statement, statement: Statement) -> bool:
    words = condition.chain.formula.before
    return len(words) < 60 and not re.search(r"[.:。]|\n\n\s*[^a-z\s]", words)


def _latest(outline: Outline, found: Sequence[Statement]) -> list[Statement]:
    """Of the conditions on the same names, only the nearest."""
    seen: dict[frozenset[Node], Statement] = {}
    for other in found:
        seen.setdefault(frozenset(outline.names.symbols(outline.conditions[other.place])), other)
    return list(seen.values())
