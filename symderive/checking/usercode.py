"""Running a user's Python file, and pointing to the line of it that is at fault."""

import inspect
import runpy
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from symderive.errors import SymderiveError

Function = Callable[..., Any]

# A user's code may call sys.exit, which must not pass for a verdict.
FAILURES = (Exception, SystemExit)

_LIBRARIES = (
    "<frozen",
    str(Path(__file__).parent),
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
)


class UserCodeError(SymderiveError):
    """The code to be checked cannot be run, or does not give what a check needs."""


class Script(NamedTuple):
    """What a file gives to check, in the order of `check_gradient`'s arguments."""

    loss: Function
    grad: Function
    params: Any


@contextmanager
def run_file(path: Path) -> Iterator[Script]:
    """Run the file. Within the block it can import its neighbours, as under `python FILE.py`."""
    if not path.is_file():
        raise UserCodeError(f"cannot read {path}: {'it is a folder' if path.is_dir() else 'no such file'}")
    search_path, arguments = sys.path, sys.argv
    sys.path, sys.argv = [str(path.resolve().parent), *sys.path], [str(path)]
    try:
        with blaming(f"running {path.name}"):
            names = runpy.run_path(str(path))
        if missing := [name for name in ("params", "loss", "grad") if not callable(names.get(name))]:
            raise UserCodeError(
                f"{path} has no function named {', '.join(missing)}. "
                "It must define params(), loss(**params) and grad(**params)."
            )
        with blaming("params", names["params"]):
            params = names["params"]()
        yield Script(names["loss"], names["grad"], params)
    finally:
        sys.path, sys.argv = search_path, arguments


@contextmanager
def blaming(role: str, function: Function | None = None) -> Iterator[None]:
    """Turn an exception in the user's code into a plain message with their line."""
    try:
        yield
    except FAILURES as error:
        raise UserCodeError(describe(error, role, function)) from error


def describe(error: BaseException, role: str, function: Function | None = None) -> str:
    """`loss raised ValueError: ... (mine.py, line 7)`."""
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        text, place = error.msg, _place(error.filename, error.lineno)
    else:
        text, place = str(error).strip(), _raising_line(error) or _defining_line(function)
    return f"{role} raised {type(error).__name__}{': ' if text else ''}{text}{place}"


def returning_line(function: Function, call: Callable[[], object]) -> str:
    """Where `function` returns when `call` runs it, as ` (mine.py, line 7)`."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    places = [""]

    def watch(frame: FrameType, event: str, _: object) -> None:
        if event == "return" and frame.f_code is code:
            places.append(_place(frame.f_code.co_filename, frame.f_lineno))

    profiler = sys.getprofile()
    sys.setprofile(watch)
    try:
        with suppress(*FAILURES):
            call()
    finally:
        sys.setprofile(profiler)
    return places[-1]


def nonfinite_line(function: Function, call: Callable[[], object]) -> str:
    """Where NumPy first makes a NaN, or else an infinity, when `call` runs `function`."""
    for trap in (np.errstate(invalid="raise"), np.errstate(divide="raise", over="raise")):
        try:
            with trap:
                call()
        except FAILURES as error:
            return _raising_line(error)
    return returning_line(function, call)


def _raising_line(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
    return _place(own[-1].filename, own[-1].lineno) if own else ""


def _defining_line(function: Function | None) -> str:
    code = getattr(function, "__code__", None)
    return _place(code.co_filename, code.co_firstlineno) if code else ""


def _place(filename: str, line: int | None) -> str:
    return f" ({Path(filename).name}, line {line})"
