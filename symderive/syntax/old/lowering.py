"""From a formula on whole arrays to one entry of it, in index notation."""

from __future__ import annotations

import math
from collections.abc import Callable

import sympy
from sympy import Expr, Mul

from symderive.algebra.brackets import Delta
from symderive.algebra.functions import COMPARISONS, FUNCTIONS, Abs
from symderive.algebra.leaves import Entry, Size
from symderive.algebra.operators import Inverse, LogDet, LogSumExp, Max, Softmax
from symderive.algebra.subscripts import Index, Subscript, axes, fresh_axes
from symderive.algebra.sums import total
from symderive.algebra.trees import constant_value
from symderive.syntax.old.formula import REDUCTIONS, Formula
from symderive.syntax.source import FormulaError

MAX_EXPONENT = 1000
MAX_BITS = 4096  # of an exact number's numerator or denominator

ARITHMETIC: dict[str, Callable[..., Expr]] = {
    "+": lambda left, right: left + right,
    "-": lambda left, right: left - right,
    "*": lambda left, right: left * right,
    "/": lambda left, right: left / right,
    "**": lambda left, right: left**right,
    "neg": lambda operand: -operand,
}
ELEMENTWISE = ARITHMETIC | COMPARISONS | {name: row.symbolic for name, row in FUNCTIONS.items()}


def lower(formula: Formula, at: tuple[Subscript, ...] | None = None) -> Expr:
    """The entry of `formula` at these subscripts, which broadcast; by default, at its standard indices."""
    at = axes(formula.shape) if at is None else at[len(at) - len(formula.shape) :]
    at = tuple(0 if size == "1" else subscript for size, subscript in zip(formula.shape, at, strict=True))
    if formula.op in ELEMENTWISE:
        return _elementwise(formula, [lower(arg, at) for arg in formula.args])
    if formula.op in REDUCTIONS:
        return _reduction(formula, at)
    match formula.op, formula.args:
        case "name", _:
            return Entry(formula.value, at)
        case "size", _:
            return Size(formula.value)
        case "number", _:
            return sympy.Rational(formula.value)
        case "pi", _:
            return sympy.pi
        case "ones", _:
            return sympy.S.One
        case "eye", _:
            return Delta(*at)
        case "T", (matrix,):
            return lower(matrix, at[::-1])
        case "outer", (left, right):
            return lower(left, at[:1]) * lower(right, at[1:])
        case "diag", (operand,):
            return lower(operand, at * 2) if len(at) == 1 else Delta(*at) * lower(operand, at[:1])
        case "@", (left, right):
            inner, rows = fresh_axes(right.shape[:1], at), len(left.shape) - 1
            return total(lower(left, at[:rows] + inner) * lower(right, inner + at[rows:]), *inner)
    return _matrix_function(formula, at)


def _matrix_function(formula: Formula, at: tuple[Subscript, ...]) -> Expr:
    (operand,) = formula.args
    inner = fresh_axes(operand.shape, at)
    if formula.op == "trace":
        return total(lower(operand, inner[:1] * 2), inner[0])
    if formula.op == "softmax":
        bound = _indices(inner[-1:])
        return Softmax(lower(operand, at[:-1] + bound), bound, at[-1:]) if bound else sympy.S.One
    body, bound = lower(operand, inner), _indices(inner)
    if formula.op == "inv":
        return Inverse(body, bound, at) if bound else 1 / body
    return LogDet(body, bound) if bound else sympy.log(Abs(body))


def _reduction(formula: Formula, at: tuple[Subscript, ...]) -> Expr:
    (operand,), reduced = formula.args, formula.value
    inner = fresh_axes(operand.shape, at)
    if len(at) < len(inner):
        at = at * len(inner) if at else inner
    body = lower(operand, tuple((inner if place in reduced else at)[place] for place in range(len(inner))))
    bound = _indices(tuple(inner[place] for place in reduced))
    match formula.op:
        case "sum":
            return total(body, *bound)
        case "mean":
            return total(body, *bound) / Mul(*(Size(index.size) for index in bound))
        case "norm":
            return sympy.sqrt(total(body**2, *bound)) if bound else Abs(body)
    return (Max if formula.op == "max" else LogSumExp)(body, bound) if bound else body


def _indices(subscripts: tuple[Subscript, ...]) -> tuple[Index, ...]:
    return tuple(index for index in subscripts if isinstance(index, Index))


def _elementwise(formula: Formula, operands: list[Expr]) -> Expr:
    """Apply an operation, refusing numbers that SymPy would take for ever over or a float cannot hold."""
    if formula.op == "**":
        _limit_exponent(formula, operands[1])
        base, exponent = map(constant_value, operands)
        if base is not None and base <= 0 and exponent is None:
            raise FormulaError("a power with a varying exponent needs a positive base", formula.span)
    if formula.op == "exp":  # SymPy turns exp(n log u) into u**n
        for term in sympy.Add.make_args(operands[0]):
            if any(isinstance(factor, sympy.log) for factor in Mul.make_args(term)):
                _limit_exponent(formula, term.as_coeff_Mul()[0])
    if formula.op == "/" and constant_value(operands[1]) == 0:
        raise FormulaError("this divides by zero", formula.span)
    result = ELEMENTWISE[formula.op](*operands)
    for factor in Mul.make_args(result):
        if factor.is_Pow and factor.exp.is_Number:
            _limit_exponent(formula, factor.exp)
        if factor.is_Rational and max(abs(factor.p), factor.q).bit_length() > MAX_BITS:
            raise FormulaError("this number is too large or too small for a float", formula.span)
    value = constant_value(result)
    if value is not None and not (value.is_Number and math.isfinite(value)):
        raise FormulaError("this is not a finite real number", formula.span)
    return result


def _limit_exponent(formula: Formula, exponent: Expr) -> None:
    value = constant_value(exponent)
    if value is not None and abs(value) > MAX_EXPONENT:
        raise FormulaError(f"this exponent is beyond the limit of ±{MAX_EXPONENT}", formula.span)
