"""Bringing any array into a domain. Every draw and every move of the sampler ends here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from decimal import Decimal

from symderive.algebra.evaluation import Array, Place
from symderive.algebra.precise import ONE, ZERO, eliminated, precision
from symderive.algebra.quantities import Domain

Row = list[Decimal]

_SHARES = Decimal(2**40)  # a distribution is in binary fractions, which sum to 1 exactly, as floats too
_INSIDE = Decimal(2) ** -10  # how far a value stays from a bound that it may not take, or from a tie


def admitted(domain: Domain | None, entries: Mapping[Place, Decimal]) -> Array:
    """The entries if they lie in the domain, and otherwise nearby ones that do."""
    array = Array(entries)
    if domain is None:
        return array
    with precision():
        if domain.one_hot:
            return _by_rows(array, lambda row: [Decimal(n == row.index(max(row))) for n in range(len(row))])
        array = Array({place: _within(domain, entry) for place, entry in array.items()})
        if domain.sums_to_one:
            array = _by_rows(array, _distribution)
        if domain.increasing:
            array = _by_rows(array, lambda row: _increasing(row, domain))
        if domain.symmetric or domain.positive_definite:
            array = Array({place: array[(*place[:-2], *sorted(place[-2:]))] for place in array})
        return _positive_definite(array) if domain.positive_definite else array


def _within(domain: Domain, entry: Decimal) -> Decimal:
    if domain.values:
        return Decimal(min(domain.values, key=lambda value: abs(value - entry)))
    low, high = Decimal(repr(domain.low)), Decimal(repr(domain.high))
    margin = _INSIDE * min(ONE, high - low)
    if entry <= low:
        return low + margin * domain.open_low
    return high - margin * domain.open_high if entry >= high else entry


def _by_rows(array: Array, change: Callable[[Row], Row]) -> Array:
    rows = defaultdict(list)
    for place in sorted(array):
        rows[place[:-1]].append(array[place])
    return Array({(*start, n): entry for start, row in rows.items() for n, entry in enumerate(change(row))})


def _distribution(row: Row) -> Row:
    row = row if any(row) else [ONE] * len(row)
    if (whole := sum(row)) == 1:
        return row
    shares = [(entry / whole * _SHARES).to_integral_value() / _SHARES for entry in row]
    shares[shares.index(max(shares))] += 1 - sum(shares)
    return shares


def _increasing(row: Row, domain: Domain) -> Row:
    row = sorted(row)
    if len(set(row)) == len(row):
        return row
    # Ties are parted by drawing the entries in towards a rising row that lies within the bounds.
    low, high = (_within(domain, end) for end in (row[0] - 1, row[-1] + 1))
    return [entry + _INSIDE * (low + (high - low) * n / len(row) - entry) for n, entry in enumerate(row)]


def _positive_definite(array: Array) -> Array:
    """A matrix that fails Sylvester's test is given a dominant diagonal."""
    span = range(max(array)[-1] + 1)
    for start in {place[:-2] for place in array}:
        rows = [[array[(*start, i, j)] for j in span] for i in span]
        if not all(eliminated([row[: n + 1] for row in rows[: n + 1]])[0] > 0 for n in span):
            for i in span:
                array[(*start, i, i)] = sum(map(abs, rows[i]), ZERO) + Decimal("0.5")
    return array
