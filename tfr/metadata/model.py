"""The keys of a metadata file. Validation and the JSON Schema both come from these definitions."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, TypedDict

import msgspec
from msgspec import Meta

from tfr.features import FIRST_RULES, RULES, Compression, Dtype, Feature

DEFAULT_BATCH_SIZE = 1000  # the original tool's
MAX_COLUMNS = 100_000
MAX_ROW_BYTES = 64 << 20
MAX_METADATA_BYTES = 16 << 20
WHITESPACE = "whitespace"  # as a delimiter: any run of spaces and tabs
ALL_COLUMNS = "*"  # in splits.group_by
TRAIN = "train"  # the split that `fit` counts

FeatureType = Literal[
    "str", "bytes", "int", "bool", "float", "category",
    "int_list", "float_list", "str_list", "category_list", "timestamp", "file", "image", "tokens",
]  # fmt: skip
FileType = Literal["csv", "tsv", "jsonl", "parquet", "arrow", "tfrecord"]
DELIMITED = (None, "csv", "tsv")  # the file types of delimited text; None stands for either
Text = Annotated[str, Meta(min_length=1)]
Positive = Annotated[int, Meta(ge=1, le=2**62)]
Seed = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Paths = Text | Annotated[tuple[Text, ...], Meta(min_length=1)]
Scalar = str | bool | int | float
TokenPart = Literal["input_ids", "attention_mask", "token_type_ids", "segment_ids", "positions", "loss_mask"]

DTYPES: dict[str, Dtype] = {
    **dict.fromkeys(["str", "bytes", "str_list", "file", "image"], "bytes"),
    **dict.fromkeys(["int", "bool", "category", "int_list", "category_list", "timestamp", "tokens"], "int64"),
    **dict.fromkeys(["float", "float_list"], "float32"),
}
LIST_TYPES = ("int_list", "float_list", "str_list", "category_list")
CATEGORY_TYPES = ("category", "category_list")
PATH_TYPES = ("file", "image")  # their cells name files
# The keys that only some types take.
TYPE_KEYS = {
    **dict.fromkeys(["values", "fit", "values_from", "unknown"], CATEGORY_TYPES),
    "separator": LIST_TYPES,
    **dict.fromkeys(["length", "truncate"], (*LIST_TYPES, "tokens")),
    "pad": LIST_TYPES,
    **dict.fromkeys(["format", "unit"], ("timestamp",)),
    **dict.fromkeys(["root", "path"], PATH_TYPES),
    "max_side": ("image",),
    **dict.fromkeys(["tokenizer", "pair", "bos", "eos", "completion", "pack", "outputs"], ("tokens",)),
    **dict.fromkeys(["special_tokens", "pad_side"], ("tokens",)),
}
PATH_SLOT = re.compile(r"\{(?::0(\d\d?)d?)?\}")  # {} or {:06}, in a `path`


class Section(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Fit(Section, frozen=True, kw_only=True):
    """Which of a category's values get into its vocabulary."""

    min_count: Positive = 1
    max_values: Positive | None = None


class Column(Section, frozen=True, kw_only=True):
    """A column of the input, and the feature it becomes."""

    name: Text
    feature_type: FeatureType
    source: Text | None = None
    default: Scalar | tuple[Scalar, ...] | None = None
    required: bool = False
    skip: bool = False
    values: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    separator: Text | None = None
    length: Annotated[int, Meta(ge=1, le=1 << 24)] | None = None
    pad: str | int | float | None = None
    format: Text | None = None
    root: Text | None = None
    tokenizer: Text | None = None
    pair: Text | None = None
    bos: bool | Text | None = None
    eos: bool | Text | None = None
    completion: Text | None = None
    pack: Literal["concat", "whole"] | None = None
    outputs: Annotated[dict[TokenPart, Text], Meta(min_length=1)] | None = None
    truncate: Literal["start", "end"] | None = None
    fit: bool | Fit | None = None
    values_from: Text | None = None
    unknown: Text | None = None
    path: Text | None = None
    max_side: Positive | None = None
    unit: Literal["s", "ms", "us", "ns"] | None = None
    max_missing: float | str | None = None
    special_tokens: Literal["text", "parse"] | None = None
    pad_side: Literal["left", "right"] | None = None

    @property
    def header(self) -> str:
        return self.source or self.name

    @property
    def token_parts(self) -> tuple[TokenPart, ...]:
        """The lists that a `tokens` column has to offer."""
        others: tuple[TokenPart, ...] = (
            ("segment_ids", "positions") if self.pack else ("attention_mask", "token_type_ids")
        )
        return ("input_ids", *others, "loss_mask") if self.completion else ("input_ids", *others)

    @property
    def token_features(self) -> dict[TokenPart, str]:
        """Those of them that it writes, each with its feature's name."""
        names = self.outputs or {part: f"{self.name}/{part}" for part in self.token_parts}
        return {part: names[part] for part in self.token_parts if part in names}

    @property
    def shares_with(self) -> str | None:
        """The column whose vocabulary it has, if its `values_from` is `#NAME`."""
        return self.values_from[1:] if self.values_from and self.values_from[0] == "#" else None

    @property
    def pad_index(self) -> int | None:
        """The `pad` of a `category_list` if it is a number, which is stored as it is."""
        return self.pad if isinstance(self.pad, int) else None

    @property
    def own_entries(self) -> list[str]:
        """The entries that a category's keys add to its vocabulary: `unknown`, and a `pad` that is text."""
        pad = None if self.pad is None or self.pad_index is not None else str(self.pad)
        return list(dict.fromkeys(entry for entry in (self.unknown, pad) if entry is not None))

    @property
    def features(self) -> list[Feature]:
        """A vocabulary that is not among the keys is left out."""
        kind = self.feature_type
        is_list = kind in (*LIST_TYPES, "tokens")
        shape = (self.length,) if self.length else None if is_list else ()
        names = self.token_features.values() if kind == "tokens" else [self.name]
        values = self.values and (*self.values, *(e for e in self.own_entries if e not in self.values))
        return [Feature(name, kind, DTYPES[kind], shape, values, self.unknown) for name in names]


class Convert(Section, frozen=True, kw_only=True):
    """How to read the input and shape the dataset."""

    from_path: Paths | None = None
    to_path: Text
    file_type: FileType | None = None
    skip_header: bool = False
    match_header: Literal["auto", "name"] = "auto"
    header_rows: Annotated[int, Meta(ge=1, le=20)] = 1
    footer: str | None = None  # "" for none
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
    compression_type: Compression = "GZIP"
    # ISA-L at its level 2 is ten times as fast as zlib, for slightly larger files.
    compression_level: Annotated[int, Meta(ge=1, le=9)] = 2
    batch_size: Positive | None = None
    shard_size: Positive | str | None = None
    num_shards: Positive | None = None
    shuffle: bool = False
    seed: Seed = 0
    index: bool = False
    tfds: bool = False

    @property
    def by_name(self) -> bool:
        """Whether the input names its columns."""
        return self.skip_header or self.file_type not in DELIMITED


class Upload(Section, frozen=True, kw_only=True):
    """Where the dataset goes in Google Cloud Storage."""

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
        """Those that are known before reading."""
        return list(self.fractions or self.files or self.until or ())

    @property
    def key_columns(self) -> tuple[str, ...]:
        return listed(self.column or self.stratify or self.group_by)


class Metadata(Section, frozen=True, kw_only=True):
    """What tfr converts, and how."""

    name: Text
    convert: Convert
    columns: Annotated[tuple[Column, ...], Meta(min_length=1, max_length=MAX_COLUMNS)] = ()
    upload: Upload = Upload()
    splits: Splits | None = None

    rules: ClassVar[int] = RULES

    @property
    def row_splits(self) -> Splits | None:
        """The `splits`, unless whole files decide them."""
        return None if self.splits and self.splits.files else self.splits

    @property
    def groups_by_all(self) -> bool:
        """Whether splits.group_by stands for all columns, and not for one that is called `*`."""
        by_all = self.splits is not None and ALL_COLUMNS in listed(self.splits.group_by)
        return by_all and all(column.name != ALL_COLUMNS for column in self.columns)

    @property
    def groups_by_written(self) -> bool:
        """Whether the cells of the columns that are written decide a row's split, as they do by default."""
        splits = self.splits
        return bool(splits and splits.fractions and not splits.group_by and self.rules > FIRST_RULES)

    @property
    def hashed_sources(self) -> list[str]:
        """The input's columns whose cells decide a row's split, if `splits` doesn't name those one by one."""
        sources = dict.fromkeys(column.header for column in self.columns)
        if self.groups_by_written:
            headers = {column.name: column.header for column in self.columns}
            seconds = filter(None, (column.pair or column.completion for column in self.written))
            used = [column.header for column in self.written] + [headers.get(own, own) for own in seconds]
            sources = dict.fromkeys([*filter(set(used).__contains__, sources), *used])
        elif not self.groups_by_all:
            return []
        # Without names, the order of the columns is fixed, and what the metadata calls them is not.
        return sorted(sources, key=str.casefold) if self.convert.by_name else list(sources)

    @property
    def written(self) -> list[Column]:
        return [column for column in self.columns if not column.skip]

    @property
    def packed(self) -> Column | None:
        """The column whose rows are packed into records, if there is one."""
        return next((column for column in self.written if column.pack), None)

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(feature for column in self.written for feature in column.features)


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
    mode: str | None
    max_error: int | str | None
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
    column: str | Sequence[str] | None
    category: str | Sequence[str] | None


def listed(value: str | Sequence[str] | None) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value or ())


def json_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(Metadata)
    for section in schema["$defs"].values():
        section["patternProperties"] = {r"^(_|\$schema$)": {}}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
