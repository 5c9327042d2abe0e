"""What the commands that read a table share."""

import csv
from pathlib import Path

import click

from symderive.cli.options import Command
from symderive.errors import SymderiveError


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


def check_destinations(outputs: list[str | None], inputs: list[str | None]) -> None:
    """Refuse, before any work, a file that cannot be written or that the command itself needs."""
    taken = [Path(name).resolve() for name in inputs if name and Path(name).is_file()]
    for name in outputs:
        if name is None or name == "-":
            continue
        path = Path(name).resolve()
        if path in taken:
            raise SymderiveError(f"{name} is also used by this command, and would be lost. Choose another name.")
        if path.is_dir() or not path.parent.is_dir():
            problem = "it is a folder" if path.is_dir() else f"there is no folder {Path(name).parent}"
            raise SymderiveError(f"cannot write {name}: {problem}")
        taken.append(path)
