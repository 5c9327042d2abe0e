"""Calling a routine on a user's arrays: checked, in blocks of examples, and only if the result can fit in memory."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symderive.algebra.subscripts import EXAMPLES
from symderive.calculus.batch import has_examples
from symderive.codegen.arguments import check_domain, checked
from symderive.codegen.blocks import map_blocks
from symderive.codegen.carried.for_numpy import Array
from symderive.codegen.plan import Total
from symderive.codegen.routine import Footprint, Routine
from symderive.errors import DataError
from symderive.syntax.model import Model

# A block's own arrays are at least this many times the weights and their gradients, which each block must pass over.
OUTWEIGH = 4
ENOUGH_ROWS = 48  # for a matrix product to spend most of its time multiplying, and not reading the weights
# NumPy copies broadcast operands into a buffer to lengthen rows shorter than this. Its own 8,192 halves the speed.
BUFFER_ENTRIES = 1024
FEW_ENTRIES = 4096  # in all, below which BLAS starts no threads, and blocks would cost more than the work


def called(model: Model, routine: Routine, values: Mapping[str, ArrayLike]) -> list[Array]:
    """Each part of the routine's result, for all the examples."""
    arrays, sizes = checked(model, routine.arguments, values)
    rows, footprint = sizes.get(EXAMPLES, 1), routine.footprint(sizes)
    if footprint.touched.at(rows) < FEW_ENTRIES:
        return list(map(np.asarray, _on_block(routine, arrays, slice(0, rows), sizes)))
    entry_bytes = max([4, *(array.itemsize for array in arrays.values() if array.dtype.kind in "fc")])
    refuse_unless_it_fits(footprint, rows, entry_bytes)
    return _in_blocks(routine, arrays, sizes)


def _in_blocks(routine: Routine, arrays: dict[str, Array], sizes: Mapping[str, int]) -> list[Array]:
    rows, footprint = sizes.get(EXAMPLES, 1), routine.footprint(sizes)
    data = [argument for argument in routine.arguments if has_examples(argument)]
    wholes: dict[int, Array] = {}

    def run(block: slice) -> dict[int, Array]:
        """What is by example goes to its place at once, while it is in this thread's cache. The rest is to be added."""
        length, terms = block.stop - block.start, {}
        given = arrays | {argument.name: arrays[argument.name][block] for argument in data}
        with np.errstate():  # which also restores the buffer
            np.setbufsize(BUFFER_ENTRIES)
            results = _on_block(routine, given, block, sizes)
        for place, (part, value) in enumerate(zip(routine.parts, results, strict=True)):
            if length < rows and routine.by_example[place]:
                if place not in wholes:
                    wholes.setdefault(place, np.empty((rows, *value.shape[1:]), value.dtype))
                wholes[place][block] = value
                continue
            if length < rows and not isinstance(part, Total):
                value *= length / rows
            terms[place] = value
        return terms

    fixed, per_example = footprint.touched
    least = min(OUTWEIGH * (fixed + footprint.revisited) // max(per_example, 1) + 1, ENOUGH_ROWS)
    least = max(least, fixed // max(2 * per_example, 1))  # a look-up's gradient is a whole table, however few the rows
    sums: dict[int, Array] = {}
    for terms in map_blocks(run, rows, 8 * per_example, least):
        for place, term in terms.items():
            if place in sums:
                sums[place] += term
            else:
                sums[place] = term
    return [np.asarray(whole) for _, whole in sorted((wholes | sums).items())]


def _on_block(routine: Routine, arrays: Mapping[str, Array], block: slice, sizes: Mapping[str, int]) -> list[Array]:
    def check(labels: bool) -> None:
        for argument in routine.arguments:
            if argument.domain and has_examples(argument) and argument.one_hot == labels:
                check_domain(argument, arrays[argument.name], block.start, sizes)

    check(labels=False)
    try:
        return list(_flattened(routine(**arrays)))
    except np.linalg.LinAlgError:
        raise DataError("a matrix that the model inverts is singular at these values") from None
    except ValueError:  # the routine checks labels as it reads them, but cannot say in which row
        check(labels=True)
        raise


def _flattened(result: Any) -> Iterator[Array]:
    if isinstance(result, dict | tuple):
        for part in result.values() if isinstance(result, dict) else result:
            yield from _flattened(part)
    else:
        yield result


def refuse_unless_it_fits(footprint: Footprint, rows: int, entry_bytes: int = 8) -> None:
    needed = entry_bytes * max(footprint.returned.at(rows), footprint.largest)
    if hasattr(os, "sysconf") and needed > (memory := os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")):
        here = f"this machine has {memory / 1e9:,.0f} GB"
        raise DataError(f"at these sizes the result needs {needed / 1e9:,.0f} GB of memory, and {here}")
