"""Trying the readings of one step until one makes it right."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from sympy import Expr, S, sqrt

from symderive.algebra.functions import Abs, Comparison, Piecewise
from symderive.algebra.leaves import Entry
from symderive.algebra.numeric import TooLarge
from symderive.algebra.operators import Max
from symderive.algebra.program import Program
from symderive.algebra.trees import holds
from symderive.calculus import verdicts
from symderive.calculus.judge import Counterexample, Judge, Numeric, Proved, Undecided, Verdict
from symderive.checking.notes.arrays import Misfit
from symderive.checking.notes.conditions import UNSTATED
from symderive.checking.notes.equations import Equation, equation_of
from symderive.checking.notes.inputs import SYMMETRY
from symderive.checking.notes.outline import Outline
from symderive.checking.notes.readings import Changes, Fork, Kind, Reading, readings
from symderive.checking.notes.statements import Statement
from symderive.syntax.latex.tokens import Unreadable
from symderive.syntax.latex.tree import Node, Number, Terms

_MOST_PLACES, _MOST_EQUATIONS = 32, 48  # entries compared at a point, and readings evaluated for a step
_LONGEST_PROOF = 5  # lines. Through more, a proof takes many times as long as the search at points
_LONGEST_UNPINNED = 13  # lines. In a longer program every size is 2, since each entry of a derivative runs all of it
NEVER = "its condition never holds"


class _Judge(Judge):
    def proves(self, left: Expr, right: Expr) -> bool:
        return len(self.program) <= _LONGEST_PROOF and super().proves(left, right)


@dataclass
class Trial:
    """One reading, and how the step fared under it."""

    reading: Reading
    equation: Equation | None = None
    found: Counterexample | None = None
    fault: str = ""  # why there is no equation, or why its passing would prove nothing
    evidence: Proved | Numeric | None = None

    @property
    def holds(self) -> bool:
        return self.equation is not None and self.found is None and not self.fault


@dataclass
class Trials:
    outline: Outline
    seed: int = 0
    habits: list[Changes] = field(default_factory=list)  # those that have served, latest first
    barred: set[tuple[Fork, int]] = field(default_factory=set)
    _judges: dict[object, Judge] = field(default_factory=dict)

    def judge(self, program: Program) -> Judge:
        """Steps that rest on the same definitions share their points and derivatives."""
        key = tuple(program.items())
        if key not in self._judges:
            sizes = {
                size: 2
                for line in (*program, *program.inputs)
                for size in line.shape
                if size not in program.sizes and not size.isdigit()
            }
            self._judges[key] = _Judge(
                program, seed=self.seed, sizes=sizes if len(program) > _LONGEST_UNPINNED else None
            )
        return self._judges[key]

    def best(self, statement: Statement, at: int, left: Node, right: Node) -> tuple[Trial, list[Trial]]:
        """A reading that makes the step right, or else the most natural one; and all that were tried."""
        tried: list[Trial] = []
        for reading in readings(self.habits, self.barred):
            tried.append(trial := self.under(reading, statement, at, left, right))
            if trial.holds:
                habit = {
                    fork: n
                    for fork, n in reading.changes.items()
                    if fork.kind is not Kind.LOCAL and fork in reading.met
                }
                self.habits[:] = (
                    [habit, *(other for other in self.habits[:3] if other != habit)] if habit else self.habits
                )
                return trial, tried
            if sum(trial.equation is not None for trial in tried) >= _MOST_EQUATIONS:
                break
        failed = (trial for trial in tried if trial.found and trial.equation)
        return min(failed, key=_strangeness, default=tried[0]), tried

    def under(self, reading: Reading, statement: Statement, at: int, left: Node, right: Node) -> Trial:
        try:
            equation = equation_of(self.outline, statement, at, left, right, reading)
            verdict = self._verdict(equation)
        except Unreadable as error:
            reading.misfit = isinstance(error, Misfit)
            return Trial(reading, fault=str(error))
        except (TooLarge, RecursionError):
            return Trial(reading, fault="it is too large to check")
        if isinstance(verdict, Undecided):
            return Trial(reading, fault=verdict.reason[0].lower() + verdict.reason[1:].rstrip("."))
        reading.misfit = equation.scope.clash is not None or equation.scope.mixed
        if isinstance(verdict, Counterexample):
            return (
                Trial(reading, equation, evidence=Numeric(1))
                if _is_rounding(verdict, left, right)
                else Trial(reading, equation, verdict)
            )
        return Trial(reading, equation, None, self._catch(equation, reading), verdict)

    def _verdict(self, equation: Equation) -> Verdict:
        """Only points at which both sides have a value count, since people write log ab = log a + log b freely."""
        left, right = equation.guarded
        if left == right:
            return Proved(0)
        judge = self.judge(equation.program)
        test = verdicts.Equation(left, right, equation.program).test
        passed = 0
        for found in (test(point, _MOST_PLACES) for point in islice(judge.sampler.ordinary(), 2)):
            passed += found is True
            if isinstance(found, Counterexample) and math.isfinite(found.left - found.right):
                return found  # most readings end here, so round numbers are sought only for the one that is shown
        is_slow = len(equation.program) > _LONGEST_PROOF or any(holds(line, Max) for line in equation.program.values())
        has_branches = any(
            holds(expr, Comparison, Piecewise, Abs) for expr in (left, right, *equation.program.values())
        )
        if passed == 2 and is_slow and not has_branches and not holds(equation.guard, Entry):
            return Numeric(passed)  # two smooth functions that agree to 20 digits at random points are one
        verdict = judge(left, right, strict=False)
        if isinstance(verdict, Counterexample) and not math.isfinite(verdict.left - verdict.right):
            both = judge((left - right) / sqrt(1 + left**2), S.Zero, strict=False)  # NaN wherever a side has no value
            return (
                judge.refutes(right, left) or verdict
                if isinstance(both, Counterexample)
                else verdict
                if both == Proved(0)
                else both
            )
        return verdict

    def _catch(self, equation: Equation, reading: Reading) -> str:
        """Why a reading that passes is still not one to rely on."""
        scope, judge = equation.scope, self.judge(equation.program)
        if equation.guard != 1 and not isinstance(judge(equation.guard, S.Zero), Counterexample):
            return NEVER
        if len(equation.lowering.unrelated) > 1 and not judge.refutes(equation.left, S.Zero):
            return equation.lowering.unrelated[0]
        if scope.clash:
            return "it holds only if {} = {}".format(*scope.clash)
        if scope.mixed:
            return "it adds a row to a column. Transpose one of them"
        if reading.changes.get(UNSTATED) and UNSTATED in reading.met:
            return "it holds only where its two indices are equal, or only where they differ. Say which with a formula"
        for fork in reading.changes.keys() & reading.met.keys():
            if fork.topic == SYMMETRY and not self.outline.declared.symmetry and fork.subject != r"\Sigma":
                return f"it holds only if {fork.subject} is symmetric. If it is, say {fork.subject} = {fork.subject}^T"
        return ""


def _strangeness(trial: Trial) -> tuple[bool, bool, bool]:
    assert trial.equation is not None
    return bool(trial.equation.doubt), trial.equation.scope.clash is not None, trial.equation.scope.mixed


def _is_rounding(found: Counterexample, *sides: Node) -> bool:
    """Whether one side is a decimal that the other rounds to."""
    numbers: Iterable[Node] = (
        side.terms[0] if isinstance(side, Terms) and len(side.terms) == 1 else side for side in sides
    )
    digits = [
        len(number.text.partition(".")[2]) for number in numbers if isinstance(number, Number) and "." in number.text
    ]
    return bool(digits) and math.isclose(found.left, found.right, abs_tol=10.0 ** -min(digits)) and min(digits) > 1
