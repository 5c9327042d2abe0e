"""Reading CSV and TSV with DuckDB, which refuses a ragged row where other readers shift its cells."""

import glob
import io
import os
import sys
import tempfile
from collections.abc import Collection
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import duckdb
import numpy as np

from symderive.errors import DataError
from symderive.training.tables.layout import AMBIGUOUS, Layout, find_layout, grouped, rows_of, thousands
from symderive.training.tables.table import MISSING_NUMBER, Column, Floats, Indices, Table, Text, counted, name_key

_QUERY_WIDTH = 100
_NOT_TEXT = {".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".gz", ".zip"}


def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    as_text: Collection[str] = (),
) -> Table:
    """Read a file, or standard input for `-`.

    `decimal` is the decimal mark, for a table that does not show it. The columns named in `as_text` keep the
    spelling of their cells even if those are all numbers.
    """
    origin = "standard input" if path == "-" else os.fspath(path)
    if Path(origin).suffix.lower() in _NOT_TEXT:
        raise DataError(f"{origin} is not a text file. Save the table as CSV or TSV.")
    try:
        with tempfile.TemporaryDirectory() as folder, _database(folder) as database:
            body = Path(folder, "rows.csv")
            with _open(path, encoding or "utf-8") as stream:
                layout, line_count = _copy_body(stream, body, origin)
            _load(database, body, layout, origin)
            columns = _columns(database, layout, decimal, {name_key(name) for name in as_text})
            lines = _lines(body, layout, len(columns[0].numbers), line_count)
    except UnicodeError as error:
        raise DataError(
            f"{origin} is not {encoding or 'UTF-8'} text. "
            "Name its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from error
    except (OSError, duckdb.Error) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise DataError(f"cannot read {origin}: {cause}") from error
    except RuntimeError as error:
        raise KeyboardInterrupt if "interrupted" in str(error) else error from None  # DuckDB's form of Ctrl-C
    if not len(lines):
        raise DataError(f"{origin} has a header but no rows")
    # A separator at the end of every line makes a column with neither a name nor a value.
    kept = [column for column in columns if column.name or not column.text().missing().all()]
    return Table(origin, tuple(kept or columns), lines)


def _database(folder: str) -> duckdb.DuckDBPyConnection:
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    database = duckdb.connect(config={**offline, "temp_directory": folder})
    return database.execute("SET enable_progress_bar = false")


def _open(path: str | os.PathLike[str], encoding: str) -> TextIO:
    try:
        if path == "-":
            return io.TextIOWrapper(io.BytesIO(sys.stdin.buffer.read()), encoding)
        return Path(path).open(encoding=encoding)
    except LookupError as error:
        raise DataError(f"--encoding {encoding} is not a known text encoding") from error


def _copy_body(stream: TextIO, body: Path, origin: str) -> tuple[Layout, int]:
    """Copy the lines below the header, but for empty rows at the end, as UTF-8 with one kind of line end.

    Gives the layout and the number of lines copied.
    """
    head = ("".join(islice(stream, 20)) + _some_lines(stream)).removeprefix("\ufeff")
    if not head.strip("\n \t,;"):
        raise DataError(f"{origin} is empty")
    layout = find_layout(head)
    below = "".join(head.split("\n", layout.header_line)[layout.header_line :])
    held, line_count = "", 0
    with body.open("wb") as copy:
        for chunk in chain([below], iter(lambda: _some_lines(stream), "")):
            if filled := len(chunk.rstrip(f"\n \t{layout.separator}")):
                end = chunk.find("\n", filled) + 1 or len(chunk)
                lines, held = (held + chunk[:end].removesuffix("\n") + "\n").encode(), chunk[end:]
                line_count += int(np.count_nonzero(np.frombuffer(lines, np.uint8) == ord("\n")))
                copy.write(lines)
            else:
                held += chunk
    return layout, line_count


def _some_lines(stream: TextIO) -> str:
    return stream.read(1 << 16) + stream.readline()


def _load(database: duckdb.DuckDBPyConnection, body: Path, layout: Layout, origin: str) -> None:
    """Make the table `cells`, all text. Its columns are c0, c1, …, so no user's text is part of a query."""
    width = len(layout.names)
    types = ", ".join(f"c{i}: 'VARCHAR'" for i in range(width))
    database.execute(
        f"""CREATE TABLE cells AS FROM read_csv({_quoted(glob.escape(str(body)))}, columns={{{types}}},
            delim='{layout.separator}', quote='"', escape='"', comment='', header=false, auto_detect=false,
            hive_partitioning=false, store_rejects=true)"""
    )
    rejected = database.execute(
        f"""SELECT line_byte_position, csv_line, error_type FROM reject_errors
            WHERE regexp_matches(csv_line, '[^\\s{layout.separator}]') ORDER BY line LIMIT 1"""
    ).fetchone()
    if rejected:
        position, written, kind = rejected
        row = written.lstrip("\n")
        above = body.read_bytes().count(b"\n", 0, max(position - 1, 0)) + len(written) - len(row)
        where = f"{origin}, line {layout.header_line + above + 1}"
        shown = row.partition("\n")[0][:80]
        if "COLUMNS" not in kind:
            problem = "a quote is not closed" if "QUOTE" in kind else kind.lower()
            raise DataError(f"{where}: {problem}: {shown!r}")
        found = len(next(rows_of(row, layout.separator)).cells)
        raise DataError(f"{where} has {counted(found, 'cell')}, but the header has {width}: {shown!r}")


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _columns(
    database: duckdb.DuckDBPyConnection, layout: Layout, decimal: str | None, as_text: set[str]
) -> list[Column]:
    """Most columns are plain numbers, and are cast once. Only the others get a second look."""
    names = {f"c{i}": name for i, name in enumerate(layout.names)}
    # Semicolons are the separator of those who write decimal commas.
    unknown = "" if layout.separator == ";" else None
    marks = {cell: decimal or mark or unknown for cell, mark in zip(names, layout.marks, strict=True)}
    numbers = _fetch(database, {cell: _plain_number(cell, marks[cell]) for cell in names})
    numbers |= _fetch(database, {cell: _any_number(cell, marks[cell]) for cell in names if _has_gaps(numbers[cell])})
    written = [cell for cell in names if _has_gaps(numbers[cell]) or name_key(names[cell]) in as_text]
    texts = {
        cell: Text.of(cells.tolist())
        for cell, cells in _fetch(database, {cell: f"coalesce({cell}, '')" for cell in written}).items()
    }
    return [Column(name, np.ma.filled(numbers[cell], np.nan), texts.get(cell)) for cell, name in names.items()]


def _fetch(database: duckdb.DuckDBPyConnection, expressions: dict[str, str]) -> dict[str, Any]:
    """An array for each expression. The time to plan a query grows as the square of its width."""
    terms, arrays = [f"{expression} AS {name}" for name, expression in expressions.items()], {}
    for start in range(0, len(terms), _QUERY_WIDTH):
        arrays.update(
            database.execute(f"SELECT {', '.join(terms[start : start + _QUERY_WIDTH])} FROM cells").fetchnumpy()
        )
    return arrays


def _has_gaps(numbers: Floats) -> bool:
    return bool(np.ma.is_masked(numbers) or np.isinf(numbers).any())


def _plain_number(cell: str, mark: str | None) -> str:
    """SQL for the cell as a number, or NULL. The mark is "" where a point is no likelier than a comma."""
    # DuckDB would read the code 2020_01 as 202001.
    doubt = f"contains({cell}, '_')" + (f" OR contains({cell}, '.')" if mark in ("", ",") else "")
    digits = f"replace({cell}, ',', '.')" if mark == "," else cell
    return f"CASE WHEN NOT ({doubt}) THEN try_cast({digits} AS DOUBLE) END"


def _any_number(cell: str, mark: str | None) -> str:
    """SQL for the cell as a number in any unambiguous spelling, NaN if it is missing, or else NULL."""
    bare = f"replace(trim({cell}), '−', '-')"
    if mark:
        digits = f"regexp_replace({bare}, {_quoted(thousands(mark))}, '', 'g')"
        special = f"WHEN regexp_full_match({bare}, {_quoted(grouped(mark))}) THEN {_plain_number(digits, mark)}"
    else:
        special = f"WHEN regexp_full_match({bare}, '{AMBIGUOUS}') THEN NULL"
    return f"""coalesce({_plain_number(cell, mark)}, CASE
        WHEN lower(coalesce({bare}, '')) IN ({", ".join(map(_quoted, MISSING_NUMBER))}) THEN 'NaN'::DOUBLE
        {special} ELSE {_plain_number(bare, ".")} END)"""


def _lines(body: Path, layout: Layout, rows: int, line_count: int) -> Indices:
    """The line on which each row starts."""
    first = layout.header_line + 1
    if line_count != rows:  # there are blank lines, or cells of several lines
        starts, start = [], first
        for row in rows_of(body.read_text("utf-8"), layout.separator):
            if len(row.cells) >= len(layout.names):
                starts.append(start)
            start = first + row.line
        if len(starts) == rows:
            return np.array(starts)
    return np.arange(first, first + rows)
