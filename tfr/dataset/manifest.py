"""The manifest: what a dataset holds. It is written last, and the dataset exists when it does."""

from typing import Any, Literal

import msgspec

from tfr.errors import InputError
from tfr.features import FIRST_RULES, Compression, Feature, TokenCounts, TokenizerFacts
from tfr.storage.store import stays_inside

FORMAT_VERSION = 2  # the newest; a dataset gets the oldest whose readers would read it right
GROWING_VERSION = 2  # of a dataset with `growth`
SUFFIX = ".manifest.json"
BAD_JSON = msgspec.DecodeError, UnicodeDecodeError, RecursionError  # what decoding it may raise


class File(msgspec.Struct, frozen=True):
    path: str  # relative to the manifest, with `/`
    bytes: int
    crc32c: str  # big-endian, in base64, as GCS shows it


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


class HeldFile(msgspec.Struct, frozen=True):
    """An input file whose rows are in a dataset that can be appended to."""

    path: str | None  # None for a pipe or a stream
    split: str | None  # set if files decide the splits
    bytes: int
    crc32c: str
    digest: str  # `xxh3:...` for a file, `md5:...` for an object, or empty for one that has no MD5
    partition: dict[str, str | None]  # the values that its folders give to columns
    rows: int = 0  # bad ones included
    append: int = 0  # the number of the append that added it; 0 if the dataset had it before the first
    rejected: int | None = None  # its bad rows, if an append added it


class Growth(msgspec.Struct, frozen=True):
    """What the next append has to know."""

    appends: int
    settings: dict[str, Any]  # the metadata, less its paths
    files: tuple[HeldFile, ...]
    unread: tuple[str, ...] | None = None  # columns that the appended ones have, and that nothing reads
    header: str | None = None  # for CSV, a hash of the header, less the names if columns go by name


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int
    name: str
    fingerprint: str
    rules: int = FIRST_RULES
    compression: Compression
    rows: int
    source_rows: int | None = None  # set if rows are packed, and `rows` counts records
    rejected: int
    seed: int | None = None  # set if the rows are shuffled
    features: tuple[Feature, ...]
    missing: dict[str, int] = {}  # rows without the feature
    truncated: dict[str, int] = {}  # by column: rows that were cut to `length`
    unknown: dict[str, int] = {}  # rows with a value that became `unknown`
    reencoded: dict[str, int] = {}  # rows whose image was shrunk, or got another format
    tokens: dict[str, TokenCounts] = {}
    tokenizers: dict[str, TokenizerFacts] = {}
    skipped: Skipped = Skipped()
    inputs: tuple[InputFile, ...] = ()
    shards: tuple[Shard, ...]
    extras: tuple[File, ...] = ()  # indexes, vocabularies and TFDS metadata
    growth: Growth | None = None  # set by --append

    @property
    def appends(self) -> int:
        return self.growth.appends if self.growth else 0

    @property
    def files(self) -> tuple[File, ...]:
        return self.shards + self.extras

    @property
    def rows_read(self) -> int:
        return (self.rows if self.source_rows is None else self.source_rows) + self.rejected

    @property
    def splits(self) -> dict[str, int]:
        """Rows per split; empty if the dataset has none."""
        rows: dict[str, int] = {}
        for shard in self.shards:
            if shard.split is not None:
                rows[shard.split] = rows.get(shard.split, 0) + shard.rows
        return rows

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


def version_for(features: tuple[Feature, ...]) -> int:
    """The `format_version` of a dataset with these features, and no `growth`."""
    return 2 if any(feature.vocabulary for feature in features) else 1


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
    for file in manifest.files:
        # tfr deletes what a manifest lists, so a listed path must not lead anywhere else.
        if not stays_inside(file.path):
            raise InputError(f"{where} lists {file.path!r}, which is outside the dataset's folder.")
    return manifest
