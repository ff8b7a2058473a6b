"""A `Container` is a file format for records. It writes shards, reads them and seeks in them.

In memory, records always have TFRecord framing, whichever container they come from or go to.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import chain
from typing import Any, BinaryIO, ClassVar, Literal, NamedTuple, Protocol

import msgspec
import pyarrow as pa

from tfr.checksum import Sum
from tfr.errors import InputError
from tfr.features import Compression, FoundCompression
from tfr.records.frame import Frames

Write = Callable[[Any], object]
Damage = Literal["truncated", "damaged"]

LARGE_READ = 1 << 18  # for whole shards: each read releases the GIL and has to wait to get it back
COPY_AGAIN = "Copy or write it again."


class BadShard(InputError):
    """A shard is truncated or corrupt. `record` is counted from 1."""

    def __init__(self, name: str, fault: Damage, record: int | None, message: str) -> None:
        super().__init__(name, fault, record, message)  # pickling needs all the arguments
        self.name, self.fault, self.record, self.message = name, fault, record, message

    def __str__(self) -> str:
        return f"{self.name} {self.message}"


class NotRecords(BadShard):
    """A file does not start like a shard."""


class ShardSummary(msgspec.Struct, frozen=True):
    """The compression, record count, size and checksum of a whole shard."""

    compression: FoundCompression
    rows: int
    bytes: int
    crc32c: str

    def __str__(self) -> str:
        return f"{self.rows:,} records in {self.bytes:,} bytes with CRC32C {self.crc32c}"


class ShardFile(NamedTuple):
    """Access to a shard's bytes, local or remote. It can be pickled."""

    name: str
    size: int
    open: Callable[[int, int | None], BinaryIO]  # takes the start and end offsets
    listed: ShardSummary | None = None  # the shard's entry in a manifest
    read_index: Callable[[], bytes] | None = None  # if the manifest lists an index too

    def confirm(self, found: ShardSummary) -> None:
        """Raise if the fully read shard differs from its manifest, e.g. if it was cut between records."""
        listed = self.listed
        if listed is None:
            if not found.bytes and self.name.endswith((".gz", ".gzip", ".zlib")):
                message = "is truncated at record 1: it is empty, which a compressed file can't be."
                raise BadShard(self.name, "truncated", 1, f"{message} Write it again.")
        elif found.rows < listed.rows and found.bytes < listed.bytes:
            message = (
                f"is truncated at record {found.rows + 1:,}: the manifest lists {listed.rows:,} records."
            )
            raise BadShard(self.name, "truncated", found.rows + 1, f"{message} {COPY_AGAIN}")
        elif (found.rows, found.bytes, found.crc32c) != (listed.rows, listed.bytes, listed.crc32c):
            message = (
                f"is damaged or was replaced: it has {found}, and the manifest lists {listed}. {COPY_AGAIN}"
            )
            raise BadShard(self.name, "damaged", None, message)


class Cursor(NamedTuple):
    """The position of a record in a shard."""

    row: int  # counted from 0
    offset: int  # the total size of the frames before it


START = Cursor(0, 0)


class Reader(ABC):
    """One pass over a shard. It yields the valid records before a fault, and then raises `BadShard`."""

    compression: FoundCompression

    def __iter__(self) -> Iterator[bytes]:
        return chain.from_iterable(self.frames())

    @abstractmethod
    def frames(self) -> Iterator[Frames]:
        """Yield the records in blocks, as they arrive."""

    @abstractmethod
    def checked(self) -> ShardSummary:
        """Summarize the shard. Call this after reading it from start to end."""

    @abstractmethod
    def expansion(self) -> float:
        """The compression ratio so far: bytes of frames per stored byte."""


class Seeker(Protocol):
    """Reads a shard's records in any order. Threads and forks may share it, and it can be pickled."""

    rows: int

    def frames_at(self, row: int) -> Frames:
        """Return a run of consecutive records that includes `row`."""


class WriteSettings(msgspec.Struct, frozen=True):
    """How a run writes its shards."""

    compression: Compression
    level: int
    index: int = 0  # the bytes of records between seek points, or 0 for no index file


class Written(Protocol):
    """The record count, size and checksum of what a writer wrote."""

    rows: int
    stored: Sum


class Parts(Written, Protocol):
    """Consecutive parts of a shard that several writers share. Each part is compressed separately."""

    def extend(self, later: Any) -> None:
        """Add the `later` parts, whose bytes were appended to the same file."""

    def finish(self, write: Write, write_index: Write | None) -> None:
        """Write the shard's end and its index. All parts must have been added with `extend`."""


class Writer(ABC):
    @abstractmethod
    def add(self, frames: pa.Array) -> None:
        """Add the next records. An empty value stands for a row that was rejected."""

    def end_part(self) -> None:
        """End the current part. Another writer could continue from here and write the same bytes."""
        return

    @abstractmethod
    def finish(self) -> Written:
        """End the shard."""

    def parts(self) -> Parts:
        """Return what was written. For a shared shard, call this instead of `finish`."""
        raise NotImplementedError


class Container(ABC):
    title: ClassVar[str]
    extension: ClassVar[str]  # in the names of tfr's shards
    suffixes: ClassVar[dict[Compression, str]]  # file suffix by writable compression, the default first
    has_builtin_index: ClassVar[bool] = False
    padding: ClassVar[int] = 0  # the bytes that a shard has beyond its `stored_size`, on average

    def check_installed(self) -> None:
        """Raise if the container needs an optional package that is not installed."""
        return

    # Writing

    @abstractmethod
    def writer(
        self, file: BinaryIO, settings: WriteSettings, write_index: Write | None, is_first: bool
    ) -> Writer:
        """Write to an empty local file. `is_first` is false for the later parts of a shared shard."""

    def can_share(self, settings: WriteSettings) -> bool:
        """Whether several writers can share a shard."""
        return False

    @abstractmethod
    def stored_size(self, blocks: Iterable[pa.Array], settings: WriteSettings) -> int:
        """Return the bytes that these frames would take in a shard."""

    # Reading

    @abstractmethod
    def open(
        self, file: ShardFile, read_size: int | None = None, start: Cursor = START
    ) -> AbstractContextManager[Reader]:
        """Open a reader at the first record. Another `start` is allowed only if `can_seek` is true."""

    @abstractmethod
    def can_seek(self, file: ShardFile) -> bool:
        """Whether reading can start at any record without an index file."""

    @abstractmethod
    def read(self, file: ShardFile, start: int, stop: int | None) -> Iterator[Frames]:
        """Read the rows from `start` up to `stop` in the fastest way. The range must not be empty.

        If `stop` is None, read to the end. A shard that is read in full is compared with its manifest.
        """

    @abstractmethod
    def seeker(self, file: ShardFile) -> Seeker:
        """Open a shard for random access. It needs an index, unless `can_seek` is true."""

    def count(self, file: ShardFile) -> int:
        """Count the rows of a shard that is not in a manifest."""
        return sum(map(len, self.read(file, 0, None)))

    def tensorflow_compression(self, file: ShardFile) -> str | None:
        """The `compression_type` with which `TFRecordDataset` reads the shard, or None if it can't."""
        return None


def read_rows_between(reader: Reader, start: int, stop: int | None) -> Iterator[Frames]:
    """Yield a reader's rows from `start` up to `stop`, and read no further."""
    for frames in reader.frames():
        before = frames.first - 1
        if before + len(frames) > start:
            yield frames.between(max(start - before, 0), len(frames) if stop is None else stop - before)
        if stop is not None and before + len(frames) >= stop:
            return
