"""What the commands that read a table share."""

from __future__ import annotations

import csv
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from symderive.cli.options import Command

if TYPE_CHECKING:
    from symderive.training.signature import Signature
    from symderive.training.tables.selection import Request
    from symderive.training.tables.table import Table

COLUMN_OPTIONS = {
    "target": ("COL", "The column to predict; A,B,C for a vector."),
    "features": ("A,B", "Use only these columns."),
    "drop": ("A,B", "Leave these columns out."),
    "categories": ("A,B", "Read these columns of codes as categories."),
}


def column_options(command: Command) -> Command:
    """Add the options that choose columns, which `request_of` reads."""
    for name, (metavar, text) in reversed(COLUMN_OPTIONS.items()):
        command = click.option(f"--{name}", metavar=metavar, multiple=True, help=text)(command)
    return command


def table_options(command: Command) -> Command:
    """Add `--encoding` and `--decimal`."""
    command = click.option(
        "--decimal", type=click.Choice([".", ","]), help="The decimal mark, if the table leaves it open."
    )(command)
    return click.option("--encoding", metavar="NAME", help="The table's encoding, if it is not UTF-8.")(command)


def column_names(values: tuple[str, ...]) -> tuple[str, ...]:
    """Read `A,B`, given once or more. A name with a comma stands in double quotes."""
    rows = csv.reader((" ".join(value.splitlines()) for value in values), skipinitialspace=True)
    return tuple(name for row in rows for name in row if name.strip())


def request_of(given: dict[str, Any]) -> Request:
    from symderive.training.tables.selection import Request

    target, features, drop, categories = (column_names(given[name]) for name in COLUMN_OPTIONS)
    return Request(target, features if given["features"] else None, drop, categories)


def table_of(
    model: str, signature: Signature, data: str | None, request: Request, given: dict[str, Any]
) -> tuple[Table, Request]:
    """The user's table, or the built-in's example with its own target."""
    from symderive.models import BUILTINS
    from symderive.training.examples import example
    from symderive.training.tables.reading import read_table
    from symderive.training.tables.table import listing

    if data is None:
        if not (name := model in BUILTINS and BUILTINS[model].example):
            raise click.UsageError(f"{model} has no example table. Give DATA and --target.")
        table, target = example(name)
        return table, replace(request, target=request.target or target)
    as_text = request.categories + (request.target if signature.takes_labels(len(request.target)) else ())
    table = read_table(data, encoding=given["encoding"], decimal=given["decimal"], as_text=as_text)
    names = [column.name for column in table.columns]
    if not request.target:
        raise click.UsageError(f"Name the column to predict with --target. {table.origin} has {listing(names, 20)}.")
    # A column's whole name is one name, even if it has a comma.
    whole = {key: given[key] for key in ("target", "features", "drop") if given[key] and set(given[key]) <= set(names)}
    return table, replace(request, **whole)
