"""Make Google's client retry calls after transient errors."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from google.api_core.retry import Retry
from google.auth.credentials import Credentials
from google.auth.exceptions import GoogleAuthError, TransportError

from tfr.storage import retries
from tfr.storage.gcs.failures import NETWORK, TokenOutage, reason_of, status_of


def retry_options(stop: threading.Event | None = None, *, first_contact: bool = False) -> dict[str, Any]:
    """The `timeout` and `retry` arguments for one call of the client."""
    started = time.monotonic()

    def should_retry(error: Exception) -> bool:
        if stop is not None and stop.is_set():
            return False
        if isinstance(error, TokenOutage) and not isinstance(error.__cause__, NETWORK):
            return True
        if isinstance(error, (TokenOutage, *NETWORK)):
            return not first_contact or time.monotonic() - started < retries.FIRST_CONTACT
        return status_of(error) in retries.BUSY or (isinstance(error, GoogleAuthError) and error.retryable)

    return {
        "timeout": (retries.FIRST_CONTACT, 3 * retries.FIRST_CONTACT) if first_contact else retries.TIMEOUT,
        "retry": _WatchedRetry(
            should_retry,
            initial=retries.FIRST_DELAY,
            maximum=retries.LONGEST_DELAY,
            timeout=retries.RETRY_LIMIT,
        ),
    }


class RetryableCredentials(Credentials):  # type: ignore[misc]
    """Wraps credentials so that they raise `TokenOutage` when a token request is worth retrying.

    google-auth's errors drop the status, so an outage looks like revoked credentials.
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
    if response.status in retries.BUSY:
        raise TokenOutage(f"HTTP {response.status}")
    return response


class _WatchedRetry(Retry):  # type: ignore[misc]
    def __call__(self, func: Callable[..., Any], on_error: object = None) -> Callable[..., Any]:
        def watched(*arguments: Any, **options: Any) -> Any:
            with retries.reporting_delay("GCS") as reasons:
                retried = Retry.__call__(self, func, lambda error: reasons.append(reason_of(error)))
                return retried(*arguments, **options)

        return watched
