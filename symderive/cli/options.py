"""What the commands share: the options that choose a model, and where results and notes go."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from symderive.errors import SymderiveError

if TYPE_CHECKING:
    from rich.console import Console

    from symderive.syntax.model import Model

Command = TypeVar("Command", bound=Callable[..., Any])


def model_options(command: Command) -> Command:
    """Add `--set` and `--loss`, which reach the command as `settings` and `loss`."""
    command = click.option("--loss", metavar="EXPR", help="Replace the model's loss line.")(command)
    return click.option(
        "--set", "settings", metavar="NAME=VALUE", multiple=True, help="Set a Const or a Size. Repeatable."
    )(command)


def load_model(name: str, settings: tuple[str, ...], loss: str | None) -> Model:
    """The model that MODEL, `--set` and `--loss` describe."""
    from symderive.syntax.loading import load

    return load(name, settings=assignments(",".join(settings), "--set"), loss=loss)


def assignments(text: str, option: str) -> dict[str, str]:
    """Read `A=1,B=2`."""
    pairs = [item.partition("=") for item in text.split(",") if item.strip()]
    for name, _, value in pairs:
        if not (name.strip() and value.strip()):
            raise click.BadParameter(f"expected NAME=VALUE, found {name + value!r}", param_hint=option)
    return {name.strip(): value.strip() for name, _, value in pairs}


def degrees(text: str, highest: int) -> tuple[int, ...]:
    """Read `3`, `0..9` or `1,3,9`."""
    found: set[int] = set()
    for item in text.split(","):
        ends = [end.strip() for end in item.split("..", 1)]
        if not all(end.isdecimal() and len(end) < 20 for end in ends) or int(ends[0]) > int(ends[-1]):
            raise click.BadParameter(f"expected 3, 0..9 or 1,3,9; found {text!r}", param_hint="--degree")
        if int(ends[-1]) > highest:
            raise click.BadParameter(f"the highest degree is {highest}", param_hint="--degree")
        found.update(range(int(ends[0]), int(ends[-1]) + 1))
    return tuple(sorted(found))


def console(*, stderr: bool = False) -> Console:
    """A rich console on which users' text stays text: no markup, emoji codes or highlighting."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_json(data: dict[str, Any]) -> None:
    """Print strict JSON."""
    click.echo(json.dumps(data, indent=2, allow_nan=False))


def note(message: str) -> None:
    """Tell the user something that is not the result."""
    text = f"Note: {message}"
    click.echo(click.wrap_text(text, shutil.get_terminal_size().columns) if sys.stderr.isatty() else text, err=True)


def check_destinations(outputs: list[str | None], inputs: list[str | None]) -> None:
    """Refuse, before any work, a file that cannot be written or that the command itself needs."""
    taken = [Path(name).resolve() for name in inputs if name and Path(name).is_file()]
    for name in outputs:
        if name is None or name == "-":
            continue
        path = Path(name).resolve()
        if any(_same_file(path, other) for other in taken):
            raise SymderiveError(f"{name} is also used by this command, and would be lost. Choose another name.")
        if path.is_dir() or not path.parent.is_dir():
            problem = "it is a folder" if path.is_dir() else f"there is no folder {Path(name).parent}"
            raise SymderiveError(f"cannot write {name}: {problem}")
        taken.append(path)


def _same_file(one: Path, other: Path) -> bool:
    """A file can have several names: links, and other capitals on Windows and macOS.

    Two files that are both yet to be written cannot be asked, so their names must differ by more than capitals.
    """
    if one.exists() or other.exists():
        return one.exists() and other.exists() and one.samefile(other)
    return str(one).casefold() == str(other).casefold()


def deliver(content: str | Iterable[bytes], output: str | None) -> None:
    """Write a result to the file given with `-o`, or to standard output."""
    from symderive.files import write_atomically

    if output in (None, "-"):
        for part in [content] if isinstance(content, str) else content:
            click.echo(part, nl=False)
    else:
        write_atomically(str(output), content)
        click.echo(f"Wrote {output}", err=True)
