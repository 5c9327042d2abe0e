"""`symderive verify`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

from symderive.cli.options import note

if TYPE_CHECKING:
    from symderive.checking.report import Report
    from symderive.checking.steps import StepErrors


@click.command()
@click.argument("subject", metavar="FILE.py")
@click.option("--plot", metavar="FILE", help="Plot error against step size, as .png, .svg or .pdf.")
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="Seed for random choices."
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.pass_context
def verify(ctx: click.Context, subject: str, plot: str | None, seed: int, as_json: bool) -> None:
    """Check a gradient against finite differences.

    FILE.py defines params(), loss(**params) and grad(**params). This command runs the file as Python, so
    name only a file that you trust.

    \b
      symderive verify my_loss.py
      symderive verify my_loss.py --plot steps.png

    The exit status is 0 if the gradient is right, 1 if it is wrong, 3 if the check cannot decide, and 2 if
    the file cannot be run.
    """
    from symderive.checking.plot import plot_format
    from symderive.checking.report import EXIT_STATUS
    from symderive.cli.verify_view import show_json, show_report

    if Path(subject).suffix.lower() != ".py":
        raise click.BadParameter(f"expected a Python file, found {subject!r}", param_hint="FILE.py")
    if plot is not None:
        plot_format(plot)
    report, curves = _check_file(Path(subject), seed, with_curves=plot is not None)
    if as_json:
        show_json(report.as_dict())
    else:
        show_report(report)
    if plot is not None:
        _write_plot(curves, plot, Path(subject).name)
    ctx.exit(EXIT_STATUS[report.verdict])


def _check_file(path: Path, seed: int, *, with_curves: bool) -> tuple[Report, list[StepErrors]]:
    import numpy as np

    from symderive.checking.blackbox import check_gradient
    from symderive.checking.steps import step_errors
    from symderive.checking.usercode import run_file

    np.random.seed(seed)  # a file that draws from NumPy's global generator then repeats too
    with _prints_to_stderr(), run_file(path) as script:
        report = check_gradient(*script, seed=seed)
        return report, step_errors(*script, report, seed=seed) if with_curves else []


def _write_plot(curves: list[StepErrors], path: str, title: str) -> None:
    from symderive.checking.plot import plot_step_errors

    if curves:
        plot_step_errors(curves, path, title)
        click.echo(f"Wrote {path}", err=True)
    else:
        note(f"{path} was not written, because no parameter has a gradient to plot.")


@contextmanager
def _prints_to_stderr() -> Iterator[None]:
    """Keep standard output for the result, also from compiled code and child processes."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)
