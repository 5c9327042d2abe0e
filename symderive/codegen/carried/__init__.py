"""What generated code calls besides its library. An exported module gets a copy of each function that it uses."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import cache
from importlib.resources import files


@cache
def functions(backend: str) -> dict[str, tuple[str, frozenset[str]]]:
    """Each definition's source, and the names in it. The file is read as text, for its library may be missing."""
    found = {}
    for text in (files(__name__).joinpath(f"for_{name}.py").read_text(encoding="utf-8") for name in (backend, "all")):
        for node in ast.parse(text).body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                first = min(part.lineno for part in (node, *node.decorator_list))
                lines = text.split("\n")[first - 1 : node.end_lineno]
                found[node.name] = "\n".join(lines), _global_names("\n".join(lines))
    return found


def _global_names(source: str) -> frozenset[str]:
    """The names that are called, or whose attributes are read."""
    nodes = list(ast.walk(ast.parse(source)))
    heads = [node.func for node in nodes if isinstance(node, ast.Call)]
    heads += [node.value for node in nodes if isinstance(node, ast.Attribute)]
    return frozenset(head.id for head in heads if isinstance(head, ast.Name))


def needed(backend: str, names: Iterable[str]) -> set[str]:
    """These global names, and all that the carried functions among them use in turn."""
    found, pending = set[str](), list(names)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += functions(backend).get(name, ("", ()))[1]
    return found
