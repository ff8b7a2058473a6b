"""CSV and TSV files as the input of a run."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import xxhash

from tfr.batch import Tally
from tfr.errors import InputError, UsageError
from tfr.execution.executor import Executor
from tfr.execution.ray.nodes import check_input
from tfr.inputs.base import Opened, Table
from tfr.inputs.columns import build_schema
from tfr.inputs.csv.detect.sniff import default_delimiter
from tfr.inputs.csv.row_index.survey import adaptations, describe, survey
from tfr.inputs.csv.row_index.table import Span, TextReader, TextTable
from tfr.inputs.discover import NoFilesError, find_files
from tfr.manifest import Skipped
from tfr.metadata.model import Metadata, listed
from tfr.pipeline.fingerprint import file_digests
from tfr.pipeline.plan import even_ranges
from tfr.pipeline.result import Advanced, Began, Listener, Note
from tfr.storage import Access, Entry, is_gcs, store_for
from tfr.storage.store import changed

if TYPE_CHECKING:
    from tfr.execution.ray.cluster import Cluster


class TextInput:
    def __init__(
        self, metadata: Metadata, path: str | None, access: Access, tell: Listener, base: str
    ) -> None:
        """`path` is the metadata file's. Relative paths start at `base`, or else beside that file."""
        self._access, self._tell = access, tell
        self.base = base
        try:
            self._files = self._find(metadata, path)
        except NoFilesError as error:
            if not path or not os.path.dirname(path):
                raise
            self.base = os.path.join(base, os.path.dirname(path))
            try:
                self._files = self._find(metadata, path)
            except NoFilesError:
                raise error from None
            tell(Note(f"from_path matches nothing here, so paths start beside the metadata, in {self.base}."))
        self.entries = [entry for entries in self._files.values() for entry in entries]
        if len({entry.url for entry in self.entries}) < len(self.entries):
            raise UsageError("splits.files puts one file into two splits. Make the patterns distinct.")
        self._schema = build_schema(metadata, self.base)
        self.features = metadata.features
        self._opened: Opened | None = None
        self._referenced = 0

    @property
    def work(self) -> int:
        """About how much work converting is, in bytes of plain text."""
        slowness = 100 if self._schema.has("file") else 10 if self._schema.has("tokens") else 1
        packed = (".gz", ".bz2", ".xz", ".zst")
        return slowness * sum(10_000 + e.size * (4 if e.url.endswith(packed) else 1) for e in self.entries)

    def check_nodes(self, cluster: "Cluster", access: Access) -> None:
        roots = [group.kind.root for group in self._schema.groups if group.kind.root]
        check_input(cluster, self.entries, roots, self._schema.has("tokens"), access)

    def content(self, executor: Executor, access: Access) -> Any:
        self._tell(Began("scan", sum(entry.size for entry in self.entries)))
        if self._schema.has("file"):
            opened = self.open(executor, access)
            places = [
                (table.locate(start, stop), stop - start)
                for table in opened.tables.values()
                for start, stop in even_ranges(table, 1 << 16, executor.workers)
            ]
            self._referenced = (
                sum(executor.run(_hash_referenced, TextReader(self._schema, access), places)) % 2**63
            )
        return {
            "files": file_digests(self.entries, access, executor),
            "delimiters": [default_delimiter(entry.url, self._schema.convert) for entry in self.entries],
            "files_per_split": [len(entries) for entries in self._files.values()],
            "tokenizers": [
                xxhash.xxh3_128_hexdigest(g.tokenizer.encode()) for g in self._schema.groups if g.tokenizer
            ],
            "referenced": self._referenced,
        }

    def open(self, executor: Executor, access: Access) -> Opened:
        if self._opened:
            return self._opened
        files = survey(
            self.entries, self._schema, access, executor, lambda n: self._tell(Advanced("scan", n, n))
        )
        sources = [file.source for file in files]
        if not any(file.rows for file in files):
            others = " and the other input files have" if files[1:] else " has"
            raise InputError(f"{sources[0].url}{others} no rows. Check from_path, skip_header and skip_rows.")
        for note in adaptations(sources):
            self._tell(note)
        by_url = {file.source.url: file for file in files}
        tables: dict[str | None, Table] = {
            split: TextTable([by_url[entry.url] for entry in entries])
            for split, entries in self._files.items()
        }
        skipped = Skipped(
            *(sum(getattr(s.skipped, kind) for s in sources) for kind in Skipped.__struct_fields__)
        )
        rows = {url: file.rows for url, file in by_url.items()}
        self._opened = Opened(tables, TextReader(self._schema, access), rows, describe(files), skipped)
        return self._opened

    def confirm_unchanged(self, tally: Tally) -> None:
        # An object is read at one generation, so only local files can have mixed versions.
        for entry in self.entries:
            if not is_gcs(entry.url) and store_for(entry.url, self._access).stat(entry.url) != entry:
                raise changed(entry.url)
        if tally.referenced != self._referenced:
            raise changed("A file that a `file` column names")

    def _find(self, metadata: Metadata, path: str | None) -> dict[str | None, list[Entry]]:
        by_split: dict[Any, Any] = (metadata.splits and metadata.splits.files) or {
            None: metadata.convert.from_path
        }
        if not all(by_split.values()):
            raise UsageError("convert needs the key from_path.")
        files = {}
        for split, patterns in by_split.items():
            files[split], notes = find_files(listed(patterns), self._access, self.base, ignore=path)
            for note in notes:
                self._tell(Note(note, "warning"))
        return files


def _hash_referenced(reader: TextReader, task: tuple[list[Span], int]) -> Iterator[int]:
    spans, rows = task
    yield sum(batch.tally.referenced for batches in reader.read(spans, [rows]) for batch in batches)
