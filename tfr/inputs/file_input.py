"""What the inputs of all file formats share."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Generic, Self

import msgspec
import pyarrow as pa

from tfr.batch import Tally
from tfr.columns.vocabulary import Vocabulary
from tfr.dataset.held import held_path
from tfr.dataset.manifest import HeldFile, InputFile
from tfr.errors import InputError
from tfr.events import Advanced, Began, Listener
from tfr.execution.executor import Executor, apply_all
from tfr.features import TokenizerFacts
from tfr.inputs.base import Opened
from tfr.inputs.columns import Purpose, arrange_columns
from tfr.inputs.discover import partition_of
from tfr.inputs.files import FoundFiles, confirm_files, file_digests
from tfr.inputs.ranges import even_tasks
from tfr.inputs.spans import F, FileTable, IndexedFile, Span, SpanReader
from tfr.inputs.streams import unpacked_sum
from tfr.metadata.model import Metadata
from tfr.storage import Access, Entry, is_remote
from tfr.storage.store import changed


class NoRowsError(InputError):
    pass


class FileInput(ABC, Generic[F]):
    """The data of one run. A format implements `survey` and `reader`.

    `executor` runs its tasks, and `access` is how those reach a store.
    """

    no_rows = "There is nothing to write."  # the remedy

    def __init__(self, metadata: Metadata, found: FoundFiles, tell: Listener) -> None:
        self.tell, self.base, self._files = tell, found.base, found.by_split
        self.entries, self._access = found.entries, found.access
        self.columns = arrange_columns(metadata, self.base, self._access)
        self.features = metadata.features
        self.vocabularies: Mapping[str, pa.Array] = {}  # by feature: those that records bring along
        self.tokenizers: Mapping[str, TokenizerFacts] = {
            name: spec.facts for name, spec in self.columns.tokenizers.items()
        }
        slowness = 100 if self.columns.file_groups else 10 if self.tokenizers else 1
        self.work = slowness * sum(10_000 + entry.size * self.expansion(entry) for entry in self.entries)
        self.unread: Mapping[str, Collection[str]] = {}  # as in `Opened`; `survey` may set it
        self.header: str | None = None  # `survey` may set a hash of what all headers have to share
        self.is_addition = False  # whether the dataset has other files, which have shown the columns to exist
        self._opened: Opened[list[Span[F]]] | None = None
        # These three go by URL, and an input shares them with its parts.
        self._digests: dict[str, tuple[str, str]] = {}
        self._referenced: dict[str, Tally] = {}  # of the files that its cells name
        self._unpacked: dict[str, tuple[int, str] | None] = {}

    @abstractmethod
    def survey(self, executor: Executor, access: Access) -> list[IndexedFile[F]]:
        """Count the rows of each of `entries`, and note where some of them start."""

    @abstractmethod
    def reader(self, access: Access) -> SpanReader[F, Any]:
        """The workers' side. Called after `survey`."""

    def expansion(self, entry: Entry) -> int:
        """About how many times as large a file would be as plain text."""
        return 4 if entry.url.endswith((".gz", ".bz2", ".xz", ".zst")) else 1

    def how_read(self) -> dict[str, object]:
        """For the fingerprint: what decides the rows, besides the files' bytes and the metadata."""
        return {"file_type": self.columns.convert.file_type, "partitions": self.partitions()}

    def partitions(self) -> list[dict[str, str | None]]:
        """For each file, the values that its folders give to columns that are read."""
        names = set(self.columns.read_fields.values())
        return [{k: v for k, v in partition_of(e.url).items() if k in names} for e in self.entries]

    def only(self, entries: list[Entry]) -> Self:
        """An input of some of the files, in this order."""
        part, splits = copy(self), self.splits()
        part._files, part._opened = {}, None
        for entry in entries:
            part._files.setdefault(splits[entry.url], []).append(entry)
        part.entries = FoundFiles(part._files).entries
        return part

    def with_metadata(self, metadata: Metadata) -> Self:
        """The same files, for metadata that differs in how rows are split or tokenised."""
        other, convert = copy(self), self.columns.convert
        other.columns = arrange_columns(
            msgspec.structs.replace(metadata, convert=convert), self.base, self._access
        )
        other.tokenizers = {
            **self.tokenizers,
            **{n: spec.facts for n, spec in other.columns.tokenizers.items()},
        }
        other._opened = None
        return other

    def splits(self) -> dict[str, str | None]:
        """Each file's split, by URL."""
        return {entry.url: split for split, entries in self._files.items() for entry in entries}

    def held_files(self, executor: Executor, access: Access) -> dict[Entry, HeldFile]:
        """Each file as a manifest would list it, as far as the run has read it. Downloads nothing."""
        self._hash(executor, access)
        rows, splits, here, files = (
            self._opened.file_rows if self._opened else {},
            self.splits(),
            os.getcwd(),
            {},
        )
        for entry, partition in zip(self.entries, self.partitions(), strict=True):
            (hashed, crc), named = self._digests[entry.url], self._referenced.get(entry.url)
            files[entry] = HeldFile(
                held_path(entry, here),
                splits[entry.url],
                entry.size,
                crc,
                f"md5:{entry.md5}" if entry.md5 else "" if entry.crc32c else f"xxh3:{hashed}",
                partition,
                rows.get(entry.url, 0),
                rejected=sum(named.rejected.values()) if named else None,
                unpacked=self._unpacked.get(entry.url),
                referenced=f"{named.referenced:016x}" if named else None,
            )
        return files

    def roots(self) -> dict[str, str]:
        """By column, the way from the first file's folder to the `root`, unless that gives a path away."""
        first = self.entries[0]
        folder = os.path.abspath("" if first.spooled or is_remote(first.url) else os.path.dirname(first.url))
        roots = {name: str(group.kind.root) for group in self.columns.file_groups for name in group.names}
        here = os.path.join(os.path.commonpath([folder, os.getcwd()]), "")
        is_near = (os.path.join(folder, ""), *([] if here == "/" else [here]))
        return {
            name: os.path.relpath(root, folder)
            for name, root in roots.items()
            if f"{root}/".startswith(is_near)
        }

    def describe(self, file: IndexedFile[F], path: str) -> InputFile:
        """Say for the manifest how a file was read."""
        return InputFile(path, file.rows)

    def complete(self, opened: Opened[list[Span[F]]], files: list[IndexedFile[F]]) -> Opened[list[Span[F]]]:
        """Add what only the format knows."""
        return opened

    def scanned(self, size: int) -> None:
        self.tell(Advanced("scan", size, size))

    def content(self, executor: Executor, access: Access) -> object:
        """JSON data that stands for the input in the fingerprint. Call it before `open`.

        It changes if any record would, and never with paths, times, the executor or tfr's version.
        """
        self.tell(Began("scan", sum(entry.size for entry in self.entries)))
        if self.columns.file_groups:
            tables = self.open(executor, access).tables.values()
            tasks = [task for table in tables for task in even_tasks(table, 1 << 16, executor.workers)]
            hasher = replace(self.reader(access), columns=replace(self.columns, purpose="hash"))
            self._referenced.update({entry.url: Tally() for entry in self.entries})
            for url, tally in executor.run(_hash_referenced, hasher, tasks):
                self._referenced[url].add(tally)
        self._hash(executor, access)
        return {
            "files": [self._digests[entry.url][0] for entry in self.entries],
            **self.how_read(),
            "files_per_split": [len(entries) for entries in self._files.values()],
            "tokenizers": [spec.digest for spec in self.columns.tokenizers.values()],
            "referenced": self._all_referenced(),
        }

    def open(self, executor: Executor, access: Access) -> Opened[list[Span[F]]]:
        """Count the rows, or raise `NoRowsError`. Not called for an unchanged dataset."""
        if self._opened:
            return self._opened
        files = self.survey(executor, access)
        if not any(file.rows for file in files):
            others = " and the other input files have" if files[1:] else " has"
            raise NoRowsError(f"{self.entries[0].url}{others} no rows. {self.no_rows}")
        by_url = {file.source.url: file for file in files}
        self._unpacked.update({url: file.unpacked for url, file in by_url.items() if file.unpacked})
        opened = Opened(
            {split: FileTable([by_url[e.url] for e in entries]) for split, entries in self._files.items()},
            self.reader(access),
            {url: file.rows for url, file in by_url.items()},
            tuple(map(self.describe, files, _relative_paths(self.entries))),
            unread=self.unread,
        )
        self._opened = self.complete(opened, files)
        return self._opened

    def reader_with(
        self, vocabularies: Mapping[str, Vocabulary], access: Access, purpose: Purpose = "write"
    ) -> SpanReader[F, Any]:
        """A reader that knows the vocabularies of some columns with `fit` or `values_from`."""
        columns = replace(self.columns.with_vocabularies(vocabularies), purpose=purpose)
        return replace(self.reader(access), columns=columns)

    def unpack(self, entries: list[Entry], executor: Executor, access: Access) -> None:
        """Read those of some files that are compressed, so that `held_files` knows their content."""
        sums = apply_all(executor, unpacked_sum, access, entries, [entry.size for entry in entries])
        self._unpacked.update(zip((entry.url for entry in entries), sums, strict=True))

    def confirm_unchanged(self, tally: Tally) -> None:
        """Raise `StorageError` if the input differs from what `content` saw. `tally` is of all rows."""
        confirm_files(self.entries)
        if tally.referenced != self._all_referenced():
            raise changed("A file that a cell names")

    def _hash(self, executor: Executor, access: Access) -> None:
        new = [entry for entry in self.entries if entry.url not in self._digests]
        self._digests.update(zip((e.url for e in new), file_digests(new, access, executor), strict=True))

    def _all_referenced(self) -> int:
        return sum(own.referenced for e in self.entries if (own := self._referenced.get(e.url))) % 2**63


def _hash_referenced(
    reader: SpanReader[F, Any], task: tuple[list[Span[F]], int]
) -> Iterator[tuple[str, Tally]]:
    for span in task[0]:
        tally = Tally()
        for batch in next(reader.read([span], [span.rows])):
            tally.add(batch.tally)
        yield span.source.url, tally


def _relative_paths(entries: Sequence[Entry]) -> list[str]:
    """Each file's path from the folder that holds them all."""
    paths = [os.path.abspath(re.sub(r"^\w+://", "/", entry.url)) for entry in entries]
    folder = os.path.commonpath(list({os.path.dirname(path) for path in paths}))
    names = [os.path.basename(path) if folder == "/" else path[len(folder) + 1 :] for path in paths]
    return [name.encode(errors="backslashreplace").decode() for name in names]
