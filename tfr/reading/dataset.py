"""A set of shards, and reading them so that no fault goes unnoticed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import chain

from tfr.errors import InputError, UsageError
from tfr.manifest import SUFFIX, File, Manifest, Shard
from tfr.records.decode import Row, decode
from tfr.records.read import BadShard, Checked, Frames, RecordReader
from tfr.storage import Entry, Store, is_gcs
from tfr.words import some


@dataclass(frozen=True)
class Part:
    """A shard that is, or should be, there."""

    url: str
    split: str | None
    entry: Entry | None  # None if it is missing
    listed: Shard | None  # what a manifest says of it

    @property
    def size(self) -> int:
        return self.entry.size if self.entry else 0


@dataclass(frozen=True)
class Dataset:
    path: str
    store: Store
    parts: tuple[Part, ...]
    manifest: Manifest | None = None
    extras: tuple[tuple[str, File], ...] = ()  # with their URLs; only if the whole dataset was asked for
    strays: tuple[str, ...] = ()  # named like its shards, but not in its manifest
    others: tuple[str, ...] = ()  # files beside it that were passed over, and might be shards
    left_out: tuple[str, ...] = ()  # those of the others that are numbered like shards, but are in no split

    @property
    def warning(self) -> str | None:
        """What whoever reads the rows has to be told."""
        if not self.left_out:
            return None
        return (
            f"Only the splits of {self.path} are read. Left out, as part of no split: "
            f"{some(self.left_out, 3)}. To read such files, give a glob."
        )

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(part.split for part in self.parts if part.split is not None))

    @property
    def rows(self) -> int | None:
        """The number of rows, or None unless a manifest lists every shard."""
        counts = [part.listed.rows for part in self.parts if part.listed]
        return sum(counts) if len(counts) == len(self.parts) else None

    def select(self, split: str | None) -> "Dataset":
        if split is None:
            return self
        if not self.splits:
            raise UsageError(f"{self.path} has no splits. Leave the split out, or pick shards with a glob.")
        if split not in self.splits:
            raise not_found("split", split, self.splits, self.path)
        return replace(self, parts=tuple(part for part in self.parts if part.split == split))

    def holds(self, url: str) -> bool:
        """Whether this is one of its files, however it is spelled. Any manifest counts."""
        own = [part.url for part in self.parts] + [extra for extra, _ in self.extras]
        if not is_gcs(url):
            url, own = os.path.realpath(url), [os.path.realpath(path) for path in own if not is_gcs(path)]
        return url.endswith(SUFFIX) or url in own

    def check_sizes(self) -> None:
        """Raise if a shard is missing, or has another size than its manifest says."""
        for part in self.parts:
            if part.entry is None:
                raise missing(part)
            if part.listed and part.size != part.listed.bytes:
                raise _wrong_size(part, part.listed)


def missing(part: Part) -> InputError:
    source = "the manifest lists it" if part.listed else "the names of the other shards count it"
    return InputError(f"{part.url} is missing, though {source}. Copy or write it again.")


def not_found(what: str, name: str, known: Iterable[str], path: str) -> UsageError:
    names = get_close_matches(str(name), known := list(known), n=1)
    shown = ", ".join(map(repr, known[:20])) + (", ..." if len(known) > 20 else "")
    hint = f"Did you mean {names[0]!r}?" if names else f"It has {shown}."
    return UsageError(f"{path} has no {what} {name!r}. {hint}")


@contextmanager
def opened(store: Store, part: Part) -> Iterator[RecordReader]:
    """A reader of the shard. Call `confirm` once it is exhausted."""
    if part.entry is None:
        raise missing(part)
    with store.open(part.entry) as stream:
        yield RecordReader(stream, part.url)


def confirm(part: Part, found: Checked) -> None:
    """Raise if a shard that was read in full differs from its manifest, as after a cut between records."""
    listed = part.listed
    if listed is None:
        if not found.bytes and part.url.endswith((".gz", ".gzip", ".zlib")):
            message = "is truncated at record 1: it is empty, and compressed data never is. Write it again."
            raise BadShard(part.url, "truncated", 1, message)
    elif found.rows < listed.rows and found.bytes < listed.bytes:
        message = f"is truncated at record {found.rows + 1:,}: the manifest lists {listed.rows:,} records."
        raise BadShard(part.url, "truncated", found.rows + 1, f"{message} Copy or write it again.")
    elif (found.rows, found.bytes, found.crc32c) != (listed.rows, listed.bytes, listed.crc32c):
        message = (
            f"is damaged or was replaced: it has {_describe(found)}, and the manifest lists "
            f"{_describe(listed)}. Copy or write it again."
        )
        raise BadShard(part.url, "damaged", None, message)


def read_rows(dataset: Dataset) -> Iterator[Row]:
    """Every row, in order."""
    for url, blocks in read_shards(dataset):
        for number, record in enumerate(chain.from_iterable(blocks), 1):
            yield decode(record, url, number)


def read_shards(dataset: Dataset) -> Iterator[tuple[str, Iterator[Frames]]]:
    """Each shard's URL and records, in order."""
    for part in dataset.parts:
        if part.entry is None:
            raise missing(part)
    return ((part.url, _read_frames(dataset.store, part)) for part in dataset.parts)


def _read_frames(store: Store, part: Part) -> Iterator[Frames]:
    with opened(store, part) as reader:
        yield from reader.frames()
    confirm(part, reader.checked())


def _describe(shard: Checked | Shard) -> str:
    return f"{shard.rows:,} records in {shard.bytes:,} bytes with CRC32C {shard.crc32c}"


def _wrong_size(part: Part, listed: Shard) -> BadShard:
    sizes = f"it has {part.size:,} bytes, and the manifest lists {listed.bytes:,}"
    advice = "Copy or write it again; `tfr verify` checks the other shards."
    if part.size < listed.bytes:
        return BadShard(part.url, "truncated", None, f"is truncated: {sizes}. {advice}")
    return BadShard(part.url, "damaged", None, f"is damaged or was replaced: {sizes}. {advice}")
