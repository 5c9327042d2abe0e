"""A fit's predictions for a table, as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from dataclasses import dataclass

import numpy as np

from symderive.training.fit import Fit
from symderive.training.tables.table import Floats, Table, counted

_MOST_NOTES = 10
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Predictions:
    csv: str
    notes: tuple[str, ...]


def predict_table(fit: Fit, table: Table) -> Predictions:
    """One row out for each row in. A row that cannot be scored is empty, and a note says why."""
    inputs = fit.feature_map.read(table)
    outputs = fit.outputs(inputs)
    failed = np.flatnonzero(~np.isfinite(outputs).reshape(len(table), -1).all(axis=1)).tolist()
    columns = _columns(fit, outputs)
    for cells in columns.values():
        for row in failed:
            cells[row] = "" if len(columns) > 1 else '""'  # a blank line would be no row at all
    lines = [",".join(map(_cell, columns)), *map(",".join, zip(*columns.values(), strict=True))]

    notes = [f"No prediction: {fit.obstacle(table, inputs, row)}" for row in failed[:_MOST_NOTES]]
    if len(failed) > _MOST_NOTES:
        notes.append(f"In all, {counted(len(failed), 'row')} of {len(table):,} have no prediction.")
    return Predictions("\n".join(lines) + "\n", tuple(notes))


def _columns(fit: Fit, outputs: Floats) -> dict[str, list[str]]:
    signature, target = fit.signature, fit.target
    if signature.classifies:
        labels = [_cell(label) for label in target.spellings or map(str, signature.domain.values)]
        predicted = np.array(labels, object)[fit.choose(outputs)].reshape(len(outputs), -1).T.tolist()
    else:
        predicted = _digits(outputs)
    entries = target.columns if len(predicted) == len(target.columns) else range(1, len(predicted) + 1)
    names = ["prediction"] if len(predicted) == 1 else [f"prediction_{entry}" for entry in entries]
    columns = dict(zip(names, predicted, strict=True))
    if signature.gives_probabilities:
        names = [f"p_{label}" for label in target.spellings or target.columns]
        columns |= zip(names, _digits(fit.by_class(outputs)), strict=True)
    return columns


def _digits(values: Floats) -> list[list[str]]:
    """Each column, with the digits that read back to the same number."""
    return [list(map(repr, column)) for column in values.reshape(len(values), -1).T.tolist()]


def _cell(text: str) -> str:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text):
        text = f"'{text}"
    line = io.StringIO()
    # Where the separator is a semicolon, the text after one would start a cell of its own.
    csv.writer(line, quoting=csv.QUOTE_ALL if ";" in text else csv.QUOTE_MINIMAL).writerow([text])
    return line.getvalue().removesuffix("\r\n")
