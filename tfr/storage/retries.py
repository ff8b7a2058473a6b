"""Retry requests after transient errors, and warn the user if that takes long."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tfr.errors import StorageError
from tfr.events import warn, with_listeners

T = TypeVar("T")

# All in seconds.
TIMEOUT = 60.0  # for one request, which carries at most one chunk
FIRST_DELAY = 0.25
LONGEST_DELAY = 16.0
RETRY_LIMIT = 120.0  # for one request and its retries
FIRST_CONTACT = 5.0  # an endpoint that has never answered is more likely wrong than busy
WARN_AFTER = 8.0  # until the user is warned about a request that has not succeeded
LONGEST_RATE_LIMIT = 600.0  # a rate limit that ends later is not waited for

BUSY = (408, 429, 500, 502, 503, 504)


class RequestError(StorageError):
    status: int | None = None  # the HTTP status, if there was a reply
    reason = ""  # what went wrong, as part of a sentence
    is_transient = False  # whether a retry may succeed
    wait = 0.0  # seconds that the server asks to wait


def failure(action: str, url: str, reason: str, remedy: str, status: int | None = None) -> RequestError:
    """A failure to `action` (a verb) the URL."""
    error = RequestError(f"Can't {action} {url}: {reason}. {remedy}")
    error.status, error.reason, error.is_transient = status, reason, status in BUSY
    return error


def network_failure(action: str, url: str, error: BaseException, remedy: str) -> RequestError:
    """Describe a network error by its innermost cause, since the outer errors quote the request's URL."""
    import ssl

    while inner := error.__cause__ or error.__context__:
        error = inner
    is_system = isinstance(error, OSError) and error.strerror
    cause = getattr(error, "verify_message", None) or (is_system and getattr(error, "strerror", None))
    cause = cause or ("timed out" if isinstance(error, TimeoutError) else "the reply was cut short")
    found = failure(action, url, f"the connection failed ({cause})", remedy)
    found.is_transient = not isinstance(error, ssl.SSLCertVerificationError)
    return found


def retried(
    request: Callable[[], T], service: str, stop: threading.Event | None = None, first_contact: bool = False
) -> T:
    """Call `request` until it succeeds, fails with a permanent error, or runs out of time."""
    started, delay = time.monotonic(), FIRST_DELAY
    with reporting_delay(service) as reasons:
        while True:
            try:
                return request()
            except RequestError as error:
                limit = FIRST_CONTACT if first_contact and not error.status else RETRY_LIMIT
                is_late = time.monotonic() > started + limit or error.wait > LONGEST_RATE_LIMIT
                if is_late or not error.is_transient:
                    raise
                reasons.append(error.reason)
                if (stop or threading.Event()).wait(error.wait + random.uniform(delay / 2, delay)):
                    raise
                delay = min(2 * delay, LONGEST_DELAY)


@contextmanager
def reporting_delay(service: str) -> Iterator[list[str]]:
    """Warn if the block is slow. It appends its failures to the yielded list, and the last one is shown."""

    def report() -> None:
        if reasons:
            warn(f"A request to {service} failed: {reasons[-1]}. Retrying for up to {RETRY_LIMIT:g} s.")
        else:
            warn(
                f"A request to {service} has taken {WARN_AFTER:g} s: the connection is slow or hangs. "
                "Waiting, and retrying if it times out."
            )

    reasons: list[str] = []
    timer = threading.Timer(WARN_AFTER, with_listeners(report))
    timer.daemon = True
    timer.start()
    try:
        yield reasons
    finally:
        timer.cancel()
        timer.join()  # a process with a second thread can't fork its workers
