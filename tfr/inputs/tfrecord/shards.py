"""Find the shards that are the input of a run, and what their manifests or names say of them."""

import os
from posixpath import dirname
from typing import NamedTuple

from tfr.batch import Tally
from tfr.errors import UsageError
from tfr.inputs.discover import resolve
from tfr.inputs.files import FoundFiles, patterns_by_split
from tfr.inputs.spool import STDIN
from tfr.manifest import SUFFIX, Feature
from tfr.metadata.model import Metadata
from tfr.output import foreign_names
from tfr.pipeline.result import Listener, Note
from tfr.reading.dataset import Dataset, Part
from tfr.reading.find import find_dataset
from tfr.storage import Access, Entry, LocalStore, is_gcs


class FoundShards(NamedTuple):
    files: FoundFiles
    parts: dict[str, Part]  # by URL
    features: tuple[Feature, ...]  # if manifests say that all records have these
    known: Tally  # the manifests' counts that go with them


def find_shards(metadata: Metadata, found: FoundFiles, access: Access, tell: Listener) -> FoundShards:
    """Resolve each pattern as `tfr inspect` would. Shards keep their splits, unless the metadata has some."""
    datasets: list[Dataset] = []
    parts: dict[str, Part] = {}
    by_split: dict[str | None, list[Entry]] = {}
    for declared, patterns in patterns_by_split(metadata).items():
        own = [_dataset(pattern, found, access) for pattern in _without_sidecars(patterns)]
        new = {part.url: part for dataset in own for part in dataset.parts}
        splits = {part.split for part in new.values()}
        kept = not metadata.splits and None not in splits
        if not kept and not declared and (names := sorted(filter(None, splits))):
            mixed = f"rows of {' and '.join(names)} are mixed with the rest"
            tell(Note(f"The input's splits are not kept, so {mixed}.", "warning"))
        for part in new.values():
            assert part.entry is not None
            by_split.setdefault(part.split if kept else declared, []).append(part.entry)
        datasets, parts = (
            datasets + own,
            parts | {part.entry.url: part for part in new.values() if part.entry},
        )
    for warning in {dataset.warning for dataset in datasets if dataset.warning}:
        tell(Note(warning, "warning"))
    _refuse_own_output(metadata, found.base, parts)
    return FoundShards(FoundFiles(by_split, found.base), parts, *_features(datasets, parts))


def _without_sidecars(patterns: tuple[str, ...]) -> list[str]:
    """Drop what a shell's `*` matches beside the shards."""
    shards = [
        pattern for pattern in patterns if pattern.endswith(SUFFIX) or not foreign_names.is_sidecar(pattern)
    ]
    return shards or list(patterns)


def _dataset(pattern: str, found: FoundFiles, access: Access) -> Dataset:
    url = resolve(pattern, found.base)
    for entry in found.entries:
        if entry.spooled and (pattern == STDIN or entry.url == url):
            return Dataset(entry.url, LocalStore(), (Part(entry.url, None, entry, None),))
    dataset = find_dataset(url, access)
    dataset.check_sizes()
    return dataset


def _features(datasets: list[Dataset], parts: dict[str, Part]) -> tuple[tuple[Feature, ...], Tally]:
    manifests = {dataset.manifest.fingerprint: dataset.manifest for dataset in datasets if dataset.manifest}
    features = {manifest.features for manifest in manifests.values()}
    known = Tally()
    for manifest in manifests.values():
        known.add(Tally(missing=manifest.missing, truncated=manifest.truncated))
    whole = len(parts) == sum(len(manifest.shards) for manifest in manifests.values())
    # Readers rely on the counts of missing values, and those of only some shards are not known.
    if len(features) != 1 or not all(d.manifest for d in datasets) or (known.missing and not whole):
        return (), Tally()
    return features.pop(), known if whole else Tally()


def _refuse_own_output(metadata: Metadata, base: str, parts: dict[str, Part]) -> None:
    def real(folder: str) -> str:
        return folder.rstrip("/") if is_gcs(folder) else os.path.realpath(folder)

    outputs = [
        resolve(metadata.convert.to_path, base),
        metadata.upload.destination or f"gs://{metadata.name}",
    ]
    folders = {dirname(url) for url, part in parts.items() if part.entry and not part.entry.spooled}
    for folder in set(map(real, folders)).intersection(map(real, outputs)):
        raise UsageError(
            f"{folder} holds the input's shards, and the output could replace them. Write elsewhere."
        )
