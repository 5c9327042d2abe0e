"""Formulas as they are written: a tree of operations on whole arrays, each with its shape."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from symderive.algebra.functions import COMPARISONS, FUNCTIONS
from symderive.algebra.quantities import Quantity, Shape
from symderive.syntax.source import FormulaError as FormulaError

REDUCTIONS = ("sum", "mean", "max", "logsumexp", "norm")
ARITY = {name: row.arity for name, row in FUNCTIONS.items()} | {
    **dict.fromkeys((*REDUCTIONS, "softmax", "diag", "trace", "inv", "logdet", "eye", "ones"), 1),
    "outer": 2,
}
PRECEDENCE = {**dict.fromkeys(COMPARISONS, 1), "+": 2, "-": 2, "*": 3, "/": 3, "@": 3, "neg": 4, "**": 5}
ATOM = 9

Span = tuple[int, int, int]  # line, first column and end column, in UTF-8 bytes as `ast` counts them


@dataclass(frozen=True)
class Formula:
    """An operator or function of the language, applied to `args`, or one of these leaves:

    op        value
    "name"    the Quantity
    "size"    the size's name
    "number"  its digits
    "pi"      "pi"

    A reduction's value is the tuple of axes that it removes or, with keepdims, shrinks to 1.
    """

    op: str
    args: tuple[Formula, ...] = ()
    shape: Shape = ()
    value: Any = None
    span: Span | None = field(default=None, compare=False)

    def __str__(self) -> str:
        """The formula in the model language."""
        match self.op, self.args:
            case "name", _:
                return self.value.name
            case _, ():
                return self.value
            case "T", (matrix,):
                return f"{matrix.within(ATOM)}.T"
            case "neg", (operand,):
                return f"-{operand.within(PRECEDENCE['*'])}"
            case "**", (base, exponent):
                return f"{base.within(ATOM)}**{exponent.within(ATOM)}"
            case "@", (left, right) if left.op in ("*", "/"):  # Python needs no brackets here, but a reader does
                return f"({left}) @ {right.within(PRECEDENCE['@'] + 1)}"
            case op, (left, right) if op in PRECEDENCE:
                return f"{left.within(PRECEDENCE[op])} {op} {right.within(PRECEDENCE[op] + 1)}"
        return f"{self.op}({', '.join([*map(str, self.args), *self._options()])})"

    def within(self, precedence: int) -> str:
        """The text as an operand of something that binds this tightly."""
        own = PRECEDENCE["*"] if self.op == "neg" else PRECEDENCE.get(self.op, ATOM)
        return str(self) if own >= precedence else f"({self})"

    def walk(self) -> Iterator[Formula]:
        """This formula and every one inside it, from left to right."""
        yield self
        for arg in self.args:
            yield from arg.walk()

    @property
    def operations(self) -> set[str]:
        return {part.op for part in self.walk()}

    def _options(self) -> list[str]:
        if self.op not in REDUCTIONS:
            return []
        rank = len(self.args[0].shape)
        axis = [f"axis={self.value[0]}"] if self.value != _default_axes(self.op, rank) else []
        return axis + ["keepdims=True"] * (len(self.shape) == rank > 0)


def name(quantity: Quantity) -> Formula:
    return Formula("name", shape=quantity.shape, value=quantity)


def number(digits: object) -> Formula:
    return Formula("number", value=str(digits))


def size(size_name: str) -> Formula:
    return number(size_name) if size_name.isdigit() else Formula("size", value=size_name)


def apply(op: str, *args: Formula, axis: int | None = None, keepdims: bool = False) -> Formula:
    """Apply an operator or function with NumPy's meaning, checking the shapes."""
    if op not in REDUCTIONS:
        return Formula(op, args, _shape(op, args))
    shape = args[0].shape
    if axis is not None and not -len(shape) <= axis < len(shape):
        raise FormulaError(f"{op} has axis={axis}, but its argument is {describe(shape)}")
    reduced = _default_axes(op, len(shape)) if axis is None else (axis % len(shape),)
    kept = ["1" if place in reduced else s for place, s in enumerate(shape) if keepdims or place not in reduced]
    return Formula(op, args, tuple(kept), reduced)


def _default_axes(op: str, rank: int) -> tuple[int, ...]:
    return tuple(range(rank))[-1 if op == "logsumexp" else 0 :]


def _shape(op: str, args: tuple[Formula, ...]) -> Shape:
    match op, [arg.shape for arg in args]:
        case "@", [left, right]:
            return _product(left, right)
        case "T", [shape]:
            return shape[::-1]
        case "outer", [(rows,), (columns,)]:
            return rows, columns
        case "diag", [(length,)]:
            return length, length
        case (("diag" | "trace" | "inv" | "logdet"), [(rows, columns)]) if rows == columns:
            return {"diag": (rows,), "inv": (rows, rows)}.get(op, ())
        case "softmax", [(*_, _) as shape]:
            return tuple(shape)
        case (("eye" | "ones"), _):
            return (args[0].value,) * (2 if op == "eye" else 1)
        case _, shapes if op in FUNCTIONS or op in PRECEDENCE:
            return _broadcast(op, shapes)
    needs = {"outer": "two vectors", "softmax": "a vector or a matrix", "diag": "a vector or a square matrix"}
    given = " and ".join(describe(arg.shape) for arg in args)
    raise FormulaError(f"{op} needs {needs.get(op, 'a square matrix')}, but is given {given}")


def _product(left: Shape, right: Shape) -> Shape:
    both = f"{describe(left)} @ {describe(right)}"
    if not left or not right:
        raise FormulaError(f"shapes do not match in {both}; multiply by a scalar with *")
    if left[-1] != right[0]:
        hint = "; is a .T missing?" if set(left) & set(right) else ""
        raise FormulaError(f"shapes do not match in {both}: {left[-1]} meets {right[0]}{hint}")
    return left[:-1] + right[1:]


def _broadcast(op: str, shapes: list[Shape]) -> Shape:
    result = []
    for place in range(-max(map(len, shapes)), 0):
        sizes = {shape[place] for shape in shapes if len(shape) >= -place} - {"1"}
        if len(sizes) > 1:
            raise FormulaError(f"shapes do not match in {op}: {' and '.join(map(describe, shapes))}")
        result.append(sizes.pop() if sizes else "1")
    return tuple(result)


def describe(shape: Shape) -> str:
    """A shape as it is declared: `[K, D]`."""
    return f"[{', '.join(shape)}]" if shape else "a scalar"
