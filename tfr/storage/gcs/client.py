"""Google's client, with the right credentials."""

import functools
import os
import threading
import warnings
from typing import Any

import google.auth
from google.auth.credentials import AnonymousCredentials, with_scopes_if_required
from google.auth.exceptions import DefaultCredentialsError
from google.cloud.storage import Client

from tfr.errors import StorageError
from tfr.storage.gcs.failures import LOG_IN, gcs_errors
from tfr.storage.gcs.retries import RetryableCredentials, retry_options
from tfr.storage.store import Access

_CLIENT_LOCK = threading.Lock()  # making a client changes the warning filters, which all threads share


def emulator_host() -> str | None:
    return os.environ.get("STORAGE_EMULATOR_HOST") or None


def gcloud_file() -> str:
    """The file that `gcloud auth application-default login` writes. It need not exist."""
    folder = os.environ.get("CLOUDSDK_CONFIG") or os.path.expanduser("~/.config/gcloud")
    return os.path.join(folder, "application_default_credentials.json")


def client_for(access: Access) -> Any:
    """The client of this process. With no credentials it is anonymous, and can read public buckets."""
    with _CLIENT_LOCK:
        # A forked child must not share its parent's connections.
        return _client(_file_for(access), os.getpid(), emulator_host())


def new_client(access: Access) -> Any:
    """A client that nothing else uses."""
    with _CLIENT_LOCK:
        return _new_client(_file_for(access), emulator_host())


def require_login(access: Access) -> None:
    """Raise if the client would be anonymous."""
    if not (_file_for(access) or emulator_host() or _machine_account()):
        raise StorageError(f"Found no usable Google credentials. {LOG_IN}")


def project_for(access: Access) -> str | None:
    """The project in which to create and list buckets. Finding it may run gcloud, and objects need none."""
    if project := access.project or os.environ.get("GOOGLE_CLOUD_PROJECT"):
        return project
    if access.credentials:
        return _load(access.credentials)[1]
    if emulator_host():
        return None
    with gcs_errors("find", "the project"), warnings.catch_warnings(action="ignore"):
        found: str | None = google.auth.default()[1]
    return found


def _file_for(access: Access) -> str | None:
    """The credentials file: the given file, or the Application Default Credentials.

    `google.auth.default` finds it too, but then looks up the project, and warns if there is none.
    """
    if access.credentials is not None or emulator_host():
        return access.credentials
    from_gcloud = gcloud_file()
    named = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")
    return named or (from_gcloud if os.path.isfile(from_gcloud) else None)


@functools.cache
def _client(file: str | None, pid: int, emulator: str | None) -> Any:
    return _new_client(file, emulator)


def _new_client(file: str | None, emulator: str | None) -> Any:
    # For tracing, the client reads bucket metadata in the background, which object roles don't allow.
    os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
    with gcs_errors("use", "the Google credentials"):
        found = _load(file)[0] if file is not None else None if emulator else _machine_account()
        credentials = found and RetryableCredentials(with_scopes_if_required(found, Client.SCOPE))
        # With a VM's account, even this asks the token service.
        return retry_options()["retry"](Client)(
            project=None, credentials=credentials or AnonymousCredentials()
        )


def _load(file: str) -> tuple[Any, str | None]:
    """The credentials in a file, and the project that it names."""
    try:
        # The warnings are about files from untrusted sources, and a quota project, which GCS doesn't need.
        with warnings.catch_warnings(action="ignore"):
            credentials, project = google.auth.load_credentials_from_file(file)
    except Exception as error:  # a malformed file can raise any exception
        reason = error.strerror if isinstance(error, OSError) else next(iter(error.args), error)
        raise StorageError(
            f"Can't use the credentials in {file}: {str(reason).rstrip('.')}. "
            "Give -g a service account, user or workload-identity file."
        ) from error
    return credentials, project


@functools.cache
def _machine_account() -> Any:
    """The account of the VM or container, if it has one. Asking is slow, so forks inherit the answer."""
    try:
        return google.auth.default()[0]
    except DefaultCredentialsError:
        return None
