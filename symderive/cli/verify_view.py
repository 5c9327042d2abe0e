"""Showing a gradient check's report."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import click

from symderive.checking.report import Report, subscript
from symderive.cli.options import console, note

if TYPE_CHECKING:
    from rich.table import Table

VERDICT_STYLES = {"right": "green", "wrong": "bold red", "inconclusive": "yellow"}


def show_json(data: dict[str, Any]) -> None:
    """Print strict JSON."""
    click.echo(json.dumps(data, indent=2, allow_nan=False))


def show_report(report: Report) -> None:
    """Print the table, each diagnosis and the verdict. Notes go to standard error."""
    out = console()
    out.print(report_table(report))
    out.print()
    for name, param in report.params.items():
        if param.diagnosis:
            out.print(f"{name}: {param.diagnosis}", soft_wrap=not out.is_terminal)
    out.print(report.summary, style=VERDICT_STYLES[report.verdict], soft_wrap=not out.is_terminal)
    for message in report.notes:
        note(message)


def report_table(report: Report) -> Table:
    """A row for each parameter, at the entry where the given and the measured gradient differ most."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("parameter", overflow="fold")
    for heading in ("analytic", "numeric", "relative\nerror", "precision"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("verdict", no_wrap=True)
    for name, param in report.params.items():
        table.add_row(
            f"{name}{subscript(param.worst_index)}",
            _number(param.analytic, "#.7g"),
            _number(param.numeric, "#.7g"),
            _number(param.error, ".1e"),
            _number(param.precision, ".0e"),
            Text(param.verdict, style=VERDICT_STYLES[param.verdict]),
        )
    return table


def _number(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec) if value else "0"
