"""A derivation as data, for other programs."""

from __future__ import annotations

import json
from typing import Any

from symderive.render.latex import neat
from symderive.render.tex import TexTypesetter
from symderive.render.text import sentence
from symderive.story.names import Notation
from symderive.story.records import Document, Section


def dumps(document: Document) -> str:
    sections = [_section(section, document.notation) for section in document.sections]
    data = {"title": document.title, "sections": sections, "gradients": dict(document.gradients)}
    return json.dumps(data, indent=2) + "\n"


def _section(section: Section, notation: Notation) -> dict[str, Any]:
    typesetter = TexTypesetter(notation, float("inf"))
    steps = [
        {
            "latex": neat(typesetter.set(step.formula).text),
            "reason": sentence(step.reason, notation),
            "check": step.check,
        }
        for step in section.steps
    ]
    table = {"table": [[sentence(cell, notation) for cell in row] for row in section.table]} if section.table else {}
    return {"title": section.title, "text": sentence(section.text, notation), **table, "steps": steps}
