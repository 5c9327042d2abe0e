"""The `symderive` command. Command modules import the library only when they run, to keep `--help` quick."""

import gc
import io
import signal
import sys
from typing import Any

import click

from symderive.cli.derive import derive
from symderive.cli.export import export
from symderive.cli.models import models
from symderive.cli.predict import predict
from symderive.cli.train import train
from symderive.cli.verify import verify
from symderive.errors import Option, SymderiveError


class Commands(click.Group):
    """Turns the library's errors into a message and an exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with Option.as_flags():
                return super().invoke(ctx)
        except SymderiveError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(error.exit_status)
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(130)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="symderive")
def main() -> None:
    """Write a loss once: derive its gradients, train with them, and verify them.

    \b
      symderive derive softmax --format text
      symderive train softmax
      symderive verify softmax
    """


main.add_command(models)
main.add_command(derive)
main.add_command(export)
main.add_command(verify)
main.add_command(train)
main.add_command(predict)


def run() -> None:
    """Run as a process of its own."""
    # Imports make many objects and little garbage: collecting rarely, and not at exit, saves a tenth of a second.
    gc.set_threshold(500_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # results hold ŷ, and a pipe on Windows would not
    if hasattr(signal, "SIGPIPE"):  # a closed pipe must not give the exit status of a wrong gradient
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        main(prog_name="symderive")
    finally:
        gc.freeze()
