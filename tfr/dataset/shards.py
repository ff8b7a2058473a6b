"""A set of shards, and reading them so that no fault goes unnoticed."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import BinaryIO, TypeVar

from tfr.checksum import crc32c, crc_text
from tfr.dataset.manifest import File, Manifest, Shard
from tfr.dataset.names import SUFFIX
from tfr.errors import InputError, UsageError
from tfr.execution.threads import in_threads
from tfr.features import Format, FoundCompression
from tfr.records.container import BadShard, Checked, Container, ShardFile
from tfr.records.containers import CONTAINERS, format_of
from tfr.storage import Access, Entry, is_remote, store_for
from tfr.words import nearest, some

T = TypeVar("T")


class MissingExtra(InputError):
    """An index or another file that a manifest lists beside the shards is not there."""


@dataclass(frozen=True)
class Part:
    """A shard that is, or should be, there."""

    url: str
    split: str | None
    entry: Entry | None  # None if it is missing
    listed: Shard | None  # what a manifest says of it
    format: Format | None = None  # these three are from that manifest too
    compression: FoundCompression | None = None
    index: tuple[str, File] | None = None  # with its URL

    @property
    def final_url(self) -> str:
        """Its URL in the finished dataset. While a run is publishing it, `url` may be a hidden one."""
        return self.url.removesuffix(self.listed.path) + self.listed.name if self.listed else self.url

    @property
    def size(self) -> int:
        return self.entry.size if self.entry else 0


@dataclass(frozen=True)
class Dataset:
    path: str
    access: Access
    parts: tuple[Part, ...]
    manifest: Manifest | None = None
    extras: tuple[tuple[str, File], ...] = ()  # with their URLs; only if the whole dataset was asked for
    strays: tuple[str, ...] = ()  # named like its shards, but not in its manifest
    others: tuple[str, ...] = ()  # files beside it that were passed over, and might be shards
    left_out: tuple[str, ...] = ()  # those of the others that are numbered like shards, but are in no split
    members: tuple["Dataset", ...] = ()  # if it is a list of datasets, read as one
    manifests: Mapping[str, Manifest] = field(default_factory=dict)  # all that list some shard, by URL

    @classmethod
    def joined(cls, datasets: Sequence["Dataset"]) -> "Dataset":
        members = [member for own in datasets for member in own.members or [own]]
        path = f"[{some([member.path for member in members], 3)}]"
        parts = tuple(part for member in members for part in member.parts)
        manifests = {url: own for member in members for url, own in member.manifests.items()}
        return cls(path, members[0].access, parts, members=tuple(members), manifests=manifests)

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
    def folder(self) -> str:
        """Where its manifest is. It has to have one."""
        part = self.parts[0]
        assert part.listed
        return part.url.removesuffix(part.listed.path)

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
        if self.members:
            return Dataset.joined([member.select(split) for member in self.members])
        if not self.splits:
            raise UsageError(f"{self.path} has no splits. Leave the split out, or pick shards with a glob.")
        if split not in self.splits:
            raise not_found("split", split, self.splits, self.path)
        return replace(self, parts=tuple(part for part in self.parts if part.split == split))

    def holds(self, url: str) -> bool:
        """Whether this is one of its files, however it is spelled. Any manifest counts."""
        own = [part.url for part in self.parts] + [extra for extra, _ in self.extras]
        if not is_remote(url):
            url, own = os.path.realpath(url), [os.path.realpath(path) for path in own if not is_remote(path)]
        return url.endswith(SUFFIX) or url in own

    def check_presence(self) -> None:
        for part in self.parts:
            if part.entry is None:
                raise missing(part)

    def check_sizes(self) -> None:
        """Raise if a shard is missing, or has another size than its manifest says."""
        self.check_presence()
        for part in self.parts:
            if part.listed and part.size != part.listed.bytes:
                raise _wrong_size(part, part.listed)


def as_one(datasets: Sequence[Dataset]) -> Dataset:
    return datasets[0] if len(datasets) == 1 else Dataset.joined(datasets)


def missing(part: Part) -> InputError:
    source = "the manifest lists it" if part.listed else "the names of the other shards count it"
    return InputError(f"{part.url} is missing, though {source}. Copy or write it again.")


def not_found(what: str, name: str, known: Iterable[str], path: str) -> UsageError:
    return UsageError(f"{path} has no {what} {name!r}. {nearest(str(name), list(known))}")


def stored(access: Access, entry: Entry) -> ShardFile:
    """A file as a container takes it."""
    return ShardFile(entry.url, entry.size, partial(_open, access, entry))


def shard_of(access: Access, part: Part) -> tuple[Container, ShardFile]:
    """A shard, with the container that its manifest or else its first bytes name."""
    if part.entry is None:
        raise missing(part)
    file = stored(access, part.entry)._replace(name=part.url)
    if (own := part.listed) and part.compression:
        read_index = partial(read_extra, access, *part.index) if part.index else None
        listed = Checked(part.compression, own.rows, own.bytes, own.crc32c)
        file = file._replace(listed=listed, read_index=read_index)
    return CONTAINERS[part.format or format_of(file)], file


def ask_each(access: Access, parts: Sequence[Part], ask: Callable[[Container, ShardFile], T]) -> list[T]:
    """Ask something that a manifest tells at once. The shards that none lists are opened in threads."""

    def answer(part: Part) -> T:
        return ask(*shard_of(access, part))

    found = iter(in_threads(answer, [part for part in parts if not part.listed]))
    return [answer(part) if part.listed else next(found) for part in parts]


def _open(access: Access, entry: Entry, start: int, end: int | None) -> BinaryIO:
    return store_for(entry.url, access).open(entry, start, end)


def read_extra(access: Access, url: str, listed: File) -> bytes:
    """Read an index or another small file. Raise unless it is as its manifest lists it."""
    content = store_for(url, access).read(url)
    if content is None:
        raise MissingExtra(f"{url} is missing, though the manifest lists it. Convert again.")
    if (len(content), crc_text(crc32c(content))) != (listed.bytes, listed.crc32c):
        raise InputError(f"{url} is damaged: it differs from the manifest. Convert again.")
    return content


def _wrong_size(part: Part, listed: Shard) -> BadShard:
    sizes = f"it has {part.size:,} bytes, and the manifest lists {listed.bytes:,}"
    advice = "Copy or write it again; `tfr verify` checks the other shards."
    if part.size < listed.bytes:
        return BadShard(part.url, "truncated", None, f"is truncated: {sizes}. {advice}")
    return BadShard(part.url, "damaged", None, f"is damaged or was replaced: {sizes}. {advice}")
