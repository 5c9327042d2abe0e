"""Reading a model's lines. Python's own parser makes the syntax tree; the text is never executed."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from symderive.algebra.quantities import DOMAINS, Quantity, Role, Shape
from symderive.errors import ModelError
from symderive.syntax.assertions import claims_of, narrowed, subject_of
from symderive.syntax.expressions import MAX_NESTING, Scope, literal, refuse, suggestion
from symderive.syntax.formula import FormulaError, describe
from symderive.syntax.lowering import lower
from symderive.syntax.model import Definition, Model

MAX_CHARACTERS = 100_000
MAX_LINES = 1000
MAX_SIZE = 1_000_000

KINDS: dict[str, Role] = {"Param": "param", "Input": "input", **dict.fromkeys(DOMAINS, "target")}


def read_model(text: str, origin: str) -> Model:
    """The model that `text` describes. `origin` names it in messages."""
    with located(text, origin):
        tree = syntax_tree(text)
        reader = _Reader(tree)
        for statement in tree.body:
            reader.read(statement)
        reader.finish()
    title = (ast.get_docstring(tree) or "").partition("\n")[0]
    title = " ".join(printable(title).split()) or "Model"
    return Model(
        text, title, reader.quantities, reader.definitions, tuple(reader.size_names), reader.sizes, reader.starts
    )


def printable(text: str) -> str:
    """The text with a space for each control character, so that it stays on its line."""
    return "".join(c if c.isprintable() else " " for c in text)


def syntax_tree(text: str) -> ast.Module:
    if len(text) > MAX_CHARACTERS:
        raise FormulaError(f"the text is beyond the limit of {MAX_CHARACTERS:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):  # about backslashes in a title
            return ast.parse(text)
    except SyntaxError as error:
        line, column = error.lineno or 1, max((error.offset or 1) - 1, 0)
        written = "".join(text.split("\n")[line - 1 : line])
        message = error.msg
        if re.search(r"\blambda\b", written.partition("#")[0]):
            message = "'lambda' is a Python keyword; write lambda_, which prints as λ"
        start, end = (len(written[:place].encode()) for place in (column, column + 1))
        raise FormulaError(message, (line, start, end)) from None
    except (RecursionError, MemoryError):
        raise FormulaError(f"an expression is nested beyond the limit of {MAX_NESTING}") from None
    except ValueError as error:
        raise FormulaError(f"this is not a model's text: {error}") from None


@contextmanager
def located(text: str, origin: str) -> Iterator[None]:
    """Give an error in `text` its file, its line and a caret."""
    try:
        yield
    except FormulaError as error:
        if error.span is None:
            raise ModelError(f"{origin}: {error}") from None
        line, start, end = error.span
        written = "".join(text.split("\n")[line - 1 : line]).encode()
        before, marked, after = (
            printable(part.decode(errors="ignore")) for part in (written[:start], written[start:end], written[end:])
        )
        before, marked, after = before[-100:], marked[:100], after[:100] * (len(marked) <= 100)
        pointer = " " * len(before) + "^" * max(len(marked), 1)
        raise ModelError(f"{origin}:{line}: {error}\n    {before}{marked}{after}\n    {pointer}") from None


def assigned_name(statement: ast.stmt) -> str | None:
    match statement:
        case ast.AnnAssign(ast.Name(word)) | ast.Assign([ast.Name(word)]):
            return word
    return None


class _Reader:
    """Gathers a model's parts, one statement at a time."""

    def __init__(self, tree: ast.Module) -> None:
        if len(tree.body) > MAX_LINES:
            raise FormulaError(f"the model is beyond the limit of {MAX_LINES} statements")
        self.quantities: dict[str, Quantity] = {}
        self.definitions: dict[Quantity, Definition] = {}
        self.size_names: dict[str, None] = {}
        self.sizes: dict[str, int] = {}
        self.lines: dict[str, ast.stmt] = {}
        self.starts: dict[str, float] = {}
        self.claims = [claim for line in tree.body if isinstance(line, ast.Assert) for claim in claims_of(line.test)]
        names = {word for statement in tree.body if (word := assigned_name(statement))}
        self.scope = Scope(self.quantities, self.size_names, names)

    def read(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Expr(ast.Constant(str())) | ast.Assert():
                pass
            case ast.AnnAssign(ast.Name(word), ast.Name("Size")):
                self._size(word, statement)
            case ast.AnnAssign(ast.Name(word), ast.Name("Const"), value):
                self._constant(word, value, statement)
            case ast.AnnAssign(ast.Name(word)):
                self._declare(word, statement)
            case ast.Assign([ast.Name(word)], value):
                formula = self.scope.read(value)
                expr = lower(formula)
                self.definitions[self._add(word, statement, "defined", formula.shape)] = Definition(formula, expr)
            case ast.Import() | ast.ImportFrom():
                raise refuse(statement, "imports are not allowed; every function is there without one")
            case _:
                raise refuse(statement, "expected a declaration (W: Param[K, D]) or a definition (z = W @ x)")

    def finish(self) -> None:
        loss = self.quantities.get("loss")
        if loss is None or loss not in self.definitions:
            raise FormulaError("the model has no line 'loss = …'")
        if loss.shape:
            message = f"the loss must be a scalar, but has shape {describe(loss.shape)}; is a sum(…) missing?"
            raise refuse(self.lines["loss"], message)
        if not any(quantity.role == "param" for quantity in self.quantities.values()):
            raise FormulaError("the model has no parameter to differentiate; declare one, as in 'w: Param[D]'")
        for word, quantity in self.quantities.items():
            taken = quantity.adjoint.name
            if quantity.role in ("param", "defined") and (taken in self.lines or taken in self.size_names):
                statement = self.lines.get(taken, self.lines[word])
                raise refuse(statement, f"'{taken}' means the gradient of '{word}'; choose another name")

    def _claim(self, word: str, statement: ast.stmt) -> None:
        if word in self.lines:
            raise refuse(statement, f"'{word}' is already assigned on line {self.lines[word].lineno}")
        self.lines[word] = statement

    def _add(self, word: str, statement: ast.stmt, role: Role, shape: Shape = (), **details: Any) -> Quantity:
        self._claim(word, statement)
        if word in self.size_names:
            raise refuse(statement, f"'{word}' is already the name of a size")
        self.sizes |= {size: int(size) for size in shape if size.isdigit()}
        own = [claim for claim in self.claims if subject_of(claim) == word]
        details["domain"] = narrowed(details.get("domain"), shape, own, literal)
        self.quantities[word] = Quantity(word, role, shape, len(self.quantities), **details)
        return self.quantities[word]

    def _size(self, word: str, statement: ast.AnnAssign) -> None:
        self._claim(word, statement)
        self.size_names[word] = None
        value = literal(statement.value)
        if not (isinstance(value, int) and 0 < value <= MAX_SIZE):
            raise refuse(statement, f"a Size needs a whole number from 1 to {MAX_SIZE:,}: '{word}: Size = 16'")
        self.sizes[word] = value

    def _constant(self, word: str, node: ast.expr | None, statement: ast.stmt) -> None:
        expr = lower(self.scope.read(node)) if node else None
        if expr is None or not expr.is_number or (node and self.scope.read(node).shape):
            raise refuse(statement, f"a Const needs a number: '{word}: Const = 2'")
        self._add(word, statement, "const", value=float(expr))

    def _declare(self, word: str, statement: ast.AnnAssign) -> None:
        kind, sizes = statement.annotation, list[ast.expr]()
        if isinstance(kind, ast.Subscript):
            sizes = kind.slice.elts if isinstance(kind.slice, ast.Tuple) else [kind.slice]
            kind = kind.value
        spelling = kind.id if isinstance(kind, ast.Name) else ""
        if spelling in ("Const", "Size"):
            raise refuse(statement, f"a {spelling} is a single number and takes no sizes")
        if spelling not in KINDS:
            known = [*KINDS, "Const", "Size"]
            raise refuse(kind, "unknown declaration" + (suggestion(spelling, known) or f"; use {', '.join(known)}"))
        if spelling == "Param" and (start := literal(statement.value)) is not None:
            self.starts[word] = float(start)
        elif statement.value:
            raise refuse(statement.value, "only a Const or a Size takes a value")
        if len(sizes) > 2:
            raise refuse(statement.annotation, "a quantity has at most two axes; the example axis is not written")
        domain = DOMAINS.get(spelling)
        if domain and domain.sums_to_one and not sizes:
            raise refuse(kind, f"{spelling} needs the number of classes: {spelling}[K]")
        self._add(word, statement, KINDS[spelling], tuple(map(self._axis, sizes)), domain=domain)

    def _axis(self, node: ast.expr) -> str:
        if isinstance(node, ast.Name):
            if node.id in self.quantities:
                raise refuse(node, f"'{node.id}' is not a size")
            self.size_names[node.id] = None
            return node.id
        value = literal(node)
        if not (isinstance(value, int) and 0 < value <= MAX_SIZE):
            raise refuse(node, f"a size is a name, or a whole number from 1 to {MAX_SIZE:,}")
        return str(value)
