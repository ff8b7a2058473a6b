"""A dataset as its readers see it, and helpers that open its shards and check them against the manifest."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import BinaryIO, TypeVar

from tfr.checksum import crc_of
from tfr.dataset.manifest import File, Manifest, Shard
from tfr.dataset.names import SUFFIX
from tfr.errors import InputError, UsageError
from tfr.execution.threads import in_threads
from tfr.features import Format, FoundCompression
from tfr.records.container import BadShard, Container, ShardFile, ShardSummary
from tfr.records.containers import CONTAINERS, format_of
from tfr.storage import Access, Entry, is_remote, store_for
from tfr.words import nearest, some

T = TypeVar("T")


class MissingExtra(InputError):
    """An index, or another extra file that the manifest lists, is missing."""


@dataclass(frozen=True)
class FoundShard:
    """One shard of a dataset. Its file may be missing."""

    url: str
    split: str | None
    entry: Entry | None  # None if it is missing
    listed: Shard | None  # its entry in a manifest, if any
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
    shards: tuple[FoundShard, ...]
    manifest: Manifest | None = None
    extras: tuple[tuple[str, File], ...] = ()  # with their URLs; only if the whole dataset was asked for
    strays: tuple[str, ...] = ()  # named like its shards, but not in its manifest
    others: tuple[str, ...] = ()  # skipped files beside it that might be shards
    left_out: tuple[str, ...] = ()  # the `others` that are numbered like shards, but are not in any split
    members: tuple["Dataset", ...] = ()  # if it is a list of datasets, read as one
    # By URL, each that lists any of the shards.
    manifests: Mapping[str, Manifest] = field(default_factory=dict)

    @classmethod
    def joined(cls, datasets: Sequence["Dataset"]) -> "Dataset":
        members = [member for dataset in datasets for member in dataset.members_or_self]
        path = f"[{some([member.path for member in members], 3)}]"
        shards = tuple(shard for member in members for shard in member.shards)
        manifests = {url: manifest for member in members for url, manifest in member.manifests.items()}
        return cls(path, members[0].access, shards, members=tuple(members), manifests=manifests)

    @property
    def members_or_self(self) -> tuple["Dataset", ...]:
        return self.members or (self,)

    @property
    def warning(self) -> str | None:
        """A warning for whoever reads the rows, if any shards were left out."""
        if not self.left_out:
            return None
        return (
            f"Only the splits of {self.path} are read. Left out, since they are not in any split: "
            f"{some(self.left_out, 3)}. To read such files, give a glob."
        )

    @property
    def folder(self) -> str:
        """The folder of its manifest. Only valid for a dataset with a manifest."""
        shard = self.shards[0]
        assert shard.listed
        return shard.url.removesuffix(shard.listed.path)

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(shard.split for shard in self.shards if shard.split is not None))

    @property
    def rows(self) -> int | None:
        """The number of rows, or None unless a manifest lists every shard."""
        counts = [shard.listed.rows for shard in self.shards if shard.listed]
        return sum(counts) if len(counts) == len(self.shards) else None

    def select(self, split: str | None) -> "Dataset":
        if split is None:
            return self
        if self.members:
            return Dataset.joined([member.select(split) for member in self.members])
        if not self.splits:
            raise UsageError(f"{self.path} has no splits. Leave the split out, or pick shards with a glob.")
        if split not in self.splits:
            raise not_found("split", split, self.splits, self.path)
        return replace(self, shards=tuple(shard for shard in self.shards if shard.split == split))

    def owns(self, url: str) -> bool:
        """Whether a URL is any manifest, or one of the dataset's files. Local paths are resolved first."""
        urls = [shard.url for shard in self.shards] + [extra for extra, _ in self.extras]
        if not is_remote(url):
            url, urls = (
                os.path.realpath(url),
                [os.path.realpath(path) for path in urls if not is_remote(path)],
            )
        return url.endswith(SUFFIX) or url in urls

    def check_presence(self) -> None:
        for shard in self.shards:
            if shard.entry is None:
                raise missing(shard)

    def check_sizes(self) -> None:
        """Raise if a shard is missing, or has another size than its manifest says."""
        self.check_presence()
        for shard in self.shards:
            if shard.listed and shard.size != shard.listed.bytes:
                raise _wrong_size(shard, shard.listed)


def as_one(datasets: Sequence[Dataset]) -> Dataset:
    return datasets[0] if len(datasets) == 1 else Dataset.joined(datasets)


def missing(shard: FoundShard) -> InputError:
    source = "the manifest lists it" if shard.listed else "the names of the other shards imply it"
    return InputError(f"{shard.url} is missing, though {source}. Copy or write it again.")


def not_found(what: str, name: str, known: Iterable[str], path: str) -> UsageError:
    return UsageError(f"{path} has no {what} {name!r}. {nearest(str(name), list(known))}")


def stored(access: Access, entry: Entry) -> ShardFile:
    """Wrap an entry as the `ShardFile` that a container reads."""
    return ShardFile(entry.url, entry.size, partial(_open, access, entry))


def shard_of(access: Access, shard: FoundShard) -> tuple[Container, ShardFile]:
    """Return a shard's container and file. The format comes from the manifest, or else the first bytes."""
    if shard.entry is None:
        raise missing(shard)
    file = stored(access, shard.entry)._replace(name=shard.url)
    if (listed := shard.listed) and shard.compression:
        read_index = partial(read_extra, access, *shard.index) if shard.index else None
        summary = ShardSummary(shard.compression, listed.rows, listed.bytes, listed.crc32c)
        file = file._replace(listed=summary, read_index=read_index)
    return CONTAINERS[shard.format or format_of(file)], file


def map_shards(
    access: Access, shards: Sequence[FoundShard], function: Callable[[Container, ShardFile], T]
) -> list[T]:
    """Call `function` on each shard. Shards without a manifest must be opened, so those use threads."""

    def call(shard: FoundShard) -> T:
        return function(*shard_of(access, shard))

    found = iter(in_threads(call, [shard for shard in shards if not shard.listed]))
    return [call(shard) if shard.listed else next(found) for shard in shards]


def _open(access: Access, entry: Entry, start: int, end: int | None) -> BinaryIO:
    return store_for(entry.url, access).open(entry, start, end)


def read_extra(access: Access, url: str, listed: File) -> bytes:
    """Read an index or another small file. Raise if it differs from its manifest entry."""
    content = store_for(url, access).read(url)
    if content is None:
        raise MissingExtra(f"{url} is missing, though the manifest lists it. Convert again.")
    if (len(content), crc_of(content)) != (listed.bytes, listed.crc32c):
        raise InputError(f"{url} is damaged: it differs from the manifest. Convert again.")
    return content


def _wrong_size(shard: FoundShard, listed: Shard) -> BadShard:
    sizes = f"it has {shard.size:,} bytes, and the manifest lists {listed.bytes:,}"
    advice = "Copy or write it again; `tfr verify` checks the other shards."
    if shard.size < listed.bytes:
        return BadShard(shard.url, "truncated", None, f"is truncated: {sizes}. {advice}")
    return BadShard(shard.url, "damaged", None, f"is damaged or was replaced: {sizes}. {advice}")
