"""A derivation as LaTeX: a fragment to paste, or a whole document."""

from __future__ import annotations

import re
from collections.abc import Iterator

from symderive.render.layout import STATUS, Line, inline, typeset
from symderive.render.tex import TexTypesetter, escape
from symderive.story.records import Document, Prose, Section

WIDTH = 31.0  # in em; the standard classes give a line at least 32.5
ROWS_TOGETHER = 12

PREAMBLE = r"""\documentclass[11pt]{article}
\usepackage{amsmath,amssymb}
\usepackage[margin=1.1in]{geometry}
\setlength{\parindent}{0pt}
\setlength{\emergencystretch}{3em}
\allowdisplaybreaks
\begin{document}
"""


def fragment(document: Document) -> str:
    """Needs only amsmath and amssymb. Each section stands alone."""
    typesetter = TexTypesetter(document.notation, WIDTH * 0.7)
    sections = ("\n".join(_section(section, typesetter)) for section in document.sections)
    return "\n\n".join([rf"\section*{{\raggedright {escape(document.title)}}}", *sections]) + "\n"


def whole(document: Document) -> str:
    return f"{PREAMBLE}\n{fragment(document)}\n\\end{{document}}\n"


def neat(tex: str) -> str:
    """Without the spaces that only kept commands apart while the pieces were put together."""
    return re.sub(r"(?<=[a-z]) (?=[}_^(),']|\\[,;])", "", re.sub(" +", " ", tex)).strip()


def _section(section: Section, typesetter: TexTypesetter) -> Iterator[str]:
    def prose(pieces: Prose) -> str:
        return inline(pieces, typesetter, escape, lambda tex: f"${neat(tex)}$")

    yield rf"\subsection*{{{escape(section.title)}}}"
    if section.text:
        yield from [r"\begin{sloppypar}\noindent", prose(section.text), r"\end{sloppypar}"]
    if section.table:
        header, *rows = (" & ".join(map(prose, row)) + r" \\" for row in section.table)
        columns = "l" * len(section.table[0])
        yield r"\begin{center}\small\renewcommand{\arraystretch}{1.6}\setlength{\tabcolsep}{4pt}"
        yield from [
            rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}",
            header + r" \hline",
            *rows,
            r"\end{tabular}",
            r"\end{center}",
        ]
    for place, group in enumerate(_groups([*typeset(section.steps, typesetter)])):
        if group[0].reason:
            yield r"\smallskip\noindent " * (place == 0 and bool(section.text)) + prose(group[0].reason)
        if _is_boxed(group[0]):
            line = group[0]
            yield from [
                r"\begin{equation*}",
                rf"  \boxed{{{neat(line.left.text + line.right.text)}}} {_tag(line)}",
                r"\end{equation*}",
            ]
            continue
        left = max(line.left.width for line in group)
        body = _aligned(group[0], left, continues=False)
        for line in group[1:]:
            body += rf"{chr(10)}  \intertext{{{prose(line.reason)}}}" if line.reason else r" \\"
            body += "\n" + _aligned(line, left, line.step.continues)
        yield from [r"\begin{align*}", body, r"\end{align*}"]


def _groups(lines: list[Line]) -> Iterator[list[Line]]:
    """Steps that share a display: a chain of equalities, or entries with one reason."""
    group: list[Line] = []
    for line in lines:
        joins = (line.step.continues or not line.reason) and len(group) < ROWS_TOGETHER
        if group and not (joins and not _is_boxed(line) and not _is_boxed(group[0])):
            yield group
            group = []
        group.append(line)
    if group:
        yield group


def _is_boxed(line: Line) -> bool:
    return line.step.result and line.left.width + line.right.width < WIDTH - 1


def _aligned(line: Line, left: float, continues: bool) -> str:
    first, *rest = map(neat, line.rows(WIDTH, left))
    newline = r" \displaybreak[0]" * (len(rest) > ROWS_TOGETHER) + " \\\\\n"
    rows = [f"  {'' if continues else neat(line.left.text) + ' '}&{first}", *(rf"  &\quad {{}}{row}" for row in rest)]
    return f"{newline.join(rows)} {_tag(line)}"


def _tag(line: Line) -> str:
    return rf"\tag*{{\footnotesize\emph{{{STATUS[line.step.check]}}}}}"
