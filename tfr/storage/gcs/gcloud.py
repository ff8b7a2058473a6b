"""Where gcloud keeps a login. Apart from the client, whose import is slow."""

import os


def gcloud_file() -> str:
    """The file that `gcloud auth application-default login` writes. It need not exist."""
    folder = os.environ.get("CLOUDSDK_CONFIG") or os.path.expanduser("~/.config/gcloud")
    return os.path.join(folder, "application_default_credentials.json")
