"""Which columns and rows of a table are used, and whether each column holds numbers or categories."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from symderive.errors import DataError
from symderive.training.tables.layout import AMBIGUOUS
from symderive.training.tables.table import Column, Indices, Mask, Table, counted, fold, listing

_UNNAMED = re.compile(r"|unnamed: \d+")
_ID_WORDS = {"id", "uuid", "guid", "index", "idx", "rowid", "rownames", "rownumber"}
# $1,200, 39.1 mm, 45%, (12.50), 3-
_DRESSED_NUMBER = re.compile(r"[-+(]?[$€£¥₹]? ?[-+]?\d[\d.,' ]*(?P<unit> ?[^\d\s]{0,6}[23]?)")
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])(\d\d?|[A-Za-z]{3})\3\d{2,4})([ T]\d.*)?")
# Up to this many different values, a column such as "36 months" is as good a category as any.
_FEW_LEVELS = 10


@dataclass(frozen=True)
class Request:
    """The columns that the user names."""

    target: tuple[str, ...] = ()
    features: tuple[str, ...] | None = None  # None: every other column that can help
    drop: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()  # to be read as categories, whatever they hold


@dataclass(frozen=True, eq=False)
class Selection:
    """The part of a table that is used."""

    table: Table
    targets: list[Column]
    numbers: list[Column]
    categories: list[Column]
    rows: Indices  # those with every used value
    dropped: int
    notes: list[str]


def select(table: Table, request: Request, *, labels: bool) -> Selection:
    """Choose columns and rows. `labels` says that the target holds classes and not numbers."""
    notes: list[str] = []
    targets, as_categories = table.find(request.target), table.find(request.categories)
    rows = _rows_of_data(table, notes)
    features = _features(table, request, targets, as_categories, rows, notes)
    if len(set(targets + features)) < len(targets + features):
        twice = Counter(targets + features).most_common(1)[0][0]
        raise DataError(f"column {twice.name!r} is named twice among the target and the features")
    if not features:
        raise DataError(" ".join([f"{table.origin} has no column to use as a feature.", *notes]))

    categories = [column for column in features if column in as_categories or not _holds_numbers(column)]
    numbers = [column for column in features if column not in categories]
    for column in numbers:
        _refuse_strays(table, column, rows, "Correct it, or name the column in --drop or --categories.")
    gaps = {column: np.isnan(column.numbers) for column in numbers}
    gaps |= {column: column.text().missing() for column in categories}
    for column in targets:
        if not labels:
            _refuse_strays(table, column, rows, "This model's target is a number.")
        gaps[column] = _missing_labels(column) if labels else np.isnan(column.numbers)
    complete = _complete_rows(table, rows, gaps, notes)
    return Selection(table, targets, numbers, categories, complete, int(rows.sum()) - len(complete), notes)


def _features(
    table: Table, request: Request, targets: list[Column], named: list[Column], rows: Mask, notes: list[str]
) -> list[Column]:
    unwanted = table.find(request.drop)
    if request.features is not None:
        return [column for column in table.find(request.features) if column not in unwanted]
    features = []
    for column in table.columns:
        if column in unwanted or column in targets:
            continue
        if column not in named and (reason := _reason_to_leave_out(column, rows)):
            notes.append(f"Left out {repr(column.name) if column.name else 'a column'}: {reason}.")
        else:
            features.append(column)
    return table.find(column.name for column in features)  # refuses a name that two columns have


def _reason_to_leave_out(column: Column, rows: Mask) -> str | None:
    numeric = _holds_numbers(column)
    present = rows & (~np.isnan(column.numbers) | column.strays() if numeric else ~column.text().missing())
    if not present.any():
        return "it is empty"
    if 2 * present.sum() < rows.sum():
        return f"it has a value in only {present.sum():,} of {rows.sum():,} rows"
    if _holds_dates(column, present):
        return "it holds dates; to use time, give it as a number"
    unnamed, identifier = _UNNAMED.fullmatch(fold(column.name)), _named_as_id(column.name)
    if numeric and not unnamed and not identifier:
        return None
    counts = column.text().counts(present)
    all_differ = counts.max() == 1
    # Tables that were joined end to end repeat their index.
    if unnamed and (all_differ or (numeric and np.all(column.numbers[present] % 1 == 0))):
        return "it has no name and looks like a row index" if all_differ else "it has no name"
    if all_differ and identifier:
        return "it is named as an id and its values all differ"
    # Two people may share a name, and names are still no category.
    if not numeric and np.count_nonzero(counts == 1) > max(0.9 * counts.sum(), 1):
        return f"its text differs on {'' if all_differ else 'nearly '}every row"
    return None


def _holds_dates(column: Column, present: Mask) -> bool:
    written = column.written
    spellings = [written.spellings[i] for i in np.flatnonzero(written.counts(present))] if written else []
    return len(spellings) > _FEW_LEVELS and all(_DATE.fullmatch(spelling.strip()) for spelling in spellings)


def _named_as_id(name: str) -> bool:
    """`id`, `user_id`, `PassengerId` and `ID number`, but not `humid` or `price_index`."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return "".join(words) in _ID_WORDS or not {"id", "uuid", "guid"}.isdisjoint(words)


def _holds_numbers(column: Column) -> bool:
    """Whether the column is meant as numbers, even if some of its cells or all of them cannot be read."""
    strays = column.strays()
    if column.written is None or 2 * np.count_nonzero(np.isfinite(column.numbers)) >= strays.sum():
        return True
    counts = column.written.counts(strays)
    spellings = [column.written.spellings[i].strip() for i in np.flatnonzero(counts)[:1000]]
    if all(re.fullmatch(AMBIGUOUS, spelling) for spelling in spellings):
        return True
    units = Counter(match["unit"] for match in map(_DRESSED_NUMBER.fullmatch, spellings) if match)
    return max(units.values(), default=0) > max(_FEW_LEVELS, len(spellings) // 2)


def describe_stray(table: Table, column: Column, row: int) -> str:
    """What is wrong with a cell that should be a number."""
    cell = column.text()[row].strip()
    found = f"column {column.name!r} has {cell[:60]!r} in {table.place(row)}"
    if re.fullmatch(AMBIGUOUS, cell):
        return f"{found}, which has two readings. Give the decimal mark, as --decimal . or --decimal ,"
    return f"{found}, which is not a {'finite ' if np.isinf(column.numbers[row]) else ''}number."


def _refuse_strays(table: Table, column: Column, rows: Mask, advice: str) -> None:
    if len(strays := np.flatnonzero(column.strays() & rows)):
        problem = describe_stray(table, column, int(strays[0]))
        others = f" {counted(len(strays), 'cell')} cannot be read." if len(strays) > 1 else ""
        raise DataError(f"{table.origin}: {problem}" + (f"{others} {advice}" if problem[-1] == "." else ""))


def _missing_labels(column: Column) -> Mask:
    text = column.text()
    # Among numbered classes, "-" and "." are gaps too; beside "+", a "-" is a class.
    numbered = len(np.unique(text.codes[np.isfinite(column.numbers)])) > 1 and not column.strays().any()
    return text.missing(among_numbers=numbered)


def _rows_of_data(table: Table, notes: list[str]) -> Mask:
    """Every row but the empty ones, and a spreadsheet's row of totals."""
    empty = np.ones(len(table), bool)
    for column in table.columns:
        if empty.any():
            empty &= np.isnan(column.numbers) if column.written is None else column.written.missing()
    rows = ~empty
    if _ends_in_totals(table):
        notes.append(f"Left out {table.place(len(table) - 1)}: it holds the totals of the rows above.")
        rows[-1] = False
    return rows


def _ends_in_totals(table: Table) -> bool:
    """Whether the last row says that it is a total, and in some column is the sum of the rows above."""
    words = [fold(column.written[-1]) for column in table.columns if column.written]
    if len(table) < 3 or not any(re.match(r"(grand )?total|sum\b", word) for word in words):
        return False
    columns = [column.numbers for column in table.columns if 0 < abs(column.numbers[-1]) < np.inf]
    return any(np.isclose(np.nansum(numbers[:-1]), numbers[-1], rtol=1e-3, atol=0) for numbers in columns)


def _complete_rows(table: Table, rows: Mask, gaps: dict[Column, Mask], notes: list[str]) -> Indices:
    complete, counts = rows.copy(), {}
    for column, missing in gaps.items():
        if count := np.count_nonzero(missing & rows):
            complete &= ~missing
            counts[column.name] = count
    where = listing(f"{count:,} in {name!r}" for name, count in Counter(counts).most_common())
    if not complete.any():
        raise DataError(f"no row of {table.origin} has every value that is used. Missing: {where or 'all'}.")
    if counts:
        notes.append(f"Dropped {counted(int(rows.sum() - complete.sum()), 'row')} with missing values: {where}.")
    return np.flatnonzero(complete)
