"""Warn about Google credentials that work for tfr but not for TensorFlow, which opens the shards itself."""

import json
import os

from tfr.errors import warn_caller
from tfr.storage.gcs.client import gcloud_file


def warn_of_unusable_credentials() -> None:
    """Warn if the file that TensorFlow will pick has neither a refresh token nor a private key.

    TensorFlow skips such a file, so the run would fail only at its first batch, as another account.
    """
    files = [os.environ.get("GOOGLE_APPLICATION_CREDENTIALS", ""), gcloud_file()]
    file = next(filter(os.path.isfile, files), None)
    if file is None:
        return  # TensorFlow can use a VM's own account
    try:
        with open(file, "rb") as stream:
            content = json.load(stream)
    except (OSError, ValueError):
        return  # Google's client reports that
    if isinstance(content, dict) and not content.keys() & {"refresh_token", "private_key"}:
        warn_caller(
            f"TensorFlow can't use the credentials in {file} (type {content.get('type')!r}), so it will read "
            "gs:// shards as this VM's account, or with no login. Use a service account's key, or "
            "`gcloud auth application-default login` without impersonation, or load a local copy."
        )
