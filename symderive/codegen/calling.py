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
from symderive.codegen.blocks import LEAST_ROWS, map_blocks
from symderive.codegen.carried.for_numpy import Array
from symderive.codegen.routine import Footprint, Routine
from symderive.errors import DataError
from symderive.syntax.model import Model

# A block's own arrays are at least this many times the weights and their gradients, which each block must pass over.
OUTWEIGH = 4


def in_blocks(
    model: Model, routine: Routine, values: Mapping[str, ArrayLike]
) -> tuple[int, Iterator[tuple[slice, Any]]]:
    """The number of examples; and each block of them in order, with the routine's result there."""
    arrays, sizes = checked(model, routine.arguments, values)
    rows, footprint = sizes.get(EXAMPLES, 1), routine.footprint(sizes)
    entry_bytes = max([4, *(array.itemsize for array in arrays.values() if array.dtype.kind in "fc")])
    refuse_unless_it_fits(footprint, rows, entry_bytes)
    data = [argument for argument in routine.arguments if has_examples(argument)]

    def run(block: slice) -> tuple[slice, Any]:
        part = {argument.name: arrays[argument.name][block] for argument in data}

        def check(labels: bool) -> None:
            for argument in data:
                if argument.domain and argument.one_hot == labels:
                    check_domain(argument, part[argument.name], block.start, sizes)

        check(labels=False)
        try:
            return block, routine(**arrays | part)
        except np.linalg.LinAlgError:
            raise DataError("a matrix that the model inverts is singular at these values") from None
        except ValueError:  # the routine checks labels as it reads them, but cannot say in which row
            check(labels=True)
            raise

    fixed, per_example = footprint.touched
    least = min(OUTWEIGH * fixed // max(per_example, 1) + 1, LEAST_ROWS)
    return rows, map_blocks(run, rows, 8 * per_example, least)


def refuse_unless_it_fits(footprint: Footprint, rows: int, entry_bytes: int = 8) -> None:
    needed = entry_bytes * max(footprint.returned.at(rows), footprint.largest)
    if hasattr(os, "sysconf") and needed > (memory := os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")):
        here = f"this machine has {memory / 1e9:,.0f} GB"
        raise DataError(f"at these sizes the result needs {needed / 1e9:,.0f} GB of memory, and {here}")


class Gathering:
    """One result of all the blocks together: by example, or added up."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.whole: Any = None

    def place(self, block: slice, part: Array) -> None:
        if block.stop - block.start == self.rows:
            self.whole = part
            return
        if self.whole is None:
            self.whole = np.empty((self.rows, *part.shape[1:]), part.dtype)
        self.whole[block] = part

    def add(self, part: Array, share: float = 1.0) -> None:
        """The part is the routine's own new array, so it may be overwritten."""
        if share != 1:
            part *= share
        if self.whole is None:
            self.whole = part
        else:
            self.whole += part
