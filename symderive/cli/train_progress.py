"""A progress bar that appears only once a run has taken a while, and only on a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from symderive.cli.options import console

if TYPE_CHECKING:
    from rich.progress import Progress

    from symderive.training.study import Watcher

PATIENCE = 0.7  # seconds


@contextmanager
def watching(candidates: int) -> Iterator[Watcher | None]:
    """The watcher of a study of this many candidates. Its bar is gone afterwards."""
    start = time.monotonic()
    bar: Progress | None = None

    def watch(place: int, step: int, steps: int | None, objective: float) -> None:
        nonlocal bar
        if time.monotonic() - start < PATIENCE:
            return
        bar = bar or stack.enter_context(_bar())
        which = f"candidate {place + 1} of {candidates}, " if candidates > 1 else ""
        bar.update(
            bar.task_ids[0],
            description=f"{which}step {step:,}, objective {objective:.6g}",
            completed=place + (step / steps if steps else 0),
            total=candidates if steps or candidates > 1 else None,
        )

    with ExitStack() as stack:
        yield watch if sys.stderr.isatty() else None


def _bar() -> Progress:
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(bar_width=20), TimeElapsedColumn(), TextColumn("{task.description}")
    bar = Progress(*columns, console=console(stderr=True), transient=True)
    bar.add_task("", total=None)
    return bar
