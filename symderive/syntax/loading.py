"""Finding a model's text, and writing settings and another loss into it."""

from __future__ import annotations

import ast
import os
import textwrap
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from symderive.algebra.memory import make_room
from symderive.errors import ModelError, Option
from symderive.models import BUILTINS, path_of
from symderive.syntax.model import Model
from symderive.syntax.parser import read_model
from symderive.syntax.source import MAX_CHARACTERS, FormulaError, assigned_name, located, suggestion, syntax_tree, typed

ModelLike = Model | str | os.PathLike[str]
Settings = Mapping[str, float | str]

_read_model = lru_cache(maxsize=64)(read_model)


def load(model: ModelLike, *, settings: Settings | None = None, loss: str | None = None) -> Model:
    """A built-in by name, or the model in a file.

    `settings` gives values to `Const`s and `Size`s, and `loss` replaces the loss line.
    """
    if isinstance(model, Model):
        return parse(model.source, settings=settings, loss=loss) if settings or loss is not None else model
    if not isinstance(model, str | os.PathLike):
        raise ModelError(f"a model is a built-in's name, a path or a Model, not {type(model).__name__}")
    if isinstance(model, str) and model in BUILTINS and not settings and loss is None:
        return _builtin(model)
    path = path_of(model) if isinstance(model, str) and model in BUILTINS else Path(model)
    return parse(_text_of(path), origin=os.fspath(model), settings=settings, loss=loss)


@lru_cache(maxsize=len(BUILTINS))
def _builtin(name: str) -> Model:
    """Reading a built-in again would take a tenth of a small fit's time."""
    return parse(_text_of(path_of(name)), origin=name)


def parse(text: str, *, origin: str = "<model>", settings: Settings | None = None, loss: str | None = None) -> Model:
    """The model that `text` describes; see `load`. `origin` names it in messages."""
    make_room()
    text = textwrap.dedent(typed(text.replace("\r\n", "\n").replace("\r", "\n")))
    if loss is not None:
        text = _with_loss(text, origin, loss)
    if not isinstance(settings, Mapping | None):
        raise ModelError(f"settings must map names to values, as {{'gamma': 1}} does, and not be {settings!r}")
    for name, value in (settings or {}).items():
        text = _with_setting(text, origin, name, value)
    return replace(_read_model(text, origin), settings=tuple(settings)) if settings else _read_model(text, origin)


def _text_of(path: Path) -> str:
    if path.suffix.lower() in (".csv", ".tsv", ".json"):
        raise ModelError(f"{path} is not a model; name a model first, such as linear, logistic or softmax")
    try:
        with path.open(encoding="utf-8-sig") as stream:
            return stream.read(MAX_CHARACTERS + 1)
    except UnicodeError:
        raise ModelError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, ValueError) as error:
        if "\n" in str(path):
            raise ModelError("this looks like a model's text; pass it to symderive.parse") from None
        if isinstance(error, FileNotFoundError):
            hint = suggestion(str(path), BUILTINS) or "; 'symderive models' lists the built-ins"
            raise ModelError(f"'{path}' is neither a built-in model nor a file{hint}") from None
        raise ModelError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def _with_loss(text: str, origin: str, loss: str) -> str:
    loss = " ".join(typed(loss).split())
    with located(loss, str(Option("loss"))):
        match syntax_tree(loss).body:
            case [ast.Expr(value) | ast.Assign([ast.Name("loss")], value)]:
                loss = ast.get_source_segment(loss, value) or loss
            case _:
                raise FormulaError("expected one formula, such as 'sum((yhat - y)**2)'")
    statement = _statement_of(text, origin, "loss")
    if isinstance(statement, ast.Assign):
        return _spliced(text, statement, f"loss = {loss}")
    return f"{text.rstrip()}\nloss = {loss}\n"


def _with_setting(text: str, origin: str, name: str, value: float | str) -> str:
    try:
        number = float(value)
        digits = str(int(number)) if number.is_integer() and abs(number) < 1e15 else repr(number)
    except (TypeError, ValueError, OverflowError):
        raise ModelError(f"cannot set {name} to {value!r}, which is not a number") from None
    match statement := _statement_of(text, origin, name):
        case ast.AnnAssign(annotation=ast.Name("Const" | "Size" as kind)):
            return _spliced(text, statement, f"{name}: {kind} = {digits}")
    model = _read_model(text, origin)
    if name in model.size_names:
        return f"{text.rstrip()}\n{name}: Size = {digits}\n"
    known = ", ".join([*(constant.name for constant in model.having("const")), *model.size_names]) or "none"
    raise ModelError(f"cannot set '{name}': it is not a Const or a Size of this model, which has {known}")


def _statement_of(text: str, origin: str, name: str) -> ast.stmt | None:
    with located(text, origin):
        return next((line for line in syntax_tree(text).body if assigned_name(line) == name), None)


def _spliced(text: str, statement: ast.stmt, replacement: str) -> str:
    lines = text.encode().split(b"\n")
    first, last = statement.lineno - 1, (statement.end_lineno or statement.lineno) - 1
    joined = lines[first][: statement.col_offset] + replacement.encode() + lines[last][statement.end_col_offset :]
    return b"\n".join([*lines[:first], joined, *lines[last + 1 :]]).decode()
