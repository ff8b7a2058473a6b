"""Shards as the input of a run. If the metadata has no columns, each record is copied unchanged."""

from collections.abc import Iterator
from dataclasses import dataclass
from posixpath import dirname
from typing import NamedTuple, Self

import msgspec
import numpy as np

from tfr import arrays
from tfr.arrays import Mask
from tfr.batch import Batch, Cutter, Tally
from tfr.dataset.compatible import check_compatible, joined_features
from tfr.dataset.shards import FoundShard, shard_of
from tfr.dataset.vocabularies import entries_in
from tfr.events import Listener
from tfr.execution.executor import Executor, apply_all
from tfr.features import Feature
from tfr.inputs.base import Block
from tfr.inputs.batches import to_batches
from tfr.inputs.file_input import FileInput
from tfr.inputs.files import FoundFiles
from tfr.inputs.objects.block import Object, ObjectBlock, check_keys
from tfr.inputs.spans import IndexedFile, Opened, Span, SpanReader
from tfr.inputs.tfrecord.shards import find_shards
from tfr.metadata.model import Metadata
from tfr.records.container import START, Container, Cursor, Reader, ShardFile
from tfr.records.frame import FRAME_BYTES
from tfr.storage import Access, Entry

_BLOCK_BYTES = 1 << 19


class ShardSource(NamedTuple):
    """The `FileSource` of a shard."""

    container: Container
    file: ShardFile
    seekable: bool

    @property
    def url(self) -> str:
        return self.file.name


@dataclass(frozen=True)
class Records:
    url: str
    first: int  # the number of the first record, counted from 1
    records: list[bytes]

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, rows: slice) -> "Records":
        return Records(self.url, self.first + (rows.start or 0), self.records[rows])

    def examples(self) -> list[Object]:
        """Each record's features, as lists."""
        from tfr.records.decode import decode  # protobuf is slow to import, and copying doesn't need it

        rows = (decode(record, self.url, number) for number, record in enumerate(self.records, self.first))
        return [{name: values for name, (_, values) in row.items()} for row in rows]


def _in_blocks(reader: Reader, url: str, first: int) -> Iterator[tuple[Records, int]]:
    """Group records into blocks. Yield each block with its size in an uncompressed file."""
    records, size = [], 0
    for record in reader:
        records.append(record)
        if (size := size + len(record) + FRAME_BYTES) >= _BLOCK_BYTES:
            yield Records(url, first, records), size
            records, size, first = [], 0, first + len(records)
    if records:
        yield Records(url, first, records), size


@dataclass(frozen=True)
class RecordSpanReader(SpanReader[ShardSource, Records]):
    raw: tuple[Feature, ...]  # the features that hold numbers as bytes
    sparse: frozenset[str]  # the features that some records lack

    def rows_from(self, span: Span[ShardSource]) -> Iterator[Records]:
        container, file, seekable = span.source
        start = Cursor(span.row, span.start) if seekable else START
        with container.open(file, start=start) as reader:
            blocks = (block for block, _ in _in_blocks(reader, file.name, start.row + 1))
            yield from (block for block in blocks if block.first > span.row)

    def block_of(self, rows: Records) -> Block:
        names = self.columns.read_fields
        listed = (group for group in self.columns.groups if group.kind.is_list)
        lists = {names[field] for group in listed for field in group.fields.tolist()}
        examples = rows.examples() if names else [{}] * len(rows)
        for feature in self.raw:
            dtype = np.dtype(feature.dtype).newbyteorder("<")
            for row in (row for row in examples if row.get(feature.name)):
                numbers = np.frombuffer(row[feature.name][0], dtype)
                is_flat = feature.name in lists or not feature.shape
                row[feature.name] = numbers.tolist() if is_flat else [numbers.reshape(feature.shape or ())]
        # In an Example, a single value is a list of one, and a missing one may be an empty list.
        objects = [
            {name: _single(row.get(name)) if name not in lists else row.get(name) for name in names.values()}
            for row in examples
        ]

        def text(row: int) -> bytes:
            return repr(examples[row]).encode()

        lines, size = rows.first + np.arange(len(rows)), sum(map(len, rows.records))
        return ObjectBlock(rows.url, lines, size, objects, {}, text, names)

    def batches(self, parts: Iterator[Records], dropped: Cutter[Mask] | None) -> Iterator[Batch]:
        if self.columns.groups:
            yield from super().batches(parts, dropped)
            return
        for part in parts:
            [batch] = to_batches([self.block_of(part)], self.columns, dropped)
            # The manifests have counted the missing values of the duplicates too.
            for row in np.flatnonzero(~batch.kept).tolist() if batch.tally.duplicates and self.sparse else ():
                [present] = part[row : row + 1].examples()
                batch.tally.add(Tally(missing=dict.fromkeys(self.sparse - present.keys(), -1)))
            yield batch._replace(records=arrays.binary_from(part.records))


def _single(values: list[object] | None) -> object:
    return values[0] if values and len(values) == 1 else values or None


class RecordInput(FileInput):
    def __init__(self, metadata: Metadata, found: FoundFiles, tell: Listener) -> None:
        files, self._shards = find_shards(metadata, found, tell)
        super().__init__(metadata, files, tell)
        read = set(self.columns.read_fields.values())
        check_compatible(self._shards.manifests, read if self.columns.groups else None)
        self._load_features()

    def only(self, entries: list[Entry]) -> Self:
        part = super().only(entries)
        part._shards = self._shards.only(part.entries)
        part._load_features()
        return part

    def _load_features(self) -> None:
        """If records are copied unchanged, take features, tokenizers and vocabularies from the manifests."""
        self._kept = features, _ = self._shards.features()
        self.stored = tuple(joined_features(self._shards.manifests.values()).values())
        if self.columns.groups:
            return
        self.features, self.tokenizers, self.vocabularies = features, {}, {}
        for url, manifest in self._shards.manifests.items() if features else ():
            self.tokenizers = manifest.tokenizers | self.tokenizers
            for feature in (f for f in manifest.features if f.vocabulary and f.name not in self.vocabularies):
                entries = entries_in(manifest, dirname(url), self._shards.datasets[0].access, feature)
                self.vocabularies[feature.name] = arrays.binary_from(list(map(str.encode, entries)))

    def how_read(self) -> dict[str, object]:
        kept = msgspec.to_builtins(list(self._kept))
        return super().how_read() | {"splits": list(self._files), "kept": kept}

    def survey(self, executor: Executor, access: Access) -> Opened:
        shards = [self._shards.shards[entry.url] for entry in self.entries]
        files = apply_all(executor, _survey, access, shards, [shard.size for shard in shards], self.scanned)
        first = next((file.source for file in files if file.rows), None)
        if first and self.columns.read_fields:
            check_keys(first.url, apply_all(executor, _head, None, [first], [0])[0], self.columns, self.tell)
        raw = tuple(feature for feature in self.stored if feature.raw)
        found = self.indexed(
            files, RecordSpanReader(self.columns, access, raw, frozenset(self._kept[1].missing))
        )
        return found if self.columns.groups else found._replace(known=self._kept[1])


def _survey(access: Access, shard: FoundShard) -> IndexedFile[ShardSource]:
    """Read a whole shard, which checks every checksum, and compare it with its manifest."""
    container, file = shard_of(access, shard)
    with container.open(file) as reader:
        sizes = [(size, len(block), len(block)) for block, size in _in_blocks(reader, shard.url, 1)]
    file.confirm(reader.checked())
    assert shard.entry is not None
    file = file._replace(name=shard.entry.url, listed=reader.checked())
    source = ShardSource(container, file, container.can_seek(file))
    return IndexedFile(source, np.cumsum([(0, 0, 1), *sizes], axis=0))


def _head(_: None, source: ShardSource) -> list[Object]:
    with source.container.open(source.file) as reader:
        return next(_in_blocks(reader, source.url, 1))[0].examples()
