"""Slips in one place of a formula: a sign, a number, a name, a transpose."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import product

import sympy
from sympy import Expr, Rational, S, log, pi, sqrt

from symderive.algebra.functions import Comparison
from symderive.algebra.leaves import Entry, free
from symderive.algebra.subscripts import Affine, Subscript
from symderive.algebra.sums import Operator
from symderive.algebra.trees import rewrite, walk
from symderive.checking.slips.guesses import scales
from symderive.checking.slips.trials import Guess, Trials

# A kind, a sentence with its parts, and what should stand in place of the expression.
Edit = tuple[str, str, tuple[Expr | str, ...], Expr]
Editor = Callable[[Expr], Iterator[Edit]]

_TIMES = {2: "twice", 3: "3 times", 4: "4 times"}
_IRRATIONAL = (pi, S.Exp1, log(2), log(10), sqrt(2), sqrt(3), sqrt(pi), sqrt(2 * pi), log(2 * pi), pi**2)
_LEAST_DIGITS = 4  # with fewer, a number is near some constant by chance


def edited(trials: Trials) -> Iterator[Guess]:
    """The claim with one small change, the likeliest kinds first."""
    program = trials.judge.program
    others = sorted((q for q in (*program.inputs, *program) if not q.derivative), key=lambda quantity: quantity.key)

    def names(expr: Expr) -> Iterator[Edit]:
        if isinstance(expr, Entry):
            if len(expr.at) == 2 and expr.quantity.shape[0] == expr.quantity.shape[1]:
                turned = Entry(expr.quantity, expr.at[::-1])
                yield "layout", "A matrix is transposed: {}.", (expr.quantity.name,), turned
            alike = [q.adjoint for q in others if expr.quantity.wrt] or others
            for other in (
                q for q in alike if q.shape == expr.quantity.shape and q != expr.quantity and Entry(q) != trials.truth
            ):
                parts = Entry(expr.quantity), Entry(other)
                yield "symbol", "One quantity is mistaken for another: {} should be {}.", parts, Entry(other, expr.at)

    def measures(expr: Expr) -> Iterator[Edit]:
        for term, scale in product(expr.args if expr.is_Add else (), scales(trials)):
            for mended in (term / scale, term * scale):
                sentence = "The term {} is off by a factor of {}: it should be {}."
                yield "term", sentence, (term, scale, mended), expr - term + mended

    for editor in (_terms, names, _subscripts, _powers, measures):
        for kind, sentence, parts, mended in _everywhere(trials.claimed, editor):
            yield Guess(kind, sentence, parts, mended, trials.truth)


def _terms(expr: Expr) -> Iterator[Edit]:
    for term in expr.args if expr.is_Add else ():
        rest, shown = expr - term, -term if term.could_extract_minus_sign() else term
        yield "sign", "The sign of the term {} is flipped.", (shown,), rest - term
        if term.is_Number:
            continue
        for times, word in _TIMES.items():
            yield (
                "term",
                f"The term {{}} is {word} too large: it should be {{}}.",
                (shown, shown / times),
                rest + term / times,
            )
            yield (
                "term",
                f"The term {{}} is {word} too small: it should be {{}}.",
                (shown, shown * times),
                rest + term * times,
            )
        yield "term", "The term {} does not belong.", (shown,), rest


def _subscripts(expr: Expr) -> Iterator[Edit]:
    """A step too early or too late, or a window that runs the wrong way."""
    for axis, subscript in enumerate(expr.at if isinstance(expr, Entry) else ()):
        form = Affine.of(subscript)
        terms = [Affine.of(index) * times for index, times in form.indices.items() if len(form.indices) > 1]
        for other in (
            form + 1,
            form - 1,
            *(form - term * 2 for term in (*terms, Affine.of(form.constant)) if term != Affine()),
        ):
            mended = Entry.read(expr.quantity, (*expr.at[:axis], other.subscript, *expr.at[axis + 1 :]))
            yield "symbol", f"A subscript of {expr.quantity.name} is wrong: it should be {{}}.", (mended,), mended


def _powers(expr: Expr) -> Iterator[Edit]:
    for factor in expr.args if expr.is_Mul else ():
        if not factor.is_Number:
            base, exponent = factor.args if factor.is_Pow else (factor, S.One)
            verb = "multiplies, and should divide" if not exponent.is_negative else "divides, and should multiply"
            shown = 1 / factor if exponent.is_negative else factor
            yield "symbol", f"An operation is wrong: {{}} {verb}.", (shown,), expr / factor**2
            for other in (exponent + step for step in (1, -1) if exponent + step):
                yield (
                    "symbol",
                    "An exponent is wrong: {} should be {}.",
                    (factor, base**other),
                    expr / factor * base**other,
                )


def _everywhere(expr: Expr, editor: Editor, avoid: tuple[Subscript, ...] = ()) -> Iterator[Edit]:
    """Each edit of each part, with the whole expression as it then stands."""
    if isinstance(expr, Comparison):  # any change that turns a wrong branch off would seem to mend it
        return
    yield from editor(expr)
    if isinstance(expr, Operator):
        body, bound = expr.opened(avoid)
        for kind, sentence, parts, mended in _everywhere(body, editor, (*avoid, *free(body))):
            yield kind, sentence, parts, expr.over(mended, bound, expr.at)
    for place, part in enumerate(expr.args):
        for kind, sentence, parts, mended in _everywhere(part, editor, avoid):
            yield kind, sentence, parts, expr.func(*expr.args[:place], mended, *expr.args[place + 1 :])


def rounded(truth: Expr, claimed: Expr) -> Iterator[Guess]:
    """A constant such as π, typed out to some places."""
    numbers = {part for part in walk(claimed) if part.is_Rational and max(abs(part.p), part.q) >= 10**_LEAST_DIGITS}
    exact = {number: constant for number in numbers if (constant := _constant_near(abs(number))) is not None}
    if exact:
        mended = rewrite(claimed, lambda part: sympy.sign(part) * exact[part] if part in exact else part)
        number = min(exact, key=abs)
        sentence = "It differs only by rounding: {} stands for {}."
        yield Guess("rounding", sentence, (f"{float(abs(number)):.12g}", exact[number]), mended, truth)


def _constant_near(number: Expr) -> Expr | None:
    """A simple multiple of a usual constant, or of its inverse, that is as near as the number's digits allow."""
    digits = max(_LEAST_DIGITS, math.floor(math.log10(min(abs(number.p), number.q))) - 1)
    for base, power in product((S.One, *_IRRATIONAL), (1, -1)):
        times = Rational(float(number / base**power)).limit_denominator(12)
        if times and times * base**power != number and abs(float(times * base**power / number) - 1) < 10.0**-digits:
            return times * base**power
    return None
