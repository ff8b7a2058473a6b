"""A snapshot caches what one run has learnt about its input, so all steps see the same commit or download.

It also keeps the secrets of the input URLs. All other code gets URLs without secrets, and so can't leak them.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any, BinaryIO, TypeVar

from tfr.storage.store import Entry
from tfr.storage.urls import HIDDEN, has_folders, has_lost_secrets, without_secrets

T = TypeVar("T")
# Creates a spool file for a URL, which the function fills.
SpoolFile = Callable[[str, Callable[[BinaryIO], object]], Entry]


class Snapshot:
    def __init__(self, spool: SpoolFile | None = None) -> None:
        self.spool = spool
        self.links: dict[str, str] = {}  # full URLs, by their names without secrets
        self._known: dict[Hashable, Any] = {}

    def once(self, key: Hashable, find: Callable[[], T]) -> T:
        """Return the cached result for `key`. Call `find` the first time."""
        if key not in self._known:
            self._known.setdefault(key, find())  # if two threads race, the first wins
        found: T = self._known[key]
        return found

    def name_of(self, url: str) -> str:
        """Store a URL's secrets, and return a unique name without them. Other paths are unchanged."""
        if has_folders(url) or without_secrets(url) == url or has_lost_secrets(url):
            return url
        names = (without_secrets(url, f"{HIDDEN}{number or ''}") for number in count())
        return next(name for name in names if self.links.setdefault(name, url) == url)


def snapshot() -> Snapshot:
    """Return the current run's snapshot, or a new snapshot outside a run."""
    return _current.get(None) or Snapshot()


@contextmanager
def new_snapshot(spool: SpoolFile) -> Iterator[None]:
    token = _current.set(Snapshot(spool))
    try:
        yield
    finally:
        _current.reset(token)


_current: ContextVar[Snapshot] = ContextVar("snapshot")
