"""Work on the rows of a table in blocks that stay in cache, shared among threads."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache, reduce
from operator import add
from typing import TypeVar

from symderive.codegen.blas import blas_is_serial
from symderive.codegen.blas import serial_blas as serial_blas

T = TypeVar("T")

BLOCK_BYTES = 6 << 20
# Below this many rows, a matrix product spends its time reading the weights.
LEAST_ROWS = 64


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A forked process inherits no threads, so each process has a pool of its own."""
    return ThreadPoolExecutor(threads, "symderive")


def split_rows(rows: int, row_bytes: int, least: int = LEAST_ROWS) -> list[slice]:
    """Blocks of nearly equal length that cover the rows. There is always at least one."""
    longest = max(BLOCK_BYTES // max(row_bytes, 1), least)
    count = max(-(-rows // longest), 1)
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def map_blocks(work: Callable[[slice], T], rows: int, row_bytes: int, least: int = LEAST_ROWS) -> Iterator[T]:
    """Yield `work(block)` for each block of rows, in row order.

    `row_bytes` is the memory that `work` touches for one row. The blocks depend on nothing else, so neither
    do the results. They take as many threads as BLAS would have, which `OMP_NUM_THREADS` limits.
    """
    blocks = split_rows(rows, row_bytes, least)
    with serial_blas() as threads:
        if len(blocks) == 1 or threads == 1:
            yield from map(work, blocks)
        else:
            yield from _on_threads(work, blocks, threads)


def sum_blocks(work: Callable[[slice], T], rows: int, row_bytes: int) -> T:
    """The sum of `work(block)` over the blocks, added in row order."""
    if rows * row_bytes <= BLOCK_BYTES and blas_is_serial():
        return work(slice(0, rows))
    return reduce(add, map_blocks(work, rows, row_bytes))


def _on_threads(work: Callable[[slice], T], blocks: list[slice], threads: int) -> Iterator[T]:
    """The calling thread takes its share, because waking it for each result costs as much as a small block."""
    pool, waiting = _pool(threads - 1, os.getpid()), deque(blocks)
    pending: deque[tuple[slice, Future[T]]] = deque()
    try:
        while waiting or pending:
            while waiting and len(pending) < 3 * threads:
                block = waiting.popleft()
                # NumPy keeps its error state in the context.
                pending.append((block, pool.submit(copy_context().run, work, block)))
            unstarted = (i for i, (_, future) in enumerate(pending) if future.cancel())
            if pending[0][1].done() or (i := next(unstarted, None)) is None:
                yield pending.popleft()[1].result()
                continue
            block, own = pending[i][0], Future[T]()
            pending[i] = block, own
            try:
                own.set_result(work(block))
            except Exception as error:  # Raised in its turn, so that the first bad row is the one reported.
                own.set_exception(error)
    finally:
        for _, future in pending:
            future.cancel()
