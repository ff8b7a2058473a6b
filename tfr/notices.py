"""Warnings from code that has no listener at hand, such as a request that is being retried."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class Notice(NamedTuple):
    topic: str  # many threads and workers meet the same trouble, and only the first is heard
    text: str
    again_after: float = math.inf  # seconds until the topic may come up again


def notify(notice: Notice) -> None:
    """Pass a notice to the innermost listener of the calling code, or else to the logger `tfr`."""
    next((own for own in _listeners.get() if own.is_listening), _LOGGER).hear(notice)


@contextmanager
def listening(listener: Callable[[Notice], None]) -> Iterator[None]:
    """Send the notices of this block to `listener`, which any of the block's threads may call."""
    own = _Sparing(listener)
    token = _listeners.set((own, *_listeners.get()))
    try:
        yield
    finally:
        own.is_listening = False  # for threads that were left behind
        _listeners.reset(token)


def with_listeners(function: Callable[P, R]) -> Callable[P, R]:
    """Wrap a function for another thread, so that its notices go where the caller's do."""
    listeners = _listeners.get()

    def call(*arguments: P.args, **options: P.kwargs) -> R:
        token = _listeners.set(listeners)
        try:
            return function(*arguments, **options)
        finally:
            _listeners.reset(token)

    return call


class _Sparing:
    """Spares a listener the repeats of a topic."""

    def __init__(self, listener: Callable[[Notice], None]) -> None:
        self.is_listening = True
        self._listener = listener
        self._quiet_until: dict[str, float] = {}
        self._lock = threading.Lock()

    def hear(self, notice: Notice) -> None:
        with self._lock:
            now = time.monotonic()
            if now < self._quiet_until.get(notice.topic, now):
                return
            self._quiet_until[notice.topic] = now + notice.again_after
        self._listener(notice)


def _log(notice: Notice) -> None:
    import logging  # every command imports this module, and few need that one

    logging.getLogger("tfr").warning("%s", notice.text)


_LOGGER = _Sparing(_log)
# The innermost first. Not one list for the process, in which several runs may go on at once.
_listeners: ContextVar[tuple[_Sparing, ...]] = ContextVar("listeners", default=())
