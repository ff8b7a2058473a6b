"""Read ArrayRecord files with Google's library, which checks the hash of every chunk.

The library reads only from a path. So it gets a sparse scratch file, into which we put the bytes that it is
about to ask for. That way a remote shard is not downloaded whole for a few records, and every byte comes
through tfr's client, with its credentials, retries and checks.
"""

import os
import resource
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, ClassVar

from tfr import arrays
from tfr.checksum import Sum
from tfr.errors import StorageError, import_extra
from tfr.records.arrayrecord.footer import BLOCK, SIGNATURE, footer_offset, parse_footer
from tfr.records.container import COPY_AGAIN, BadShard, NotRecords, Reader, ShardFile, ShardSummary
from tfr.records.frame import Frames, frame

# With these options the library does each read in one step, in the calling thread.
_OPTIONS = "readahead_buffer_size:1G,max_parallelism:0"


def import_library() -> Any:
    return import_extra("array_record.python.array_record_module", "arrayrecord", "ArrayRecord")


class OpenShard:
    """Decodes runs of a shard from their stored bytes. It holds two file descriptors until it is freed."""

    def __init__(self, file: ShardFile) -> None:
        self.name, self.size, self.pid = file.name, file.size, os.getpid()
        self._lock, self._stored = threading.Lock(), b""
        open_reader, (offset, tail) = import_library().ArrayRecordReader, _read_tail(file)
        with scratch_errors():
            self._scratch = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._scratch.close)
        self._fill_scratch(tail, offset)
        try:
            self._reader = open_reader(f"/dev/fd/{self._scratch.fileno()}", _OPTIONS)
            if not self._reader.ok():
                self._reader.close()  # which raises the cause
            self.footer = parse_footer(tail, offset)
        except (RuntimeError, ValueError) as error:
            if "open() failed" in str(error):
                raise StorageError(f"Can't open {file.name}: {error}.") from None
            raise BadShard(
                file.name, "damaged", None, f"is damaged: its end is corrupt. {COPY_AGAIN}"
            ) from None
        self._fill_scratch(b"", 0)
        self.rows = int(self.footer.rows[-1])
        if file.listed and (self.rows, file.size) != (file.listed.rows, file.listed.bytes):
            message = (
                f"it has {self.rows:,} records in {file.size:,} bytes, and the manifest lists {file.listed}"
            )
            raise BadShard(file.name, "damaged", None, f"is damaged or was replaced: {message}. {COPY_AGAIN}")

    def decode(self, stored: bytes, offset: int, start: int, stop: int) -> Iterator[Frames]:
        """Yield the rows from `start` up to `stop`. `stored` has their chunks, read from `offset`."""
        if not (offset or stored.startswith(SIGNATURE)):
            raise BadShard(self.name, "damaged", 1, f"is damaged: its start is corrupt. {COPY_AGAIN}")
        try:
            with self._lock:
                self._fill_scratch(stored, offset)
                records = self._reader.read(start, stop)
        except RuntimeError:
            group = self.footer.group
            if start // group == (stop - 1) // group:
                message = (
                    f"is damaged at record {start + 1:,}: its data does not match its checksum. {COPY_AGAIN}"
                )
                raise BadShard(self.name, "damaged", start + 1, message) from None
        else:
            yield Frames.of(frame(arrays.binary_from(records)), start + 1)
            return
        # Bisect, to yield the valid records and find the first damaged chunk.
        middle = (start // group + (stop - 1) // group + 1) // 2 * group
        yield from self.decode(stored, offset, start, middle)
        yield from self.decode(stored, offset, middle, stop)

    def _fill_scratch(self, stored: bytes, offset: int) -> None:
        if stored is not self._stored:
            self._stored = b""
            with scratch_errors():
                self._scratch.truncate(0)
                self._scratch.seek(offset)
                self._scratch.write(stored)
                self._scratch.flush()
            self._stored = stored


class ChunkReader(Reader):
    """Reads from `row` to the end. The stream must be at the `start_offset` of that row."""

    def __init__(self, shard: OpenShard, stream: BinaryIO, row: int, read_size: int) -> None:
        self._shard, self._stream, self._row, self._read_size = shard, stream, row, read_size
        self._sum, self._start = Sum(), start_offset(shard, row)
        self.compression = shard.footer.compression

    def frames(self) -> Iterator[Frames]:
        footer = self._shard.footer
        run, end = footer.run_of(self._row), len(footer.rows) - 1
        while run < end:
            beyond = min(int(footer.sizes.searchsorted(footer.sizes[run] + self._read_size)), end)
            offset = self._start + self._sum.size
            stored = self._read(int(footer.offsets[beyond]) - offset)
            start, stop = footer.rows[[run, beyond]].tolist()
            yield from self._shard.decode(stored, offset, max(start, self._row), stop)
            run = beyond
        while not self._start and self._read(1 << 20):  # for the checksum
            pass

    def checked(self) -> ShardSummary:
        return ShardSummary(self.compression, self._shard.rows, *self._sum.pair)

    def expansion(self) -> float:
        return int(self._shard.footer.sizes[-1]) / self._shard.size

    def _read(self, size: int) -> bytes:
        self._sum.add(stored := self._stream.read(size))
        return stored


class ChunkSeeker:
    """A `Seeker`. Each process opens the shard itself, and keeps it open until descriptors run short."""

    _open: ClassVar[deque[weakref.ref["ChunkSeeker"]]] = deque()

    def __init__(self, file: ShardFile) -> None:
        self._file = file
        self._shard: OpenShard | None = None
        self._last = -1, b""  # the run that was read last, and its bytes
        self.rows = file.listed.rows if file.listed else self._open_shard().rows

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_shard": None, "_last": (-1, b"")}

    def frames_at(self, row: int) -> Frames:
        shard, last = self._open_shard(), self._last
        run, group = shard.footer.run_of(row), shard.footer.group
        offset, end = shard.footer.offsets[run : run + 2].tolist()
        if last[0] != run:
            with self._file.open(offset, end) as stream:
                last = self._last = run, stream.read(end - offset)
        start = row - row % group
        return next(shard.decode(last[1], offset, start, min(start + group, shard.rows)))

    def _open_shard(self) -> OpenShard:
        if (shard := self._shard) and shard.pid == os.getpid():
            return shard
        self._open.append(weakref.ref(self))
        if len(self._open) > resource.getrlimit(resource.RLIMIT_NOFILE)[0] % 2**31 // 4 and (
            oldest := self._open.popleft()()
        ):
            oldest._shard, oldest._last = None, (-1, b"")
        shard = self._shard = OpenShard(self._file)
        return shard


def start_offset(shard: OpenShard, row: int) -> int:
    """Return the file offset at which a `ChunkReader` starts, to read from `row`."""
    return int(shard.footer.offsets[shard.footer.run_of(row)])


def _read_tail(file: ShardFile) -> tuple[int, bytes]:
    """Return the footer's offset, and the file's bytes from there on."""

    def read(start: int, end: int) -> bytes:
        with file.open(start, end) as stream:
            return stream.read(end - start)

    start = max(file.size - 2 * BLOCK, 0)  # enough for a small shard's footer
    tail = read(start, file.size)
    offset = footer_offset(tail[BLOCK:]) if len(tail) == 2 * BLOCK and not file.size % BLOCK else None
    if offset is not None and len(SIGNATURE) <= offset < file.size - BLOCK:
        return offset, read(offset, start) + tail if offset < start else tail[offset - start :]
    if not (file.listed or SIGNATURE.startswith(read(0, min(len(SIGNATURE), file.size)))):
        message = "is not an ArrayRecord file, or is damaged: it has no ArrayRecord signature and no index."
        raise NotRecords(file.name, "damaged", 1, message)
    if offset is not None or (file.listed and file.size >= file.listed.bytes):
        raise BadShard(file.name, "damaged", None, f"is damaged: its end is corrupt. {COPY_AGAIN}")
    message = f"is truncated: an ArrayRecord file ends with its index, and this one has none. {COPY_AGAIN}"
    raise BadShard(file.name, "truncated", None, message)


@contextmanager
def scratch_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Can't write a temporary file for ArrayRecord: {error.strerror}. "
            "Set TMPDIR to a folder with free space."
        ) from error
