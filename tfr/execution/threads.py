"""Overlap calls that mostly wait for a disk or the network, or that work without the GIL."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from tfr.events import with_listeners

T = TypeVar("T")
R = TypeVar("R")

THREADS = 8  # within the GCS client's pool of 10 connections
_CALLS_AHEAD = 2


def in_threads(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`map` on a few threads. A failure or a signal waits for none of the later calls."""
    if len(items) <= 1:
        return list(map(function, items))
    from multiprocessing.pool import ThreadPool  # unlike an executor's, its threads never hold up an exit

    with ThreadPool(min(len(items), THREADS)) as pool:
        return list(pool.imap(with_listeners(function), items))


class Ahead(Iterator[T]):
    """An iterator whose next `count` items are made in a thread. Items must not be None.

    The thread never waits for the caller, so this needs no closing. A failure is raised in its turn, and
    again at each later call.
    """

    def __init__(self, items: Iterator[T], count: int = 1) -> None:
        self._request = partial(ThreadPoolExecutor(1, "tfr").submit, with_listeners(next), items, None)
        self._coming: deque[Future[Any]] = deque(self._request() for _ in range(count))

    def __next__(self) -> T:
        item: T | None = self._coming[0].result()
        if item is None:
            raise StopIteration
        self._coming.popleft()
        self._coming.append(self._request())
        return item


def map_ahead(function: Callable[[T], R], items: Iterator[T]) -> Iterator[R]:
    """`map`, with the next few calls under way in threads. One may hold the GIL, and another not."""
    pool = ThreadPoolExecutor(_CALLS_AHEAD, "tfr")
    for future in Ahead((pool.submit(with_listeners(function), item) for item in items), _CALLS_AHEAD):
        yield future.result()
