"""Showing the judgement of a claim, so that its author can see what went wrong."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from rich.console import Console
from rich.text import Text

from symderive.checking.findings import ClaimReport, Counterexample
from symderive.checking.report import subscript

VERDICT_STYLES = {"right": "green", "wrong": "bold red", "inconclusive": "yellow"}

_MOST_ENTRIES = 25


def show_claim(out: Console, claim: ClaimReport) -> None:
    """Print the verdict and, unless the claim is right in general, the slip, the right formula and an example."""

    def say(text: str | Text, indent: int = 2) -> None:
        # A pipe gets whole lines, for grep. A terminal gets them wrapped, with the indent kept.
        text = Text(text) if isinstance(text, str) else text
        for line in text.wrap(out, out.width - indent) if out.is_terminal else [text]:
            out.print(Text(" " * indent) + line, soft_wrap=True)

    out.print(claim.claim, style="bold", soft_wrap=True)
    say(
        Text.assemble(
            (f"{claim.verdict}:", VERDICT_STYLES[claim.verdict]), f" {claim.reason[0].lower()}{claim.reason[1:]}"
        )
    )
    if claim.diagnosis:
        say(claim.diagnosis)
    if (claim.verdict == "wrong" or claim.diagnosis) and claim.formulas:
        out.print()
        say("The right formula is" if claim.verdict == "wrong" else "The general formula is")
        for name, formula in claim.formulas.items():
            say(f"{name} = {formula}", 4)
    if found := claim.counterexample:
        out.print()
        sizes = ", ".join(f"{name} = {length}" for name, length in found.sizes.items())
        say(f"A counterexample{f', with {sizes}' if sizes else ''}:")
        for line in _values(found):
            say(line, 4)
        digits = next((n for n in range(4, 17) if _text(found.claimed, n) != _text(found.true, n)), 17)
        large = np.size(found.true) > _MOST_ENTRIES
        for label, array in (("The claim gives", found.claimed), ("The gradient is", found.true)):
            entry = f"{np.asarray(array)[found.index]:.12g} at {subscript(found.index)}"
            say(f"{label} {entry if large else _text(array, digits)}")
    out.print()


def _values(found: Counterexample) -> Iterator[str]:
    yield from (f"{name} = {_text(value, 8)}" for name, value in found.given.items())
    yield from (f"{name} = {_text(value, 4)}" for name, value in found.computed.items())


def _text(value: Any, digits: int) -> str:
    if np.size(value) > _MOST_ENTRIES:
        return f"{' × '.join(map(str, np.shape(value)))} numbers, which --json lists"
    if isinstance(value, list):
        return f"[{', '.join(_text(entry, digits) for entry in value)}]"
    return "no value" if math.isnan(value) else f"{value + 0.0:.{digits}g}"
