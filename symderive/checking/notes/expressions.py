"""A model from one expression, such as `x @ A @ x`. Capitals are matrices, and the other shapes follow from use."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from symderive.checking.notes.arrays import Axis, Space
from symderive.checking.notes.readings import Reading
from symderive.errors import ModelError
from symderive.syntax.loading import parse
from symderive.syntax.model import Model
from symderive.syntax.source import located, syntax_tree, typed

Shape = tuple[Axis, ...]
_NUMBERS = re.compile(r"(lam|lambda|alpha|eps|epsilon|tau|eta|sigma|gamma|delta)_?\d*")
_REDUCTIONS = ("sum", "mean", "max", "min", "norm", "logsumexp", "var")
_OF_SQUARES = {"trace": 0, "det": 0, "logdet": 0, "inv": 2}  # and the rank of the result


def model_of_expression(text: str, by: Sequence[str] = ()) -> Model:
    """The names in `by`, or else all, are its parameters. Its line is `loss`, or `out` if it is an array."""
    if re.search(r"[\\^]|[^\x00-\x7f]", text) and not re.search(r"@|\*\*", text):
        model = _of_mathematics(text, by)
    else:
        model = _of_code(" ".join(typed(text).split()), by)
    if missing := [name for name in by if name not in model.quantities]:
        known = ", ".join(quantity.name for quantity in model.program.inputs if not quantity.derivative)
        raise ModelError(f"the expression has no {missing[0]}; it has {known}")
    return model


def _of_mathematics(text: str, by: Sequence[str]) -> Model:
    from symderive.checking.notes.models import model_in
    from symderive.syntax.latex.documents import Document, formula_of

    definition = formula_of(rf"\mathrm{{value}} = {text.strip('$ ')}")
    return model_in(Document("the expression", (definition,), ""), tuple(by) or ("x",))


def _of_code(text: str, by: Sequence[str]) -> Model:
    with located(text, "expression"):
        body = syntax_tree(text).body
    if len(body) != 1 or not isinstance(body[0], ast.Expr):
        raise ModelError("give one expression, such as 'x @ A @ x'")
    shapes = _Shapes()
    rank = len(shapes.of(body[0].value, 0))
    letters = (
        letter for letter in (*"NMKPQRSTUVDEFGH", *(f"N{n}" for n in range(2, len(text)))) if letter not in shapes.names
    )
    sizes = dict(
        zip(dict.fromkeys(axis.root for shape in shapes.names.values() for axis in shape), letters, strict=False)
    )
    lines = [
        f"{name}: {'Param' if name in by or not by else 'Input'}"
        + f"[{', '.join(sizes[axis.root] for axis in shape)}]" * bool(shape)
        for name, shape in shapes.names.items()
    ]
    return parse("\n".join(['"""The expression"""', *lines, "", f"{'out' if rank else 'loss'} = {text}", ""]))


class _Shapes:
    """`want` is the rank that a small letter takes where it is first met."""

    def __init__(self) -> None:
        self.space, self.names = Space(Reading()), dict[str, Shape]()

    def of(self, node: ast.expr, want: int) -> Shape:
        match node:
            case ast.Name(name) if name not in ("pi", "inf"):
                rank = 2 if name[0].isupper() else 0 if _NUMBERS.fullmatch(name) else min(want, 1)
                return self.names.setdefault(name, tuple(self.space.axis() for _ in range(rank)))
            case ast.Attribute(value, "T"):
                return self.of(value, 1)[::-1]
            case ast.UnaryOp(_, operand):
                return self.of(operand, want)
            case ast.BinOp(left, ast.MatMult(), right):
                first, second = self.of(left, 1), self.of(right, 1)
                self._unify(first[-1:], second[:1])
                return first[:-1] + second[1:]
            case ast.BinOp(left, ast.Pow(), right):
                return self._alike([left], want) or self.of(right, 0)
            case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]):
                return self._alike([left, right], want)
            case ast.Call(ast.Name(word), [_, *_] as arguments, keywords):
                return self._call(word, arguments, keywords, want)
        return ()

    def _unify(self, first: Shape, second: Shape) -> None:
        for a, b in zip(first[::-1], second[::-1], strict=False):
            self.space.unify(a, b)

    def _alike(self, nodes: Sequence[ast.expr], want: int) -> Shape:
        """Those with a product or a known name first, since they say what the others are."""

        def is_open(node: ast.expr) -> bool:
            parts = list(ast.walk(node))
            is_known = any(
                isinstance(p, ast.Name) and (p.id in self.names or p.id[0].isupper() or p.id in _REDUCTIONS)
                for p in parts
            )
            return not is_known and not any(isinstance(part, ast.MatMult) for part in parts)

        largest: Shape = ()
        for node in sorted(nodes, key=is_open):
            shape = self.of(node, max(want, len(largest)))
            self._unify(largest, shape)
            largest = max(largest, shape, key=len)
        return largest

    def _call(self, word: str, arguments: list[ast.expr], keywords: list[ast.keyword], want: int) -> Shape:
        if word == "outer":
            return tuple(axis for argument in arguments for axis in self.of(argument, 1))
        is_whole = word in (*_REDUCTIONS, *_OF_SQUARES, "softmax", "log_softmax", "diag")
        shape = self._alike(arguments[: 1 if is_whole else None], max(want, is_whole))
        if word in _OF_SQUARES or (word == "diag" and len(shape) == 2):
            self._unify(shape[:1], shape[1:])
            return shape[: _OF_SQUARES.get(word, 1)]
        if word in _REDUCTIONS:
            axis = next(
                (key.value.value for key in keywords if key.arg == "axis" and isinstance(key.value, ast.Constant)),
                -1 if keywords else None,
            )
            return () if axis is None or not shape else shape[:1] if axis else shape[1:]
        return shape * 2 if word == "diag" else shape
