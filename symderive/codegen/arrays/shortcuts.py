"""Spellings that are only quicker. Each is as accurate as what it replaces."""

from __future__ import annotations

from sympy import Add, Expr, Mul, S, exp

from symderive.algebra.functions import Abs, Log1p, Maximum, Softplus
from symderive.algebra.leaves import Entry, Infinity
from symderive.algebra.rules import rule
from symderive.codegen.arrays.indexed import apply, number
from symderive.codegen.arrays.operations import Given, Map, Op, State, in_order
from symderive.codegen.safe import Computed, softplus


@rule("y softplus(−u) + (1 − y) softplus(u) = (max(u, 0) − y u) + log(1 + exp(−|u|)), exactly so for y of 0 or 1")
def one_softplus(expr: Expr) -> Expr | None:
    weights: dict[Expr, Expr] = {}
    for term in Add.make_args(expr):
        for factor in Mul.make_args(term):
            if isinstance(factor, Softplus) and term.is_Mul:
                weights[factor] = weights.get(factor, S.Zero) + term / factor
    for function, weight in weights.items():
        (u,) = function.args
        other = weights.get(Softplus(-u), S.Zero)
        scale, y = other.as_coeff_Mul()
        is_binary = isinstance(y, Entry) and y.quantity.domain and y.quantity.domain.values == (0, 1)
        if is_binary and (weight + other).expand() == scale:
            tail = next(iter(softplus(function).atoms(Log1p) - u.atoms(Log1p)))
            rest = (term for term in expr.args if {function, Softplus(-u)}.isdisjoint(Mul.make_args(term)))
            return Add(scale * Computed(Computed(Maximum(u, 0) - y * Computed(u)) + tail), *rest)
    return None


def is_tail(expr: Expr) -> bool:
    """Whether this is exp(−|u|), or a power of that."""
    expr = expr.args[0] if isinstance(expr, Computed) else expr
    scale, rest = expr.args[0].as_coeff_Mul() if isinstance(expr, exp) else (S.Zero, expr)
    return isinstance(rest, Abs) and bool(scale < 0)


def fixed_mask(op: Op) -> Op | None:
    """For where(mask, s, −∞) − top, the mask, if it follows from places alone and so has long runs."""
    chosen = op.operands[0] if isinstance(op, Map) and op.function == "-" else op
    if isinstance(chosen, Map) and chosen.function == "where" and chosen.shape == op.shape:
        mask, _, otherwise = chosen.operands
        is_fixed = not any(isinstance(part, Given | State) for part in in_order([mask]))
        return mask if is_fixed and otherwise is apply("negative", number(Infinity())).op else None
    return None
