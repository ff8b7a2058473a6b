"""Compute a dataset's manifest after an append or a drop."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import msgspec
import xxhash
from msgspec.structs import replace

from tfr.dataset.manifest import Growth, IngestedFile, Manifest
from tfr.dataset.names import append_of, is_shared

# In these counts, a feature with a count of 0 is left out.
_BY_FEATURE = ("missing", "missing_by_split", "unknown", "reencoded", "rewritten")
_COUNTS = ("rows", "source_rows", "rejected", "truncated", "tokens", "skipped", *_BY_FEATURE)


class AppendFacts(msgspec.Struct, frozen=True):
    number: int  # 0 for the original conversion, before any append
    rows: int
    rejected: int
    files: list[str | None]  # None for a pipe or a stream


def appends_of(manifest: Manifest) -> list[AppendFacts]:
    """List the appends whose rows are still in a dataset."""
    if not (growth := manifest.growth):
        return []
    appends = {
        n: AppendFacts(n, counts["rows"], counts["rejected"], [])
        for n, counts in sorted(growth.counts.items())
    }
    for file in growth.files if appends else ():
        appends[file.append].files.append(file.path)
    return list(appends.values())


def same_shards(one: Manifest, other: Manifest) -> bool:
    return (one.fingerprint, one.finished.shards) == (other.fingerprint, other.finished.shards)


def extends(manifest: Manifest, earlier: Manifest) -> bool:
    """Whether `manifest` is the same dataset as `earlier`, or was derived from it by appends and drops."""
    if manifest.fingerprint == earlier.fingerprint or not manifest.growth:
        return same_shards(manifest, earlier)
    old, dropped = earlier.growth or Growth(0, {}, ()), _identities(manifest.growth.dropped)
    gone_appends = {
        append_of(shard.path) for shard in set(earlier.finished.shards) - set(manifest.finished.shards)
    }
    gone_files = _identities(file for file in old.files if file.append in gone_appends)
    is_later = manifest.appends > old.appends or dropped > _identities(old.dropped)
    return (
        is_later
        and _identities(old.dropped) | gone_files <= dropped
        and gone_appends <= {number for number, _ in gone_files}
    )


def joined(
    earlier: Manifest | None, addition: Manifest, splits: Sequence[str], unread: tuple[str, ...]
) -> Manifest:
    """Return the manifest after an append. Shards are ordered by split, with the declared `splits` first."""
    old, new = earlier and earlier.growth, addition.growth
    assert new
    number = 1 + (old.appends if old else 0)
    files = tuple(replace(file, append=number) for file in new.files)
    if not (earlier and old):
        return replace(
            addition, growth=replace(new, appends=1, files=files, counts={1: _counts_of(addition)})
        )
    counts = (old.counts or {0: _counts_of(earlier)}) | {number: _counts_of(addition)}
    growth = replace(
        old, appends=number, files=old.files + files, header=old.header or new.header, counts=counts
    )
    shards = earlier.shards + addition.shards
    rank = {split: n for n, split in enumerate(dict.fromkeys([*splits, *(s.split for s in shards)]))}
    return replace(
        addition,
        **_totals(earlier, counts[number], 1),
        inputs=earlier.inputs + addition.inputs,
        shards=tuple(sorted(shards, key=lambda shard: rank[shard.split])),
        extras=earlier.extras + addition.extras,
        growth=replace(growth, unread=unread),
    )


def without_appends(manifest: Manifest, numbers: Collection[int]) -> Manifest:
    """Return the manifest after a drop of these appends. Vocabularies and tokenizers are kept."""
    growth = manifest.growth
    assert growth
    for number in numbers:
        manifest = replace(manifest, **_totals(manifest, growth.counts[number], -1))
    kept = [file.append not in numbers for file in growth.files]
    shards = tuple(shard for shard in manifest.shards if append_of(shard.name) not in numbers)
    # The fingerprint must not depend on the order of drops.
    remaining = [growth.appends, [(shard.name, shard.content) for shard in shards]]
    return replace(
        manifest,
        fingerprint=xxhash.xxh3_128_hexdigest(msgspec.json.encode(remaining)),
        inputs=tuple(input_file for input_file, keep in zip(manifest.inputs, kept, strict=True) if keep),
        shards=shards,
        extras=tuple(f for f in manifest.extras if is_shared(f.name) or append_of(f.name) not in numbers),
        growth=replace(
            growth,
            files=tuple(file for file in growth.files if file.append not in numbers),
            dropped=(*growth.dropped, *(file for file in growth.files if file.append in numbers)),
            counts={number: counts for number, counts in growth.counts.items() if number not in numbers},
        ),
    )


def _identities(files: Iterable[IngestedFile]) -> set[tuple[int, str]]:
    return {(file.append, file.checksum) for file in files}


def _counts_of(manifest: Manifest) -> dict[str, Any]:
    return {key: msgspec.to_builtins(getattr(manifest, key)) for key in _COUNTS}


def _totals(manifest: Manifest, counts: dict[str, Any], sign: int) -> dict[str, Any]:
    """Return a manifest's counts, with the `counts` of one append added (`sign` 1) or subtracted (-1)."""
    totals = _sum(_counts_of(manifest), counts, sign)
    # Format version 1 may have no token counts.
    totals["tokens"] = {name: totals["tokens"][name] for name in manifest.tokens}
    for key in _BY_FEATURE:
        totals[key] = {name: count for name, count in totals[key].items() if count}
    return {key: msgspec.convert(total, Manifest.__annotations__[key]) for key, total in totals.items()}


def _sum(one: Any, other: Any, sign: int) -> Any:
    if isinstance(one, dict) or isinstance(other, dict):
        one, other = one or {}, other or {}
        return {key: _sum(one.get(key), other.get(key), sign) for key in one | other}
    return one if other is None else (one or 0) + sign * other
