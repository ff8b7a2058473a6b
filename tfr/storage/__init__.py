"""A `Store` for local folders, and one for each URL scheme."""

from importlib import import_module

from tfr.errors import import_extra
from tfr.storage.local import LocalStore
from tfr.storage.store import Access, Entry, Store
from tfr.storage.urls import is_remote, join, scheme_of

__all__ = ["Access", "Entry", "LocalStore", "Store", "is_remote", "join", "store_for"]


def store_for(url: str, access: Access) -> Store:
    if not (scheme := scheme_of(url)):
        return LocalStore()
    if scheme.extra:
        import_extra(*scheme.extra, f"A URL with {url.partition(':')[0]}://")
    module, _, name = scheme.store.rpartition(".")
    store: Store = getattr(import_module(f"{__name__}.{module}"), name)(access)
    return store
