"""The notes and progress events of a run, and `warn`, for code that is not given a listener."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Literal, NamedTuple, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

REPEAT_SECONDS = 60.0  # before `warn` repeats a text; many threads and workers hit the same problem


class Note(NamedTuple):
    """A message for the user, as passed to `on_event`.

    `level` is "warning" if the data may be affected or the user should act, "info" for ordinary
    messages, and "detail" for debugging.
    """

    text: str
    level: Literal["detail", "info", "warning"] = "info"


class Began(NamedTuple):
    """A phase of a run has started, as passed to `on_event`.

    `stage` names the phase. `total` is the work ahead: bytes for "scan", files for "upload", and rows for the
    other phases.
    """

    stage: Literal[
        "scan", "check", "dedup", "count", "shuffle", "split", "pack", "group", "join", "convert", "upload"
    ]
    total: int


class Advanced(NamedTuple):
    """A phase has made progress, as passed to `on_event`.

    `amount` is in the unit of `Began.total`. Both `amount` and `bytes` are increments, not running totals.
    """

    stage: str
    amount: int = 0
    bytes: int = 0


Event = Note | Began | Advanced
Listener = Callable[[Event], None]


def warn(text: str) -> None:
    """Pass a warning to the innermost listener of the calling code, or else to the logger `tfr`."""
    next((listener for listener in _listeners.get() if listener.is_listening), _LOGGER).warn(text)


def log(event: Event) -> None:
    """The default listener, which passes notes to the logger `tfr`."""
    if isinstance(event, Note):
        import logging  # every command imports this module, and few need logging

        level = {"detail": logging.DEBUG, "info": logging.INFO, "warning": logging.WARNING}[event.level]
        logging.getLogger("tfr").log(level, "%s", event.text)


@contextmanager
def listening(listener: Callable[[Note], None]) -> Iterator[None]:
    """Send the warnings of this block to `listener`. It may be called from any thread of the block."""
    throttled = _Throttled(listener)
    token = _listeners.set((throttled, *_listeners.get()))
    try:
        yield
    finally:
        throttled.is_listening = False  # threads that outlive the block fall back to an outer listener
        _listeners.reset(token)


def with_listeners(function: Callable[P, R]) -> Callable[P, R]:
    """Wrap a function so that another thread runs it with the caller's listeners and context variables."""
    context = copy_context()

    def call(*arguments: P.args, **options: P.kwargs) -> R:
        return context.copy().run(function, *arguments, **options)

    return call


class _Throttled:
    """Passes warnings to a listener, and drops any that was already shown in the last minute."""

    def __init__(self, listener: Callable[[Note], None]) -> None:
        self.is_listening = True
        self._listener = listener
        self._quiet_until: dict[str, float] = {}
        self._lock = threading.Lock()

    def warn(self, text: str) -> None:
        with self._lock:
            now = time.monotonic()
            if now < self._quiet_until.get(text, now):
                return
            self._quiet_until[text] = now + REPEAT_SECONDS
        self._listener(Note(text, "warning"))


_LOGGER = _Throttled(log)
# The innermost listener first. Not a global list, since a process may have several runs at once.
_listeners: ContextVar[tuple[_Throttled, ...]] = ContextVar("listeners", default=())
