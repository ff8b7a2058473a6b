"""The base class for the inputs of all file formats."""

import dataclasses
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Self

import pyarrow as pa
from msgspec.structs import replace

from tfr.batch import Tally
from tfr.dataset.ingested import COMPRESSED, recorded_path
from tfr.dataset.manifest import IngestedFile, InputFile
from tfr.errors import InputError
from tfr.events import Advanced, Began, Listener
from tfr.execution.executor import Executor, apply_all
from tfr.features import Feature, TokenizerFacts
from tfr.inputs.columns import arrange_columns
from tfr.inputs.discover import partition_of
from tfr.inputs.files import FoundFiles, confirm_files, file_digests, read_digests
from tfr.inputs.folders.images import is_listing
from tfr.inputs.spans import BatchReader, F, FileTable, IndexedFile, Opened
from tfr.inputs.streams import decompressed_sum
from tfr.metadata.model import Metadata
from tfr.storage import Access, Entry, is_remote
from tfr.storage.store import changed


class NoRowsError(InputError):
    pass


class FileInput(ABC):
    """The input of one run. Each format implements `survey`.

    In all methods, `executor` runs the tasks, and the tasks use `access` to reach a store.
    """

    no_rows = "There is nothing to write."  # the remedy that `NoRowsError` gives
    has_objects = False  # as in `InputFile`

    def __init__(self, metadata: Metadata, found: FoundFiles, tell: Listener) -> None:
        self.tell, self.base, self._files = tell, found.base, found.by_split
        self.entries, self._access = found.entries, found.access
        self.columns = arrange_columns(metadata, self.base, self._access)
        self.features = metadata.features
        self.stored: tuple[Feature, ...] = ()  # if the input is shards: the features in their manifests
        self.vocabularies: Mapping[str, pa.Array] = {}  # by feature, for records that are copied unchanged
        self.tokenizers: Mapping[str, TokenizerFacts] = self.columns.tokenizer_facts
        self.work = self.slowness * sum(10_000 + entry.size * self.expansion(entry) for entry in self.entries)
        self.header: str | None = None  # `survey` may set a hash of the header that all files must have
        self.is_addition = False  # whether the dataset has earlier files, which prove that the columns exist
        self._opened: Opened | None = None
        # These three are keyed by URL, and are shared with the copies that `only` makes.
        self._digests: dict[str, tuple[str, str]] = {}
        self._referenced: dict[str, Tally] = {}  # for the files that cells name
        self._unpacked: dict[str, tuple[int, str] | None] = {}

    @property
    def slowness(self) -> int:
        """About how much slower a byte of this input converts than a byte of plain text."""
        return 100 if self.columns.file_groups else 10 if self.columns.tokenizers else 1

    @abstractmethod
    def survey(self, executor: Executor, access: Access) -> Opened:
        """Count the rows of each of `entries`, find seek points, and pass the result to `indexed`."""

    def expansion(self, entry: Entry) -> int:
        """About how many times larger a file would be as plain text."""
        return 4 if COMPRESSED.search(entry.url) else 1

    def how_read(self) -> dict[str, object]:
        """For the fingerprint: what else the rows depend on, besides the files' bytes and the metadata."""
        return {"file_type": self.columns.convert.file_type, "partitions": self.partitions()}

    def partitions(self) -> list[dict[str, str | None]]:
        """For each file, the partition values in its path, for the columns that are read."""
        names = set(self.columns.read_fields.values())
        return [{k: v for k, v in partition_of(e.url).items() if k in names} for e in self.entries]

    def only(self, entries: list[Entry]) -> Self:
        """A copy of this input with only some of the files, in the given order."""
        part, splits = copy(self), self.splits()
        part._files, part._opened = {}, None
        for entry in entries:
            part._files.setdefault(splits[entry.url], []).append(entry)
        part.entries = FoundFiles(part._files).entries
        return part

    def with_metadata(self, metadata: Metadata, strict: frozenset[str] = frozenset()) -> Self:
        """A copy with the same files and hashes, and other metadata. `strict` is as in `ColumnSet`."""
        other, convert = copy(self), replace(metadata.convert, file_type=self.columns.convert.file_type)
        columns = arrange_columns(replace(metadata, convert=convert), self.base, self._access, strict)
        other.columns = dataclasses.replace(columns, is_guessed=self.columns.is_guessed)
        other.features = metadata.features or self.features
        other.tokenizers = {**self.tokenizers, **other.columns.tokenizer_facts}
        other._opened = None
        return other

    def splits(self) -> dict[str, str | None]:
        """Each file's split, by URL."""
        return {entry.url: split for split, entries in self._files.items() for entry in entries}

    def ingested_files(self, executor: Executor, access: Access) -> dict[Entry, IngestedFile]:
        """Each file as a manifest lists it, with what the run knows so far. Downloads nothing."""
        self._hash(executor, access)
        rows = self._opened.file_rows if self._opened else {}
        splits, files = self.splits(), {}
        for entry, partition in zip(self.entries, self.partitions(), strict=True):
            (hashed, crc), named = self._digests[entry.url], self._referenced.get(entry.url)
            files[entry] = IngestedFile(
                None if entry.is_nameless and not is_listing(entry) else recorded_path(entry.url),
                splits[entry.url],
                entry.size,
                crc,
                entry.digest or ("" if entry.crc32c else f"xxh3:{hashed}"),
                partition,
                rows.get(entry.url, 0),
                unpacked=self._unpacked.get(entry.url),
                referenced=(f"{named.referenced:016x}", sum(named.rejected.values())) if named else None,
            )
        return files

    def roots(self) -> dict[str, str]:
        """Each column's `root`, relative to the first file's folder.

        A root outside the folder that this file shares with the working directory is left out, since it would
        reveal a private path.
        """
        first = self.entries[0]
        folder = os.path.abspath("" if first.spooled or is_remote(first.url) else os.path.dirname(first.url))
        here = os.path.join(os.path.commonpath([folder, os.getcwd()]), "")
        is_near = (os.path.join(folder, ""), *([] if here == "/" else [here]))
        return {
            name: os.path.relpath(root, folder)
            for name, root in self.columns.roots.items()
            if f"{root}/".startswith(is_near)
        }

    def scanned(self, size: int) -> None:
        self.tell(Advanced("scan", size, size))

    def content(self, executor: Executor, access: Access) -> object:
        """JSON data that represents the input in the fingerprint. Call it before `open`.

        It changes if any record would change. It never depends on paths, times, the executor or tfr's
        version.
        """
        self.tell(Began("scan", sum(entry.size for entry in self.entries)))
        if self.columns.file_groups:
            hashing = self.open(executor, access).reading("hash", {})
            self._referenced.update({entry.url: Tally() for entry in self.entries})
            for url, _, tally in hashing.tallies(executor, 1 << 16):
                self._referenced[url].add(tally)
        else:  # an earlier guess may have had columns of files
            self._referenced.clear()
        self._hash(executor, access)
        return {
            "files": [self._digests[entry.url][0] for entry in self.entries],
            **self.how_read(),
            "files_per_split": [len(entries) for entries in self._files.values()],
            "tokenizers": [spec.digest for spec in self.columns.tokenizers.values()],
            "referenced": self._all_referenced(),
        }

    def open(self, executor: Executor, access: Access) -> Opened:
        """Count the rows, or raise `NoRowsError`. Not called for an unchanged dataset."""
        self._opened = self._opened or self.survey(executor, access)
        return self._opened

    def indexed(
        self,
        files: list[IndexedFile[F]],
        reader: BatchReader,
        describe: Callable[[IndexedFile[F], str], InputFile] = lambda file, path: InputFile(path, file.rows),
    ) -> Opened:
        """Make tables of surveyed files. `describe` says for the manifest how a file was read."""
        if not any(file.rows for file in files):
            others = " and the other input files have" if files[1:] else " has"
            raise NoRowsError(f"{self.entries[0].url}{others} no rows. {self.no_rows}")
        by_url = {file.source.url: file for file in files}
        self._unpacked.update({url: file.unpacked for url, file in by_url.items() if file.unpacked})
        described = map(describe, files, _relative_paths(self.entries))
        return Opened(
            {split: FileTable([by_url[e.url] for e in entries]) for split, entries in self._files.items()},
            reader,
            {url: file.rows for url, file in by_url.items()},
            tuple(replace(file, objects=self.has_objects) for file in described),
        )

    def add_checksums(self, entries: list[Entry], executor: Executor, access: Access) -> None:
        """Compute the CRC32C of the files whose store has none, for `ingested_files`."""
        self._hash(executor, access)
        unsummed = [entry for entry in entries if not self._digests[entry.url][1]]
        for entry, (_, crc) in zip(unsummed, read_digests(unsummed, access, executor), strict=True):
            self._digests[entry.url] = self._digests[entry.url][0], crc

    def add_decompressed_checksums(self, entries: list[Entry], executor: Executor, access: Access) -> None:
        """Checksum the decompressed content of the files that are compressed, for `ingested_files`."""
        sums = apply_all(executor, decompressed_sum, access, entries, [entry.size for entry in entries])
        self._unpacked.update(zip((entry.url for entry in entries), sums, strict=True))

    def confirm_unchanged(self, tally: Tally) -> None:
        """Raise `StorageError` if the input has changed since `content`. `tally` covers all rows."""
        confirm_files(self.entries)
        if tally.referenced != self._all_referenced():
            raise changed("A file that a cell names")

    def _hash(self, executor: Executor, access: Access) -> None:
        new = [entry for entry in self.entries if entry.url not in self._digests]
        self._digests.update(zip((e.url for e in new), file_digests(new, access, executor), strict=True))

    def _all_referenced(self) -> int:
        return sum(tally.referenced for e in self.entries if (tally := self._referenced.get(e.url))) % 2**63


def _relative_paths(entries: Sequence[Entry]) -> list[str]:
    """Each file's path from the folder that holds them all."""
    paths = [os.path.abspath(re.sub(r"^\w+://", "/", entry.url)) for entry in entries]
    folder = os.path.commonpath(list({os.path.dirname(path) for path in paths}))
    names = [os.path.basename(path) if folder == "/" else path[len(folder) + 1 :] for path in paths]
    return [name.encode(errors="backslashreplace").decode() for name in names]
