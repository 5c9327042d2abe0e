"""Imports point one way, and commands start without the libraries that they do not need."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import symderive

PACKAGE = Path(symderive.__file__).parent
MAY_IMPORT = {
    "errors": [],
    "files": ["errors"],
    "models": [],
    "algebra": ["errors"],
    "syntax": ["algebra", "models", "files"],
    "calculus": ["syntax"],
    "story": ["calculus"],
    "render": ["story"],
    "derivation": ["render"],
    "codegen": ["calculus"],
    "checking": ["codegen", "story"],
    "training": ["codegen"],
    "sklearn": ["training"],
    "cli": ["derivation", "checking", "training"],
}


def reach(layer):
    return {layer}.union(*map(reach, MAY_IMPORT[layer]))


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    wrong = [
        (path.name, name)
        for path in PACKAGE.rglob("*.py")
        if not (layer := path.relative_to(PACKAGE).parts[0].removesuffix(".py")).startswith("__")
        for name in imported(path)
        if (name.startswith("symderive.") and name.split(".")[1] not in reach(layer))
        or (name.startswith("click") and layer != "cli")
    ]
    assert wrong == []


def test_no_two_files_import_each_other_however_indirectly():
    modules = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
    needs = {
        module: {name if name in modules else name.rpartition(".")[0] for name in imported(path)} & modules.keys()
        for module, path in modules.items()
    }
    assert len(list(TopologicalSorter(needs).static_order())) == len(modules)


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        (["--help"], ["sympy", "numpy", "rich"]),
        (["derive", "softmax"], ["numpy", "rich"]),
        (["train", "softmax"], ["scipy", "pandas", "matplotlib"]),
    ],
)
def test_a_command_loads_only_what_it_needs(words, unwanted):
    script = f"import sys, symderive.cli; symderive.cli.main({words}, standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.splitlines()[-1]
    assert b"click" in loaded.split()
    assert [name for name in unwanted if name.encode() in loaded.split()] == []
