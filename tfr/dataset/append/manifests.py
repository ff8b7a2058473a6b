"""How the manifests of a dataset that grows follow from one another."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from msgspec.structs import astuple, replace

from tfr.dataset.manifest import File, Manifest, Skipped
from tfr.dataset.names import appended
from tfr.features import TokenCounts

Count = TypeVar("Count", int, TokenCounts)


def extends(manifest: Manifest, earlier: Manifest | None) -> bool:
    """Whether a dataset is the `earlier` one, or has grown from it."""
    if earlier is None:
        return True
    follows = manifest.fingerprint == earlier.fingerprint or manifest.appends > earlier.appends
    return follows and set(earlier.files) <= set(manifest.files)


def new_files(manifest: Manifest, earlier: Manifest | None) -> list[File]:
    known = set(earlier.files if earlier else ())
    return [file for file in manifest.files if file not in known]


def joined(earlier: Manifest, addition: Manifest, splits: Sequence[str]) -> Manifest:
    """The manifest of both, with the shards of each split together, and the declared `splits` first."""
    shards = earlier.shards + addition.shards
    places = {split: n for n, split in enumerate(dict.fromkeys([*splits, *(s.split for s in shards)]))}
    packed = addition.source_rows is not None
    tokens = _summed(earlier.tokens, addition.tokens)
    return replace(
        addition,
        rows=earlier.rows + addition.rows,
        source_rows=(earlier.source_rows or 0) + (addition.source_rows or 0) if packed else None,
        rejected=earlier.rejected + addition.rejected,
        missing=_summed(earlier.missing, addition.missing),
        truncated=_summed(earlier.truncated, addition.truncated),
        unknown=_summed(earlier.unknown, addition.unknown),
        reencoded=_summed(earlier.reencoded, addition.reencoded),
        tokens={name: tokens[name] for name in earlier.tokens},  # the first release counted none
        skipped=Skipped(*map(sum, zip(astuple(earlier.skipped), astuple(addition.skipped), strict=True))),
        inputs=earlier.inputs + addition.inputs,
        shards=tuple(sorted(shards, key=lambda shard: places[shard.split])),
        extras=earlier.extras + addition.extras,
    )


def leftovers(manifest: Manifest, paths: Iterable[str], is_replaced: bool = False) -> set[str]:
    """Those of a folder's `paths` that appends to this dataset wrote, and can no longer publish."""
    stems = {manifest.name, *(f"{manifest.name}-{split}" for split in manifest.splits)}
    unlisted = set(paths).difference(file.path for file in manifest.files)
    own = {path: name.number for path in unlisted if (name := appended(path)) and name.stem in stems}
    return {path for path, number in own.items() if is_replaced or number <= manifest.appends}


def _summed(one: Mapping[str, Count], other: Mapping[str, Count]) -> dict[str, Count]:
    return {**one, **other, **{name: one[name] + other[name] for name in one.keys() & other.keys()}}
