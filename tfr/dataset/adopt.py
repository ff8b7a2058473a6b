"""Make a manifest for shards that another tool wrote, so that --only-upload can send them."""

import os
import re
from contextlib import closing

import msgspec
import xxhash

from tfr.dataset.find import find_series
from tfr.dataset.manifest import Manifest, Shard
from tfr.dataset.names import is_shard_name
from tfr.dataset.ownership import other_owners
from tfr.dataset.shards import stored
from tfr.errors import InputError
from tfr.events import Listener, Note
from tfr.execution.executor import apply_all
from tfr.execution.local import local_executor
from tfr.features import Format
from tfr.records.container import NotRecords, ShardSummary
from tfr.records.containers import CONTAINERS, check_whole, format_of
from tfr.storage import Access, Entry, LocalStore
from tfr.storage.urls import natural_key


def adopt(folder: str, name: str, tell: Listener) -> Manifest:
    """Build a manifest for the shards in a folder, after reading and checking every one of them."""
    taken = other_owners(LocalStore(), folder, name)
    files = {os.path.basename(entry.url): entry for entry in LocalStore().list(folder)}
    paths = sorted((p for p in files if p[0] not in "._" and p not in taken), key=natural_key)
    sizes = [files[path].size for path in paths]
    with closing(local_executor(sum(sizes), None)) as executor:
        checks = apply_all(executor, _check, None, [files[path] for path in paths], sizes)
    found = {path: check for path, check in zip(paths, checks, strict=True) if check}
    chosen = {
        path: check for path, check in found.items() if re.match(rf"{re.escape(name)}[-._]", path)
    } or found
    if not chosen:
        raise InputError(
            f"{folder} holds no TFRecord or ArrayRecord shards. Check to_path, or run without --only-upload."
        )
    dataset = find_series([files[path] for path in chosen], Access())  # raises for an unfinished dataset
    dataset.check_presence()
    if others := [path for path in found if path not in chosen]:
        tell(
            Note(
                f"Skipped {len(others):,} shards not named after {name!r}, such as {others[0]}.",
                "warning",
            )
        )
    formats = {format for format, _ in chosen.values()}
    compressions = {sums.compression for _, sums in chosen.values()}
    for kinds in (kinds for kinds in (formats, compressions) if len(kinds) > 1):
        raise InputError(f"The shards in {folder} mix {' and '.join(sorted(kinds))}. Keep one kind there.")
    splits = {os.path.basename(shard.url): shard.split for shard in dataset.shards}
    shards = tuple(
        Shard(path, sums.bytes, sums.crc32c, splits[path], sums.rows) for path, (_, sums) in chosen.items()
    )
    return Manifest(
        name=name,
        fingerprint=xxhash.xxh3_128_hexdigest(msgspec.json.encode(shards)),
        format=formats.pop(),
        compression=compressions.pop(),
        rows=sum(shard.rows for shard in shards),
        rejected=0,
        features=(),
        shards=shards,
    )


def _check(_: None, entry: Entry) -> tuple[Format, ShardSummary] | None:
    """Read a whole shard. Return None for a file that is not a shard and is not named like one."""
    named = is_shard_name(entry.url)
    if not named and not entry.size:
        return None
    try:
        format = format_of(file := stored(Access(), entry))
        return format, check_whole(CONTAINERS[format], file)
    except NotRecords:
        if named:
            raise
        return None
