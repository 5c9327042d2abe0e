"""Rewriting a program, before it is differentiated, so that its values and slopes stay accurate in floating point.

Every rewrite is an identity: nothing is clipped and no epsilon is added. Each pass is a list of rules.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

from sympy import Expr, S, exp, log

from symderive.algebra.functions import Logarithm
from symderive.algebra.leaves import Entry
from symderive.algebra.normal import is_natural
from symderive.algebra.program import Program
from symderive.algebra.quantities import Quantity
from symderive.algebra.rules import Rule, Step, rule
from symderive.algebra.trees import constant_value, with_parts
from symderive.calculus.kinks import one_sided
from symderive.calculus.recognise import RECOGNISED
from symderive.calculus.stable.cancellations import can_cancel, gamma_difference, log_difference, log_of_share
from symderive.calculus.stable.guards import GUARDS, INFINITIES, can_be_infinite, is_dangerous
from symderive.calculus.stable.lines import Known, Lines, shows
from symderive.calculus.stable.logarithms import LOGARITHMS, argument


@rule("a constant that is set to 0 is 0, so that what it multiplies is never computed")
def zero_constant(expr: Expr, lines: Lines) -> Expr | None:
    if not (expr.is_Mul or expr.is_Add or (expr.is_Pow and not is_natural(-expr.exp))) or expr.is_number:
        return None
    zeros = (
        part for part in expr.args if (part.is_Add or isinstance(part, Entry)) and constant_value(part) is not None
    )
    result = expr.xreplace({part: S.Zero for part in zeros if lines.known.value(part) == 0})
    return None if result.has(S.NaN, S.ComplexInfinity) else result


@rule("log₂ u = log u / log 2, and log eᵘ = u")
def natural_logarithm(expr: Expr, lines: Lines) -> Expr | None:
    if isinstance(expr, Logarithm):
        return natural_logarithm.given(lines)(log(expr.args[0])) / log(expr.base)
    return u.args[0] if isinstance(expr, log) and isinstance(u := lines.opened(expr.args[0]), exp) else None


@rule("a named function may be spelled out over several lines")
def across_lines(expr: Expr, lines: Lines) -> Expr | None:
    opened = lines.opened(expr) if argument(expr) is None else with_parts(expr, lines.opened)
    return next((found for each in RECOGNISED if (found := each(opened)) != opened), None)


class Pass(NamedTuple):
    rules: tuple[Rule, ...]
    opens: Callable[[Known, Expr], bool]  # whether its rules need to see through the name of a formula


PASSES = (
    Pass((zero_constant, natural_logarithm, across_lines), lambda known, expr: shows(expr, exp)),
    Pass((log_of_share, gamma_difference), can_cancel),
    Pass((log_difference,), can_cancel),
    Pass(LOGARITHMS, Known.is_delicate),
    Pass(GUARDS, is_dangerous),
    Pass(INFINITIES, can_be_infinite),
)


def stabilise(program: Program, keeping: Collection[Quantity] = ()) -> Program:
    """An equal program that is safe to differentiate and to evaluate. Its `steps` are the rules that fired.

    Later lines go on using the names in `keeping`, such as the score, so that code can start from their values.
    """
    program = program.with_lines(one_sided(program))
    known, result = Known(program, keeping), dict(program)
    steps: dict[Quantity, tuple[Step, ...]] = {}
    for rules, opens in PASSES:
        lines = Lines(known, opens)
        for quantity, expr in result.items():
            result[quantity], fired = lines.rewritten(quantity, expr, rules)
            steps[quantity] = (*steps.get(quantity, ()), *fired)
    return program.with_lines(result, {quantity: fired for quantity, fired in steps.items() if fired})
