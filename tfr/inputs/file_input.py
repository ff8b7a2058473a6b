"""What the inputs of all file formats share."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Generic, Self

import msgspec
import pyarrow as pa

from tfr.batch import Tally
from tfr.columns.vocabulary import Vocabulary
from tfr.dataset.manifest import InputFile
from tfr.errors import InputError
from tfr.events import Advanced, Began, Listener
from tfr.execution.executor import Executor
from tfr.features import TokenizerFacts
from tfr.inputs.base import Opened
from tfr.inputs.columns import Purpose, arrange_columns
from tfr.inputs.discover import partition_of
from tfr.inputs.files import FoundFiles, confirm_files, file_digests
from tfr.inputs.ranges import even_tasks
from tfr.inputs.spans import F, FileTable, IndexedFile, Span, SpanReader
from tfr.metadata.model import Metadata
from tfr.storage import Access, Entry
from tfr.storage.store import changed


class NoRowsError(InputError):
    pass


class FileInput(ABC, Generic[F]):
    """An `Input` whose places are spans of files. A format implements `survey` and `reader`."""

    no_rows = "There is nothing to write."  # the remedy

    def __init__(self, metadata: Metadata, found: FoundFiles, tell: Listener) -> None:
        self.tell, self.base, self._files = tell, found.base, found.by_split
        self.entries = found.entries
        self.columns = arrange_columns(metadata, self.base)
        self.features = metadata.features
        self.vocabularies: Mapping[str, pa.Array] = {}
        self.tokenizers: Mapping[str, TokenizerFacts] = {
            name: spec.facts for name, spec in self.columns.tokenizers.items()
        }
        slowness = 100 if self.columns.file_groups else 10 if self.tokenizers else 1
        self.work = slowness * sum(10_000 + entry.size * self.expansion(entry) for entry in self.entries)
        self.unread: Mapping[str, Collection[str]] = {}  # as in `Opened`; `survey` may set it
        self.header: str | None = None  # `survey` may set a hash of what all headers have to share
        self.is_addition = False  # whether the dataset has other files, which have shown the columns to exist
        self._digests: dict[str, str] = {}
        self._opened: Opened[list[Span[F]]] | None = None
        self._referenced = 0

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
        other.columns = arrange_columns(msgspec.structs.replace(metadata, convert=convert), self.base)
        other.tokenizers = {
            **self.tokenizers,
            **{n: spec.facts for n, spec in other.columns.tokenizers.items()},
        }
        other._opened = None
        return other

    def splits(self) -> dict[str, str | None]:
        """Each file's split, by URL."""
        return {entry.url: split for split, entries in self._files.items() for entry in entries}

    def digests(self, executor: Executor, access: Access) -> list[str]:
        """What `file_digests` gives. An input and its parts hash each file once."""
        new = [entry for entry in self.entries if entry.url not in self._digests]
        self._digests.update(zip((e.url for e in new), file_digests(new, access, executor), strict=True))
        return [self._digests[entry.url] for entry in self.entries]

    def describe(self, file: IndexedFile[F], path: str) -> InputFile:
        """Say for the manifest how a file was read."""
        return InputFile(path, file.rows)

    def complete(self, opened: Opened[list[Span[F]]], files: list[IndexedFile[F]]) -> Opened[list[Span[F]]]:
        """Add what only the format knows."""
        return opened

    def scanned(self, size: int) -> None:
        self.tell(Advanced("scan", size, size))

    def content(self, executor: Executor, access: Access) -> object:
        self.tell(Began("scan", sum(entry.size for entry in self.entries)))
        if self.columns.file_groups:
            opened = self.open(executor, access)
            places = [
                task
                for table in opened.tables.values()
                for task in even_tasks(table, 1 << 16, executor.workers)
            ]
            hasher = replace(self.reader(access), columns=replace(self.columns, purpose="hash"))
            self._referenced = sum(executor.run(_hash_referenced, hasher, places)) % 2**63
        return {
            "files": self.digests(executor, access),
            **self.how_read(),
            "files_per_split": [len(entries) for entries in self._files.values()],
            "tokenizers": [spec.digest for spec in self.columns.tokenizers.values()],
            "referenced": self._referenced,
        }

    def open(self, executor: Executor, access: Access) -> Opened[list[Span[F]]]:
        if self._opened:
            return self._opened
        files = self.survey(executor, access)
        if not any(file.rows for file in files):
            others = " and the other input files have" if files[1:] else " has"
            raise NoRowsError(f"{self.entries[0].url}{others} no rows. {self.no_rows}")
        by_url = {file.source.url: file for file in files}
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
        columns = replace(self.columns.with_vocabularies(vocabularies), purpose=purpose)
        return replace(self.reader(access), columns=columns)

    def confirm_unchanged(self, tally: Tally) -> None:
        confirm_files(self.entries)
        if tally.referenced != self._referenced:
            raise changed("A file that a cell names")


def _hash_referenced(reader: SpanReader[F, Any], task: tuple[list[Span[F]], int]) -> Iterator[int]:
    spans, rows = task
    yield sum(batch.tally.referenced for batches in reader.read(spans, [rows]) for batch in batches)


def _relative_paths(entries: Sequence[Entry]) -> list[str]:
    """Each file's path from the folder that holds them all."""
    paths = [os.path.abspath(entry.url.replace("gs://", "/", 1)) for entry in entries]
    folder = os.path.commonpath(list({os.path.dirname(path) for path in paths}))
    names = [os.path.basename(path) if folder == "/" else path[len(folder) + 1 :] for path in paths]
    return [name.encode(errors="backslashreplace").decode() for name in names]
