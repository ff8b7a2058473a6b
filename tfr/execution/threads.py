"""Overlap calls that mostly wait, for a disk or the network."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_THREADS = 8  # within the GCS client's pool of 10 connections


def in_threads(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`map` on a few threads. A failure or a signal waits for none of the later calls."""
    if len(items) <= 1:
        return list(map(function, items))
    from multiprocessing.pool import ThreadPool  # unlike an executor's, its threads never hold up an exit

    with ThreadPool(min(len(items), _THREADS)) as pool:
        return list(pool.imap(function, items))
