"""Where the table lies in a text: its separator, its header and its decimal marks."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from symderive.training.tables.table import tidy

# In order of preference: commas are the likeliest to stand inside cells too.
SEPARATORS = "\t;|,"
SAMPLE_ROWS = 500

# 1,234 and 1.234 are each a little over one in some countries and over a thousand in others.
AMBIGUOUS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_NUMERAL = re.compile(r"[-+−]?[\d.,' \u00a0\u202f]*\d[.,]?(?:[eE][-+]?\d+)?")


def grouped(mark: str) -> str:
    """The pattern of a number with thousands separators, where `mark` is the decimal mark."""
    return rf"[-+]?[1-9]\d{{0,2}}(?:{thousands(mark)}\d{{3}})+(?:[{mark}]\d*)?"


def thousands(mark: str) -> str:
    """The pattern of a thousands separator."""
    return f"[{',' if mark == '.' else '.'}' \u00a0\u202f]"


@dataclass(frozen=True)
class Row:
    line: int  # on which it ends
    cells: list[str]

    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]

    def numerals(self) -> list[bool]:
        return [bool(_NUMERAL.fullmatch(cell.strip())) for cell in self.filled()]


@dataclass(frozen=True)
class Layout:
    separator: str
    names: tuple[str, ...]
    header_line: int
    marks: tuple[str | None, ...]  # each column's decimal mark, where the table shows it


def rows_of(text: str, separator: str) -> Iterator[Row]:
    """Every row, the blank ones too."""
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return (Row(reader.line_num, cells) for cells in reader)


def find_layout(sample: str) -> Layout:
    """The reading of a table's first lines under which most of them fit below a header."""
    readings = {mark: _reading(sample, mark) for mark in SEPARATORS if mark in sample or mark == "\t"}
    separator = max(readings, key=lambda mark: _fitting_rows(readings[mark]))
    header, *body = readings[separator]

    names = [tidy(cell) for cell in header.cells]
    while len(names) > _usual_width(body or [header]) and not names[-1]:
        names.pop()
    cells = zip(*(row.cells for row in body if len(row.cells) == len(names)), strict=True)
    shown = [_decimal_mark(column) for column in cells] or [None] * len(names)
    everywhere = set(shown) - {None}
    usual = everywhere.pop() if len(everywhere) == 1 else None
    return Layout(separator, tuple(names), header.line, tuple(mark or usual for mark in shown))


def _reading(sample: str, separator: str) -> list[Row]:
    """The header and the rows below it, without titles, comments and rows of group names."""
    rows = list(islice((row for row in rows_of(sample, separator) if row.filled()), SAMPLE_ROWS))
    if not rows:
        return [Row(1, [""])]
    # A short table can have more lines of preamble than of data, so its shape is that of its lower half.
    lower = rows[len(rows) // 2 :]
    width = _usual_width(lower)
    used = len({i for row in lower for i, cell in enumerate(row.cells) if cell.strip()})
    has_numbers = any(rows[-1].numerals())

    def is_full(row: Row) -> bool:
        unnamed_index = len(row.cells) >= width and not row.cells[0].strip()
        return len(row.filled()) + unnamed_index >= used

    def is_preamble(row: Row, rest: list[Row]) -> bool:
        lone, remark = len(row.filled()) == 1, row.cells[0].startswith("#")
        if (len(row.cells) != width and (lone or remark)) or (lone and used > 2):
            return True
        below = next(filter(is_full, rest), None)
        if below is None or any(below.numerals()):
            return False
        return not is_full(row) or (has_numbers and (remark or rest[0].line > row.line + 1))

    while len(rows) > 1 and is_preamble(rows[0], rows[1:]):
        del rows[0]
    return rows


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0]


def _fitting_rows(rows: list[Row]) -> float:
    header, *body = rows
    # Split at its decimal commas, a single column would have a title and then numbers for names.
    if len(header.cells) == 1 or (header.line > 1 and all(header.numerals())):
        return 0.5
    width = _usual_width(rows)
    return sum(len(row.cells) == width for row in body) + (len(header.cells) == width)


def _decimal_mark(cells: tuple[str, ...]) -> str | None:
    """The decimal mark that these cells show, if any does."""
    text = "\n".join(cells)
    for mark, other in (".,", ",."):
        fraction = rf"[-+−]?[\d{other}' \u00a0\u202f]*[{mark}]\d+(?:[eE][-+]?\d+)?"
        millions = rf"[-+−]?[1-9]\d{{0,2}}(?:[{other}]\d{{3}}){{2,}}"
        if re.search(rf"^(?!{AMBIGUOUS} *$)(?:{fraction}|{millions}) *$", text, re.MULTILINE):
            return mark
    return None
