"""Signal handling and memory settings of the running process."""

import ctypes
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_STOPS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Defer SIGINT and SIGTERM during a short step that must not stop halfway."""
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
    """Resend a signal to this thread, where it is blocked and so stays pending."""
    signal.pthread_kill(threading.get_ident(), number)


def expect_large_blocks() -> None:
    """Make glibc reuse freed blocks of up to 8 MiB. A milder `reuse_memory`, for a user's process.

    When glibc frees a mapped block, it raises its threshold for mapping to the size of that block.
    """
    bytes(8 << 20)  # its pages are never touched


def reuse_memory() -> None:
    """Make glibc reuse freed blocks. By default it maps each large array anew, with a page fault per page.

    Blocks over 16 MiB are still mapped, since they would leave holes of hundreds of megabytes in the heap.
    """
    trim_threshold, mmap_threshold = -1, -3  # from malloc.h
    with suppress(AttributeError, OSError):  # another C library
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 16 << 20)
        mallopt(trim_threshold, 256 << 20)
