"""Regenerate this folder from the built-in models: python derivations/refresh.py"""

from collections.abc import Callable
from pathlib import Path

import symderive
from symderive.derivation import Derivation
from symderive.models import BUILTINS
from symderive.render import latex

FOLDER = Path(__file__).parent
# Each page: its summary, its model, and the options of `symderive.derive`.
PAGES = {
    "overview": ("The single-layer models in one table, and the bridge to a network", "overview", {}),
    **{name: (row.summary, name, {}) for name, row in BUILTINS.items()},
    "softmax_4_to_3": (
        "Softmax with its Hessian, written out for 4 inputs and 3 classes",
        "softmax",
        {"hessian": True, "expand": {"D": 4, "K": 3}},
    ),
}
INDEX = """\
# Derivations

Every page here is generated, and every step on it is checked. `python derivations/refresh.py` writes them again.

| Page | LaTeX | What it derives |
|---|---|---|
"""


def contents(derive: Callable[..., Derivation] = symderive.derive) -> dict[str, str]:
    """The text of each file, by its name."""
    files = {"README.md": INDEX}
    for page, (summary, model, options) in PAGES.items():
        derivation = derive(model, **options)
        files |= {f"{page}.md": derivation.render("markdown"), f"{page}.tex": latex.whole(derivation)}
        files["README.md"] += f"| [{page}]({page}.md) | [.tex]({page}.tex) | {summary} |\n"
    return files


if __name__ == "__main__":
    for name, text in contents().items():
        (FOLDER / name).write_text(text, encoding="utf-8", newline="\n")
