"""What one run has found out about its input, so that all its steps see the same commit or download.

The secrets of its URLs stay here too. All other code gets a name without them, and so can't show them.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any, BinaryIO, TypeVar

from tfr.storage.store import Entry
from tfr.storage.urls import HIDDEN, has_folders, has_lost_secrets, without_secrets

T = TypeVar("T")
Spool = Callable[[str, Callable[[BinaryIO], object]], Entry]  # has a function write a file with some name


class Snapshot:
    def __init__(self, spool: Spool | None = None) -> None:
        self.spool = spool
        self.links: dict[str, str] = {}  # whole URLs, by their names
        self._known: dict[Hashable, Any] = {}

    def once(self, key: Hashable, find: Callable[[], T]) -> T:
        """What `find` gave at the first call with this key."""
        if key not in self._known:
            self._known.setdefault(key, find())  # of two threads, the first counts
        found: T = self._known[key]
        return found

    def name_of(self, url: str) -> str:
        """Keep a URL's secrets, and return its name. Any other path is its own name."""
        if has_folders(url) or without_secrets(url) == url or has_lost_secrets(url):
            return url
        names = (without_secrets(url, f"{HIDDEN}{number or ''}") for number in count())
        return next(name for name in names if self.links.setdefault(name, url) == url)


def snapshot() -> Snapshot:
    """That of the run. Outside a run, a new one."""
    return _current.get(None) or Snapshot()


@contextmanager
def new_snapshot(spool: Spool) -> Iterator[None]:
    token = _current.set(Snapshot(spool))
    try:
        yield
    finally:
        _current.reset(token)


_current: ContextVar[Snapshot] = ContextVar("snapshot")
