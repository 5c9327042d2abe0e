"""How code spells the named functions, so that no step overflows or cancels.

This comes after differentiation, because the spellings have kinks that the functions themselves do not.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from sympy import Expr, exp, log

from symderive.algebra.functions import (
    FUNCTIONS,
    Abs,
    Comparison,
    Function,
    GreaterEqual,
    Less,
    Log1p,
    LogAddExp,
    Maximum,
    Relu,
    Sigmoid,
    Softplus,
    StopGradient,
    Where,
)
from symderive.algebra.graph import Graph
from symderive.algebra.leaves import Entry, moved
from symderive.algebra.operators import ArgMax, Inverse, LogSoftmax, LogSumExp, Max, Softmax
from symderive.algebra.rules import rule
from symderive.algebra.sums import Operator, total
from symderive.algebra.trees import with_parts
from symderive.calculus.logarithms import LogCosh, LogSoftplus

LINEAR_BELOW = -37  # log softplus(u) = u to double precision

Namer = Callable[[Expr, str, Expr], Expr]  # (value, a word for it, what it is about) to an entry that holds it


class Speller:
    """Writes the lines of `graph` in the functions that array libraries have, and in the kinds that are `native`."""

    def __init__(self, graph: Graph, named: Namer, native: Collection[type] = ()) -> None:
        self.graph, self.named = graph, named
        self._kept = {Comparison, *native, *(row.symbolic for row in FUNCTIONS.values() if row.numeric)}
        self._rules = [each.given(self) for each in SPELLINGS]
        self._done: dict[Expr, Expr] = {}

    def __call__(self, expr: Expr) -> Expr:
        if expr not in self._done:
            part = with_parts(expr, self)
            is_kept = not isinstance(part, Function | Operator) or not self._kept.isdisjoint(type(part).__mro__)
            changes = () if is_kept else (new for each in self._rules if (new := each(part)) != part)
            self._done[expr] = next(iter(changes), part)
        return self._done[expr]

    def tail(self, u: Expr) -> Expr:
        """exp(−|u|), which cannot overflow, and serves u and −u alike."""
        return self.named(exp(-_size(u)), "tail", u)


def _size(u: Expr) -> Expr:
    return Abs(-u if u.could_extract_minus_sign() else u)


@rule("softmax(u) = softmax(u − max u), and likewise for its logarithm and for logsumexp")
def shifted_exponentials(expr: Expr, code: Speller) -> Expr | None:
    if not isinstance(expr, Softmax | LogSoftmax | LogSumExp):
        return None
    body, bound = expr.opened()
    top = code.named(Max(body, bound), "max", body)
    shifted = code.named(body - top, "shifted", body)
    powers = code.named(exp(shifted), "exp", body)
    summed = code.named(total(powers, *bound), "sum_exp", body)
    if isinstance(expr, LogSumExp):
        return top + log(summed)
    return moved(powers / summed if isinstance(expr, Softmax) else shifted - log(summed), bound, expr.at)


@rule("argmax(u) = [u = max u] / Σ [u = max u], on the very numbers that the maximum was taken of")
def argmax(expr: Expr, code: Speller) -> Expr | None:
    if not isinstance(expr, ArgMax):
        return None
    body, bound = expr.opened()
    return ArgMax(body if isinstance(body, Entry) else code.named(body, "entries", body), bound, expr.at).meaning()


@rule("an entry of an inverse is read from the whole inverse")
def inverse(expr: Expr, code: Speller) -> Expr | None:
    if not isinstance(expr, Inverse):
        return None
    body, bound = expr.opened()
    return moved(code.named(Inverse(body, bound, bound), "inv", body), bound, expr.at)


@rule("σ(u) = exp(min(u, 0)) / (1 + exp(−|u|))")
def sigmoid(expr: Expr, code: Speller) -> Expr | None:
    if not isinstance(expr, Sigmoid):
        return None
    tail = code.tail(expr.args[0])
    return Maximum(tail, GreaterEqual(expr.args[0], 0)) / (1 + tail)


@rule("softplus(u) = max(u, 0) + log(1 + exp(−|u|))")
def softplus(expr: Expr, code: Speller) -> Expr | None:
    if not isinstance(expr, Softplus):
        return None
    (u,) = expr.args
    word = "softplus_minus" if u.could_extract_minus_sign() else "softplus"
    return code.named(Maximum(u, 0) + Log1p(code.tail(u)), word, u)


@rule("log(eᵃ + eᵇ) = max(a, b) + log(1 + exp(−|a − b|))")
def logaddexp(expr: Expr, code: Speller) -> Expr | None:
    return Maximum(*expr.args) + Log1p(code.tail(expr.args[0] - expr.args[1])) if isinstance(expr, LogAddExp) else None


@rule("log softplus(u) = u, to the last digit, far below 0")
def log_softplus(expr: Expr, code: Speller) -> Expr | None:
    if not isinstance(expr, LogSoftplus):
        return None
    (u,) = expr.args
    return Where(Less(u, LINEAR_BELOW), u, log(code(Softplus(Maximum(u, LINEAR_BELOW)))))


@rule("log cosh u = |u| + log(1 + exp(−2|u|)) − log 2")
def log_cosh(expr: Expr, code: Speller) -> Expr | None:
    return (size := _size(expr.args[0])) + Log1p(exp(-2 * size)) - log(2) if isinstance(expr, LogCosh) else None


@rule("relu(u) = max(u, 0)")
def relu(expr: Expr, code: Speller) -> Expr | None:
    return Maximum(expr.args[0], 0) if isinstance(expr, Relu) else None


@rule("stop_gradient(u) = u, once nothing more is differentiated")
def stop_gradient(expr: Expr, code: Speller) -> Expr | None:
    return expr.args[0] if isinstance(expr, StopGradient) else None


@rule("any other function is its meaning")
def meaning(expr: Expr, code: Speller) -> Expr | None:
    return code(plain) if (plain := expr.meaning()) != expr else None


SPELLINGS = (
    shifted_exponentials,
    argmax,
    inverse,
    sigmoid,
    softplus,
    logaddexp,
    log_softplus,
    log_cosh,
    relu,
    stop_gradient,
    meaning,
)
