"""Try a GCS call again while that can help, and tell the user if it takes long."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from google.api_core.retry import Retry
from google.auth.credentials import Credentials
from google.auth.exceptions import GoogleAuthError, TransportError

from tfr.events import warn, with_listeners
from tfr.storage.gcs.failures import NETWORK, TokenOutage, reason_of, status_of

# All in seconds.
TIMEOUT = 60.0  # for one request, which carries at most one chunk
FIRST_DELAY = 0.25
LONGEST_DELAY = 16.0
PATIENCE = 120.0  # for one request and its retries
FIRST_CONTACT = 5.0  # an endpoint that has never answered is more likely wrong than busy
SILENCE = 8.0  # until the user hears of a request that has not succeeded

_BUSY = (408, 429, 500, 502, 503, 504)


def patiently(stop: threading.Event | None = None, *, first_contact: bool = False) -> dict[str, Any]:
    """The `timeout` and `retry` arguments for one call of the client."""
    started = time.monotonic()

    def again(error: Exception) -> bool:
        if stop is not None and stop.is_set():
            return False
        if isinstance(error, TokenOutage) and not isinstance(error.__cause__, NETWORK):
            return True
        if isinstance(error, (TokenOutage, *NETWORK)):
            return not first_contact or time.monotonic() - started < FIRST_CONTACT
        return status_of(error) in _BUSY or (isinstance(error, GoogleAuthError) and error.retryable)

    return {
        "timeout": (FIRST_CONTACT, 3 * FIRST_CONTACT) if first_contact else TIMEOUT,
        "retry": _WatchedRetry(again, initial=FIRST_DELAY, maximum=LONGEST_DELAY, timeout=PATIENCE),
    }


class PatientCredentials(Credentials):  # type: ignore[misc]
    """Other credentials, which now raise `TokenOutage` if asking for a token is worth another try.

    google-auth's own errors drop the status, so that an outage looks like revoked credentials.
    """

    def __init__(self, credentials: Any) -> None:
        super().__init__()
        self._wrapped = credentials

    @property
    def universe_domain(self) -> Any:
        return self._wrapped.universe_domain

    def refresh(self, request: Callable[..., Any]) -> None:
        self._wrapped.refresh(partial(_ask_token_service, request))

    def before_request(self, request: Callable[..., Any], method: str, url: str, headers: Any) -> None:
        self._wrapped.before_request(partial(_ask_token_service, request), method, url, headers)


def _ask_token_service(request: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    try:
        response = request(*arguments, **options)
    except TransportError as error:
        raise TokenOutage(reason_of(error)) from error
    if response.status in _BUSY:
        raise TokenOutage(f"HTTP {response.status}")
    return response


class _WatchedRetry(Retry):  # type: ignore[misc]
    """Warns of a slow request. It uses a timer, since a request that hangs raises nothing."""

    def __call__(self, func: Callable[..., Any], on_error: object = None) -> Callable[..., Any]:
        errors: list[Exception] = []
        retried = super().__call__(func, errors.append)

        def watched(*arguments: Any, **options: Any) -> Any:
            timer = threading.Timer(SILENCE, with_listeners(_report_delay), [errors])
            timer.daemon = True
            timer.start()
            try:
                return retried(*arguments, **options)
            finally:
                timer.cancel()
                timer.join()  # a process with a second thread can't fork its workers

        return watched


def _report_delay(errors: list[Exception]) -> None:
    if errors:
        warn(f"A request to GCS failed: {reason_of(errors[-1])}. Retrying for up to {PATIENCE:g} s.")
    else:
        warn(
            f"A request to GCS has taken {SILENCE:g} s: the connection is slow or hangs. Waiting, and "
            "retrying if it times out."
        )
