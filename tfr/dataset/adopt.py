"""Make a manifest for shards that another tool wrote, so that --only-upload can send them."""

import glob
import os
import re
from contextlib import closing

import msgspec
import xxhash

from tfr.dataset import foreign_names
from tfr.dataset.journal import unfinished_in
from tfr.dataset.manifest import Manifest, Shard
from tfr.dataset.names import is_shard_name
from tfr.dataset.ownership import other_owners
from tfr.errors import InputError
from tfr.events import Listener, Note
from tfr.execution.executor import apply_all
from tfr.execution.local import local_executor
from tfr.records.read import Checked, NotRecords, check_stream
from tfr.storage import Entry, LocalStore
from tfr.storage.store import natural_key


def adopt(folder: str, name: str, tell: Listener) -> Manifest:
    """A manifest for shards that have none, each of them checked in full."""
    taken = other_owners(LocalStore(), folder, name)
    files = {os.path.basename(entry.url): entry for entry in LocalStore().list(folder)}
    paths = sorted((p for p in files if p[0] not in "._" and p not in taken), key=natural_key)
    sizes = [files[path].size for path in paths]
    with closing(local_executor(sum(sizes), None)) as executor:
        checks = apply_all(executor, _check, None, [files[path] for path in paths], sizes)
    found = {path: check for path, check in zip(paths, checks, strict=True) if check}
    own = {
        path: check for path, check in found.items() if re.match(rf"{re.escape(name)}[-._]", path)
    } or found
    if not own:
        raise InputError(f"{folder} holds no TFRecord shards. Check to_path, or run without --only-upload.")
    for dataset in unfinished_in(LocalStore(), glob.escape(folder)):
        if not dataset.paths.isdisjoint(own):
            raise dataset.error()
    if others := [path for path in found if path not in own]:
        tell(
            Note(
                f"Passed over {len(others):,} shards not named after {name!r}, such as {others[0]}.",
                "warning",
            )
        )
    if len(compressions := {check.compression for check in own.values()}) > 1:
        raise InputError(
            f"The shards in {folder} mix {' and '.join(sorted(compressions))}. Keep one kind there."
        )
    _check_complete(folder, list(own))

    urls = {path: files[path].url.replace(os.sep, "/") for path in own}
    splits = foreign_names.splits(urls.values())
    shards = tuple(
        Shard(path, check.bytes, check.crc32c, splits[urls[path]], check.rows) for path, check in own.items()
    )
    return Manifest(
        name=name,
        fingerprint=xxhash.xxh3_128_hexdigest(msgspec.json.encode(shards)),
        compression=compressions.pop(),
        rows=sum(shard.rows for shard in shards),
        rejected=0,
        features=(),
        shards=shards,
    )


def _check(_: None, entry: Entry) -> Checked | None:
    """Read a shard in full. Return None for a file that is no shard and isn't named like one."""
    named = is_shard_name(entry.url)
    if not named and not entry.size:
        return None
    try:
        with LocalStore().open(entry) as stream:
            return check_stream(stream, entry.url)
    except NotRecords:
        if named:
            raise
        return None


def _check_complete(folder: str, paths: list[str]) -> None:
    if absent := list(foreign_names.gaps(paths)):
        total = len(paths) + len(absent)
        raise InputError(
            f"{folder} holds {len(paths):,} of the {total:,} shards that the names count, and lacks "
            f"{absent[0]}. Restore what is missing, so that no part of a dataset is published as the whole."
        )
