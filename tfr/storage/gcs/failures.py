"""Classify the failures of GCS calls, and give each a message with a remedy."""

import http.client
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests
import urllib3
from google.api_core.exceptions import RetryError
from google.auth.exceptions import GoogleAuthError, InvalidOperation, TransportError

from tfr.errors import TfrError
from tfr.storage.retries import RequestError
from tfr.storage.store import NEW_PREFIX, ConflictError

LOG_IN = "Run `gcloud auth application-default login`, or name valid credentials with -g."

NETWORK = (
    ConnectionError,
    TransportError,
    http.client.HTTPException,
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    urllib3.exceptions.HTTPError,
)


# A status has several causes, and only GCS's message tells them apart. The first match counts.
_CONFLICT = "pre-?condition|generation"  # any other 412 is about a policy
_REMEDIES = (
    (400, "requester pays", "Set upload.billing_project to the project that pays."),
    (400, "", "Check the URL and the settings of the bucket."),
    (401, "", LOG_IN),
    (403, "cannot be deleted", f"Wait until the retention or the hold ends, or {NEW_PREFIX}"),
    (403, r"storage\.objects\.delete", f"Grant the account that permission, or {NEW_PREFIX}"),
    (
        403,
        r"scope\(s\)|authentication scopes|insufficient permission\b",
        "The token's access scopes forbid this, whatever roles the account has. Give the VM or node pool "
        "the scope cloud-platform, or name a credentials file with -g.",
    ),
    (403, "", "Grant the account that permission, or name another account with -g."),
    (404, "", "Check the URL and the settings of the bucket."),
    (412, _CONFLICT, "Another run is writing there. Let it finish, and run again."),
    (
        412,
        "uniform ?bucket",
        "Turn that on with `gcloud storage buckets update gs://BUCKET --uniform-bucket-level-access`.",
    ),
    (412, "", "A policy forbids this. Use a bucket that meets it, or ask whoever set the policy."),
)


class GcsError(RequestError):
    pass


class GcsConflictError(GcsError, ConflictError):
    pass


class TokenOutage(Exception):
    """The service that hands out access tokens is busy, or can't be reached."""


def status_of(error: BaseException) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


@contextmanager
def gcs_errors(action: str, url: str) -> Iterator[None]:
    """Report whatever the client raises as a failure to `action` (a verb) the URL."""
    try:
        yield
    except TfrError:
        raise
    except Exception as error:  # the client uses five libraries, each with different exceptions
        last = error.cause if isinstance(error, RetryError) and error.cause else error
        reason = reason_of(last)
        is_conflict = status_of(last) == 412 and re.search(_CONFLICT, reason, re.IGNORECASE)
        kind = GcsConflictError if is_conflict else GcsError
        failure = kind(f"Can't {action} {url}: {reason}. {_remedy(last, reason)}")
        failure.status = status_of(last)
        raise failure from error


def reason_of(error: BaseException) -> str:
    """What went wrong, as part of a sentence."""
    return _reason(error).rstrip(".")


def _reason(error: Any) -> str:
    # Not str(error), which includes the request's URL. The URL of a resumable upload is a secret.
    if (status := status_of(error)) is not None:
        if status < 300:
            return "the data was damaged on the way"
        try:
            return f"HTTP {status}, {error.response.json()['error']['message']}"
        except (ValueError, LookupError, TypeError):
            return f"HTTP {status}, {error.response.reason}"
    if isinstance(error, NETWORK):
        while isinstance(inner := error.__cause__ or error.__context__, (OSError, *NETWORK)):
            error = inner
        return f"the connection failed ({getattr(error, 'strerror', None) or error})"
    if isinstance(error, TokenOutage):
        return f"the token service is unavailable: {error}"
    if isinstance(error, InvalidOperation):  # from trying to refresh anonymous credentials
        return "HTTP 401, and no Google credentials were found"
    if isinstance(error, GoogleAuthError):
        return f"the credentials gave no access token ({next(iter(error.args), '')})"
    return f"{type(error).__name__}: {error}"


def _remedy(error: BaseException, reason: str) -> str:
    if isinstance(error, NETWORK) or (isinstance(error, TokenOutage) and error.__cause__):
        return "Check the network, and STORAGE_EMULATOR_HOST if it is set, and run again."
    if isinstance(error, GoogleAuthError):
        return LOG_IN
    for status, words, remedy in _REMEDIES:
        if status == status_of(error) and re.search(words, reason, re.IGNORECASE):
            return remedy
    return "Run again later."
