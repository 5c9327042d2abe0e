"""Reading one expression. Only the operations listed here are admitted, and nothing is evaluated by Python."""

from __future__ import annotations

import ast
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from symderive.algebra.quantities import Quantity
from symderive.syntax.old import formula as build
from symderive.syntax.old.formula import ARITY, REDUCTIONS, Formula, Span
from symderive.syntax.source import FormulaError

MAX_NESTING = 60  # operations, where a call counts as CALL_WEIGHT of them
CALL_WEIGHT = 3
MAX_POLYGAMMA = 20

OPERATORS = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "**",
    ast.MatMult: "@",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}
# What people bring from paper and from other libraries, and how it is written here.
INSTEAD = {
    "ln": "log(u)",
    "dot": "u @ v",
    "matmul": "A @ B",
    "transpose": "A.T",
    "pow": "u**p",
    "power": "u**p",
    "square": "u**2",
    "min": "minimum(u, v), or -max(-u) for the least entry",
    "clip": "minimum(maximum(u, low), high)",
    "log_softmax": "log(softmax(u))",
    "logsigmoid": "log(sigmoid(u))",
    "gammaln": "lgamma(u)",
}
REFUSALS = {
    ast.Compare: "a comparison can only be the first argument of where(condition, a, b)",
    ast.IfExp: "write a choice as where(condition, a, b)",
    ast.BoolOp: "combine conditions by nesting where(condition, a, b)",
    ast.Subscript: "indexing is not part of the language; pick a class's entry with a OneHot target: y @ z",
}


def span_of(node: ast.expr | ast.stmt | ast.keyword) -> Span:
    end = node.end_col_offset if node.end_lineno == node.lineno else None
    return node.lineno, node.col_offset, end or node.col_offset + 1


def refuse(node: ast.expr | ast.stmt | ast.keyword, message: str) -> FormulaError:
    return FormulaError(message, span_of(node))


def suggestion(word: str, known: Collection[str]) -> str:
    """ "; did you mean …?", or nothing."""
    from difflib import get_close_matches

    near = [name for name in known if name.lower() == word.lower()] or get_close_matches(word, known, 1, 0.5)
    return f"; did you mean '{near[0]}'?" if near else ""


def literal(node: ast.expr | None) -> int | float | None:
    """The value of a plain number, with its sign."""
    match node:
        case ast.Constant(int() | float() as value) if not isinstance(value, bool):
            if abs(value) > 1.7e308 or math.isnan(value):
                raise refuse(node, "this number is too large for a float")
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant() as operand) if (size := literal(operand)) is not None:
            return -size
    return None


@dataclass(frozen=True)
class Scope:
    """The names that an expression may use."""

    quantities: Mapping[str, Quantity]
    sizes: Collection[str]
    later: Collection[str] = ()  # names that the model has further down

    def read(self, node: ast.expr, depth: int = 0) -> Formula:
        """The shape-checked formula of an expression."""
        if depth > MAX_NESTING:
            limit = f"{MAX_NESTING} operations or {MAX_NESTING // CALL_WEIGHT} calls"
            raise refuse(node, f"this is nested beyond the limit of {limit}; name some of its parts")
        try:
            return replace(self._read(node, depth + 1), span=span_of(node))
        except FormulaError as error:
            error.span = error.span or span_of(node)
            raise

    def _read(self, node: ast.expr, depth: int) -> Formula:
        match node:
            case ast.Constant() if literal(node) is not None:
                return build.number(node.value)
            case ast.Name(word):
                return self._name(word)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.read(operand, depth)
            case ast.UnaryOp(ast.USub(), operand):
                return build.apply("neg", self.read(operand, depth))
            case ast.BinOp(op=ast.BitXor()):
                raise refuse(node, "^ is not a power here; write **")
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return build.apply(OPERATORS[type(op)], self.read(left, depth), self.read(right, depth))
            case ast.Attribute(value, "T"):
                matrix = self.read(value, depth)
                return build.apply("T", matrix) if len(matrix.shape) == 2 else matrix
            case ast.Attribute(attr=word) | ast.Call(ast.Attribute(attr=word)):
                instead = f"{word}(…) with no prefix" if word in ARITY else INSTEAD.get(word, word * (word == "pi"))
                hint = f"; write {instead}" if instead else ""
                raise refuse(node, f"attribute access (.{word}) is not allowed, other than .T{hint}")
            case ast.Call(ast.Name(word)):
                return self._call(word, node, depth + CALL_WEIGHT - 1)
        raise refuse(node, REFUSALS.get(type(node), "this is not part of the model language"))

    def _name(self, word: str) -> Formula:
        if word in self.quantities:
            return build.name(self.quantities[word])
        if word in self.sizes:
            return build.size(word)
        if word in self.later:
            raise FormulaError(f"'{word}' is used before it is defined")
        if word == "pi":
            return Formula("pi", value="pi")
        if word in ARITY:
            raise FormulaError(f"'{word}' is a function; call it as {word}(…)")
        raise FormulaError(f"unknown name '{word}'{suggestion(word, [*self.quantities, *self.sizes])}")

    def _call(self, word: str, call: ast.Call, depth: int) -> Formula:
        if word not in ARITY:
            hint = f"; write {INSTEAD[word]}" if word in INSTEAD else suggestion(word, ARITY)
            if word in self.quantities:
                hint = "; to multiply, write *"
            raise refuse(call.func, f"unknown function '{word}'{hint}")
        if len(call.args) != ARITY[word]:
            hint = "; the larger of two is maximum(a, b)" * (word == "max")
            count = f"{ARITY[word]} argument{'s' * (ARITY[word] > 1)}"
            raise refuse(call, f"{word} takes {count}, not {len(call.args)}{hint}")
        read_first = self._condition if word == "where" else self.read
        args = [read_first(call.args[0], depth), *(self.read(arg, depth) for arg in call.args[1:])]
        order = literal(call.args[0])
        if word in ("eye", "ones") and args[0].op != "size" and not (isinstance(order, int) and order > 0):
            raise refuse(call, f"{word} takes a size, as in {word}(K)")
        if word == "polygamma" and not (isinstance(order, int) and 0 <= order <= MAX_POLYGAMMA):
            raise refuse(call, f"polygamma(n, u) needs a whole number n from 0 to {MAX_POLYGAMMA}")
        axis, keepdims = _options(word, call)
        if word == "softmax" and axis is not None and axis not in (-1, len(args[0].shape) - 1):
            raise refuse(call, "softmax works along the last axis; for columns write softmax(A.T).T")
        return build.apply(word, *args, axis=axis, keepdims=keepdims)

    def _condition(self, node: ast.expr, depth: int) -> Formula:
        match node:
            case ast.Compare(left, [op], [right]) if type(op) in OPERATORS:
                sides = self.read(left, depth), self.read(right, depth)
                return replace(build.apply(OPERATORS[type(op)], *sides), span=span_of(node))
        raise refuse(node, "where needs one comparison first, as in where(u > 0, a, b); nest it for several")


def _options(word: str, call: ast.Call) -> tuple[int | None, bool]:
    axis, keepdims = None, False
    for option in call.keywords:
        match option.arg, option.value:
            case "axis", value if word in (*REDUCTIONS, "softmax") and isinstance(n := literal(value), int):
                axis = n
            case "keepdims", ast.Constant(bool() as flag) if word in REDUCTIONS:
                keepdims = flag
            case _:
                takes = "only axis=NUMBER and keepdims=True" if word in REDUCTIONS else "no such option"
                raise refuse(option, f"{word} takes {takes}")
    return axis, keepdims


def old_formula(model: Any, quantity: Quantity) -> Formula:
    """A line of the model as the first tree had it."""
    return Scope(model.quantities, model.size_names).read(
        ast.parse(str(model.definitions[quantity].formula), mode="eval").body
    )
