"""What a run reports while it works, and how code with no listener at hand reaches one."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Literal, NamedTuple, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

REMINDER = 60.0  # seconds until `warn` repeats a text, since many threads and workers meet the same trouble


class Note(NamedTuple):
    """Something to tell the user."""

    text: str
    level: Literal["detail", "info", "warning"] = "info"


class Began(NamedTuple):
    """A stage has started."""

    stage: Literal[
        "scan", "check", "dedup", "count", "shuffle", "split", "pack", "group", "join", "convert", "upload"
    ]
    total: int  # bytes for "scan", files for "upload", else rows


class Advanced(NamedTuple):
    """A stage has done this much more."""

    stage: str
    amount: int = 0  # in the unit of the stage's total
    bytes: int = 0


Event = Note | Began | Advanced
Listener = Callable[[Event], None]


def warn(text: str) -> None:
    """Pass a warning to the innermost listener of the calling code, or else to the logger `tfr`."""
    next((own for own in _listeners.get() if own.is_listening), _LOGGER).hear(text)


def log(event: Event) -> None:
    """The default listener, which passes notes to the logger `tfr`."""
    if isinstance(event, Note):
        import logging  # every command imports this module, and few need that one

        level = {"detail": logging.DEBUG, "info": logging.INFO, "warning": logging.WARNING}[event.level]
        logging.getLogger("tfr").log(level, "%s", event.text)


@contextmanager
def listening(listener: Callable[[Note], None]) -> Iterator[None]:
    """Send the warnings of this block to `listener`, which any of the block's threads may call."""
    own = _Sparing(listener)
    token = _listeners.set((own, *_listeners.get()))
    try:
        yield
    finally:
        own.is_listening = False  # for threads that were left behind
        _listeners.reset(token)


def with_listeners(function: Callable[P, R]) -> Callable[P, R]:
    """Wrap a function for another thread, so that it has the caller's listeners and other context."""
    context = copy_context()

    def call(*arguments: P.args, **options: P.kwargs) -> R:
        return context.copy().run(function, *arguments, **options)

    return call


class _Sparing:
    """Spares a listener the repeats of a warning."""

    def __init__(self, listener: Callable[[Note], None]) -> None:
        self.is_listening = True
        self._listener = listener
        self._quiet_until: dict[str, float] = {}
        self._lock = threading.Lock()

    def hear(self, text: str) -> None:
        with self._lock:
            now = time.monotonic()
            if now < self._quiet_until.get(text, now):
                return
            self._quiet_until[text] = now + REMINDER
        self._listener(Note(text, "warning"))


_LOGGER = _Sparing(log)
# The innermost first. Not one list for the process, in which several runs may go on at once.
_listeners: ContextVar[tuple[_Sparing, ...]] = ContextVar("listeners", default=())
