"""Make sure that a bucket exists and is the user's."""

from typing import Any

from tfr.errors import StorageError
from tfr.storage.gcs.client import client_for, emulator_host, new_client, project_for, require_login
from tfr.storage.gcs.failures import GcsError, gcs_errors
from tfr.storage.gcs.retries import retry_options
from tfr.storage.store import Access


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
            _require_in_project(client, name, project_for(access))
        if error.status != 404:
            raise
        if not create:
            return False
        # A client that has created a bucket checks it in a thread after each 404, which stops forking.
        if _create(new_client(access), bucket, project_for(access), location):
            return True
        _probe(bucket, prefix)
    if guessed:
        _require_in_project(client, name, project_for(access))
    return True


def _probe(bucket: Any, prefix: str) -> None:
    # Object roles can't read a bucket's metadata, but they can list its objects.
    with gcs_errors("use", f"gs://{bucket.name}"):
        next(bucket.list_blobs(prefix=prefix, max_results=1, **retry_options(first_contact=True)).pages)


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
                bucket,
                project=project,
                location=location,
                user_project=bucket.user_project,
                **retry_options(),
            )
    except GcsError as error:
        if error.status == 409:
            return False
        raise
    return True


def _require_in_project(client: Any, name: str, project: str | None) -> None:
    """Raise unless the project lists the bucket. Names are global, and a stranger's may be writable."""
    doubt = "no project is set (--gcp-project-id)"
    if project or emulator_host():
        owner = f"project {project}" if project else "the project"
        doubt = f"{owner} does not list it"
        try:
            with gcs_errors("list the buckets of", owner):
                listed = client.list_buckets(project=project, prefix=name, **retry_options())
                if any(found.name == name for found in listed):
                    return
        except GcsError as error:
            if error.status != 403:
                raise
            doubt = f"the account may not list the buckets of {owner}"
    raise StorageError(
        f"The bucket gs://{name}, named after the dataset, may be someone else's: {doubt}. "
        f"If it is yours, pass --destination gs://{name}; if not, pass one of your buckets."
    )
