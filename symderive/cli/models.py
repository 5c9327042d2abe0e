"""`symderive models`."""

import click

from symderive.cli.options import load_model, model_options
from symderive.models import BUILTINS


@click.command(short_help="List the built-in models, or print one to start from.")
@click.argument("name", required=False)
@model_options
def models(name: str | None, settings: tuple[str, ...], loss: str | None) -> None:
    """List the built-in models, or print the text of the one called NAME.

    \b
      symderive models
      symderive models logistic > mine.model
    """
    if name is not None:
        click.echo(load_model(name, settings, loss).source, nl=False)
        return
    width = max(map(len, BUILTINS))
    for builtin, row in BUILTINS.items():
        click.echo(f"{builtin:{width}}  {row.summary}")
