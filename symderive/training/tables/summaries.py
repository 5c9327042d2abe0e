"""A spreadsheet's rows of totals and means, known by their arithmetic in any language."""

import numpy as np

from symderive.training.tables.table import Floats, Indices, Mask, Table

# A summary stands among this many last rows. What follows it is more of the kind: the mean, the largest, a share.
_TAIL = 8
# A sum may be of numbers that were rounded when they were saved; a mean, rounded to this share of the spread.
_SUM_ROUNDING, _MEAN_ROUNDING = 1e-3, 0.01
# A whole number below this is often the sum of a few counts by chance.
_SMALL = 20
_LONGEST_GROUP = 5000


def summary_rows(table: Table, rows: Indices) -> Indices:
    """Those of these rows that sum up the others: subtotals, a total at the top, or one at the foot."""
    numbers = [column.numbers[rows] for column in table.columns if np.isfinite(column.numbers[rows[:50]]).any()]
    if len(rows) < 4 or not numbers:
        return rows[:0]
    with np.errstate(all="ignore"):
        subtotals = _subtotals(numbers)
        large = bool(subtotals) and any((x[subtotals] >= _SMALL).all() for x in numbers)
        if subtotals and _stands_out(table, rows[subtotals[0]], rows[: subtotals[0]]) + large > 1:
            return rows[[*subtotals, *range(subtotals[-1] + 1, len(rows))]]
        for at in (*range(max(len(rows) - _TAIL, 3), len(rows)), 0):
            others = slice(0, at) if at else slice(1, None)
            if marked := _stands_out(table, rows[at], rows[others]):
                found = _sums_up([(x[at], x[others]) for x in numbers], plainly=marked > 1)
            else:  # an ordinary row must be last, and a sum in every column
                found = 3 < at == len(rows) - 1 and len(numbers) > 1 and all(_is_sum(x[at], x[:at]) for x in numbers)
            if found:
                return rows[at:] if at else rows[:1]
    return rows[:0]


def _stands_out(table: Table, row: int, others: Indices) -> int:
    """1 if the row has a name of its own, as the others do; 2 if it has a gap or a label that sets it apart."""
    marks = [0]
    for column in (column for column in table.columns if np.isnan(column.numbers[row])):
        if (text := column.written) is None:
            marks.append(0 if np.isnan(column.numbers[others]).any() else 2)
        elif text.codes[row] not in text.codes[others]:
            named = text[row].strip() and text.counts(others).max() == 1 and np.isnan(column.numbers[others[0]])
            marks.append(1 if named else 2)
    return max(marks)


def _sums_up(columns: list[tuple[float, Floats]], *, plainly: bool) -> bool:
    """Sums, beside which a rate or a price can only lie among those above; or a mean in every column."""
    cells = [(value, x[np.isfinite(x)]) for value, x in columns if np.isfinite(value) and np.isfinite(x).any()]
    if sums := [(value, x) for value, x in cells if _is_sum(value, x)]:
        rare = any(x.min() >= 0 and (value >= _SMALL or value % 1) for value, x in sums)
        explained = all(_close(value, x.sum()) or x.min() <= value <= x.max() for value, x in cells)
        return len(sums) == len(cells) > 1 or ((plainly or rare) and (len(sums) > 1 or explained))
    means = [abs(value - x.mean()) < _MEAN_ROUNDING * x.std() for value, x in cells if np.ptp(x)]
    return len(means) > 1 and all(means) and (plainly or any(value >= _SMALL or value % 1 for value, _ in cells))


def _is_sum(value: float, above: Floats) -> bool:
    """Signs often add up by chance, and in 1, 2, 4, 8 every number is about the sum of those above."""
    x = above[np.isfinite(above) & (above != 0)]
    if len(x) < 3 or not _close(value, x.sum()) or (abs(value) <= abs(x).max() and value % 1 == 0):
        return False
    return not np.allclose(x[-2:], 2 * x[-3:-1]) and not np.allclose([x[-1], value], 2 * x[-2:])


def _close(value: float | Floats, total: float | Floats) -> Mask:
    return np.asarray(np.abs(value - total) <= _SUM_ROUNDING * np.abs(total))


def _subtotals(numbers: list[Floats]) -> list[int]:
    """The rows that close each group, down to the foot, in two columns alike or in three groups."""
    chains = []
    for x in numbers:
        chain = [-1]
        while len(group := np.nan_to_num(x[chain[-1] + 1 :][:_LONGEST_GROUP])) > 1:
            closes = _close(group[1:], np.cumsum(group)[:-1]) & ~_close(group[1:], np.maximum.accumulate(group)[:-1])
            if not closes.any():
                break
            chain.append(chain[-1] + 2 + int(closes.argmax()))
        # A design that repeats 1, 2, 3 has no subtotals.
        if len(x) - chain[-1] <= _TAIL and len(set(x[chain[1:]])) > max(1, len(chain) // 4):
            chains.append(chain[1:])
    return next((chain for chain in chains if chains.count(chain) > 1 or len(chain) > 2), [])
