"""Remembered answers. Expressions are immutable and share most of their parts, so these keep walks linear."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from functools import _lru_cache_wrapper

T = TypeVar("T")

# One function's answers, with room for a large network.
MOST_ANSWERS = 1 << 15
# All answers that may outlive their model: about 8 MB, or a hundred small models.
MOST_CARRIED_OVER = 20_000

_memories: list[_lru_cache_wrapper[Any]] = []


def memoised(function: Callable[..., T]) -> _lru_cache_wrapper[T]:
    remembering = lru_cache(MOST_ANSWERS)(function)
    _memories.append(remembering)
    return remembering


def make_room() -> None:
    """Between models, forget every answer once there are many: those about one model seldom serve another."""
    if sum(memory.cache_info().currsize for memory in _memories) > MOST_CARRIED_OVER:
        for memory in _memories:
            memory.cache_clear()
