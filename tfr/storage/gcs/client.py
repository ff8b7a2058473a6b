"""Google's client, with the right credentials."""

import functools
import os
import warnings
from typing import Any

import google.auth
from google.auth.credentials import AnonymousCredentials
from google.cloud.storage import Client

from tfr.errors import StorageError
from tfr.storage.store import Access


def emulator_host() -> str | None:
    return os.environ.get("STORAGE_EMULATOR_HOST") or None


def client_for(access: Access) -> Any:
    # A forked child must not share its parent's connections.
    return _client(access, os.getpid(), emulator_host())


@functools.cache
def _client(access: Access, pid: int, emulator: str | None) -> Any:
    try:
        credentials, project = _credentials(access.credentials, emulator)
        project = access.project or os.environ.get("GOOGLE_CLOUD_PROJECT") or project
        client = Client(project=project, credentials=credentials)
    except Exception as error:  # a malformed file raises whatever its parser happens to meet
        reason = error.strerror if isinstance(error, OSError) else next(iter(error.args), error)
        reason = str(reason).rstrip(".")
        if access.credentials is not None:
            raise StorageError(
                f"Can't use the credentials in {access.credentials}: {reason}. "
                "Give -g a service account, user or workload-identity file."
            ) from error
        raise StorageError(
            f"Found no usable Google credentials: {reason}. "
            "Run `gcloud auth application-default login`, or name a file with -g."
        ) from error
    # Only for tracing, the client reads bucket metadata on the side, which object roles may not do.
    client._bucket_metadata_cache = None
    return client


def _credentials(file: str | None, emulator: str | None) -> tuple[Any, str | None]:
    """The credentials, and the project that they name."""
    if file is not None:
        with warnings.catch_warnings():
            # The warning is about files from untrusted sources. This one is the user's own.
            warnings.simplefilter("ignore", DeprecationWarning)
            credentials, project = google.auth.load_credentials_from_file(file)
    elif emulator:
        credentials, project = AnonymousCredentials(), None
    else:
        credentials, project = google.auth.default()
    return credentials, project
