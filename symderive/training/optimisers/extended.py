"""Arithmetic in twice float64's precision: a number is an unevaluated sum (high, low) of two floats.

The error-free sum is Knuth's and the product is Dekker's. They need only IEEE doubles, on any platform.
"""

from typing import TypeAlias

import numpy as np

from symderive.training.optimisers import Array

Pair: TypeAlias = tuple[Array, Array]


def exact_sum(a: Array, b: Array) -> Pair:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _halves(a: Array) -> Pair:
    """Two floats of 26 bits each, whose products are exact."""
    scaled = (2.0**27 + 1) * a
    high = scaled - (scaled - a)
    return high, a - high


def add(a: Pair, b: Pair) -> Pair:
    high, low = exact_sum(a[0], b[0])
    return exact_sum(high, low + a[1] + b[1])


def dot(a: Pair, b: Pair, axis: int) -> Pair:
    """Σ a·b along an axis, with broadcasting."""
    (a1, a2), (b1, b2) = _halves(a[0]), _halves(b[0])
    high = a[0] * b[0]
    low = ((a1 * b1 - high) + a1 * b2 + a2 * b1) + a2 * b2 + (a[0] * b[1] + a[1] * b[0])
    # Rounded to one grid, the terms add without error (Rump, Ogita and Oishi).
    grid = np.ldexp(2.0, np.frexp(abs(high).sum(axis, keepdims=True))[1])
    coarse = (high + grid) - grid
    return exact_sum(coarse.sum(axis), ((high - coarse) + low).sum(axis))
