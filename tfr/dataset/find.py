"""Find the dataset that a path refers to. The path may be a folder, a manifest, a shard or a glob."""

import glob
import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from posixpath import basename, dirname
from typing import TypeVar

import msgspec

from tfr.dataset import foreign_names as foreign
from tfr.dataset.compatible import check_compatible
from tfr.dataset.journal import is_journal_of, read_journal, unfinished_in
from tfr.dataset.location import read_manifest
from tfr.dataset.manifest import Manifest
from tfr.dataset.names import INDEX_FOLDER, SUFFIX, append_of, index_path, is_output, is_shard_of, shard_stem
from tfr.dataset.shards import Dataset, FoundShard, as_one, stored
from tfr.errors import InputError, StorageError, UsageError, warn_caller
from tfr.execution.threads import in_threads
from tfr.records.containers import starts_with_record
from tfr.storage import Access, Entry, join, store_for
from tfr.storage.store import ChangedError, changed
from tfr.storage.urls import absolute, natural_key, url_of

DatasetPath = str | os.PathLike[str]
DatasetPaths = DatasetPath | Sequence[DatasetPath]
T = TypeVar("T")

_ATTEMPTS = 20


def find_dataset(path: DatasetPath, access: Access | None = None) -> Dataset:
    url = url_of(os.fspath(path))
    for _ in range(_ATTEMPTS):
        with suppress(ChangedError):  # a run has just published
            return _find(_Finder(url, access or Access()), url)
    raise changed(url)


def unpublished_dataset(url: str, manifest: Manifest, access: Access) -> Dataset:
    """Return the dataset that a manifest describes, before the manifest is published at `url`."""
    shards = _Finder(url, access).shards(dirname(url), manifest)
    return Dataset(dirname(url), access, shards, manifest, manifests={url: manifest})


def read_consistently(
    find: Callable[[], Dataset], read: Callable[[Dataset], T], is_ok: Callable[[T], bool]
) -> T:
    """Read a whole dataset. If that fails because a run has replaced the dataset meanwhile, retry."""
    dataset = find()
    for _ in range(_ATTEMPTS):
        try:
            if is_ok(result := read(dataset)) or dataset == (dataset := find()):
                return result
        except (InputError, StorageError):
            if dataset == (dataset := find()):
                raise
    raise changed(dataset.path)


def _find(finder: "_Finder", url: str) -> Dataset:
    if entry := finder.store.stat(url):
        if url.endswith(SUFFIX):
            return finder.from_manifest(url)
        finder.refuse_unfinished(glob.escape(url))
        return finder.from_files([entry], glob.escape(basename(url)))
    if finder.listing(url) or not glob.has_magic(url) or os.path.isdir(url):
        if is_output(url) and not finder.listing(url):  # a file that a run has deleted, or not written yet
            finder.refuse_unfinished(glob.escape(url))
        return finder.from_folder()
    finder.refuse_unfinished(url)
    return finder.from_glob()


def find_series(entries: list[Entry], access: Access) -> Dataset:
    """Return the dataset of some files in one store, plus the other shards that their names imply."""
    finder = _Finder(entries[0].url, access)
    common = os.path.commonprefix([basename(entry.url) for entry in entries])  # noqa: RUF071
    pattern = glob.escape(re.sub("[0-9].*", "", common)) + "*"
    for folder in {dirname(entry.url) for entry in entries}:
        finder.refuse_unfinished(join(glob.escape(folder), pattern))
    return finder.from_files(entries, pattern)


def find_and_warn(path: DatasetPaths, features: Collection[str] | None = None) -> Dataset:
    """Find a dataset, or a list of them, for a public function. Warn its caller about skipped files.

    Raise if the datasets are incompatible in any of `features`, which defaults to all features.
    """
    members = [_with_absolute_paths(find_dataset(member_path)) for member_path in listed_paths(path)]
    for warning in filter(None, (member.warning for member in members)):
        warn_caller(warning)
    dataset = as_one(members)
    check_compatible(dataset.manifests, features)
    return dataset


def listed_paths(path: DatasetPaths) -> list[DatasetPath]:
    paths = list(path) if isinstance(path, Iterable) and not isinstance(path, str | bytes) else [path]
    if isinstance(path, set | frozenset | dict) or not all(
        isinstance(member, str | os.PathLike) for member in paths
    ):
        hint = " Weights are for tfr.batches, tfr.load and tfr.torch_dataset." * isinstance(path, dict)
        raise UsageError(f"path must be a dataset's path, or a list of paths, not {path!r:.200}.{hint}")
    if not paths:
        raise UsageError("The list of paths is empty. Give at least one dataset.")
    return paths


def _with_absolute_paths(dataset: Dataset) -> Dataset:
    """Make the paths absolute, since they may be opened later, from a different working directory."""

    def absolute_shard(shard: FoundShard) -> FoundShard:
        entry = shard.entry and msgspec.structs.replace(shard.entry, url=absolute(shard.entry.url))
        return replace(shard, entry=entry, index=shard.index and (absolute(shard.index[0]), shard.index[1]))

    return replace(dataset, shards=tuple(map(absolute_shard, dataset.shards)))


class _Finder:
    def __init__(self, path: str, access: Access) -> None:
        self.path, self.access, self.store = path, access, store_for(path, access)
        self._listings: dict[str, dict[str, Entry]] = {}
        self._manifests: dict[str, Manifest] = {}

    def listing(self, folder: str) -> dict[str, Entry]:
        """List a folder's files by name, once. One listing is far cheaper than a request for each shard."""
        key = join(folder, "")
        if key not in self._listings:
            self._listings[key] = {basename(entry.url): entry for entry in self.store.list(folder)}
        return self._listings[key]

    def refuse_unfinished(self, pattern: str) -> None:
        """Raise if a glob matches a file of an unfinished dataset, or would once that is finished."""
        folders = pattern if basename(pattern) == "**" else dirname(pattern)
        for dataset in unfinished_in(self.store, folders):
            if any(fnmatchcase(path, basename(pattern)) for path in dataset.paths):
                raise dataset.error()

    def from_folder(self) -> Dataset:
        entries = list(self.listing(self.path).values())
        unfinished = list(unfinished_in(self.store, glob.escape(self.path)))
        if not (unfinished or _manifests(entries) or any(foreign.is_shard(entry.url) for entry in entries)):
            # As in train/ and test/.
            below = self.store.glob(join(glob.escape(self.path), "*/*"))
            entries += [entry for entry in below if _is_content(entry.url)]
            unfinished += unfinished_in(self.store, join(glob.escape(self.path), "[!_.]*"))
        manifests = _manifests(entries)
        if unfinished:
            listed = "".join(f"\n  {url}" for url in manifests)
            raise unfinished[0].error(listed and f" To read another dataset, give its manifest:{listed}")
        if len(manifests) == 1:
            return self.from_manifest(manifests[0])
        self._refuse_several(manifests)
        shards = self._shard_files(entries)
        _refuse_appended(entry.url for entry in shards)
        taken = self._one_dataset(shards)
        urls = [entry.url for entry in taken]
        return replace(
            self.from_files(taken, "*"), others=_others(entries, urls), left_out=_others(shards, urls)
        )

    def from_glob(self) -> Dataset:
        entries = list(self.store.glob(self.path))
        manifests = _manifests(entries)
        if manifests and all(foreign.is_sidecar(entry.url) for entry in entries):
            self._refuse_several(manifests)
            return self.from_manifest(manifests[0])
        shards = self._shard_files(entries)
        dataset = self.from_files(shards, basename(self.path))
        _refuse_appended(shard.url for shard in dataset.shards if not shard.listed)
        return replace(dataset, others=_others(entries, (shard.final_url for shard in dataset.shards)))

    def from_manifest(self, url: str) -> Dataset:
        """Return the dataset that the manifest at `url` lists."""
        folder, manifest = dirname(url), self._manifest(url)
        if manifest.rows != sum(shard.rows for shard in manifest.shards):
            raise InputError(f"{url} is damaged: its rows are not the sum of its shards'. Convert again.")
        shards = self.shards(folder, manifest)
        entries = self.listing(folder).values()
        unlisted = _others(entries, (join(folder, shard.name) for shard in manifest.shards))
        if unlisted:
            # Dataset `a-b` has the same names as split `b` of dataset `a`.
            theirs = {
                shard.final_url for other in self._shards_by_manifest(folder).values() for shard in other
            }
            unlisted = tuple(url for url in unlisted if url not in theirs and foreign.is_shard(url))
        our_series = {foreign.series(shard.final_url) for shard in shards}
        our_series.add(join(folder, shard_stem(manifest.name, manifest.container)))
        settled = set(unlisted) - self._pending(unlisted, folder, manifest.name) if unlisted else ()
        strays = tuple(
            url for url in unlisted if url in settled and foreign.series(url) in our_series - {None}
        )
        extras = tuple((join(folder, file.path), file) for file in manifest.extras)
        others = tuple(sorted(set(unlisted) - set(strays)))
        return Dataset(
            self.path, self.access, shards, manifest, extras, strays, others, manifests={url: manifest}
        )

    def from_files(self, entries: list[Entry], pattern: str) -> Dataset:
        """Return a dataset of these files, plus any missing shards whose names would match `pattern`."""
        unlisted = {join(dirname(entry.url), basename(entry.url)): entry for entry in entries}
        shards: list[FoundShard] = []
        manifests: dict[str, Manifest] = {}
        for folder in sorted({dirname(url) for url in unlisted}, key=natural_key):
            for url, listed in self._shards_by_manifest(folder, unlisted).items():
                if matched := [shard for shard in listed if fnmatchcase(basename(shard.final_url), pattern)]:
                    manifests[url] = self._manifest(url)
                    shards += matched
        for shard in shards:
            unlisted.pop(shard.final_url, None)
        for url, manifest in manifests.items() if unlisted else ():
            for pending in self._pending(unlisted, dirname(url), manifest.name):
                del unlisted[pending]
        if len(manifests) == 1 and not unlisted:
            [manifest] = manifests.values()
            return Dataset(self.path, self.access, tuple(shards), manifest, manifests=manifests)
        gaps = foreign.gaps([*unlisted, *(shard.final_url for shard in shards)]) if unlisted else ()
        urls = [*unlisted, *(url for url in gaps if fnmatchcase(basename(url), pattern))]
        splits = foreign.splits(urls)
        for url in sorted(urls, key=natural_key):
            shards.append(FoundShard(url, splits[url], unlisted.get(url), None))
        return Dataset(self.path, self.access, tuple(shards), manifests=manifests)

    def _pending(self, unlisted: Collection[str], folder: str, name: str) -> set[str]:
        """Return the URLs that a run on the dataset `name` will publish or delete, or never published."""
        journals = (entry for path, entry in self.listing(folder).items() if is_journal_of(name, path))
        paths = {path for entry in journals for path in read_journal(self.store, entry.url).paths}
        in_folder = (url for url in unlisted if dirname(url) == folder)
        return {
            url
            for url in in_folder
            if basename(url) in paths or (append_of(url) and is_shard_of(name, basename(url)))
        }

    def _manifest(self, url: str) -> Manifest:
        """Read and cache a manifest. Raise if its version differs from the cached listing of its folder."""
        if url not in self._manifests:
            listed = self.listing(dirname(url)).get(basename(url))
            manifest, version = read_manifest(self.store, url)
            if not (manifest and listed and listed.version == version):
                raise changed(url)
            self._manifests[url] = manifest
            if {shard.path for shard in manifest.shards} - self.listing(dirname(url)).keys():
                # The listing may have begun before the shards were written.
                del self._listings[join(dirname(url), "")]
        return self._manifests[url]

    def _shards_by_manifest(
        self, folder: str, wanted: Collection[str] = ()
    ) -> dict[str, tuple[FoundShard, ...]]:
        """Return the shards of each manifest in a folder, by the manifest's URL.

        A broken manifest is ignored, unless one of the `wanted` URLs may belong to it.
        """
        found = {}
        for url in _manifests(self.listing(folder).values()):
            try:
                manifest = self._manifest(url)
            except InputError:
                name = basename(url).removesuffix(SUFFIX)
                is_needed = any(
                    dirname(shard) == folder and is_shard_of(name, basename(shard)) for shard in wanted
                )
                if is_needed or (wanted and basename(self.path).startswith(name)):
                    raise
                continue
            found[url] = self.shards(folder, manifest)
        return found

    def shards(self, folder: str, manifest: Manifest) -> tuple[FoundShard, ...]:
        extras = {file.name: (join(folder, file.path), file) for file in manifest.extras}
        shards = []
        for shard in manifest.shards:
            url = join(folder, shard.path)
            entry, index = self.listing(dirname(url)).get(basename(url)), extras.get(index_path(shard.name))
            shards.append(
                FoundShard(url, shard.split, entry, shard, manifest.format, manifest.compression, index)
            )
        return tuple(shards)

    def _shard_files(self, entries: list[Entry]) -> list[Entry]:
        """Pick the shards: files named like shards, and all files of a `kind` that has records."""
        unsure = [
            entry
            for entry in entries
            if not foreign.is_sidecar(entry.url) and not foreign.is_shard(entry.url)
        ]
        has_records = in_threads(self._has_records, unsure)
        kinds = {
            foreign.kind(entry.url) for entry, is_shard in zip(unsure, has_records, strict=True) if is_shard
        }
        shards = [entry for entry in entries if foreign.is_shard(entry.url)]
        shards += [entry for entry in unsure if foreign.kind(entry.url) in kinds]
        if shards:
            return shards
        if entries:
            shown = ", ".join(sorted(basename(entry.url) for entry in entries)[:3])
            raise InputError(
                f"{self.path} holds no TFRecord or ArrayRecord files, only others such as {shown}."
            )
        raise InputError(
            f"Nothing is at {self.path}. Give a dataset's folder, a manifest, a shard or a glob."
        )

    def _one_dataset(self, shards: list[Entry]) -> list[Entry]:
        """Return the shards of the folder's only dataset. Raise if it has several.

        If only some series are named after splits, those are the dataset. For example, TFRecorder writes
        `discarded-data-*` beside `train-*` and `test-*`.
        """
        datasets = foreign.datasets(entry.url for entry in shards)
        named = [entry for entry in shards if foreign.split_of(entry.url)]
        if datasets and named and not foreign.datasets(entry.url for entry in named):
            rest = [entry for entry in shards if not foreign.split_of(entry.url)]
            # One split beside other records is as likely to be one of two datasets.
            several = len({foreign.split_of(entry.url) for entry in named}) > 1
            if several or not any(in_threads(self._has_records, rest)):
                return named
        self._refuse_several(datasets)
        return shards

    def _has_records(self, entry: Entry) -> bool:
        return starts_with_record(stored(self.access, entry), may_be_cut=True)

    def _refuse_several(self, datasets: list[str]) -> None:
        if len(datasets) > 1:
            listed = "".join(f"\n  {dataset}" for dataset in datasets)
            raise UsageError(f"{self.path} holds {len(datasets)} datasets. Give one of them:{listed}")


def _refuse_appended(urls: Iterable[str]) -> None:
    """Raise for a shard from an append that no manifest lists, since the append may be unfinished."""
    if url := next((url for url in urls if append_of(url)), None):
        raise InputError(
            f"{url} is from --append, and no manifest lists it, so that append may be unfinished. Run "
            "that append again, or copy the manifest too. To read single shards as they are, name them."
        )


def _manifests(entries: Iterable[Entry]) -> list[str]:
    urls = (entry.url for entry in entries if entry.url.endswith(SUFFIX))
    return sorted(url for url in urls if not basename(url).startswith("."))


def _is_content(url: str) -> bool:
    """Whether a file in a subfolder is part of a dataset. Spark keeps unfinished ones in _temporary/."""
    folder = basename(dirname(url))
    return folder != INDEX_FOLDER and folder[:1] != "_" and (foreign.is_shard(url) or url.endswith(SUFFIX))


def _others(entries: Iterable[Entry], taken: Iterable[str]) -> tuple[str, ...]:
    urls = {entry.url for entry in entries if not foreign.is_sidecar(entry.url)}
    return tuple(sorted(urls - set(taken), key=natural_key))
