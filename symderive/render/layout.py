"""What the formats share in laying out steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from symderive.render.boxes import EMPTY, Binds, Box, lines, row
from symderive.render.typesetter import Typesetter
from symderive.story.records import Check, Prose, Step

STATUS: dict[Check, str] = {"definition": "definition", "proved": "proved", "numeric": "confirmed numerically"}


class Line(NamedTuple):
    """A step, typeset. `reason` is empty where it repeats that of the step before."""

    step: Step
    reason: Prose
    left: Box
    right: Box

    def rows(self, width: float, left: float | None = None) -> list[str]:
        """The right side in rows that fit beside a left side of that width, with room for an indent."""
        room = width - (self.left.width if left is None else left)
        return lines(self.right, room if self.right.width <= room else max(room - 1, width / 3))


def typeset(steps: Sequence[Step], typesetter: Typesetter) -> Iterator[Line]:
    before: Prose = ()
    for step in steps:
        left, right = typesetter.sides(step.formula)
        if left.width > 0.4 * typesetter.widest:  # too long to leave room beside it
            left, right = EMPTY, row([left, right], Binds.RELATION)
        yield Line(step, () if step.reason == before else step.reason, left, right)
        before = step.reason


def inline(prose: Prose, typesetter: Typesetter, text: Callable[[str], str], math: Callable[[str], str]) -> str:
    """Prose in a format, given how that format escapes text and marks mathematics."""
    return "".join(
        text(piece) if isinstance(piece, str) else math(typesetter.set(piece).text.strip()) for piece in prose
    ).strip()
