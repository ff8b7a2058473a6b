"""The manifest, which lists a dataset's files and counts. It is written last, and commits the dataset."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal, Self

import msgspec
from msgspec.structs import replace

from tfr.dataset.names import append_of
from tfr.errors import InputError
from tfr.features import FIRST_RULES, Feature, Format, FoundCompression, TokenCounts, TokenizerFacts
from tfr.records.container import Container
from tfr.records.containers import CONTAINERS, DEFAULT_FORMAT
from tfr.storage.urls import stays_inside

FORMAT_VERSION = 3
BAD_JSON = msgspec.DecodeError, UnicodeDecodeError, RecursionError  # what decoding JSON may raise


class _Staged(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    final: str | None = None  # while the file is staged under a hidden `path`: its final path


class File(_Staged, frozen=True):
    path: str  # relative to the manifest, with `/`
    bytes: int
    crc32c: str  # big-endian, in base64, as GCS shows it

    @property
    def name(self) -> str:
        """Its path in the finished dataset."""
        return self.final or self.path

    @property
    def content(self) -> tuple[int, str]:
        return self.bytes, self.crc32c

    def at(self, path: str) -> Self:
        """Return the same file, listed at a different path."""
        return (
            self
            if path == self.path
            else replace(self, path=path, final=self.name if path != self.name else None)
        )


class Shard(File, frozen=True):
    split: str | None
    rows: int


class Skipped(msgspec.Struct, frozen=True):
    """Lines that are not rows."""

    blank: int = 0
    title: int = 0
    header: int = 0


class InputFile(msgspec.Struct, frozen=True):
    """How one input file was read. The defaults are for what a format doesn't have."""

    path: str  # relative to the folder that holds all inputs
    rows: int
    compression: str | None = None
    encoding: str = ""
    delimiter: str = ""
    quoting: bool = False
    newline: str = ""
    decimal: str = "."
    header: Literal["name", "position"] | None = None
    objects: bool = False  # whether its rows were JSON or Python objects, rather than a table
    labels: dict[str, str] = {}  # a hash of the names of each `ClassLabel` that is read


class IngestedFile(msgspec.Struct, frozen=True):
    """An input file whose rows are in a dataset."""

    path: str | None  # None for a pipe or a stream
    split: str | None  # set if files decide the splits
    bytes: int
    crc32c: str  # empty if the store has none, unless an append added the file
    digest: str  # `xxh3:...` for a local file; otherwise its `Entry.digest`, if it has one
    partition: dict[str, str | None]  # the values that its folders give to columns
    rows: int = 0  # including bad rows
    append: int = 0  # the number of the append that added it; 0 if the dataset had it before the first
    rejected: int | None = None  # its bad rows; version 2 counted them only for an append
    unpacked: tuple[int, str] | None = None  # the size and CRC32C of a compressed file's content
    # A hash of the files that its cells refer to, and the number of rows whose file can't be read.
    referenced: tuple[str, int] | None = None

    @property
    def checksum(self) -> str:
        return self.crc32c or self.digest


class Guessed(msgspec.Struct, frozen=True):
    """Records that tfr inferred the types, and checked them on every row."""

    question: str  # a hash of the input and the given options, which together decide the guess
    declared: tuple[str, ...]  # the columns that were not guessed


class Growth(msgspec.Struct, frozen=True):
    """The settings and the input files: what an append, a drop and --like need to know."""

    appends: int
    settings: dict[str, Any]  # the metadata, without its paths
    files: tuple[IngestedFile, ...]
    unread: tuple[str, ...] | None = None  # columns of the appended files that nothing reads
    header: str | None = None  # for CSV, a hash of the preamble, without the names if columns match by name
    counts: dict[int, dict[str, Any]] = {}  # each append's part of the counts; empty before any append
    dropped: tuple[IngestedFile, ...] = ()
    # Compressed or remote copies of ingested files, remembered so that each copy is read only once.
    copies: tuple[IngestedFile, ...] = ()
    guessed: Guessed | None = None


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    name: str
    fingerprint: str
    rules: int = FIRST_RULES
    format: Format = DEFAULT_FORMAT
    compression: FoundCompression
    rows: int
    source_rows: int | None = None  # set if rows are packed or grouped, and `rows` counts records
    rejected: int
    duplicates: int = 0
    seed: int | None = None  # set if the rows are shuffled
    features: tuple[Feature, ...]
    missing: dict[str, int] = {}  # rows without the feature
    missing_by_split: dict[str, int] = {}  # the same by "SPLIT/FEATURE", where known
    truncated: dict[str, int] = {}  # by column: rows that were cut to `length`
    unknown: dict[str, int] = {}  # rows with a value that became `unknown`
    reencoded: dict[str, int] = {}  # rows whose image was shrunk or converted
    rewritten: dict[str, int] = {}  # chats in which only the last turn is trained on
    tokens: dict[str, TokenCounts] = {}
    tokenizers: dict[str, TokenizerFacts] = {}
    skipped: Skipped = Skipped()
    inputs: tuple[InputFile, ...] = ()
    shards: tuple[Shard, ...]
    extras: tuple[File, ...] = ()  # indexes, vocabularies, tokenizers, lists of bad rows and TFDS metadata
    growth: Growth | None = None  # None for another tool's shards, and before version 3 without --append

    @property
    def container(self) -> Container:
        return CONTAINERS[self.format]

    @property
    def appends(self) -> int:
        return self.growth.appends if self.growth else 0

    @property
    def files(self) -> tuple[File, ...]:
        return self.shards + self.extras

    @property
    def rows_read(self) -> int:
        return (self.rows if self.source_rows is None else self.source_rows) + self.rejected + self.duplicates

    @property
    def splits(self) -> dict[str, int]:
        """Rows per split; empty if the dataset has none."""
        rows: dict[str, int] = {}
        for shard in self.shards:
            if shard.split is not None:
                rows[shard.split] = rows.get(shard.split, 0) + shard.rows
        return rows

    def extra(self, name: str) -> File | None:
        return next((file for file in self.extras if file.name == name), None)

    def at(self, paths: Mapping[str, str]) -> "Manifest":
        """Return the manifest with files at the given `paths` (by name), and the rest at final paths."""
        shards = tuple(shard.at(paths.get(shard.name, shard.name)) for shard in self.shards)
        extras = tuple(extra.at(paths.get(extra.name, extra.name)) for extra in self.extras)
        return replace(self, shards=shards, extras=extras)

    @property
    def finished(self) -> "Manifest":
        """The same dataset, with every file at its final path."""
        return self.at({})

    def to_json(self, nonce: str | None = None) -> bytes:
        """Serialise the manifest. A `nonce` makes the bytes differ from those of an equal manifest."""
        content = msgspec.structs.asdict(self) | ({"nonce": nonce} if nonce else {})
        return msgspec.json.format(msgspec.json.encode(content), indent=1) + b"\n"


class _Versioned(msgspec.Struct):
    format_version: int


def parse_manifest(content: bytes, where: str) -> Manifest:
    try:
        version = msgspec.json.decode(content, type=_Versioned).format_version
        if version > FORMAT_VERSION:
            raise InputError(
                f"{where} has format_version {version}, and this tfr reads up to {FORMAT_VERSION}. "
                "Upgrade tfr."
            )
        manifest = msgspec.json.decode(content, type=Manifest)
    except BAD_JSON as error:
        raise InputError(
            f"{where} is not a tfr manifest ({error}). Restore it, or remove it and convert again."
        ) from None
    for path in (path for file in manifest.files for path in (file.path, file.name)):
        # tfr deletes what a manifest lists, so a listed path must not lead anywhere else.
        if not stays_inside(path):
            raise InputError(f"{where} lists {path!r}, which is outside the dataset's folder.")
    return manifest if version == FORMAT_VERSION else _upgraded(manifest)


def _upgraded(old: Manifest) -> Manifest:
    """Upgrade format version 1 or 2. New keys have defaults, except the counts of each append."""
    if not (old.growth and old.appends):
        return replace(old, format_version=FORMAT_VERSION)
    rows, read, rejected = Counter[int](), Counter[int](), Counter[int]()
    for shard in old.shards:
        rows[append_of(shard.path)] += shard.rows
    for file in old.growth.files:
        read[file.append] += file.rows
        rejected[file.append] += file.rejected or 0
    rejected[0] = old.rejected - rejected.total()
    is_packed = old.source_rows is not None
    counts = {
        n: {
            "rows": rows[n],
            "source_rows": read[n] - rejected[n] if is_packed else None,
            "rejected": rejected[n],
        }
        for n in read
    }
    return replace(old, format_version=FORMAT_VERSION, growth=replace(old.growth, counts=counts))
