"""CSV and TSV files as the input of a run."""

from collections.abc import Iterator

from tfr.batch import Tally
from tfr.errors import InputError
from tfr.execution.executor import Executor
from tfr.inputs.base import Opened
from tfr.inputs.columns import arrange_columns
from tfr.inputs.csv.detect.sniff import default_delimiter
from tfr.inputs.csv.row_index.survey import adaptations, describe, survey
from tfr.inputs.csv.row_index.table import Span, TextReader, TextTable
from tfr.inputs.files import confirm_files, file_digests, files_by_split
from tfr.inputs.ranges import even_ranges
from tfr.manifest import Skipped
from tfr.metadata.model import Metadata
from tfr.pipeline.result import Advanced, Began, Listener
from tfr.storage import Access
from tfr.storage.store import changed


class CsvInput:
    """An `Input` whose places are spans of text."""

    def __init__(
        self, metadata: Metadata, path: str | None, access: Access, tell: Listener, base: str
    ) -> None:
        """`path` is the metadata file's. Relative paths start at `base`, or else beside that file."""
        self._tell = tell
        self._files, self.base = files_by_split(metadata, path, access, tell, base)
        self.entries = [entry for entries in self._files.values() for entry in entries]
        self._columns = arrange_columns(metadata, self.base)
        self.features = metadata.features
        slowness = 100 if self._columns.has("file") else 10 if self._columns.has("tokens") else 1
        packed = (".gz", ".bz2", ".xz", ".zst")
        sizes = (entry.size * (4 if entry.url.endswith(packed) else 1) for entry in self.entries)
        self.work = slowness * sum(10_000 + size for size in sizes)
        self._opened: Opened[list[Span]] | None = None
        self._referenced = 0

    def content(self, executor: Executor, access: Access) -> object:
        self._tell(Began("scan", sum(entry.size for entry in self.entries)))
        if self._columns.has("file"):
            opened = self.open(executor, access)
            places = [
                (table.locate(start, stop), stop - start)
                for table in opened.tables.values()
                for start, stop in even_ranges(table, 1 << 16, executor.workers)
            ]
            self._referenced = (
                sum(executor.run(_hash_referenced, TextReader(self._columns, access), places)) % 2**63
            )
        return {
            "files": file_digests(self.entries, access, executor),
            "delimiters": [default_delimiter(entry.url, self._columns.convert) for entry in self.entries],
            "files_per_split": [len(entries) for entries in self._files.values()],
            "tokenizers": [g.tokenizer.digest for g in self._columns.groups if g.tokenizer],
            "referenced": self._referenced,
        }

    def open(self, executor: Executor, access: Access) -> Opened[list[Span]]:
        if self._opened:
            return self._opened
        files = survey(
            self.entries, self._columns, access, executor, lambda n: self._tell(Advanced("scan", n, n))
        )
        sources = [file.source for file in files]
        if not any(file.rows for file in files):
            others = " and the other input files have" if files[1:] else " has"
            raise InputError(f"{sources[0].url}{others} no rows. Check from_path, skip_header and skip_rows.")
        for note in adaptations(sources):
            self._tell(note)
        by_url = {file.source.url: file for file in files}
        tables = {
            split: TextTable([by_url[entry.url] for entry in entries])
            for split, entries in self._files.items()
        }
        skipped = Skipped(
            *(sum(getattr(s.skipped, kind) for s in sources) for kind in Skipped.__struct_fields__)
        )
        rows = {url: file.rows for url, file in by_url.items()}
        self._opened = Opened(tables, TextReader(self._columns, access), rows, describe(files), skipped)
        return self._opened

    def confirm_unchanged(self, tally: Tally) -> None:
        confirm_files(self.entries)
        if tally.referenced != self._referenced:
            raise changed("A file that a `file` column names")


def _hash_referenced(reader: TextReader, task: tuple[list[Span], int]) -> Iterator[int]:
    spans, rows = task
    yield sum(batch.tally.referenced for batches in reader.read(spans, [rows]) for batch in batches)
