"""Find the shards that are the input of a run, and what their manifests or names say about them."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from posixpath import dirname
from typing import NamedTuple, get_args

from tfr.batch import Change, Tally
from tfr.dataset import foreign_names
from tfr.dataset.compatible import joined_features
from tfr.dataset.find import find_dataset, find_series
from tfr.dataset.manifest import Manifest
from tfr.dataset.names import SUFFIX
from tfr.dataset.shards import Dataset, FoundShard, stored
from tfr.errors import UsageError
from tfr.events import Listener, Note
from tfr.features import Feature, without_vocabulary_path
from tfr.inputs.discover import identities, resolve
from tfr.inputs.files import FoundFiles, patterns_by_split
from tfr.inputs.folders.splits import mixing, refuse_mixing
from tfr.inputs.spool import STDIN, STDIN_NAME
from tfr.metadata.model import Metadata
from tfr.records.containers import starts_with_record
from tfr.storage import Access, Entry, is_remote
from tfr.storage.destinations import named_bucket
from tfr.storage.urls import absolute, has_folders, scheme_of
from tfr.words import some


class FoundShards(NamedTuple):
    shards: dict[str, FoundShard]  # by URL
    datasets: list[Dataset]

    @property
    def manifests(self) -> Mapping[str, Manifest]:
        """The manifests that list some of the shards, by URL."""
        return Dataset.joined(self.datasets).manifests

    def only(self, entries: list[Entry]) -> "FoundShards":
        """A copy with only the shards in `entries`."""
        shards = {entry.url: self.shards[entry.url] for entry in entries}
        datasets = [
            dataset
            for dataset in self.datasets
            if any(shard.entry and shard.entry.url in shards for shard in dataset.shards)
        ]
        return FoundShards(shards, datasets)

    def features(self) -> tuple[tuple[Feature, ...], Tally]:
        """The records' features and the manifests' counts. Empty unless manifests list all shards."""
        manifests = {manifest.fingerprint: manifest for manifest in self.manifests.values()}.values()
        features = joined_features(manifests)
        known = Tally()
        for manifest in manifests:
            changes = {key: getattr(manifest, key) for key in (*get_args(Change), "missing", "tokens")}
            known.add(Tally(**changes))
            absent = features.keys() - {feature.name for feature in manifest.features}
            known.add(Tally(missing=dict.fromkeys(sorted(absent), manifest.rows)))
        whole = len(self.shards) == sum(len(manifest.shards) for manifest in manifests)
        described = all(shard.listed for shard in self.shards.values()) and all(m.features for m in manifests)
        # Readers rely on the counts of missing values, which are unknown for a subset of the shards.
        if not described or (known.missing and not whole):
            return (), Tally()
        return tuple(map(without_vocabulary_path, features.values())), known if whole else Tally()


def find_shards(metadata: Metadata, found: FoundFiles, tell: Listener) -> tuple[FoundFiles, FoundShards]:
    """Resolve each pattern as `tfr inspect` would. Shards keep their splits, unless the metadata has some."""
    datasets: list[Dataset] = []
    by_split: dict[str | None, list[Entry]] = {}
    shards: dict[str, FoundShard] = {}  # by identity, so that a file with several names is read once
    identity = identities()
    for declared, patterns in patterns_by_split(metadata).items():
        if declared not in found.by_split:  # as in an append
            continue
        matched = list(_datasets(patterns, found, tell))
        new = [shard for dataset in matched for shard in dataset.shards]
        splits = {shard.url: shard.split or foreign_names.split_of(shard.url) for shard in new}
        is_named = all(splits.values()) and len(set(splits.values())) > 1  # as datasets in train/ and test/
        kept = not metadata.splits and (is_named or all(shard.split for shard in new))
        if not (kept or metadata.splits):
            refuse_mixing(splits)
        if not (kept or declared) and len(set(splits.values())) > 1:
            tell(mixing(splits))
        for shard in new:
            if shard.entry and shards.setdefault(identity(shard.url), shard) is shard:
                by_split.setdefault(splits[shard.url] if kept else declared, []).append(shard.entry)
        datasets += matched
    others = [entry for entry in found.entries if identity(entry.url) not in shards]
    if left := [entry.url for entry in others if not _is_sidecar(entry, found.access)]:
        tell(
            Note(
                f"Skipped files that are not part of the dataset: {some(left, 3)}. "
                "To read shards, name them.",
                "warning",
            )
        )
    by_url = {shard.entry.url: shard for shard in shards.values() if shard.entry}
    _refuse_overwriting_input(metadata, found.base, by_url)
    return found._replace(by_split=by_split), FoundShards(by_url, datasets)


def _datasets(patterns: list[str], found: FoundFiles, tell: Listener) -> Iterator[Dataset]:
    """A dataset for each folder, glob, manifest and pipe, and one for all shards named one by one."""
    entries = {entry.url: entry for entry in found.entries}
    access, named = found.access, []
    for pattern in patterns:
        url = resolve(pattern, found.base)
        entry = entries.get(STDIN_NAME if pattern == STDIN else url)
        if entry and (entry.spooled or not has_folders(url)):
            yield Dataset(entry.url, access, (FoundShard(entry.url, None, entry, None),))
        elif not entry or len(patterns) == 1 or url.endswith(SUFFIX):
            yield _checked(find_dataset(url, access))
        elif not _is_sidecar(entry, access):
            named.append(entry)
    for scheme in sorted({scheme_of(entry.url) for entry in named}, key=lambda scheme: scheme or ()):
        shards = [entry for entry in named if scheme_of(entry.url) == scheme]
        series, urls = find_series(shards, access), {absolute(entry.url) for entry in shards}
        if absent := [shard.url for shard in series.shards if absolute(shard.url) not in urls]:
            tell(Note(f"Shards of the same series are not among the input: {some(absent, 3)}.", "warning"))
        yield _checked(replace(series, shards=tuple(s for s in series.shards if absolute(s.url) in urls)))


def _checked(dataset: Dataset) -> Dataset:
    dataset.check_sizes()
    return dataset


def _is_sidecar(entry: Entry, access: Access) -> bool:
    """Whether a file accompanies shards and is not a shard itself, such as a manifest, index or README."""
    return foreign_names.is_sidecar(entry.url) and not starts_with_record(stored(access, entry))


def _refuse_overwriting_input(metadata: Metadata, base: str, shards: dict[str, FoundShard]) -> None:
    def real(folder: str) -> str:
        return folder.rstrip("/") if is_remote(folder) else os.path.realpath(folder)

    outputs = [
        resolve(metadata.convert.to_path, base),
        metadata.upload.destination or named_bucket(metadata.name),
    ]
    folders = {dirname(url) for url, shard in shards.items() if shard.entry and not shard.entry.spooled}
    for folder in set(map(real, folders)).intersection(map(real, outputs)):
        raise UsageError(
            f"{folder} holds the input's shards, and the output could replace them. Write elsewhere."
        )
