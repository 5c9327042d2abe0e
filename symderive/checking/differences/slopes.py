"""The slope of a noisy function of one variable at 0, with an error band, from its values alone.

Steps form a ladder, each rung about twice the one below. A rule extrapolates the quotients of a few
rungs to a step of zero. The ladder is walked down until the rule agrees with itself to within the noise,
which takes it beneath any nearby kink, wave or edge, and then up for as long as that narrows the band.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from operator import attrgetter, mul

from symderive.checking.differences.noise import FLOOR, Noise

RATIO = math.exp(0.75)
"""Between rungs. At exactly 2, one step that fits a wave's period would make all larger ones fit it too."""

SPAN = RATIO**4
"""From the shortest step that an estimate takes to the longest."""

# The half-width of a band, in standard deviations. Noise passes it in a few of a million measurements.
_DEVIATIONS = 4.5
# Rungs agree if they differ by at most this many deviations, and clearly disagree beyond two bands.
_AGREEING, _DISAGREEING = 3, 2 * _DEVIATIONS
# The rule's own arithmetic errs by this share of the steepest quotient.
_ARITHMETIC = FLOOR / 100
# A step shows a gap between two slopes once the gap times the step is this many times the noise.
_SHOWING = 200
_BAND = attrgetter("band")


@dataclass(frozen=True)
class Rule:
    """Richardson's weights for the quotients at h, rh, r²h, ..., each averaged over the given sides."""

    sides: tuple[int, ...]
    weights: tuple[float, ...]

    @classmethod
    def cancelling(cls, powers: tuple[int, ...], sides: tuple[int, ...]) -> "Rule":
        """The rule that removes these powers of h, each by Q(h) → (rᵖ Q(h) − Q(rh)) / (rᵖ − 1)."""
        weights = [1.0]
        for growth in (RATIO**power for power in powers):
            pairs = zip([*weights, 0], [0, *weights], strict=True)
            weights = [(growth * a - b) / (growth - 1) for a, b in pairs]
        return cls(sides, tuple(weights))

    @cached_property
    def gain(self) -> float:
        """The standard deviation of the estimate, for h = 1 and values with unit noise."""
        terms = [weight / RATIO**k for k, weight in enumerate(self.weights)]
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
        self.rise = cache(lambda side, rung: line(side * step * RATIO**rung) - value)

    def estimate(self, rule: Rule, rung: int) -> tuple[Estimate, float]:
        """The rule's estimate, and its drift from that of the next rung, in standard deviations of noise."""
        step = self.step * RATIO**rung
        rises = [[self.rise(side, rung + k) for k in range(len(rule.weights) + 1)] for side in rule.sides]
        if len(rises) == 1:
            quotients = [rule.sides[0] * rise / (step * RATIO**k) for k, rise in enumerate(rises[0])]
        else:
            quotients = [(b - a) / (2 * step * RATIO**k) for k, (a, b) in enumerate(zip(*rises, strict=True))]
        value = sum(map(mul, rule.weights, quotients))
        drift = abs(value - sum(map(mul, rule.weights, quotients[1:])))
        steepest = max(map(abs, quotients))
        scatter = rule.gain * (self.noise.level / step + self.noise.epsilon * steepest) + _ARITHMETIC * steepest
        return Estimate(value, _DEVIATIONS * scatter + drift, step, rule), drift / max(scatter, sys.float_info.min)

    def descend(self, rule: Rule, smallest: float) -> int | None:
        """The first rung on the way down at which the function is smooth to within its noise."""
        rung = 0
        while not self.estimate(rule, rung)[1] <= _AGREEING:  # NaN outside the domain
            rung -= 1
            if self.step * RATIO**rung < smallest:
                return None
        return rung

    def climb(self, rule: Rule, rung: int, largest: float) -> Estimate:
        """The narrowest estimate from this rung up to the first that shows more than noise."""
        best, drift = self.estimate(rule, rung)
        while drift <= _DISAGREEING and best.band > FLOOR * abs(best.value):
            rung += 1
            if self.step * RATIO ** (rung + len(rule.weights)) > largest:
                break
            estimate, drift = self.estimate(rule, rung)
            if estimate.band < best.band:
                best = estimate
        return best


def measure_slopes(
    line: Callable[[float], float], value: float, noise: Noise, *, first: float, smallest: float, largest: float
) -> tuple[Estimate, ...]:
    """The slope of `line` at 0, where it has `value`, from steps between `smallest` and `largest`.

    There is one estimate where the line is smooth or exists on one side only, a left and a right one at a
    kink, and none where it has no slope.
    """
    ladder = _Ladder(line, value, noise, first)
    rungs = {rule: rung for rule in _ONE_SIDED if (rung := ladder.descend(rule, smallest)) is not None}
    sided = tuple(ladder.climb(rule, rung, largest) for rule, rung in rungs.items())
    if len(sided) < 2:
        return sided
    if (gap := abs(sided[0].value - sided[1].value)) > sided[0].band + sided[1].band:
        # From afar a tight bend looks like a kink, so look again at the finest step that still shows the gap.
        finest = _SHOWING * max(noise.level / gap, smallest)
        rung = math.ceil(math.log(finest / first, RATIO))
        if rung + len(sided[0].rule.weights) <= min(rungs.values()):
            for far in sided:
                near, _ = ladder.estimate(far.rule, rung)
                if abs(near.value - far.value) > near.band + far.band:
                    return measure_slopes(line, value, noise, first=finest, smallest=smallest, largest=largest)
        return sided
    rung = round(math.log(min(estimate.step for estimate in sided) / first, RATIO))
    central = [ladder.climb(rule, rung, largest) for rule in _CENTRAL]
    return (min([*sided, *(estimate for estimate in central if math.isfinite(estimate.band))], key=_BAND),)
