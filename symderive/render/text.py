"""A derivation as Unicode mathematics, for a terminal."""

from __future__ import annotations

import io
import unicodedata
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from symderive.render.boxes import EMPTY, Binds, Box, around
from symderive.render.layout import STATUS, Line, inline, typeset
from symderive.render.typesetter import Typesetter
from symderive.story.names import ACCENTS, Notation, Spelled
from symderive.story.records import Document, Prose

BELOW = dict(zip("0123456789aehijklmnoprstuvx,′", "₀₁₂₃₄₅₆₇₈₉ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ,′", strict=True))
ABOVE = dict(zip("0123456789−ᵀ()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻ᵀ⁽⁾", strict=True))
MARKS = {"neg": "−", ",": ", ", ";": "; ", "gap": " ", "beside": ",    ", "sum": "Σ", "×": "×", "·": "·"}
INFIX = "+−=<>≤≥≠∈←⊙"
INDENT = 4


def _box(text: str, binds: Binds = Binds.ATOM) -> Box:
    return Box(text, max(map(cell_len, text.split("\n"))), binds)


class UnicodeTypesetter(Typesetter):
    """Widths are in terminal cells."""

    def symbol(self, name: Spelled, bold: bool = False, subscripts: Sequence[str] = ()) -> Box:
        text = unicodedata.normalize("NFC", name.stem + ACCENTS.get(name.accent or "", "")) + "′" * name.primes
        below = [*([name.label + "," * bool(subscripts)] if name.label else []), *subscripts]
        return self.lowered(_box(text), below) if below else _box(text)

    def mark(self, text: str) -> Box:
        return Box(" ", 1, lead="×") if text == " " else _box(MARKS.get(text, f" {text} " if text in INFIX else text))

    def upright(self, text: str, function: bool = False) -> Box:
        return _box(text)

    def fenced(self, box: Box, fences: str = "()") -> Box:
        return around(_box(fences[0]), box, _box(fences[1]))

    def raised(self, base: Box, exponent: Box) -> Box:
        text = exponent.text.removeprefix(" ⊙ ")  # powers act entry by entry, as the conventions say
        script = _script(text, ABOVE) or (f"^{text}" if len(text) == 1 else f"^({text})")
        return around(EMPTY, base, _box(script))

    def lowered(self, base: Box, below: Sequence[str] | Box) -> Box:
        wide = not isinstance(below, Box) and any(each.isdigit() and len(each) > 1 for each in below)
        text = below.text if isinstance(below, Box) else ("," if wide else "").join(below)
        return around(EMPTY, base, _box(_script(text, BELOW) or (f"_{text}" if text.isalnum() else f"_({text})")))

    def matrix(self, rows: list[list[Box]]) -> Box:
        widths = [int(max(box.width for box in column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(box.text + " " * int(w - box.width) for box, w in zip(row, widths, strict=True)) for row in rows
        ]
        fences = ["[]"] if len(rows) == 1 else ["⎡⎤", *["⎢⎥"] * (len(rows) - 2), "⎣⎦"]
        return _box("\n  ".join(f"{ends[0]} {line} {ends[1]}" for ends, line in zip(fences, lines, strict=True)))

    def stacked(self, op: str, *boxes: Box) -> Box | None:
        return _box("½", Binds.PRODUCT) if op == "/" and [box.text for box in boxes] == ["1", "2"] else None


def _script(text: str, alphabet: dict[str, str]) -> str | None:
    return "".join(map(alphabet.__getitem__, text)) if set(text) <= alphabet.keys() else None


def renderable(document: Document, width: int) -> RenderableType:
    """The derivation for a rich console of this width."""
    return Group(*_blocks(document, width))


def plain(document: Document, width: int = 80) -> str:
    stream = io.StringIO()
    Console(file=stream, width=width, color_system=None, force_jupyter=False).print(renderable(document, width))
    return "".join(f"{line.rstrip()}\n" for line in stream.getvalue().splitlines())


def sentence(prose: Prose, notation: Notation) -> str:
    return inline(prose, UnicodeTypesetter(notation, 80), str, str)


def _blocks(document: Document, width: int) -> Iterator[RenderableType]:
    def prose(pieces: Prose) -> Text:
        return Text(sentence(pieces, document.notation))

    yield Text(document.title, "bold")
    for section in document.sections:
        yield from [Text(), Text(section.title, "bold cyan"), Text("─" * min(cell_len(section.title), width), "cyan")]
        if section.text:
            yield from [prose(section.text), Text()]
        if section.table:
            table = Table(*(Column(prose(cell)) for cell in section.table[0]), box=None, pad_edge=False)
            for row in section.table[1:]:
                table.add_row(*map(prose, row))
            yield from (table, Text())
        for line in typeset(section.steps, UnicodeTypesetter(document.notation, width)):
            if line.reason:
                yield prose(line.reason)
            yield Padding(_equation(line, width - INDENT), (0, 0, 0, INDENT), expand=False)


def _equation(line: Line, width: int) -> Text:
    status = f"[{STATUS[line.step.check]}]"
    margin = " " * (int(line.left.width) + bool(line.left.text))
    left = margin if line.step.continues and not line.step.result else line.left.text + margin[:1]
    rows = (left + "\n  ".join(line.rows(width - 2)).replace("\n", "\n" + margin)).split("\n")
    room = width - cell_len(rows[-1]) - len(status)
    text = Text("\n".join(rows), "bold" if line.step.result else "")
    return Text.assemble(text, " " * room if room > 1 else "\n" + " " * (width - len(status)), (status, "dim"))
