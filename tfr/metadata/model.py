"""The keys of a metadata file. Validation and the JSON Schema both come from these definitions."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, TypedDict

import msgspec
from msgspec import Meta

from tfr.columns.column import Column, Positive, Section, Text
from tfr.columns.packing import added_features, packed_columns
from tfr.columns.types import TYPES, AnyColumn, tokenised
from tfr.columns.types.category import Categorical
from tfr.features import FIRST_RULES, RULES, Compression, Feature, Format
from tfr.records.container import Container, WriteSettings
from tfr.records.containers import CONTAINERS, DEFAULT_FORMAT
from tfr.records.tfrecord.index import SPACING, WIDE_SPACING
from tfr.trainers import TRAINERS, TrainerName
from tfr.trainers.base import Trainer

DEFAULT_BATCH_SIZE = 1000  # the original tool's default
MAX_COLUMNS = 100_000
MAX_METADATA_BYTES = 16 << 20
WHITESPACE = "whitespace"  # as a delimiter: any run of spaces and tabs
ALL_COLUMNS = "*"  # in splits.group_by
TRAIN = "train"  # the split that `fit` counts

FileType = Literal["csv", "tsv", "jsonl", "parquet", "arrow", "numpy", "images", "tfrecord"]
DELIMITED = (None, "csv", "tsv")  # the file types of delimited text; None stands for either
Seed = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Paths = Text | Annotated[tuple[Text, ...], Meta(min_length=1)]


class Convert(Section, frozen=True, kw_only=True):
    """How to read the input and shape the dataset."""

    from_path: Paths | None = None
    to_path: Text
    file_type: FileType | None = None
    skip_header: bool = False
    match_header: Literal["auto", "name"] = "auto"
    header_rows: Annotated[int, Meta(ge=1, le=20)] = 1
    footer: str | None = None  # "" for no footer
    delimiter: Text | None = None
    quoting: Literal["auto"] | bool = "auto"
    quote: Text | None = None
    escape: Text | None = None
    trim: bool = False
    encoding: Text | None = None
    skip_rows: Annotated[int, Meta(ge=0, le=1_000_000)] = 0
    null_values: tuple[str, ...] | None = None
    decimal: Literal[".", ","] | None = None
    thousands: Literal["", ",", ".", " ", "'", "_"] | None = None
    max_error: Annotated[int, Meta(ge=-1)] | str | None = None
    for_: TrainerName | None = msgspec.field(default=None, name="for")
    format: Format | None = None
    compression_type: Compression | None = None
    # ISA-L at its level 2 is ten times as fast as zlib, for slightly larger files.
    compression_level: Annotated[int, Meta(ge=1, le=9)] = 2
    batch_size: Positive | None = None
    shard_size: Positive | str | None = None
    num_shards: Positive | None = None
    shuffle: bool = False
    seed: Seed = 0
    index: Literal["auto"] | bool | None = None
    tfds: bool = False
    rows_at: Text | None = None
    optional_columns: tuple[Text, ...] = ()
    dedup: bool | Paths = False
    record_per: Text | None = None
    order_by: Text | None = None

    @property
    def dedup_by(self) -> tuple[str, ...]:
        return () if isinstance(self.dedup, bool) else listed(self.dedup)

    @property
    def trainer(self) -> Trainer | None:
        return TRAINERS[self.for_] if self.for_ else None

    @property
    def container(self) -> Container:
        return CONTAINERS[self.format or DEFAULT_FORMAT]

    @property
    def write_settings(self) -> WriteSettings:
        compression = self.compression_type or ("NONE" if self.tfds else next(iter(self.container.suffixes)))
        # `auto` skips costly indexes: DALI's for uncompressed shards, and indexes for many small shards.
        is_cheap = compression != "NONE" and bool(self.shard_size or self.num_shards)
        if self.container.has_builtin_index or not (self.index is True or (self.index and is_cheap)):
            return WriteSettings(compression, self.compression_level)
        return WriteSettings(
            compression, self.compression_level, SPACING if self.index is True else WIDE_SPACING
        )

    @property
    def by_name(self) -> bool:
        """Whether the input names its columns."""
        return self.skip_header or self.file_type not in DELIMITED


class Upload(Section, frozen=True, kw_only=True):
    """The bucket that the dataset is uploaded to."""

    destination: Text | None = None
    project: Text | None = None
    location: Text | None = None
    billing_project: Text | None = None


class Splits(Section, frozen=True, kw_only=True):
    """How rows are divided: give one of `fractions`, `column` and `files`."""

    fractions: dict[str, Annotated[float, Meta(gt=0, le=1)]] | None = None
    group_by: Paths | None = None
    seed: Seed = 0
    column: Text | None = None
    files: dict[str, Text | tuple[Text, ...]] | None = None
    stratify: Text | None = None
    until: Annotated[dict[str, Text | int | float | None], Meta(min_length=1)] | None = None

    @property
    def names(self) -> list[str]:
        """The split names that are known before the input is read."""
        return list(self.fractions or self.files or self.until or ())

    @property
    def key_columns(self) -> tuple[str, ...]:
        return listed(self.column or self.stratify or self.group_by)


class Metadata(Section, frozen=True, kw_only=True):
    """What tfr converts, and how."""

    name: Text
    convert: Convert
    columns: Annotated[tuple[AnyColumn, ...], Meta(min_length=1, max_length=MAX_COLUMNS)] = ()
    upload: Upload = Upload()
    splits: Splits | None = None

    rules: ClassVar[int] = RULES

    @property
    def row_splits(self) -> Splits | None:
        """The `splits`, unless whole files decide them."""
        return None if self.splits and self.splits.files else self.splits

    @property
    def groups_by_all(self) -> bool:
        """Whether splits.group_by is "*" and means all columns, because no column is called `*`."""
        by_all = self.splits is not None and ALL_COLUMNS in listed(self.splits.group_by)
        return by_all and all(column.name != ALL_COLUMNS for column in self.columns)

    @property
    def groups_by_written(self) -> bool:
        """Whether a row's split depends on the cells of all written columns, which is the default."""
        splits = self.splits
        by_default = splits and splits.fractions and not (splits.group_by or self.convert.record_per)
        return bool(by_default and self.rules > FIRST_RULES)

    @property
    def split_keys(self) -> list[str]:
        """The columns that decide a row's split, besides the `hashed_sources`."""
        if not (splits := self.splits):
            return []
        named = [key for key in splits.key_columns if not (key == ALL_COLUMNS and self.groups_by_all)]
        key = self.convert.record_per
        return [key, *named] if key and splits.fractions and not splits.group_by else named

    @property
    def needs_spill(self) -> bool:
        convert, is_packed = self.convert, bool(packed_columns(self.written))
        return bool(convert.shuffle or convert.dedup or convert.record_per or is_packed or self.row_splits)

    @property
    def hashed_sources(self) -> list[str]:
        """The input columns whose cells decide a row's split, unless `splits` names the columns itself."""
        sources = dict.fromkeys(column.header for column in self.columns)
        if self.groups_by_written:
            headers = {column.name: column.header for column in self.columns}
            other_inputs = [name for column in tokenised(self.written) for name in column.others.values()]
            used = [column.header for column in self.written] + [
                headers.get(name, name) for name in other_inputs
            ]
            sources = dict.fromkeys([*filter(set(used).__contains__, sources), *used])
        elif not self.groups_by_all:
            return []
        # Use an order that can't change: by name if the input has names, and otherwise by position.
        return sorted(sources, key=str.casefold) if self.convert.by_name else list(sources)

    @property
    def written(self) -> list[Column]:
        return [column for column in self.columns if not column.skip]

    @property
    def categories(self) -> list[Categorical]:
        """The written columns that have a vocabulary."""
        return [column for column in self.written if isinstance(column, Categorical)]

    @property
    def fitted(self) -> list[Categorical]:
        return [column for column in self.categories if column.fit]

    @property
    def features(self) -> tuple[Feature, ...]:
        declared = (feature for column in self.written for feature in column.features)
        trainer = self.convert.trainer
        return (*declared, *added_features(self.written), *(trainer.added_features if trainer else ()))


class FirstRulesMetadata(Metadata, frozen=True, kw_only=True):
    """For appending to a dataset that was made under `FIRST_RULES`, so that new rows match its old ones."""

    rules: ClassVar[int] = FIRST_RULES


class Run(Section, frozen=True, kw_only=True):
    """The options that belong to one run, and never change the records."""

    only_convert: bool = False
    only_upload: bool = False
    overwrite: bool = False
    force: bool = False
    append: bool = False
    fail_on: Paths | None = None
    ignore: Paths | None = None
    restore: bool = False
    delete_after_upload: bool = False
    dry_run: bool = False
    max_pool_size: Positive | None = None
    chunksize: Positive = 10  # the original tool's default
    google_application_credentials: Text | None = None
    temp_dir: Text | None = None
    ray: Text | None = None


class WriteOptions(TypedDict, total=False):
    """The keyword arguments of `tfr.write`: the flags, with `_` for `-`. None means not given."""

    split: str | Mapping[str, float] | None
    group_by: str | Sequence[str] | None
    stratify: str | None
    dedup: bool | None
    dedup_by: str | Sequence[str] | None
    record_per: str | None
    order_by: str | None
    mode: str | None
    max_error: int | str | None
    for_: str | None  # --for, which is a keyword in Python
    format: str | None
    compression_type: str | None
    compression_level: int | None
    batch_size: int | None
    shard_size: int | str | None
    num_shards: int | None
    shuffle: bool | None
    seed: int | None
    index: bool | None
    tfds: bool | None
    destination: str | None
    gcp_project_id: str | None
    billing_project: str | None
    bucket_location: str | None
    only_convert: bool | None
    only_upload: bool | None
    overwrite: bool | None
    force: bool | None
    append: bool | None
    fail_on: str | Sequence[str] | None
    ignore: str | Sequence[str] | None
    restore: bool | None
    like: str | os.PathLike[str] | None
    delete_after_upload: bool | None
    dry_run: bool | None
    max_pool_size: int | None
    chunksize: int | None
    google_application_credentials: str | os.PathLike[str] | None
    temp_dir: str | os.PathLike[str] | None
    ray: str | None
    on_event: Callable[[Any], None] | None


class CsvOptions(TypedDict, total=False):
    """The flags that say how to read CSV and TSV. `--no-header` is False, and `--no-footer` is empty."""

    header: bool | None
    header_rows: int | None
    skip_rows: int | None
    footer: str | None
    delimiter: str | None
    quoting: bool | None
    quote: str | None
    escape: str | None
    trim: bool | None
    encoding: str | None
    decimal: str | None


class Options(WriteOptions, CsvOptions, total=False):
    """The keyword arguments of `tfr.convert`."""

    from_path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
    to_path: str | os.PathLike[str] | None
    name: str | None
    rows_at: str | None
    column: str | Sequence[str] | None
    category: str | Sequence[str] | None


def listed(value: str | Sequence[str] | None) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value or ())


def json_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(Metadata)
    sections = schema["$defs"]
    first, *others = (column_type.__name__ for column_type in TYPES.values())
    shared = {key: {"$ref": f"#/$defs/{first}/properties/{key}"} for key in Column.__struct_fields__}
    for name in others:
        properties = sections[name]["properties"]
        properties |= {
            key: ref for key, ref in shared.items() if properties[key] == sections[first]["properties"][key]
        }
    for section in sections.values():
        section["patternProperties"] = {r"^(_|\$schema$)": {}}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
