"""Choose a bucket, and make sure that it exists and is the user's."""

import re
from typing import Any

from tfr.errors import StorageError, UsageError
from tfr.storage.gcs.client import client_for, emulator_host, new_client, project_for, require_login
from tfr.storage.gcs.failures import GcsError, gcs_errors
from tfr.storage.gcs.retries import patiently
from tfr.storage.store import Access, stays_inside

_ELSEWHERE = "Pass --destination gs://BUCKET/PREFIX, or --only-convert to upload nothing."
_RULES = "3 to 63 lower-case letters, digits, `-`, `_` and `.`, with a letter or digit at each end"


def parse_destination(name: str, url: str | None) -> tuple[str, str]:
    """The bucket, and the prefix with no slash at either end."""
    if url is None:
        # GCS refuses to create these, though Google's own buckets have such names.
        if not _is_bucket_name(name) or name.startswith("goog") or "google" in name:
            raise UsageError(
                f"With no destination, the bucket is called {name!r} like the dataset, and that is no "
                f"legal bucket name ({_RULES}, and not Google's name). {_ELSEWHERE}"
            )
        return name, ""
    bucket, _, prefix = url.removeprefix("gs://").partition("/")
    prefix = prefix.rstrip("/")
    if not url.startswith("gs://"):
        problem = "does not start with gs://"
    elif not _is_bucket_name(bucket):
        problem = f"has no legal bucket name ({_RULES})"
    elif prefix and not (stays_inside(prefix) and prefix.isprintable()):
        problem = "has a prefix with an empty part, `.`, `..` or a control character"
    elif re.search("[{}]", prefix.replace("{fingerprint}", "")):
        problem = "has a placeholder other than {fingerprint}"
    else:
        return bucket, prefix
    raise UsageError(f"The destination {url!r} {problem}. {_ELSEWHERE}")


def _is_bucket_name(name: str) -> bool:
    return (
        re.fullmatch(r"[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]", name) is not None
        and all(0 < len(part) <= 63 for part in name.split("."))
        and re.fullmatch(r"\d+(\.\d+){3}", name) is None
    )


def prepare_bucket(
    name: str, prefix: str, access: Access, location: str | None, *, create: bool, guessed: bool
) -> bool:
    """Check that objects under `prefix` can be listed, and return whether the bucket exists now.

    A `guessed` name may be a stranger's bucket.
    """
    require_login(access)
    client = client_for(access)
    bucket = client.bucket(name, user_project=access.billing_project)
    try:
        _probe(bucket, prefix)
    except GcsError as error:
        if guessed and error.status in (400, 403):  # a stranger's bucket is the likelier cause
            _require_own(client, name, project_for(access))
        if error.status != 404:
            raise
        if not create:
            return False
        # A client that has created a bucket checks it in a thread after each 404, which stops forking.
        if _create(new_client(access), bucket, project_for(access), location):
            return True
        _probe(bucket, prefix)
    if guessed:
        _require_own(client, name, project_for(access))
    return True


def _probe(bucket: Any, prefix: str) -> None:
    # Object roles may not read a bucket's metadata, but they may list it.
    with gcs_errors("use", f"gs://{bucket.name}"):
        next(bucket.list_blobs(prefix=prefix, max_results=1, **patiently(first_contact=True)).pages)


def _create(client: Any, bucket: Any, project: str | None, location: str | None) -> bool:
    """Create a bucket. Return False if someone was quicker, or the reply to our first try was lost."""
    if not (project or emulator_host()):
        raise StorageError(
            f"gs://{bucket.name} does not exist, and the credentials name no project to create it in. "
            "Pass --gcp-project-id, or an existing bucket as --destination."
        )
    # Many organisations require this, and so does a workload identity without a service account.
    bucket.iam_configuration.uniform_bucket_level_access_enabled = True
    try:
        with gcs_errors("create the missing bucket", f"gs://{bucket.name}"):
            client.create_bucket(
                bucket, project=project, location=location, user_project=bucket.user_project, **patiently()
            )
    except GcsError as error:
        if error.status == 409:
            return False
        raise
    return True


def _require_own(client: Any, name: str, project: str | None) -> None:
    """Raise unless the project lists the bucket. Names are global, and a stranger may let all write."""
    doubt = "no project is set (--gcp-project-id)"
    if project or emulator_host():
        owner = f"project {project}" if project else "the project"
        doubt = f"{owner} does not list it"
        try:
            with gcs_errors("list the buckets of", owner):
                listed = client.list_buckets(project=project, prefix=name, **patiently())
                if any(found.name == name for found in listed):
                    return
        except GcsError as error:
            if error.status != 403:
                raise
            doubt = f"the account may not list the buckets of {owner}"
    raise StorageError(
        f"The bucket gs://{name}, named after the dataset, may be someone else's: {doubt}. "
        f"If it is yours, pass --destination gs://{name}; if not, pass a --destination that is."
    )
