"""Laying generated functions out as the source of a module. Users' text appears only in comments."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Sequence

from symderive.codegen.program import GLOBALS, Program
from symderive.syntax.model import Model
from symderive.syntax.source import printable

WIDTH = 100


def function(name: str, program: Program, returns: str, docstring: str) -> str:
    """A generated function under a name and a typed signature. Its body is the one that was compiled."""
    arguments = [f"{argument.name}: Array" for argument in program.arguments]
    signature = f"def {name}({', '.join(arguments)}) -> {returns}:"
    if len(signature) > WIDTH:
        signature = "\n".join([f"def {name}(", *(f"    {argument}," for argument in arguments), f") -> {returns}:"])
    return f"{signature}\n{textwrap.indent(_quoted(docstring), '    ')}\n{program.body.rstrip()}"


def module(model: Model, docstring: str, programs: Sequence[Program], functions: Sequence[str]) -> str:
    """The docstring, the model as a comment, the imports, the functions, and what those call."""
    spellings = {(name, spelling) for program in programs for name, spelling in program.globals.items()}
    used = {name for name, _ in spellings}
    lines = map(printable, model.source.strip().split("\n"))
    imports = ["from typing import Any", "", "import numpy as np", "from numpy.typing import ArrayLike, NDArray"]
    imports += ["from scipy import special"] * ("special" in used)
    head = [
        _quoted(docstring),
        "\n".join(["# The model:", "#", *(f"#     {line}".rstrip() for line in lines)]),
        "\n".join(imports),
        "Array = NDArray[Any]",
    ]
    called = [inspect.getsource(GLOBALS[name]()).rstrip() for name in ("floats", "one_hot") if name in used]
    aliases = "\n".join(f"{spelling} = {name}" for name, spelling in sorted(spellings) if spelling != name)
    return "\n\n\n".join(filter(None, ["\n\n".join(head), *functions, *called, aliases])) + "\n"


def paragraphs(*texts: str) -> str:
    """Prose filled to the page's width. Indented text stays as it is."""
    return "\n\n".join(text if text.startswith(" ") else textwrap.fill(text, WIDTH - 6) for text in texts if text)


def _quoted(docstring: str) -> str:
    return f'"""{docstring}\n"""' if "\n" in docstring else f'"""{docstring}"""'
