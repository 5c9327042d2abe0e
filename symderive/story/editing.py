"""Cutting a finished derivation to an instructor's needs: some of its sections, or a sheet to fill in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from symderive.errors import SymderiveError
from symderive.story.formulas import Blank, has_derivative
from symderive.story.records import Block, Display, Document, Paragraph, Prose, Reference, Section, Step, Table


def only(document: Document, patterns: Sequence[str]) -> Document:
    """The sections whose titles hold one of the patterns, in which * stands for anything. Numbers stay as they were."""

    def matches(section: Section, pattern: str) -> bool:
        return fnmatchcase(section.title.casefold(), f"*{pattern.casefold()}*")

    for pattern in patterns:
        if not any(matches(section, pattern) for section in document.sections):
            titles = "; ".join(section.title for section in document.sections)
            raise SymderiveError(f"no section's title has '{pattern}'. The titles are: {titles}")
    kept = replace(document, sections=tuple(s for s in document.sections if any(matches(s, p) for p in patterns)))
    numbers = {step.number for section in kept.sections for step in section.steps}

    def is_lost(piece: object) -> bool:
        return isinstance(piece, Reference) and piece.number not in numbers

    def mended(block: Block) -> Block:
        if isinstance(block, Display):
            lost: Prose = ("by earlier results",)
            return Display(tuple(replace(s, reason=lost) if any(map(is_lost, s.reason)) else s for s in block.steps))
        return block

    return _with_blocks(kept, mended)


def exercise(document: Document) -> Document:
    """The results are left blank, and the lines that would give them away. The reasons stay, as hints."""

    def blanked(block: Block) -> Block | None:
        if isinstance(block, Paragraph) and block.answer:
            return None
        if isinstance(block, Table):
            return Table(tuple(row[:-1] for row in block.rows))
        if not (isinstance(block, Display) and any(step.answer for step in block.steps)):
            return block
        steps: list[Step] = []
        for step in block.steps:
            blank = replace(step, right=Blank(), boxed=False) if _gives_away(step) else step
            if step.continues and step.joins and blank.right == steps[-1].right:  # one box is enough for a row
                steps[-1] = replace(steps[-1], number=steps[-1].number or step.number)
            else:
                steps.append(blank)
        return Display(tuple(steps))

    return replace(
        _with_blocks(document, blanked), gradients={}, preface="Fill in each blank. The words beside it say how."
    )


def _gives_away(step: Step) -> bool:
    if step.sign not in "=≈":
        return False
    return step.answer or (step.check != "definition" and (step.continues or not has_derivative(step.right)))


def _with_blocks(document: Document, change: Callable[[Block], Block | None]) -> Document:
    return replace(
        document,
        sections=tuple(Section(s.title, tuple(filter(None, map(change, s.blocks)))) for s in document.sections),
    )
