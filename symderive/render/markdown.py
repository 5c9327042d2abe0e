"""A derivation as Markdown, for GitHub or for a notebook."""

from __future__ import annotations

import re
from collections.abc import Iterator

from symderive.render.latex import neat
from symderive.render.layout import STATUS, Line, inline, typeset
from symderive.render.tex import WebTypesetter
from symderive.story.records import Document, Prose

WIDTH = 38.0


def for_github(document: Document) -> str:
    """GitHub applies Markdown's escapes inside dollar signs, but not inside its own code-like marks."""
    return "\n\n".join(_blocks(document, "$`{}`$", "```math\n{}\n```")) + "\n"


def for_notebook(document: Document) -> str:
    return "\n\n".join(_blocks(document, "${}$", "$$\n{}\n$$")) + "\n"


def equation(line: Line, width: float = WIDTH) -> str:
    """One step as TeX that stands alone."""
    first, *rest = map(neat, line.rows(width))
    if not rest:
        return neat(line.left.text + line.right.text)
    rows = [f"{neat(line.left.text)} &{first}", *(rf"&\quad {{}}{row}" for row in rest)]
    return r"\begin{aligned} " + r" \\ ".join(rows) + r" \end{aligned}"


def _escape(text: str) -> str:
    """Character references are plain text to Markdown. A dollar sign needs a span to be so to MathJax."""
    escaped = re.sub(r"[\\`*_\[\]<>&#|~@]|:(?=\S)|(?<=www)\.", lambda found: f"&#{ord(found[0])};", text)
    return escaped.replace("$", "<span>$</span>")


def _blocks(document: Document, in_line: str, displayed: str) -> Iterator[str]:
    typesetter = WebTypesetter(document.notation, WIDTH * 0.7)

    def prose(pieces: Prose) -> str:
        return inline(pieces, typesetter, _escape, lambda tex: in_line.format(neat(tex)))

    yield f"# {_escape(document.title)}"
    for section in document.sections:
        yield f"## {_escape(section.title)}"
        if section.text:
            yield prose(section.text)
        if section.table:
            header, *rows = ("| " + " | ".join(map(prose, row)) + " |" for row in section.table)
            yield "\n".join([header, "|" + "---|" * len(section.table[0]), *rows])
        for line in typeset(section.steps, typesetter):
            if line.reason:
                yield f"{prose(line.reason)} <sub>*{STATUS[line.step.check]}*</sub>"
            tex = equation(line)
            yield displayed.format(rf"\boxed{{{tex}}}" if line.step.result else tex)
