"""A `Container` is a way to hold records in a file. It writes shards, reads them and seeks in them.

In memory, records are always in TFRecord's frames, whichever container they come from or go to.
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
Fault = Literal["truncated", "damaged"]

LARGE_READ = 1 << 18  # for whole shards: each call that lets go of the GIL has to wait to get it back
AGAIN = "Copy or write it again."


class BadShard(InputError):
    """A shard is cut short or corrupt. Records are counted from 1."""

    def __init__(self, name: str, fault: Fault, record: int | None, message: str) -> None:
        super().__init__(name, fault, record, message)  # all of them, so that it can be pickled
        self.name, self.fault, self.record, self.message = name, fault, record, message

    def __str__(self) -> str:
        return f"{self.name} {self.message}"


class NotRecords(BadShard):
    """A file does not begin as a shard does."""


class Checked(msgspec.Struct, frozen=True):
    """What a whole shard holds."""

    compression: FoundCompression
    rows: int
    bytes: int
    crc32c: str

    def __str__(self) -> str:
        return f"{self.rows:,} records in {self.bytes:,} bytes with CRC32C {self.crc32c}"


class ShardFile(NamedTuple):
    """A shard's bytes, wherever they lie. It can be pickled."""

    name: str
    size: int
    open: Callable[[int, int | None], BinaryIO]  # from one offset, and no further than another
    listed: Checked | None = None  # what a manifest says of it
    read_index: Callable[[], bytes] | None = None  # if the manifest lists an index too

    def confirm(self, found: Checked) -> None:
        """Raise if the shard, read in full, differs from its manifest, as after a cut between records."""
        listed = self.listed
        if listed is None:
            if not found.bytes and self.name.endswith((".gz", ".gzip", ".zlib")):
                message = (
                    "is truncated at record 1: it is empty, and compressed data never is. Write it again."
                )
                raise BadShard(self.name, "truncated", 1, message)
        elif found.rows < listed.rows and found.bytes < listed.bytes:
            message = (
                f"is truncated at record {found.rows + 1:,}: the manifest lists {listed.rows:,} records."
            )
            raise BadShard(self.name, "truncated", found.rows + 1, f"{message} {AGAIN}")
        elif (found.rows, found.bytes, found.crc32c) != (listed.rows, listed.bytes, listed.crc32c):
            message = f"is damaged or was replaced: it has {found}, and the manifest lists {listed}. {AGAIN}"
            raise BadShard(self.name, "damaged", None, message)


class Cursor(NamedTuple):
    """A record of a shard."""

    row: int  # counted from 0
    offset: int  # the bytes of the frames before it


START = Cursor(0, 0)


class Reader(ABC):
    """One pass over a shard. The sound records before a fault are given, and then `BadShard` is raised."""

    compression: FoundCompression

    def __iter__(self) -> Iterator[bytes]:
        return chain.from_iterable(self.frames())

    @abstractmethod
    def frames(self) -> Iterator[Frames]:
        """The records in blocks, as they arrive."""

    @abstractmethod
    def checked(self) -> Checked:
        """What it has read, after a pass from the start to the end."""

    @abstractmethod
    def expansion(self) -> float:
        """Bytes of frames per stored byte, as far as that is known yet."""


class Seeker(Protocol):
    """Reads a shard's records in any order. Threads and forks may share it, and it can be pickled."""

    rows: int

    def frames_at(self, row: int) -> Frames:
        """Some neighbouring records, with the one of this row among them."""


class Layout(msgspec.Struct, frozen=True):
    """How a run writes its shards."""

    compression: Compression
    level: int
    index: int = 0  # if each has an index file: the bytes of records between its seek points


class Written(Protocol):
    rows: int
    stored: Sum


class Parts(Written, Protocol):
    """Some neighbouring parts of a shard that several writers share."""

    def extend(self, later: Any) -> None:
        """Take on the `Parts` that were copied to the end of the same file."""

    def finish(self, write: Write, write_index: Write | None) -> None:
        """End the shard. These have to be all its parts."""


class Writer(ABC):
    @abstractmethod
    def add(self, frames: pa.Array) -> None:
        """Add the next records. An empty value stands for a row that was rejected."""

    def end_part(self) -> None:
        """Mark a place at which another writer could take over, with the same result."""
        return

    @abstractmethod
    def finish(self) -> Written:
        """End the shard."""

    def parts(self) -> Parts:
        """In place of `finish`, for a shard that is shared."""
        raise NotImplementedError


class Container(ABC):
    title: ClassVar[str]
    extension: ClassVar[str]  # in the names of tfr's shards
    suffixes: ClassVar[dict[Compression, str]]  # what it can write, the default first, and how the names end
    has_builtin_index: ClassVar[bool] = False
    padding: ClassVar[int] = 0  # the bytes that a shard has beyond its `stored_size`, on average

    def check_installed(self) -> None:
        """Raise if it needs an extra that is missing."""
        return

    # Writing

    @abstractmethod
    def writer(self, file: BinaryIO, layout: Layout, write_index: Write | None, is_first: bool) -> Writer:
        """Write to an empty local file. `is_first` is false for the later parts of a shared shard."""

    def can_share(self, layout: Layout) -> bool:
        """Whether several writers can share a shard."""
        return False

    @abstractmethod
    def stored_size(self, blocks: Iterable[pa.Array], layout: Layout) -> int:
        """The bytes that some frames take up in a shard."""

    # Reading

    @abstractmethod
    def open(
        self, file: ShardFile, read_size: int | None = None, start: Cursor = START
    ) -> AbstractContextManager[Reader]:
        """Read from the first record, or from any `start` if the container `can_enter` the shard."""

    @abstractmethod
    def can_enter(self, file: ShardFile) -> bool:
        """Whether reading can start at any record, with no index file."""

    @abstractmethod
    def read(self, file: ShardFile, start: int, stop: int | None) -> Iterator[Frames]:
        """The rows from `start` up to `stop`, at least one, in the quickest way.

        With no `stop` it reads to the end, and a shard that it has read whole is compared with its manifest.
        """

    @abstractmethod
    def seeker(self, file: ShardFile) -> Seeker:
        """The shard needs an index, unless the container `can_enter` it."""

    def count(self, file: ShardFile) -> int:
        """The rows of a shard that no manifest lists."""
        return sum(map(len, self.read(file, 0, None)))

    def tensorflow_compression(self, file: ShardFile) -> str | None:
        """The `compression_type` with which `TFRecordDataset` reads the shard, or None if it can't."""
        return None


def rows_of(reader: Reader, start: int, stop: int | None) -> Iterator[Frames]:
    """Pass over a reader's rows before `start`, and read no further than `stop`."""
    for frames in reader.frames():
        before = frames.first - 1
        if before + len(frames) > start:
            yield frames.between(max(start - before, 0), len(frames) if stop is None else stop - before)
        if stop is not None and before + len(frames) >= stop:
            return
