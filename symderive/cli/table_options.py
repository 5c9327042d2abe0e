"""What the commands that read a table share."""

import csv

import click

from symderive.cli.options import Command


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
