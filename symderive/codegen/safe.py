"""How code spells the named functions, so that no step overflows or cancels.

This comes after differentiation, because the spellings have kinks that the functions themselves do not. A function
with no rule here, and no name in the array library, is spelled as its `meaning`.
"""

from __future__ import annotations

from sympy import Expr, exp, log

from symderive.algebra.functions import (
    Abs,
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
from symderive.algebra.leaves import Entry, moved
from symderive.algebra.operators import ArgMax, LogSoftmax, LogSumExp, Max, Softmax
from symderive.algebra.rules import rule
from symderive.algebra.sums import total
from symderive.calculus.logarithms import LogCosh, LogSoftplus

LINEAR_BELOW = -37  # log softplus(u) = u to double precision


class Computed(Function):
    """Its argument, rounded before anything is done with it. SymPy would merge (u − max u) − log s into one sum."""

    def meaning(self) -> Expr:
        return self.args[0]


def _tail(u: Expr) -> Expr:
    """exp(−|u|), which cannot overflow, and serves u and −u alike."""
    return Computed(exp(-_size(u)))


def _size(u: Expr) -> Expr:
    return Abs(-u if u.could_extract_minus_sign() else u)


@rule("softmax(u) = softmax(u − max u), and likewise for its logarithm and for logsumexp")
def shifted_exponentials(expr: Expr) -> Expr | None:
    if not isinstance(expr, Softmax | LogSoftmax | LogSumExp):
        return None
    body, bound = expr.opened()
    top = Computed(Max(body, bound))
    shifted = Computed(body - top)
    powers = Computed(exp(shifted))
    summed = Computed(total(powers, *bound))
    if isinstance(expr, LogSumExp):
        return top + log(summed)
    return moved(powers / summed if isinstance(expr, Softmax) else shifted - log(summed), bound, expr.at)


@rule("argmax(u) = [u = max u] / Σ [u = max u], on the very numbers that the maximum was taken of")
def argmax(expr: Expr) -> Expr | None:
    if not isinstance(expr, ArgMax):
        return None
    body, bound = expr.opened()
    return ArgMax(body if isinstance(body, Entry) else Computed(body), bound, expr.at).meaning()


@rule("σ(u) = exp(min(u, 0)) / (1 + exp(−|u|))")
def sigmoid(expr: Expr) -> Expr | None:
    if not isinstance(expr, Sigmoid):
        return None
    tail = _tail(expr.args[0])
    return Maximum(tail, GreaterEqual(expr.args[0], 0)) / (1 + tail)


@rule("softplus(u) = max(u, 0) + log(1 + exp(−|u|))")
def softplus(expr: Expr) -> Expr | None:
    if not isinstance(expr, Softplus):
        return None
    (u,) = expr.args
    return Computed(Maximum(u, 0) + Log1p(_tail(u)))


@rule("log(eᵃ + eᵇ) = max(a, b) + log(1 + exp(−|a − b|))")
def logaddexp(expr: Expr) -> Expr | None:
    return Maximum(*expr.args) + Log1p(_tail(expr.args[0] - expr.args[1])) if isinstance(expr, LogAddExp) else None


@rule("log softplus(u) = u, to the last digit, far below 0")
def log_softplus(expr: Expr) -> Expr | None:
    if not isinstance(expr, LogSoftplus):
        return None
    (u,) = expr.args
    return Where(Less(u, LINEAR_BELOW), u, log(Softplus(Maximum(u, LINEAR_BELOW))))


@rule("log cosh u = |u| + log(1 + exp(−2|u|)) − log 2")
def log_cosh(expr: Expr) -> Expr | None:
    return (size := _size(expr.args[0])) + Log1p(exp(-2 * size)) - log(2) if isinstance(expr, LogCosh) else None


@rule("relu(u) = max(u, 0)")
def relu(expr: Expr) -> Expr | None:
    return Maximum(expr.args[0], 0) if isinstance(expr, Relu) else None


@rule("stop_gradient(u) = u, once nothing more is differentiated")
def stop_gradient(expr: Expr) -> Expr | None:
    return expr.args[0] if isinstance(expr, StopGradient) else None


SPELLINGS = (
    shifted_exponentials,
    argmax,
    sigmoid,
    softplus,
    logaddexp,
    log_softplus,
    log_cosh,
    relu,
    stop_gradient,
)
