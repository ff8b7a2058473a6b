"""Local folders and GCS, behind one interface."""

from tfr.storage.local import LocalStore
from tfr.storage.store import Access, Entry, Store, is_remote, join

__all__ = ["Access", "Entry", "LocalStore", "Store", "is_remote", "join", "store_for"]


def store_for(url: str, access: Access) -> Store:
    if not is_remote(url):
        return LocalStore()
    from tfr.storage.gcs.objects import GcsStore  # Google's client takes longer to import than a small run

    return GcsStore(access)
