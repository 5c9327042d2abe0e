"""The slope of a noisy function of one variable at 0, with an error band, from its values alone.

Steps form a ladder, each rung twice the one below. A rule extrapolates the difference quotients of a few
rungs to a step of zero. The ladder is walked down until the rule agrees with itself to within the noise,
which takes it beneath any nearby kink, wave or edge, and then up for as long as that narrows the band.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from operator import attrgetter, mul

from symderive.checking.noise import Noise

_DEVIATIONS = 6
_ENOUGH = 1e-11
_BAND = attrgetter("band")


@dataclass(frozen=True)
class Rule:
    """Richardson's weights for the quotients at h, 2h, 4h, ..., each averaged over the given sides."""

    sides: tuple[int, ...]
    weights: tuple[float, ...]

    @classmethod
    def cancelling(cls, powers: tuple[int, ...], sides: tuple[int, ...]) -> "Rule":
        """The rule that removes these powers of h, each by Q(h) → (2ᵖ Q(h) − Q(2h)) / (2ᵖ − 1)."""
        weights = [1.0]
        for p in powers:
            weights = [(2**p * a - b) / (2**p - 1) for a, b in zip([*weights, 0], [0, *weights], strict=True)]
        return cls(sides, tuple(weights))

    @property
    def gain(self) -> float:
        """The standard deviation of the estimate, for h = 1 and values with unit noise."""
        terms = [weight / 2**k for k, weight in enumerate(self.weights)]
        return math.hypot(*terms, sum(terms)) if len(self.sides) == 1 else math.hypot(*terms) / math.sqrt(2)


_ONE_SIDED = [Rule.cancelling((1, 2, 3), (side,)) for side in (-1, 1)]
_CENTRAL = [Rule.cancelling(powers, (-1, 1)) for powers in ((2, 4), (2,), ())]


@dataclass(frozen=True)
class Estimate:
    """A slope, how far it may be from the truth, and how it was taken."""

    value: float
    band: float
    step: float
    rule: Rule


class _Ladder:
    def __init__(self, line: Callable[[float], float], value: float, noise: Noise, step: float) -> None:
        self.value, self.noise, self.step = value, noise, step
        self.rise = cache(lambda side, rung: line(side * step * 2.0**rung) - value)

    def estimate(self, rule: Rule, rung: int) -> tuple[Estimate, bool]:
        """The rule's estimate, and whether noise explains its difference from that of the next rung."""
        step = self.step * 2.0**rung
        rises = [[self.rise(side, rung + k) for k in range(len(rule.weights) + 1)] for side in rule.sides]
        if len(rises) == 1:
            quotients = [rule.sides[0] * rise / (step * 2**k) for k, rise in enumerate(rises[0])]
        else:
            quotients = [(b - a) / (2 * step * 2**k) for k, (a, b) in enumerate(zip(*rises, strict=True))]
        value = sum(map(mul, rule.weights, quotients))
        drift = abs(value - sum(map(mul, rule.weights, quotients[1:])))
        level = self.noise.level + self.noise.epsilon * abs(rises[0][0])
        scatter = rule.gain * level / step + _ENOUGH / 100 * abs(rises[0][-1]) / step / 2 ** len(rule.weights)
        return Estimate(value, _DEVIATIONS * scatter + drift, step, rule), drift <= 3 * scatter

    def descend(self, rule: Rule, smallest: float) -> int | None:
        """The first rung on the way down at which the function is smooth to within its noise."""
        rung = 0
        while not self.estimate(rule, rung)[1]:
            rung -= 1
            if self.step * 2.0**rung < smallest:
                return None
        return rung

    def climb(self, rule: Rule, rung: int, largest: float) -> Estimate:
        """The narrowest estimate from this rung up to the first that shows more than noise."""
        best, smooth = self.estimate(rule, rung)
        while smooth and best.band > _ENOUGH * abs(best.value):
            rung += 1
            if self.step * 2.0 ** (rung + len(rule.weights)) > largest:
                break
            estimate, smooth = self.estimate(rule, rung)
            if estimate.band < best.band:
                best = estimate
        return best


def measure_slopes(
    line: Callable[[float], float],
    value: float,
    noise: Noise,
    *,
    first: float,
    smallest: float,
    largest: float,
) -> tuple[Estimate, ...]:
    """The slope of `line` at 0, where it has `value`, from steps between `smallest` and `largest`.

    There is one estimate where the line is smooth or exists on one side only, a left and a right one at a
    kink, and none where it has no slope.
    """
    ladder = _Ladder(line, value, noise, first)
    rungs = {rule: rung for rule in _ONE_SIDED if (rung := ladder.descend(rule, smallest)) is not None}
    sided = tuple(ladder.climb(rule, rung, largest) for rule, rung in rungs.items())
    if len(sided) < 2 or abs(sided[0].value - sided[1].value) > sided[0].band + sided[1].band:
        return sided
    rung = round(math.log2(min(estimate.step for estimate in sided) / first))
    central = [ladder.climb(rule, rung, largest) for rule in _CENTRAL]
    return (min([*sided, *(estimate for estimate in central if math.isfinite(estimate.band))], key=_BAND),)
