"""A derivation as one self-contained page, with MathML and no scripts."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape

from latex2mathml.converter import convert

from symderive.render.layout import STATUS, inline, typeset
from symderive.render.tex import WebTypesetter
from symderive.story.records import Document, Prose, Section

WIDTH = 32.0

STYLE = """
body { max-width: 46em; margin: 2em auto; padding: 0 1em; font: 17px/1.5 "Latin Modern Roman", Georgia, serif;
       color: #1a1a1a; background: #fff; overflow-wrap: anywhere }
math { font-family: "Latin Modern Math", "STIX Two Math", "Cambria Math", math }
h2 { margin: 1.6em 0 .4em; font-size: 1.2em; break-after: avoid }
p { margin: .5em 0 }
.step { display: flex; align-items: center; gap: 1em; margin: .4em 0 .4em 2em; break-inside: avoid }
.equation { overflow-x: auto; overflow-y: hidden; padding: .35em .5em }
.equation math { display: inline math; math-style: normal }
.more { margin: .4em 0 0 2em }
.result { border: 1px solid }
.check { margin-left: auto; font-size: .8em; font-style: italic; color: #666; white-space: nowrap }
mtd { padding: .2em .5em }
table { margin: 1em auto; border-collapse: collapse }
th { border-bottom: 1px solid }
th, td { padding: .4em .6em; text-align: left; white-space: nowrap }
"""


def page(document: Document) -> str:
    typesetter = WebTypesetter(document.notation, WIDTH * 0.7)
    title = escape(document.title)
    head = ['<meta charset="utf-8">', '<meta name="viewport" content="width=device-width">', f"<title>{title}</title>"]
    body = [f"<h1>{title}</h1>", *(line for section in document.sections for line in _section(section, typesetter))]
    parts = ["<!doctype html>", '<html lang="en">', "<head>", *head, f"<style>{STYLE}</style>", "</head>", "<body>"]
    return "\n".join([*parts, *body, "</body>", "</html>", ""])


def _mathml(tex: str, display: str = "inline") -> str:
    return convert(tex, display=display).replace(' xmlns="http://www.w3.org/1998/Math/MathML"', "")


def _section(section: Section, typesetter: WebTypesetter) -> Iterator[str]:
    def prose(pieces: Prose) -> str:
        return inline(pieces, typesetter, escape, _mathml)

    yield f"<h2>{escape(section.title)}</h2>"
    if section.text:
        yield f"<p>{prose(section.text)}</p>"
    if section.table:
        tags = ["th", *["td"] * (len(section.table) - 1)]
        rows = (
            "".join(f"<{tag}>{prose(cell)}</{tag}>" for cell in row)
            for tag, row in zip(tags, section.table, strict=True)
        )
        yield from ["<table>", *(f"<tr>{row}</tr>" for row in rows), "</table>"]
    for line in typeset(section.steps, typesetter):
        if line.reason:
            yield f"<p>{prose(line.reason)}</p>"
        first, *rest = line.rows(WIDTH)
        more = (f'<div class="more">{_mathml("{}" + row, "block")}</div>' for row in rest)
        rows_of_math = _mathml(line.left.text + first, "block") + "".join(more)
        kind = "equation result" if line.step.result else "equation"
        check = f'<span class="check">{STATUS[line.step.check]}</span>'
        yield f'<div class="step"><div class="{kind}">{rows_of_math}</div>{check}</div>'
