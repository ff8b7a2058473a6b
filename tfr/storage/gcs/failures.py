"""Which failures of a GCS call are worth another try, and how to word the rest."""

import http.client
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests
import urllib3
from google.api_core.exceptions import RetryError
from google.api_core.retry import Retry
from google.auth.exceptions import GoogleAuthError, InvalidOperation, TransportError

from tfr.errors import StorageError, TfrError

# All in seconds.
TIMEOUT = 60.0  # for one request, which carries at most one chunk
FIRST_DELAY = 0.25
LONGEST_DELAY = 16.0
PATIENCE = 120.0  # for one request and its retries
FIRST_CONTACT = 5.0  # an endpoint that has never answered is more likely wrong than busy

_BUSY = (408, 429, 500, 502, 503, 504)
_NETWORK = (
    ConnectionError,
    TransportError,
    http.client.HTTPException,
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    urllib3.exceptions.HTTPError,
)


class GcsError(StorageError):
    """`status` is the HTTP status of the refusal, if there was a reply."""

    status: int | None = None


def patiently(stop: threading.Event | None = None, *, first_contact: bool = False) -> dict[str, Any]:
    """The `timeout` and `retry` arguments for one call of the client."""
    started = time.monotonic()

    def again(error: Exception) -> bool:
        if stop is not None and stop.is_set():
            return False
        if isinstance(error, _NETWORK):
            return not first_contact or time.monotonic() - started < FIRST_CONTACT
        return status_of(error) in _BUSY or (isinstance(error, GoogleAuthError) and error.retryable)

    return {
        "timeout": (FIRST_CONTACT, 3 * FIRST_CONTACT) if first_contact else TIMEOUT,
        "retry": Retry(again, initial=FIRST_DELAY, maximum=LONGEST_DELAY, timeout=PATIENCE),
    }


def status_of(error: BaseException) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


@contextmanager
def gcs_errors(action: str, url: str) -> Iterator[None]:
    """Report whatever the client raises as a failure to `action` (a verb) the URL."""
    try:
        yield
    except TfrError:
        raise
    except Exception as error:  # five libraries lie under the client, each with its own exceptions
        last = error.cause if isinstance(error, RetryError) and error.cause else error
        reason = _reason(last).rstrip(".")
        failure = GcsError(f"Can't {action} {url}: {reason}. {_remedy(last, reason)}")
        failure.status = status_of(last)
        raise failure from error


def _reason(error: Any) -> str:
    # Not str(error), which holds the request's URL: that of a resumable upload is a secret.
    if (status := status_of(error)) is not None:
        if status < 300:
            return "the data was damaged on the way"
        try:
            return f"HTTP {status}, {error.response.json()['error']['message']}"
        except (ValueError, LookupError, TypeError):
            return f"HTTP {status}, {error.response.reason}"
    if isinstance(error, _NETWORK):
        while isinstance(inner := error.__cause__ or error.__context__, (OSError, *_NETWORK)):
            error = inner
        return f"the connection failed ({getattr(error, 'strerror', None) or error})"
    if isinstance(error, InvalidOperation):  # from trying to refresh anonymous credentials
        return "HTTP 401, and no credentials were given"
    if isinstance(error, GoogleAuthError):
        return f"the credentials gave no access token ({next(iter(error.args), '')})"
    return f"{type(error).__name__}: {error}"


def _remedy(error: BaseException, reason: str) -> str:
    status = status_of(error)
    if isinstance(error, _NETWORK):
        return "Check the network, and STORAGE_EMULATOR_HOST if it is set, and run again."
    if status == 401 or isinstance(error, GoogleAuthError):
        return "Run `gcloud auth application-default login`, or name valid credentials with -g."
    if status == 400 and "requester pays" in reason.lower():
        return "Set upload.billing_project to the project that pays."
    if status == 403:
        return "Grant the account that permission, or name another account with -g."
    if status in (400, 404):
        return "Check the URL and the settings of the bucket."
    if status == 412:
        return "Another run is writing there. Let it finish, and run again."
    return "Run again later."
