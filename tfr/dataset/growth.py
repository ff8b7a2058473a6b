"""How one manifest follows from another by an append or a drop."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import msgspec
import xxhash
from msgspec.structs import replace

from tfr.dataset.manifest import Growth, IngestedFile, Manifest
from tfr.dataset.names import append_of, is_shared

# These leave out a count of 0.
_BY_FEATURE = ("missing", "missing_by_split", "unknown", "reencoded", "rewritten")
_COUNTS = ("rows", "source_rows", "rejected", "truncated", "tokens", "skipped", *_BY_FEATURE)


class AppendFacts(msgspec.Struct, frozen=True):
    number: int  # 0 for the conversion that was there before the first
    rows: int
    rejected: int
    files: list[str | None]  # None for a pipe or a stream


def appends_of(manifest: Manifest) -> list[AppendFacts]:
    """The appends whose rows a dataset holds."""
    if not (growth := manifest.growth):
        return []
    found = {n: AppendFacts(n, own["rows"], own["rejected"], []) for n, own in sorted(growth.counts.items())}
    for file in growth.files if found else ():
        found[file.append].files.append(file.path)
    return list(found.values())


def same_shards(one: Manifest, other: Manifest) -> bool:
    return (one.fingerprint, one.finished.shards) == (other.fingerprint, other.finished.shards)


def extends(manifest: Manifest, earlier: Manifest) -> bool:
    """Whether a dataset is the `earlier` one, or came from it by appends and drops."""
    if manifest.fingerprint == earlier.fingerprint or not manifest.growth:
        return same_shards(manifest, earlier)
    old, dropped = earlier.growth or Growth(0, {}, ()), _marks(manifest.growth.dropped)
    gone = {append_of(shard.path) for shard in set(earlier.finished.shards) - set(manifest.finished.shards)}
    lost = _marks(file for file in old.files if file.append in gone)
    is_later = manifest.appends > old.appends or dropped > _marks(old.dropped)
    return is_later and _marks(old.dropped) | lost <= dropped and gone <= {number for number, _ in lost}


def joined(
    earlier: Manifest | None, addition: Manifest, splits: Sequence[str], unread: tuple[str, ...]
) -> Manifest:
    """The dataset after an append. The shards of a split stand together, the declared `splits` first."""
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
    places = {split: n for n, split in enumerate(dict.fromkeys([*splits, *(s.split for s in shards)]))}
    return replace(
        addition,
        **_totals(earlier, counts[number], 1),
        inputs=earlier.inputs + addition.inputs,
        shards=tuple(sorted(shards, key=lambda shard: places[shard.split])),
        extras=earlier.extras + addition.extras,
        growth=replace(growth, unread=unread),
    )


def without(manifest: Manifest, numbers: Collection[int]) -> Manifest:
    """The dataset after a drop of some appends. It keeps its vocabularies and tokenizers."""
    growth = manifest.growth
    assert growth
    for number in numbers:
        manifest = replace(manifest, **_totals(manifest, growth.counts[number], -1))
    kept = [file.append not in numbers for file in growth.files]
    shards = tuple(shard for shard in manifest.shards if append_of(shard.name) not in numbers)
    left = [growth.appends, [(shard.name, shard.content) for shard in shards]]  # whatever the order of drops
    return replace(
        manifest,
        fingerprint=xxhash.xxh3_128_hexdigest(msgspec.json.encode(left)),
        inputs=tuple(read for read, keep in zip(manifest.inputs, kept, strict=True) if keep),
        shards=shards,
        extras=tuple(f for f in manifest.extras if is_shared(f.name) or append_of(f.name) not in numbers),
        growth=replace(
            growth,
            files=tuple(file for file in growth.files if file.append not in numbers),
            dropped=(*growth.dropped, *(file for file in growth.files if file.append in numbers)),
            counts={number: own for number, own in growth.counts.items() if number not in numbers},
        ),
    )


def _marks(files: Iterable[IngestedFile]) -> set[tuple[int, str]]:
    return {(file.append, file.checksum) for file in files}


def _counts_of(manifest: Manifest) -> dict[str, Any]:
    return {key: msgspec.to_builtins(getattr(manifest, key)) for key in _COUNTS}


def _totals(manifest: Manifest, counts: dict[str, Any], sign: int) -> dict[str, Any]:
    """A manifest's counts, with those of one append added or taken away."""
    totals = _sum(_counts_of(manifest), counts, sign)
    totals["tokens"] = {name: totals["tokens"][name] for name in manifest.tokens}  # version 1 may have none
    for key in _BY_FEATURE:
        totals[key] = {name: count for name, count in totals[key].items() if count}
    return {key: msgspec.convert(own, Manifest.__annotations__[key]) for key, own in totals.items()}


def _sum(one: Any, other: Any, sign: int) -> Any:
    if isinstance(one, dict) or isinstance(other, dict):
        one, other = one or {}, other or {}
        return {key: _sum(one.get(key), other.get(key), sign) for key in one | other}
    return one if other is None else (one or 0) + sign * other
