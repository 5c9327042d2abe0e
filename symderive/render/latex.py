"""A derivation as LaTeX: a fragment to paste, or a whole document."""

from __future__ import annotations

from collections.abc import Iterator

from symderive.render.boxes import Box
from symderive.render.layout import Measure, Row, explained, groups, has_column, inline, reason_width
from symderive.render.tex import TexTypesetter, escape, neat
from symderive.story.records import Diagram, Display, Document, Paragraph, Prose, Section, Table

# In em. A column of a two-column article has 22.9 at 10 pt and 21.3 at 11 pt; the page below has 48.
NARROW, WIDE = Measure(21.0, 1.2, 0.44, 2.0), Measure(46.0, 1.2, 0.44, 3.0)
UNBROKEN = 0.72  # the share of a line that a fraction may take

PREAMBLE = r"""\documentclass{article}
\usepackage{amsmath,amssymb}
\usepackage[margin=0.9in]{geometry}
\setlength{\parindent}{0pt}
\setlength{\emergencystretch}{3em}
\allowdisplaybreaks[1]
\begin{document}
\setlength{\abovedisplayskip}{5pt plus 2pt}
\setlength{\belowdisplayskip}{5pt plus 2pt}
"""


def fragment(document: Document, measure: Measure = NARROW) -> str:
    """Needs only amsmath and amssymb. Each section stands alone, and by default fits a column or a slide."""
    typesetter = TexTypesetter(document.notation, measure.line * UNBROKEN)
    writer = _Writer(typesetter, measure, document.marks)
    title = rf"\section*{{\raggedright {escape(document.title)}}}"
    title += f"\n{{\\small\\raggedright {escape(document.preface)}\\par}}" * bool(document.preface)
    return "\n\n".join([title, *("\n".join(writer.section(s)) for s in explained(document, typesetter))]) + "\n"


def whole(document: Document) -> str:
    return f"{PREAMBLE}\n{fragment(document, WIDE)}\n\\end{{document}}\n"


def boxed(box: Box) -> Box:
    return Box(rf"\boxed{{{box.text}}}", box.width + 0.8)


class _Writer:
    def __init__(self, typesetter: TexTypesetter, measure: Measure, marks: bool) -> None:
        self.typesetter, self.measure, self.marks = typesetter, measure, marks

    def prose(self, pieces: Prose) -> str:
        return inline(pieces, self.typesetter, escape, lambda tex: f"${neat(tex)}$")

    def section(self, section: Section) -> Iterator[str]:
        yield (
            rf"\subsection*{{\raggedright {escape(section.title)}}}"
            if len(section.title) > 24
            else rf"\subsection*{{{escape(section.title)}}}"
        )
        if not isinstance(section.blocks[0], Paragraph):
            yield r"\vspace{-\baselineskip}"  # a display that starts a paragraph leaves an empty line above it
        for block, following in zip(section.blocks, [*section.blocks[1:], None], strict=True):
            match block:
                case Paragraph(text) if self.measure == NARROW:
                    yield r"\noindent\emergencystretch=5em " + self.prose(text)
                case Paragraph(text):
                    yield self.prose(text)
                case Display():
                    for n, rows in enumerate(groups(block, self.typesetter, self.measure, self.marks, boxed)):
                        yield from [r"\vspace{-\baselineskip}"] * bool(n)
                        yield from self._aligned(rows)
                    yield from [r"\vspace{-\baselineskip}"] * isinstance(following, Display)
                case Table(rows):
                    yield from self._table(rows)
                case Diagram():
                    from symderive.render.drawing import as_latex

                    yield from as_latex(block, self.typesetter, self.measure.line)

    def _aligned(self, rows: list[Row]) -> Iterator[str]:
        """A reason that has no room in a column is a tag, which amsmath moves below a line that it would touch."""
        in_column, lines = has_column(rows, self.measure), []
        for row in rows:
            first, *rest = (neat(line.text) for line in row.lines)
            own = [f"{neat(row.left.text)} &{first}".strip(), *(rf"&\quad {{}}{line}" for line in rest)]
            reason, number = self.prose(row.reason), f"({row.number})" if row.number else ""
            if reason and in_column:
                own[-1] += rf" && \text{{\small {reason}}}" + rf" \tag{{{row.number}}}" * bool(number)
            elif reason:
                if reason_width(row.reason, self.measure) > self.measure.line - 3:
                    reason = rf"\parbox[t]{{0.8\linewidth}}{{\raggedleft {reason}}}"
                own[-1] += rf" \tag*{{{{\small {reason}}}" + rf"\quad {number}" * bool(number) + "}"
            elif number:
                own[-1] += rf" \tag{{{row.number}}}"
            lines += own
        yield from [r"\begin{align*}", " \\\\\n".join(f"  {line}" for line in lines), r"\end{align*}"]

    def _table(self, cells: tuple[tuple[Prose, ...], ...]) -> Iterator[str]:
        """In a narrow column, each row becomes a short table of its own."""
        header, *rows = ([*map(self.prose, row)] for row in cells)
        tables = [[header, *rows]] if self.measure != NARROW else [[*zip(header, row, strict=True)] for row in rows]
        for first, *rest in tables:
            yield r"\begin{center}\small\renewcommand{\arraystretch}{1.6}"
            yield rf"\begin{{tabular}}{{@{{}}{'l' * len(first)}@{{}}}}"
            yield from [" & ".join(first) + r" \\ \hline", *(" & ".join(row) + r" \\" for row in rest)]
            yield from [r"\end{tabular}", r"\end{center}"]
