"""A `Store` for each URL scheme: local folders and GCS."""

from tfr.storage.local import LocalStore
from tfr.storage.store import Access, Entry, Store, is_remote, join

__all__ = [
    "Access",
    "Entry",
    "LocalStore",
    "Store",
    "connect",
    "destination_url",
    "is_remote",
    "join",
    "store_for",
]


def store_for(url: str, access: Access) -> Store:
    if not is_remote(url):
        return LocalStore()
    from tfr.storage.gcs.objects import GcsStore  # Google's client takes longer to import than a small run

    return GcsStore(access)


def destination_url(name: str, destination: str | None) -> str:
    """Where the dataset `name` is uploaded to, by default a bucket of that name. Raise for a bad URL."""
    from tfr.storage.gcs.buckets import parse_destination

    return "gs://{}/{}".format(*parse_destination(name, destination)).rstrip("/")


def connect(name: str, destination: str | None, access: Access, location: str | None, create: bool) -> bool:
    """Check the login and the destination's bucket, and `create` that. Return whether it exists now."""
    from tfr.storage.gcs.buckets import parse_destination, prepare_bucket

    bucket, prefix = parse_destination(name, destination)
    start = join(prefix, name).partition("{fingerprint}")[0]
    return prepare_bucket(bucket, start, access, location, create=create, guessed=destination is None)
