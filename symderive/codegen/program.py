"""Turning part of a graph into a Python function, through `sympy.lambdify`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import chain, count
from typing import Any

import numpy as np
import sympy

from symderive.algebra.graph import Graph, upstream
from symderive.algebra.leaves import Entry
from symderive.algebra.quantities import Quantity
from symderive.algebra.subscripts import EXAMPLES, axes
from symderive.calculus.batch import has_examples
from symderive.codegen import runtime
from symderive.codegen.lines import straight_line
from symderive.codegen.printer import Array, NumPyPrinter
from symderive.syntax.model import Model

GLOBALS: Mapping[str, Callable[[], Any]] = {
    "np": lambda: np,
    "special": lambda: import_module("scipy.special"),
    "floats": lambda: runtime.floats,
    "one_hot": lambda: runtime.one_hot,
}


@dataclass(frozen=True)
class Mean:
    """A result that is averaged over the examples: a loss per example, or a gradient summed over them."""

    quantity: Quantity


Result = Quantity | Mean | Mapping[str, "Result"] | tuple["Result", ...]


@dataclass(frozen=True)
class Program:
    """A generated function. It takes arrays by the model's names, with examples along their first axis."""

    function: Callable[..., Any]
    arguments: tuple[Quantity, ...]
    body: str  # the source below the `def` line
    globals: Mapping[str, str]  # the name in `body` of each entry of GLOBALS that it uses
    shapes: tuple[tuple[str, ...], ...]  # of every array that it takes or makes

    def __call__(self, /, **arrays: Any) -> Any:
        return self.function(*[arrays[argument.name] for argument in self.arguments])


def generate(
    model: Model, graph: Graph, result: Result, given: Sequence[Quantity], spare: Sequence[Quantity] = ()
) -> Program:
    """The function that computes `result` from `given`, and from any of `spare` that it turns out to need."""
    graph = {quantity: expr for quantity, expr in graph.items() if quantity not in given}
    needed = upstream(graph, *_quantities(result))
    names = _Names([*model.quantities, *model.size_names, *(quantity.name for quantity in (*graph, *given))])
    lines = straight_line({quantity: graph[quantity] for quantity in graph if quantity in needed}, names.unused)
    needed = upstream(lines, *_quantities(result))
    arguments = [*given, *(quantity for quantity in spare if quantity in needed and quantity not in given)]
    printer = NumPyPrinter([quantity for quantity in (*given, *spare) if has_examples(quantity)], names)
    assignments = [(q.name, Array(expr, axes(q.shape))) for q, expr in lines.items() if q in needed]
    returned = _returned(result, printer)
    for _, array in assignments:  # printing tells which sizes and modules the opening lines must provide
        printer.doprint(array)
    opening = _opening(model, arguments, spare, names)
    opening += [(q.name, repr(q.value)) for q in model.having("const") if q in needed]
    function = sympy.lambdify(
        [sympy.Symbol(argument.name) for argument in arguments],
        sympy.Symbol(returned),
        modules=[{spelling: GLOBALS[name]() for name, spelling in names.globals.items()}],
        printer=printer,
        cse=lambda expr: ([*opening, *assignments], expr),
        use_imps=False,
        docstring_limit=0,
    )
    body = inspect.getsource(function).partition("\n")[2]
    shapes = tuple(quantity.shape for quantity in (*arguments, *lines))
    return Program(function, tuple(arguments), body, names.globals, shapes)


class _Names:
    """Spells what the code needs besides the model's quantities, which keep their own names."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = set(taken)
        self.globals: dict[str, str] = {}
        self.sizes: dict[str, str] = {}

    def unused(self, wish: str) -> str:
        name = next(name for name in chain([wish], (f"{wish}_{n}" for n in count(2))) if name not in self.taken)
        self.taken.add(name)
        return name

    def module(self, name: str) -> str:
        if name not in self.globals:
            self.globals[name] = self.unused(name)
        return self.globals[name]

    def size(self, name: str) -> str:
        if name not in self.sizes and not name.isdigit():
            self.sizes[name] = self.unused("N") if name == EXAMPLES else name
        return self.sizes.get(name, name)


def _quantities(result: Result) -> list[Quantity]:
    if isinstance(result, Quantity | Mean):
        return [result.quantity if isinstance(result, Mean) else result]
    return [q for part in (result.values() if isinstance(result, Mapping) else result) for q in _quantities(part)]


def _returned(result: Result, printer: NumPyPrinter) -> str:
    if isinstance(result, Mapping):
        return "{" + ", ".join(f'"{key}": {_returned(part, printer)}' for key, part in result.items()) + "}"
    if isinstance(result, tuple):
        return ", ".join(_returned(part, printer) for part in result)
    if isinstance(result, Mean):
        name = result.quantity.name
        return f"{name}.mean()" if has_examples(result.quantity) else f"{name} / {printer.size(EXAMPLES)}"
    at = axes(result.shape)
    return str(printer.array(Entry(result), at[-1:] + at[:-1] if has_examples(result) else at))


def _opening(
    model: Model, arguments: list[Quantity], spare: Sequence[Quantity], names: _Names
) -> list[tuple[str, str]]:
    """Lines that convert the arguments and read off the sizes. An array that only has a size joins `arguments`."""
    labels = [q for q in arguments if q.one_hot]
    classes = {q: q.shape[-2] for q in labels}
    wanted = {*names.sizes, *classes.values()}
    sizes = {}
    for size in [size for size in (EXAMPLES, *model.size_names) if size in wanted]:
        # Labels do not tell how many classes there are, so they are the last resort.
        holders = [q for q in (*arguments, *spare) if size in q.shape and classes.get(q) != size]
        if holders or size not in model.sizes:
            holder = (holders or [q for q in (*arguments, *spare) if size in q.shape])[0]
            arguments += [holder] * (holder not in arguments)
            place = (holder.shape.index(size) + has_examples(holder)) % len(holder.shape)
            sizes[names.size(size)] = f"{holder.name}.shape[{place}]"
        else:
            sizes[size] = str(model.sizes[size])
    listed = ", ".join(argument.name for argument in arguments)
    converted = [(listed if len(arguments) > 1 else f"[{listed}]", f"{names.module('floats')}({listed})")]
    expanded = [(q.name, f"{names.module('one_hot')}({q.name}, {classes[q]}, {len(q.shape)})") for q in labels]
    return [*converted, *sizes.items(), *expanded]
