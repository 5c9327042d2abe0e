"""The errors that symderive raises. Each message names the cause and is fit to show as it is."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar

OWN_FAULT = 70  # the exit status EX_SOFTWARE of sysexits.h

_silencing = threading.Lock()


@contextmanager
def without_warnings() -> Iterator[None]:
    """Ignore warnings. Their filters belong to the whole process, so of callers that overlap, only the first acts.

    A second would save the first one's filter, and put it back for good.
    """
    if not _silencing.acquire(blocking=False):
        yield
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        _silencing.release()


class Option:
    """An option in a message or a note, spelled as its reader would give it.

    `f"Give {Option('l2', 0.1)}"` reads `l2=0.1` in Python and `--l2 0.1` in a command. `flag` is for an option that
    the command names differently, as in `Option("settings", {"H": 8}, flag="--set")`.
    """

    _as_flags: ClassVar[bool] = False  # not a context variable, which a command's worker threads would not see

    def __init__(self, keyword: str, value: object = None, *, flag: str | None = None) -> None:
        self.keyword, self.value, self.flag = keyword, value, flag or "--" + keyword.replace("_", "-")

    def __str__(self) -> str:
        if not Option._as_flags:
            return f"{self.keyword}={'' if self.value is None else repr(self.value)}"
        if self.value is None or isinstance(self.value, bool):
            return self.flag
        if isinstance(self.value, dict):
            return " ".join(f"{self.flag} {name}={value}" for name, value in self.value.items())
        values = self.value if isinstance(self.value, list | tuple) else [self.value]
        return f"{self.flag} {','.join(map(str, values))}"

    @staticmethod
    @contextmanager
    def as_flags() -> Iterator[None]:
        """Spell options as flags while a command runs."""
        before, Option._as_flags = Option._as_flags, True
        try:
            yield
        finally:
            Option._as_flags = before


class SymderiveError(Exception):
    """Bad usage, model or data."""

    exit_status = 2


class ModelError(SymderiveError):
    """A model cannot be read, or cannot do what is asked of it."""


class DataError(SymderiveError):
    """A table, an array or a saved fit cannot be used."""


class DerivationError(SymderiveError):
    """A step of symderive's own derivation failed its check."""

    exit_status = OWN_FAULT


class DivergenceError(SymderiveError):
    """Training moved away from the optimum. `history` has the objective at the start and after each epoch."""

    exit_status = 1

    def __init__(self, message: str, history: Sequence[float] = ()) -> None:
        super().__init__(message)
        self.history = tuple(history)


class UnboundedError(SymderiveError):
    """The loss has no lower bound, so there is nothing to fit."""

    exit_status = 1
