"""A derivation as Markdown, for GitHub or for a notebook."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from symderive.render.latex import boxed
from symderive.render.layout import Measure, Row, explained, groups, inline
from symderive.render.tex import WebTypesetter, neat
from symderive.render.text import UnicodeTypesetter, display_lines, graph_lines
from symderive.story.records import Diagram, Display, Document, Paragraph, Prose, Table

MEASURE = Measure(44.0, 1.2, 0.45, 2.0)
BUDGET = 2000  # GitHub appears to stop rendering after so many formulas and opening braces together

_SINGLE = re.compile(
    r"(\\(?:mathbf|boldsymbol|mathbb|mathrm|mathcal|mathsf|hat|bar|tilde|vec)|[_^])\{(\\[a-zA-Z]+|[a-zA-Z0-9])\}"
)


class _Piece(NamedTuple):
    """A block with its formulas in TeX, and the same in Unicode, which costs nothing."""

    rich: str
    plain: str
    rank: int = 0  # those of the lowest rank turn plain first


def _fixed(text: str) -> _Piece:
    return _Piece(text, text)


def _table(rows: list[list[str]]) -> str:
    first, *rest = ("| " + " | ".join(row) + " |" for row in rows)
    return "\n".join([first, "|" + "---|" * len(rows[0]), *rest])


def for_github(document: Document) -> str:
    """GitHub applies Markdown's escapes inside dollar signs, but not inside its own code-like marks.

    On a page beyond its budget, the formulas inside sentences turn to Unicode, and then the working.
    """
    pieces = list(_pieces(document, "$`{}`$", "```math\n{}\n```"))
    order = sorted(range(len(pieces)), key=lambda n: (-pieces[n].rank, n))
    spent = dict(zip(order, accumulate(cost(pieces[n].rich) for n in order), strict=True))
    return "\n\n".join(piece.rich if spent[n] <= BUDGET else piece.plain for n, piece in enumerate(pieces)) + "\n"


def for_notebook(document: Document) -> str:
    return "\n\n".join(piece.rich for piece in _pieces(document, "${}$", "$$\n{}\n$$")) + "\n"


def cost(markdown: str) -> int:
    formulas = re.findall(r"\$`.*?`\$|```math\n.*?```", markdown, re.DOTALL)
    return sum(1 + formula.count("{") for formula in formulas)


def _lean(tex: str) -> str:
    """Without braces around a single token."""

    def bare(found: re.Match[str]) -> str:
        return found[1] + " " * (found[1][0] == "\\") + found[2] + " "

    return neat(_SINGLE.sub(bare, tex))


def _escape(text: str) -> str:
    """Character references are plain text to Markdown. A dollar sign needs a span to be so to MathJax."""
    escaped = re.sub(r"[\\`*_\[\]<>&#|~@]|:(?=\S)|(?<=www)\.", lambda found: f"&#{ord(found[0])};", text)
    return escaped.replace("$", "<span>$</span>")


def _pieces(document: Document, in_line: str, displayed: str) -> Iterator[_Piece]:
    typesetter = WebTypesetter(document.notation, MEASURE.line * 0.7)
    unicode = UnicodeTypesetter(document.notation, 80)

    def prose(pieces: Prose) -> _Piece:
        rich = inline(pieces, typesetter, _escape, lambda tex: in_line.format(_lean(tex)))
        return _Piece(rich, inline(pieces, unicode, _escape, _escape))

    def aligned(rows: list[Row]) -> str:
        lines = []
        for row in rows:
            first, *rest = (_lean(line.text) for line in row.lines)
            lines += [f"{_lean(row.left.text)} &{first}".strip(), *(rf"&\quad {line}" for line in rest)]
            remark = re.sub(r"[_^$\\{}]", "", inline(row.reason, unicode, str, str))
            remark = " ".join(filter(None, [remark, f"\N{EM SPACE}({row.number})" * bool(row.number)]))
            lines[-1] += rf" && \text{{{remark}}}" * bool(remark)
        return displayed.format("\n".join([r"\begin{aligned}", " \\\\\n".join(lines), r"\end{aligned}"]))

    yield _fixed(f"# {_escape(document.title)}")
    yield from [prose((document.preface,))] * bool(document.preface)
    for section in explained(document, typesetter):
        yield _fixed(f"## {_escape(section.title)}")
        for block in section.blocks:
            match block:
                case Paragraph(text):
                    yield prose(text)
                case Display(steps):
                    rich = "\n\n".join(map(aligned, groups(block, typesetter, MEASURE, document.marks, boxed)))
                    plain = "\n".join(line.plain for line in display_lines(block, unicode, 100, document.marks))
                    yield _Piece(
                        rich, f"```text\n{plain}\n```", 1 + any(s.boxed or s.check == "definition" for s in steps)
                    )
                case Table(rows):
                    cells = [[*map(prose, row)] for row in rows]
                    forms = [[[cell.rich if n else cell.plain for cell in row] for row in cells] for n in (1, 0)]
                    yield _Piece(_table(forms[0]), _table(forms[1]), 2)
                case Diagram():
                    yield _fixed("\n".join(["```text", *graph_lines(block, unicode), "```"]))
