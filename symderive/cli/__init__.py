"""The `symderive` command. Command modules import the library only when they run, to keep `--help` quick."""

import gc
import io
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import click

from symderive.cli.derive import derive
from symderive.cli.export import export
from symderive.cli.models import models
from symderive.cli.predict import predict
from symderive.cli.train import train
from symderive.cli.verify import verify
from symderive.errors import OWN_FAULT, Option, SymderiveError

INPUT_OR_OUTPUT_ERROR = SymderiveError.exit_status
INTERRUPTED = 128 + signal.SIGINT


@contextmanager
def _exit_statuses() -> Iterator[None]:
    """Turn any error into a message and a status. Python and click would give 1, which here means a verdict."""
    try:
        yield
    except (click.UsageError, click.exceptions.Exit):
        raise
    except SymderiveError as error:
        _stop(f"Error: {error}", error.exit_status)
    except (KeyboardInterrupt, click.Abort):
        _stop("\nInterrupted.", INTERRUPTED)
    except click.ClickException as error:
        _stop(f"Error: {error.format_message()}", INPUT_OR_OUTPUT_ERROR)
    except OSError as error:
        _stop(f"Error: {error.filename or 'input or output failed'}: {error.strerror or error}", INPUT_OR_OUTPUT_ERROR)
    except MemoryError as error:
        _stop(f"Error: there is not enough memory for this. {error}".rstrip(), INPUT_OR_OUTPUT_ERROR)
    except Exception:
        _stop(f"{traceback.format_exc()}\nError: this is a fault in symderive, and no verdict on your work.", OWN_FAULT)


def _stop(message: str, status: int) -> NoReturn:
    with suppress(OSError):  # standard error may be on the full disk too
        click.echo(message, err=True)
    raise click.exceptions.Exit(status)


class Commands(click.Group):
    """The commands, in the order of their use."""

    def main(self, *args: Any, **settings: Any) -> Any:
        # On Windows click would expand the `*` of a formula into the names of files.
        return super().main(*args, **{"windows_expand_args": False, **settings})

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _exit_statuses():  # `--help` is printed here
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _exit_statuses(), Option.as_flags():
            return super().invoke(ctx)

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
    if unwinding := signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _unwind)
    try:
        main(prog_name="symderive")
    except OSError:  # click could not print a usage error
        sys.exit(INPUT_OR_OUTPUT_ERROR)
    finally:
        if unwinding and signal.signal(signal.SIGTERM, signal.SIG_DFL) == signal.SIG_DFL:  # `_unwind` has run
            signal.raise_signal(signal.SIGTERM)
        gc.freeze()
        _flush_output()


class _Terminated(BaseException):
    """SIGTERM as an exception, so that drafts and temporary folders are removed before it ends the process."""


def _unwind(number: int, frame: object) -> NoReturn:
    signal.signal(number, signal.SIG_DFL)
    raise _Terminated


def _flush_output() -> None:
    """Text that cannot be written stays in its buffer, where Python would fail on it at exit with status 120."""
    failed = False
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            failed = True
    if failed:
        sys.exit(INPUT_OR_OUTPUT_ERROR)
