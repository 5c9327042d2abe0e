"""Formulas and users' text in TeX. Widths are estimates in em, on the generous side."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from symderive.render.boxes import EMPTY, Binds, Box, around
from symderive.render.typesetter import Typesetter
from symderive.story.names import LETTERS, Spelled

COMMANDS = {letter: rf"\{name}" for name, letter in LETTERS.items()} | {
    "ε": r"\varepsilon",
    "≤": r"\le",
    "≥": r"\ge",
    "≠": r"\ne",
    "∈": r"\in",
    "←": r"\leftarrow",
    "→": r"\rightarrow",
    "±": r"\pm",
    "⊙": r"\odot",
    "·": r"\cdot",
    "×": r"\times",
    "−": "-",
    "∞": r"\infty",
    "…": r"\dots",
    "∂": r"\partial",
    "ℝ": r"\mathbb{R}",
    "𝕀": r"\mathbb{I}",
    "ᵀ": r"\top",
    "√": r"\surd",
    "′": "'",
    "²": "^2",
    "³": "^3",
}
MARKS = {
    " ": Box(r"\,", 0.17, lead=r"\times"),
    "neg": Box("-", 0.78),
    ",": Box(", ", 0.45),
    ";": Box(r";\; ", 0.75),
    "gap": Box(r"\;", 0.3),
    "beside": Box(r", \qquad ", 2.45),
    "sum": Box(r"\sum", 1.45, tall=True),
    "max": Box(r"\max", 1.9),
    "min": Box(r"\min", 1.7),
}
INFIX = "+−=<>≤≥≠∈←⊙·×"
FENCES = {"{": r"\{", "}": r"\}", "‖": r"\|"}
SPECIALS = {
    **{character: rf"\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "[": "{[}",
    "]": "{]}",
    "–": "--",
    "—": "---",
    "‘": "`",
    "’": "'",
    "“": "``",
    "”": "''",
    "ŷ": r"$\hat{y}$",
}
# The accents and letters that every TeX installation can set in its default font encoding.
SAFE_ACCENTS = set("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327")
SAFE_LETTERS = set("ßæÆøØœŒłŁ")
SCRIPT = 0.75  # the scale of a subscript


def escape(text: str) -> str:
    """Text that stays text. A character that pdfLaTeX cannot set is given by its code point."""
    return "".join(map(_escaped, unicodedata.normalize("NFC", text)))


def _escaped(character: str) -> str:
    if character in SPECIALS or character in COMMANDS:
        return SPECIALS.get(character) or f"${{{COMMANDS[character]}}}$"
    letters = unicodedata.normalize("NFD", character)
    plain = letters[0].isascii() and SAFE_ACCENTS.issuperset(letters[1:]) and ord(character) < 0x180
    return character if plain or character in SAFE_LETTERS else f"{{[}}U+{ord(character):04X}{{]}}"


class TexTypesetter(Typesetter):
    """Uses only what amsmath and amssymb define, and what GitHub and MathJax also know."""

    after_tall_row = r" \\[1ex] "

    def symbol(self, name: Spelled, bold: bool = False, subscripts: Sequence[str] = ()) -> Box:
        letters = self._letters(name.stem)
        text = letters.text
        if bold:
            text = rf"\mathbf{{{text}}}" if name.stem.isascii() else rf"\boldsymbol{{{text}}}"
        elif len(name.stem) > 1:
            text = rf"\mathit{{{text}}}"
        text = (rf"\{name.accent}{{{text}}}" if name.accent else text) + "'" * name.primes
        box = Box(text, letters.width * (1.15 if bold else 1) + 0.3 * name.primes)
        if not name.label:
            return self.lowered(box, subscripts) if subscripts else box
        label = self._letters(name.label)
        label = (
            replace(label, text=rf"\mathrm{{{label.text}}}") if name.label[1:] and not name.label.isdigit() else label
        )
        return self.lowered(box, around(label, Box(",", 0.3), self._subscripts(subscripts)) if subscripts else label)

    def mark(self, text: str) -> Box:
        if text in MARKS:
            return MARKS[text]
        if text in INFIX:
            return Box(f" {COMMANDS.get(text, text)} ", 1.34)
        return self._letters(text)

    def upright(self, text: str, function: bool = False) -> Box:
        if function and text in ("exp", "log", "sin", "cos", "sinh", "cosh", "tanh", "max", "min"):
            return Box(rf"\{text} ", 0.55 * len(text))
        words = (rf"\mathrm{{{word}}}" if word.isascii() else COMMANDS[word] for word in text.split())
        return Box(r"\,".join(words) if function else rf"\text{{{text}}}", 0.55 * len(text))

    def fenced(self, box: Box, fences: str = "()") -> Box:
        left, right = (FENCES.get(fence, fence) for fence in fences)
        if not box.tall:
            return around(Box(left, 0.45), box, Box(right + " " * (right == r"\|"), 0.45))
        # \left and \right cannot span lines, so the parts carry fences of a fixed size.
        broken = around(Box(rf"\biggl{left}", 0.9), box, Box(rf"\biggr{right}", 0.9))
        return replace(broken, text=rf"\left{left}{box.text}\right{right}")

    def raised(self, base: Box, exponent: Box) -> Box:
        return around(EMPTY, base, Box(f"^{{{exponent.text.strip()}}}", SCRIPT * exponent.width + 0.05))

    def lowered(self, base: Box, below: Sequence[str] | Box) -> Box:
        script = below if isinstance(below, Box) else self._subscripts(below)
        under = base in MARKS.values()  # limits stand below an operator
        width = max(SCRIPT * script.width - base.width * under, 0) + 0.05
        return around(EMPTY, base, Box(f"_{{{script.text}}}", width))

    def matrix(self, rows: list[list[Box]]) -> Box:
        width = sum(max(box.width for box in column) + 1 for column in zip(*rows, strict=True)) + 0.5
        between = self.after_tall_row if any(box.tall for row in rows for box in row) else r" \\ "
        body = between.join(" & ".join(box.text for box in row) for row in rows)
        return Box(rf"\begin{{bmatrix}} {body} \end{{bmatrix}}", width, tall=True)

    def stacked(self, op: str, *boxes: Box) -> Box | None:
        first, last = boxes[0], boxes[-1]
        if op == "/":
            return Box(
                rf"\frac{{{first.text}}}{{{last.text}}}", max(first.width, last.width) + 0.3, Binds.PRODUCT, True
            )
        if op == "sqrt":
            return Box(rf"\sqrt{{{first.text}}}", first.width + 1.1, Binds.POWER, first.tall)
        if op == "exp":
            return replace(self.raised(Box("e", 0.5), first), binds=Binds.POWER) if first.width < 6 else None
        values, tests = boxes[: len(boxes) // 2], boxes[len(boxes) // 2 :]
        body = r" \\ ".join(f"{value.text} & {test.text}" for value, test in zip(values, tests, strict=True))
        width = max(box.width for box in values) + max(box.width for box in tests) + 2.2
        return Box(rf"\begin{{cases}} {body} \end{{cases}}", width, Binds.NEGATION, True)

    def _subscripts(self, subscripts: Sequence[str]) -> Box:
        separator = "," if any(each.isdigit() and len(each) > 1 for each in subscripts) else ""
        return self._letters(separator.join(subscripts))

    def _letters(self, text: str) -> Box:
        """Letters and digits as mathematics."""
        boxes = [*map(self._letter, text)]
        return Box("".join(box.text for box in boxes), sum(box.width for box in boxes))

    def _letter(self, character: str) -> Box:
        width = 1.1 if character in "MW≠−" else 0.88 if character.isupper() or character in "mw√" else 0.58
        if character in COMMANDS:
            return Box(COMMANDS[character] + " " * COMMANDS[character][-1].isalpha(), width)
        if character.isascii():
            return Box(character.replace("_", r"\_"), width)
        text = self.foreign(character)
        return Box(text, 5 if "U+" in text else 1)

    def foreign(self, character: str) -> str:
        """A letter of a name that mathematics has no command for."""
        return rf"\text{{{escape(character)}}}"


class WebTypesetter(TexTypesetter):
    """For a browser, which can show any letter and spaces rows by itself."""

    after_tall_row = r" \\ "

    def foreign(self, character: str) -> str:
        return rf"\text{{{character}}}"
