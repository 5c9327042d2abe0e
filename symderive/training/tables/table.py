"""A table in memory: named columns whose cells are numbers, text or missing."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symderive.errors import DataError

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

# "None", "Na" and "-" can be real labels, so only these spellings are missing in a column of text.
MISSING_TEXT = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL"})
MISSING_NUMBER = frozenset(text.lower() for text in MISSING_TEXT) | {"none", "-", "."}
_INVISIBLE = re.compile("[\0\u00ad\u200b\u200e\u200f\ufeff]")


def tidy(text: str) -> str:
    """The text as a reader sees it: accents composed, and spaces single and only between words."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def fold(text: str) -> str:
    """What is left of the text when letter case and width are ignored too."""
    return tidy(unicodedata.normalize("NFKC", text)).casefold()


def name_key(name: str) -> str:
    """What the spellings of one column name share: `Body Mass`, `body_mass` and `bodyMass`."""
    return re.sub(r"(?<=[^\W\d_])[ _-]+(?=\w)|(?<=\d)[ _-]+(?=[^\W\d_])", "", fold(name))


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, for a message."""
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def counted(count: int, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass(frozen=True, eq=False)
class Text:
    """Cells as text: row i holds `spellings[codes[i]]`."""

    spellings: tuple[str, ...]
    codes: Indices

    @classmethod
    def of(cls, cells: Sequence[str]) -> "Text":
        code = {spelling: i for i, spelling in enumerate(dict.fromkeys(cells))}
        return cls(tuple(code), np.fromiter(map(code.__getitem__, cells), np.intp, len(cells)))

    def __getitem__(self, row: int) -> str:
        return self.spellings[self.codes[row]]

    def counts(self, rows: Indices | Mask) -> Indices:
        """How often each spelling occurs in these rows."""
        return np.bincount(self.codes[rows], minlength=len(self.spellings))

    def missing(self, *, among_numbers: bool = False) -> Mask:
        if among_numbers:
            absent = [spelling.strip().lower() in MISSING_NUMBER for spelling in self.spellings]
        else:
            absent = [spelling.strip() in MISSING_TEXT for spelling in self.spellings]
        return np.array(absent, bool)[self.codes]


@dataclass(frozen=True, eq=False)
class Column:
    """One column, read both ways. Its use decides which reading counts."""

    name: str
    numbers: Floats  # NaN where the cell is not a number
    written: Text | None = None  # may be left out where every cell is a number or missing

    @classmethod
    def of(cls, name: str, values: Any) -> "Column":
        """From an array or a list."""
        array = np.asarray(values)
        if array.ndim != 1:
            raise DataError(f"column {name!r} must have one value a row, but its shape is {array.shape}")
        if array.dtype.kind == "M":
            return cls(name, (array - np.datetime64("1970")) / np.timedelta64(1, "s"))
        if array.dtype.kind in "iuf":
            return cls(name, array.astype(np.float64, copy=False))
        text = Text.of(["" if cell is None else str(cell) for cell in array.tolist()])
        return cls(name, np.array([_number(spelling) for spelling in text.spellings])[text.codes], text)

    def text(self) -> Text:
        if self.written is not None:
            return self.written
        values, codes = np.unique(self.numbers, return_inverse=True)
        return Text(tuple(repr(value).removesuffix(".0") for value in values.tolist()), codes)

    def strays(self) -> Mask:
        """The cells that are neither a finite number nor missing."""
        if self.written is None:
            return np.isinf(self.numbers)
        return ~np.isfinite(self.numbers) & ~self.written.missing(among_numbers=True)


def _number(text: str) -> float:
    try:
        return np.nan if "_" in text else float(text)
    except ValueError:
        return np.nan


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of one length, and where they came from."""

    origin: str
    columns: tuple[Column, ...]
    lines: Indices | None = None  # the line of the file on which each row starts

    @classmethod
    def of(cls, columns: Any, origin: str = "X") -> "Table":
        """From a mapping of names to values, or a data frame."""
        table = cls(origin, tuple(Column.of(str(name), values) for name, values in columns.items()))
        if len({len(column.numbers) for column in table.columns}) != 1:
            raise DataError(f"{origin} needs at least one column, and all of one length")
        return table

    def __len__(self) -> int:
        return len(self.columns[0].numbers)

    def place(self, row: int) -> str:
        """Where a row is, for a message. A file's rows count from 1 and an array's from 0."""
        return f"row {row}" if self.lines is None else f"row {row + 1} (line {self.lines[row]})"

    def find(self, names: Iterable[str]) -> list[Column]:
        """The columns of these names. Letter case and word breaks count only where they tell two apart."""
        return [self._one_of(self._by_key.get(name_key(name), []), name) for name in names]

    @cached_property
    def _by_key(self) -> dict[str, list[Column]]:
        by_key: dict[str, list[Column]] = {}
        for column in self.columns:
            by_key.setdefault(name_key(column.name), []).append(column)
        return by_key

    def _one_of(self, alike: list[Column], name: str) -> Column:
        found = [column for column in alike if tidy(column.name) == tidy(name)] or alike
        if len(found) == 1:
            return found[0]
        if found:
            raise DataError(f"{self.origin} has {len(found)} columns named {name!r}. Rename all but one.")
        names = [column.name for column in self.columns]
        message = f"{self.origin} has no column {name!r}. Its columns are {listing(map(repr, names), 20)}."
        if np.isfinite([_number(known) for known in names]).mean() >= 0.5:
            message += " Its first row must name the columns."
        elif close := get_close_matches(name, names, 1, 0.75):
            message += f" Did you mean {close[0]!r}?"
        raise DataError(message)
