"""Work on the rows of a table in blocks that stay in cache, shared among threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache, reduce
from operator import add
from typing import Any, TypeVar

import numpy  # noqa: F401  (threadpoolctl finds only the BLAS that is already loaded)
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

BLOCK_BYTES = 6 << 20
# Below this many rows, a matrix product spends its time reading the weights.
LEAST_ROWS = 64


class _Blas:
    """Holds BLAS to one thread for as long as anybody asks. The setting belongs to the whole process."""

    def __init__(self) -> None:
        self.libraries: list[Any] = ThreadpoolController().select(user_api="blas").lib_controllers
        self.lock = threading.Lock()
        self.holders = 0
        self.threads: list[int] = []

    def hold(self) -> int:
        with self.lock:
            if not self.holders:
                self.threads = [library.get_num_threads() or 1 for library in self.libraries]
                for library in self.libraries:
                    library.set_num_threads(1)
            self.holders += 1
            return min(self.threads or [os.cpu_count() or 1])

    def release(self) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                for library, threads in zip(self.libraries, self.threads, strict=True):
                    library.set_num_threads(threads)


_blas = cache(_Blas)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A forked process inherits no threads, so each process has a pool of its own."""
    return ThreadPoolExecutor(threads, "symderive")


@contextmanager
def serial_blas() -> Iterator[int]:
    """Hold BLAS to one thread, so that its sums have one order. Gives the number of threads that it had."""
    blas = _blas()
    threads = blas.hold()
    try:
        yield threads
    finally:
        blas.release()


def split_rows(rows: int, row_bytes: int) -> list[slice]:
    """Blocks of nearly equal length that cover the rows. There is always at least one."""
    longest = max(BLOCK_BYTES // max(row_bytes, 1), LEAST_ROWS)
    count = max(-(-rows // longest), 1)
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def map_blocks(work: Callable[[slice], T], rows: int, row_bytes: int) -> Iterator[T]:
    """Yield `work(block)` for each block of rows, in row order.

    `row_bytes` is the memory that `work` touches for one row. The blocks depend on nothing else, so neither
    do the results. They take as many threads as BLAS would have, which `OMP_NUM_THREADS` limits.
    """
    blocks = split_rows(rows, row_bytes)
    with serial_blas() as threads:
        if len(blocks) == 1 or threads == 1:
            yield from map(work, blocks)
        else:
            yield from _on_threads(work, blocks, threads)


def sum_blocks(work: Callable[[slice], T], rows: int, row_bytes: int) -> T:
    """The sum of `work(block)` over the blocks, added in row order."""
    if rows * row_bytes <= BLOCK_BYTES and _blas().holders:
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
