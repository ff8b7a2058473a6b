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
    """`map` on a few threads. After a failure or a signal, it doesn't wait for the remaining calls."""
    if len(items) <= 1:
        return list(map(function, items))
    from multiprocessing.pool import ThreadPool  # unlike ThreadPoolExecutor, it never delays an exit

    with ThreadPool(min(len(items), THREADS)) as pool:
        return list(pool.imap(with_listeners(function), items))


class Prefetcher(Iterator[T]):
    """An iterator that computes its next `count` items in a thread. Items must not be None.

    The thread never waits for the caller, so there is nothing to close. An exception is raised when its
    item is due, and again at each later call.
    """

    def __init__(self, items: Iterator[T], count: int = 1) -> None:
        self._request = partial(ThreadPoolExecutor(1, "tfr").submit, with_listeners(next), items, None)
        self._futures: deque[Future[Any]] = deque(self._request() for _ in range(count))

    def __next__(self) -> T:
        item: T | None = self._futures[0].result()
        if item is None:
            raise StopIteration
        self._futures.popleft()
        self._futures.append(self._request())
        return item


def map_ahead(function: Callable[[T], R], items: Iterator[T]) -> Iterator[R]:
    """`map`, with the next few calls running in threads. They overlap where they release the GIL."""
    pool = ThreadPoolExecutor(_CALLS_AHEAD, "tfr")
    for future in Prefetcher((pool.submit(with_listeners(function), item) for item in items), _CALLS_AHEAD):
        yield future.result()
