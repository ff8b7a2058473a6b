"""Settings of the running process."""

import ctypes
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_STOPS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def signals_held() -> Iterator[None]:
    """Put off SIGINT and SIGTERM during a short step that must not stop halfway."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    with ExitStack() as stack:
        # New processes inherit the mask. It covers only this thread, so the handlers are swapped too.
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
        for number in _STOPS if threading.current_thread() is threading.main_thread() else ():
            if callable(signal.getsignal(number)):
                stack.callback(signal.signal, number, signal.signal(number, _send_to_this_thread))
        yield


def _send_to_this_thread(number: int, _: object) -> None:
    """Pass a signal on to this thread, where it is blocked and so waits."""
    signal.pthread_kill(threading.get_ident(), number)


def expect_large_blocks() -> None:
    """The gentle form of `reuse_memory`, for a user's process: glibc keeps blocks like the last it freed."""
    bytes(8 << 20)  # its pages are never touched


def reuse_memory() -> None:
    """Make glibc keep freed blocks. By default it maps each large array afresh, at a fault per page.

    The very largest are still mapped, since the holes that they would leave add up to hundreds of megabytes.
    """
    trim_threshold, mmap_threshold = -1, -3  # from malloc.h
    with suppress(AttributeError, OSError):  # another C library
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 16 << 20)
        mallopt(trim_threshold, 256 << 20)
