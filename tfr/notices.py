"""Warnings from code that has no listener at hand, such as a request that is being retried."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Notice(NamedTuple):
    topic: str  # many threads and workers meet the same trouble, and only the first is heard
    text: str
    again_after: float = math.inf  # seconds until the topic may come up again


def notify(notice: Notice) -> None:
    """Pass a notice to the latest listener of this process, or else to the logger `tfr`."""
    _listeners[-1].hear(notice)


@contextmanager
def listening(listener: Callable[[Notice], None]) -> Iterator[None]:
    """Send notices to `listener` for a while. It may be called from any thread."""
    _listeners.append(own := _Sparing(listener))
    try:
        yield
    finally:
        _listeners.remove(own)


class _Sparing:
    """Spares a listener the repeats of a topic."""

    def __init__(self, listener: Callable[[Notice], None]) -> None:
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


_listeners = [_Sparing(_log)]
