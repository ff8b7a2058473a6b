"""Requests to S3 through boto3, with retries and with error messages that give a remedy."""

import functools
import os
import threading
from typing import Any

import boto3
from botocore import UNSIGNED, exceptions
from botocore.config import Config
from urllib3.exceptions import HTTPError

from tfr.storage import retries
from tfr.storage.remote import bucket_and_name
from tfr.storage.retries import RequestError, failure, network_failure

_CLIENT_LOCK = threading.Lock()  # so that threads share one client and its connections
_working_settings: set[object] = set()  # the settings with which a request has succeeded
_LOG_IN = "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or run `aws sso login`."
_NETWORK = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError, HTTPError)
# S3 asks for a retry after these. The last two mean that the data was damaged on the way.
_TRANSIENT = ("ConditionalRequestConflict", "RequestTimeout", "BadDigest", "XAmzContentSHA256Mismatch")
_REMEDIES: dict[str | int, str] = {
    **dict.fromkeys(["InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken"], _LOG_IN),
    "NoSuchBucket": "tfr does not create S3 buckets. Check the name, or create it with `aws s3 mb`.",
    "InvalidObjectState": "Restore the object from its archive first.",
    "RequestTimeTooSkewed": "Set this machine's clock.",
    "NotImplemented": "tfr needs conditional writes and checksums. Upgrade the server, or use another.",
    403: "Grant the account the permissions in docs/reference/stores.md, or choose another with AWS_PROFILE.",
}


def ask(
    operation: str,
    action: str,
    url: str,
    stop: threading.Event | None = None,
    **arguments: Any,
) -> dict[str, Any]:
    """Call the boto3 method `operation` on the bucket and key of a URL. The reply's `Body` is read as bytes.

    `action` is the verb for error messages, as in "Can't read URL".
    """
    bucket, key = bucket_and_name(url)
    settings = frozenset(variable for variable in os.environ.items() if variable[0].startswith("AWS_"))
    arguments |= {"Bucket": bucket, "Prefix" if operation.startswith("list") else "Key": key}

    def request() -> dict[str, Any]:
        client = None
        try:
            reply: dict[str, Any] = getattr(client := _client_for(settings), operation)(**arguments)
            return reply | {"Body": reply["Body"].read()} if "Body" in reply else reply
        except Exception as error:  # a bad setting may raise anything
            raise _failure(error, action, url, client) from error

    first_contact = settings not in _working_settings and operation.startswith(("list", "head"))
    reply = retries.retried(request, "S3", stop, first_contact or operation.startswith("abort"))
    _working_settings.add(settings)
    return reply


def code_of(error: BaseException | None) -> str | None:
    """Return S3's error code, such as `NoSuchBucket`."""
    code: str | None = getattr(error and error.__cause__, "response", {}).get("Error", {}).get("Code")
    return code


def _client_for(settings: object) -> Any:
    with _CLIENT_LOCK:
        return _client(os.getpid(), settings)  # a forked child must not share its parent's connections


@functools.lru_cache(maxsize=1)
def _client(pid: int, settings: object) -> Any:
    """Create the client. Without credentials it is anonymous, and can read public buckets."""
    login = boto3.Session()
    config = Config(
        connect_timeout=2 * retries.FIRST_CONTACT,
        read_timeout=retries.TIMEOUT,
        retries={"total_max_attempts": 1},  # boto3's retries don't cover reading the body
        request_checksum_calculation="when_required",  # tfr sends the CRC32C that it has
        response_checksum_validation="when_required",
        signature_version=None if login.get_credentials() else UNSIGNED,
    )
    return login.client("s3", config=config)


def _failure(error: Exception, action: str, url: str, client: Any) -> RequestError:
    if isinstance(error, _NETWORK):
        remedy = "Check the network, and AWS_ENDPOINT_URL if it is set, and run again."
        return network_failure(action, url, error, remedy)
    if not isinstance(error, exceptions.ClientError):
        return failure(action, url, " ".join(str(error).split()).rstrip("."), f"Check the URL. {_LOG_IN}")
    status, details = error.response["ResponseMetadata"]["HTTPStatusCode"], error.response["Error"]
    code, reason = (
        details.get("Code"),
        f"HTTP {status}, {details.get('Message') or details.get('Code')}".rstrip("."),
    )
    usual = "Run again later." if status in retries.BUSY else "Check the URL and the settings of the bucket."
    remedy = _REMEDIES.get(code) or _REMEDIES.get(status) or usual
    if status == 403 and client and client.meta.config.signature_version is UNSIGNED:
        reason, remedy = f"{reason}, and no AWS credentials were found", _LOG_IN
        _client.cache_clear()  # to look for them again
    elif status in (400, 403) and code == str(status):  # the reply to a HEAD doesn't say why
        remedy = (
            "The credentials may be wrong or expired, or lack the permissions in docs/reference/stores.md. "
            f"{_LOG_IN}"
        )
    found = failure(action, url, reason, remedy, status)
    is_lost = (status, error.operation_name) == (409, "CompleteMultipartUpload")  # its parts are gone
    found.is_transient |= code in _TRANSIENT and not is_lost
    return found
