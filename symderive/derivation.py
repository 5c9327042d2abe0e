"""Deriving a model, and the result as an object that prints, saves and shows itself."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from symderive.errors import SymderiveError
from symderive.files import write_atomically
from symderive.models import OVERVIEW, OVERVIEW_NETWORK, default_degree
from symderive.render import formats
from symderive.story.records import Document
from symderive.story.telling import tell
from symderive.syntax.loading import ModelLike, load


@dataclass(frozen=True, repr=False)
class Derivation(Document):
    """Sections of checked steps, and `gradients` as formulas in the model language."""

    def render(self, format: str = "latex") -> str:
        """As a LaTeX fragment, or as "text", "markdown", "html" or "json"."""
        return formats.for_format(format)(self)

    def save(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Write a whole document: .tex, .pdf, .md, .html, .txt or .json."""
        write_atomically(path, formats.for_file(Path(path).suffix, format)(self))

    def __str__(self) -> str:
        return self.render("text")

    def __repr__(self) -> str:
        return f"<Derivation of {self.title!r}: {sum(len(section.steps) for section in self.sections)} steps>"

    def _repr_markdown_(self) -> str:
        from symderive.render.markdown import for_notebook

        return for_notebook(self)


def derive(
    model: ModelLike, *, hessian: bool = False, degree: int | None = None, expand: Mapping[str, int | str] | None = None
) -> Derivation:
    """Derive a model's gradients step by step. The name "overview" gives the single-layer models side by side.

    `hessian` adds the second derivative at the score, `degree` a polynomial feature map, and `expand` every entry
    at the given sizes. A step that fails its check raises `DerivationError`.
    """
    if model == "overview":
        from symderive.story.overview import overview

        if hessian or degree is not None or expand is not None:
            raise SymderiveError("the overview has no Hessian, degree or expansion; derive one of its models for those")
        document = overview([*map(load, OVERVIEW)], load(OVERVIEW_NETWORK))
    else:
        default = default_degree(model)
        document = tell(
            load(model), hessian, int(default.rpartition(".")[2]) if default and degree is None else degree, expand
        )
    return Derivation(document.title, document.sections, document.gradients, document.notation)
