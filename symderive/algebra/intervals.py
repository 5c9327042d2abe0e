"""Intervals with exact ends, each of which is reached or only approached. Every result holds all possible values."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from math import inf
from typing import NamedTuple

End = Fraction | float  # a float is infinite, or stands for its exact value

MAX_BITS = 256  # of an end that is kept exact, so that a long chain of products stays quick
SLACK = 1e-12  # far more than the relative error of any function in `math`


class Interval(NamedTuple):
    """An infinite end is reached only by a value that may itself be infinite, as a mask is."""

    low: End = -inf
    high: End = inf
    open_low: bool = True
    open_high: bool = True

    @staticmethod
    def closed(low: End, high: End) -> Interval:
        return Interval(low, high, low == -inf, high == inf)

    @staticmethod
    def around(value: float) -> Interval:
        """Holds the number that was rounded to `value`."""
        return Interval.closed(value - abs(value) * SLACK, value + abs(value) * SLACK) if abs(value) < inf else REAL

    @property
    def nonnegative(self) -> bool:
        return self.low >= 0

    @property
    def positive(self) -> bool:
        return self.low > 0 or (self.low == 0 and self.open_low)

    @property
    def nonzero(self) -> bool:
        return self.positive or self.negated().positive

    def within(self, low: float, high: float) -> bool:
        return low <= self.low and self.high <= high

    def negated(self) -> Interval:
        return Interval(-self.high, -self.low, self.open_high, self.open_low)

    def hull(self, other: Interval) -> Interval:
        return _spanning(*self._ends(), *other._ends())

    def meet(self, other: Interval) -> Interval:
        low, open_low = max((self.low, self.open_low), (other.low, other.open_low))
        high, reached = min((self.high, not self.open_high), (other.high, not other.open_high))
        return Interval(low, high, open_low, not reached)

    def plus(self, other: Interval) -> Interval:
        return _spanning(*(_sum(*a, *b) for a, b in zip(self._ends(), other._ends(), strict=True)))

    def times(self, other: Interval) -> Interval:
        return _spanning(*(_product(*a, *b) for a in self._ends() for b in other._ends()))

    def larger(self, other: Interval) -> Interval:
        """Of the larger of two values."""
        low, open_low = max((self.low, self.open_low), (other.low, other.open_low))
        return self.hull(other)._replace(low=low, open_low=open_low)

    def size(self) -> Interval:
        """Of the absolute value."""
        return self.larger(self.negated()).meet(Interval(0, inf, False, False))

    def reciprocal(self) -> Interval:
        """Wherever it is defined."""
        if self.low < 0:
            return self.negated().reciprocal().negated() if self.high <= 0 else REAL
        low = 0 if self.high == inf or self.high == 0 else 1 / Fraction(self.high)
        return Interval(low, 1 / Fraction(self.low) if self.low else inf, self.open_high, self.open_low or not self.low)

    def rising(self, function: Callable[[float], float], limits: Interval) -> Interval:
        """Of a strictly increasing function, all of whose values are within `limits`."""

        def value(end: End, outwards: float) -> float:
            try:
                result = function(float(end) if float(end) == end else math.nextafter(end, outwards))
            except (OverflowError, ValueError, ZeroDivisionError):
                return outwards
            if end in (0, 1) and result in (0, 0.5, 1):  # such as exp 0 and log 1, which are exact
                return result
            rounded = Interval.around(result)
            return float(rounded.high if outwards > 0 else rounded.low) if result else math.nextafter(0, outwards)

        found = Interval(value(self.low, -inf), value(self.high, inf), self.open_low, self.open_high).meet(limits)
        # A function reaches its limit at an infinite value.
        return found._replace(
            open_low=found.open_low and (self.open_low or self.low > -inf),
            open_high=found.open_high and (self.open_high or self.high < inf),
        )

    def _ends(self) -> tuple[tuple[End, bool], tuple[End, bool]]:
        return (self.low, self.open_low), (self.high, self.open_high)


REAL = Interval()
POSITIVE, NONNEGATIVE = Interval(0, inf), Interval.closed(0, inf)
UNIT, INSIDE_UNIT = Interval.closed(0, 1), Interval(0, 1)
ZERO, ONE = Interval.closed(0, 0), Interval.closed(1, 1)


def _sum(a: End, a_open: bool, b: End, b_open: bool) -> tuple[End, bool]:
    if inf in (abs(a), abs(b)):
        return a if abs(a) == inf else b, (a_open or abs(a) != inf) and (b_open or abs(b) != inf)
    return Fraction(a) + Fraction(b), a_open or b_open


def _product(a: End, a_open: bool, b: End, b_open: bool) -> tuple[End, bool]:
    if not a or not b:
        return 0, (a_open or a != 0) and (b_open or b != 0)
    if inf in (abs(a), abs(b)):
        return inf if (a > 0) == (b > 0) else -inf, (a_open or abs(a) != inf) and (b_open or abs(b) != inf)
    return Fraction(a) * Fraction(b), a_open or b_open


def _spanning(*ends: tuple[End, bool]) -> Interval:
    low, open_low = _lowered(*min(ends))
    high, open_high = _lowered(*min((-end, is_open) for end, is_open in ends))
    return Interval(low, -high, open_low, open_high)


def _lowered(end: End, is_open: bool) -> tuple[End, bool]:
    """A lower end that is short to write."""
    if not isinstance(end, Fraction) or max(abs(end.numerator), end.denominator).bit_length() <= MAX_BITS:
        return end, is_open
    most = 2**MAX_BITS
    return -inf if end < -most else Fraction(math.floor(min(end, most) * most), most), True
