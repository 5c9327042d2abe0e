"""Naming the slip behind a wrong claim. A slip is named only if it accounts for the claim at every trial."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import chain, islice, product

import numpy as np
from sympy import Expr

from symderive.algebra.functions import Abs, Comparison, Equal, Greater, Piecewise
from symderive.algebra.graph import upstream
from symderive.algebra.leaves import Entry, Size
from symderive.algebra.trees import walk
from symderive.checking.claims.guesses import Guess, Guesses
from symderive.checking.claims.trials import Trial, differ
from symderive.checking.differences.problem import Vector
from symderive.checking.exact import Example, Undefined
from symderive.errors import ModelError

_MOST_GUESSES = 150  # of each kind
_ENOUGH_TRIALS = 8  # of those that fail, and again of the others


def likely_slip(guesses: Guesses, trials: Sequence[Trial]) -> str | None:
    """A sentence or two, or None if the numbers support no slip."""
    quantity = guesses.quantity
    if guesses.formula.shape != quantity.shape:
        return _best(guesses, trials, [guesses.in_layout()])
    if not any(trial.true.any() for trial in trials):
        unused = quantity not in upstream(guesses.graph, guesses.model.loss)
        return f"The loss line does not use {quantity.name}, so its gradient is 0." if unused else None
    if not any(trial.claimed.any() for trial in trials):
        return f"The claim is always 0, but the loss depends on {quantity.name}."
    if ratio := _ratio(Guess("", guesses.claimed, guesses.true), guesses, trials):
        sizes = (abs(ratio), 1 / abs(ratio)) if abs(ratio) != 1 else ()
        constants = (c for c in guesses.model.having("const") if np.isclose(c.value or 0, sizes, 1e-9, 0).any())
        return _constant_factor(ratio) + "".join(f" Note that {c.name} = {c.value:g}." for c in constants)
    common = [guesses.in_layout(), guesses.in_scale(), guesses.in_one_link(), guesses.in_one_symbol()]
    region = _region(guesses, trials)
    return (
        _best(guesses, trials, common if region else [*common, guesses.in_one_part(), guesses.in_the_slope()]) or region
    )


def _best(guesses: Guesses, trials: Sequence[Trial], kinds: Iterable[Iterator[Guess]]) -> str | None:
    """The first guess that fits, or else the first that fits but for a constant factor."""
    scaled = None
    for kind in kinds:
        with suppress(ModelError):  # a part that the model language cannot write
            for guess in islice(kind, _MOST_GUESSES):
                if (ratio := _ratio(guess, guesses, trials)) == 1:
                    return guess.slip
                if ratio and not scaled:
                    rest = _constant_factor(ratio)
                    scaled = f"{guess.slip} Apart from that, {rest[0].lower()}{rest[1:]}"
    return scaled


def _ratio(guess: Guess, guesses: Guesses, trials: Sequence[Trial]) -> float | None:
    """The number c for which left = c × right at every trial, if there is one and enough trials show it."""
    shape, ratio, support = guesses.quantity.shape if guess.shape is None else guess.shape, 0.0, 0
    failing_first = sorted(trials, key=lambda trial: not trial.fails)
    for trial in dict.fromkeys([*failing_first[:_ENOUGH_TRIALS], *failing_first[-_ENOUGH_TRIALS:]]):
        example = trial.example
        other = Example(guess.faulty, example.sizes, example.values) if guess.faulty else example
        try:
            left, right = example.array(guess.left, shape), other.array(guess.right, shape)
        except Undefined:
            if trial.fails and not support:
                return None
            continue
        if (telling := differ(right, 0 * right).any()) and not ratio:
            ratio = float(f"{left.flat[abs(right).argmax()] / right.flat[abs(right).argmax()]:.14g}")
            if not ratio:
                return None
        if differ(left, right * ratio).any():
            return None
        support += bool(telling)
    return ratio if support >= min(3, len(trials)) else None


def _constant_factor(ratio: float) -> str:
    if ratio == -1:
        return "The sign is flipped."
    fraction = Fraction(abs(ratio)).limit_denominator(100)
    size = str(fraction) if abs(float(fraction) / abs(ratio) - 1) < 1e-12 else f"{abs(ratio):.10g}"
    lead = "The sign is flipped, and it" if ratio < 0 else "It"
    return f"{lead} is off by a constant factor: it is {size} times the truth."


def _region(guesses: Guesses, trials: Sequence[Trial]) -> str | None:
    """A condition that tells the entries where the claim holds from those where it fails."""
    wrong = np.concatenate([differ(trial.claimed, trial.true).ravel() for trial in trials])
    if np.count_nonzero(~wrong) < 4:
        return None
    # Where both are as good as 0, either side of a condition would do.
    telling = wrong | np.concatenate([differ(trial.true, 0 * trial.true).ravel() for trial in trials])
    telling |= not (telling & ~wrong).any()
    wrong = wrong[telling]

    def outcomes(conditions: Iterable[Expr]) -> Iterator[tuple[str, Vector]]:
        for condition in chain.from_iterable(map(guesses.placed, dict.fromkeys(conditions))):
            with suppress(Undefined, ModelError):
                met = [trial.example.array(condition, guesses.quantity.shape).ravel() for trial in trials]
                yield f" {condition.sign} ".join(map(guesses.text, condition.args)), np.concatenate(met)[telling] == 1

    model = guesses.model
    labels = [Equal(Entry(y), value) for y in model.targets if y.domain for value in y.domain.values or (0,)]
    own, true = (list(outcomes(_conditions(exprs))) for exprs in ([guesses.claimed], guesses.behind))
    for text, met in [*outcomes(labels), *own, *true, *outcomes(Equal(Size(name), 2) for name in model.size_names)]:
        if np.array_equal(met, wrong) or np.array_equal(met, ~wrong):
            return f"The claim {'fails' if np.array_equal(met, wrong) else 'holds'} only where {text}."
    for (theirs, first), (right, second) in product(own, true):
        if np.array_equal(first != second, wrong) or np.array_equal(first == second, wrong):
            return f"A threshold is in the wrong place: the claim turns on {theirs}, and the gradient on {right}."
    return None


def _conditions(exprs: Iterable[Expr]) -> Iterator[Expr]:
    for part in chain.from_iterable(map(walk, exprs)):
        if isinstance(part, Comparison):
            yield part
        elif isinstance(part, Abs | Piecewise):
            yield Greater(*[*sorted(part.args, key=lambda side: side.is_number), 0][:2])
