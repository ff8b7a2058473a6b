"""Validation rules that involve several keys, or that a type can't express."""

import codecs
import math
import os
import re
import string
from collections.abc import Mapping

from tfr.columns.grouping import check_grouping
from tfr.columns.packing import check_packing
from tfr.errors import UsageError
from tfr.metadata.model import (
    DELIMITED,
    TRAIN,
    WHITESPACE,
    Convert,
    CsvOptions,
    Metadata,
    Run,
    Splits,
    listed,
)
from tfr.metadata.units import allowed_errors, missing_share, size_in_bytes
from tfr.records.containers import CONTAINERS
from tfr.storage.destinations import destination_url
from tfr.storage.urls import BUCKET_URL, check_url, is_bucket, without_secrets
from tfr.words import repeated

SIZING_KEYS = ("batch_size", "shard_size", "num_shards")
NAME_RULE = 'up to 100 bytes of printable text, with none of / \\ * ? [ ] { } : " < > | and no leading dot'


def is_safe_name(name: str) -> bool:
    """Whether a dataset or split name can be part of a file's name, and of a glob that finds it."""
    plain = re.fullmatch(r'(?![. ])[^/\\*?\[\]{}:"<>|]+', name) and name.isprintable()
    return bool(plain) and len(name.encode()) <= 100


def check_metadata(metadata: Metadata) -> None:
    if not is_safe_name(metadata.name):
        raise UsageError(f"name {metadata.name!r:.120} can't be part of a file name. Use {NAME_RULE}.")
    _check_convert(metadata.convert)
    if (url := metadata.upload.destination) and without_secrets(url) != url:  # before anything saves it
        destination_url(metadata.name, url)
        check_url(url)
    if trainer := metadata.convert.trainer:
        trainer.check(metadata.written)
    split_names = metadata.splits.names if metadata.splits else []
    for path in (metadata.name, metadata.convert.to_path, *listed(metadata.convert.from_path), *split_names):
        try:
            os.fsencode(path)
        except UnicodeError:
            raise UsageError(
                f"This locale can't encode the file name {without_secrets(path)!r}. Set LC_ALL=C.UTF-8."
            ) from None
    for number, column in enumerate(metadata.columns):
        try:
            column.check()
            if column.max_missing is not None:
                missing_share(column.max_missing)
        except UsageError as error:
            raise UsageError(f"columns[{number}] ({column.name!r:.80}): {error}") from None
    features = [feature.name for feature in metadata.features]
    if not metadata.columns and metadata.convert.file_type != "tfrecord":
        raise UsageError('The metadata needs the key columns, unless convert.file_type is "tfrecord".')
    if metadata.columns and not features:
        raise UsageError("All columns have `skip`. Keep at least one.")
    if twice := repeated(column.name for column in metadata.columns):
        raise UsageError(f"columns has the name {twice!r:.80} twice. Rename one, and set its `source`.")
    check_packing(metadata.written)
    convert, splits = metadata.convert, metadata.splits
    keys = [column.name for column in metadata.written] if metadata.groups_by_all else []
    check_grouping(
        metadata.columns,
        convert.record_per,
        convert.order_by,
        [*keys, *(splits.key_columns if splits else ())],
        convert.dedup_by,
    )
    if twice := repeated(features):
        raise UsageError(f"columns gives the feature {twice!r:.80} twice. Change a `name` or `outputs`.")
    owners = {c.name for c in metadata.categories if c.shares_with is None}
    for wrong in (
        c for c in metadata.categories if c.shares_with is not None and c.shares_with not in owners
    ):
        raise UsageError(
            f"Column {wrong.name!r:.80}: `values_from` is {wrong.values_from!r:.80}. After a #, name a "
            "category that is written, and has a vocabulary of its own."
        )
    if metadata.splits:
        _check_splits(metadata.splits)
    if split_names and TRAIN not in split_names and metadata.fitted:
        raise UsageError(f"`fit` counts the split named {TRAIN}, and there is none. Give one that name.")
    if metadata.splits and metadata.splits.files and metadata.convert.from_path:
        raise UsageError("splits.files replaces convert.from_path. Remove one of them.")


def check_format_flags(options: Mapping[str, object], file_type: str | None) -> None:
    """Raise for a flag that has no effect on files of this type, or that another flag rules out."""
    if options.get("header") is False and options.get("header_rows"):
        raise UsageError("--no-header and --header-rows exclude each other. Drop one.")
    if options.get("rows_at") and file_type not in (None, "jsonl"):
        raise UsageError(f"--rows-at is for JSON, and the input is {file_type}. Drop it.")
    if file_type in DELIMITED:
        return
    for key in CsvOptions.__annotations__:
        if (value := options.get(key)) is not None and (key, file_type) != ("encoding", "jsonl"):
            flag = f"--{'no-' * (value is False or value == '')}{key.replace('_', '-')}"
            raise UsageError(f"{flag} is for CSV and TSV, and the input is {file_type}. Drop it.")


def check_run(run: Run) -> None:
    if run.only_convert and run.only_upload:
        raise UsageError("--only-convert and --only-upload exclude each other. Drop both to do both.")
    if run.only_convert and run.delete_after_upload:
        raise UsageError("--delete-after-upload needs an upload. Drop it, or drop --only-convert.")
    if run.force and run.only_upload:
        raise UsageError(
            "--force converts again, and --only-upload converts nothing. Drop one; to replace what is at "
            "the destination, pass --overwrite."
        )
    if run.temp_dir and "://" in run.temp_dir and not is_bucket(run.temp_dir):
        raise UsageError(f"--temp-dir must be a folder, or {BUCKET_URL}.")
    check_url(run.temp_dir or "")
    for key in ("fail_on", "restore"):
        if getattr(run, key) and not run.append:
            raise UsageError(f"--{key.replace('_', '-')} is for appends. Add --append, or drop it.")
    if run.ignore and not run.fail_on:
        raise UsageError(
            "--ignore leaves a feature out of the check of --fail-on. Add --fail-on, or drop --ignore."
        )


def check_append(metadata: Metadata, run: Run) -> None:
    """Raise for settings that can't be combined with --append."""
    if run.force or run.overwrite:
        flag = "--force" if run.force else "--overwrite"
        raise UsageError(f"--append keeps the dataset, and {flag} replaces it. Drop one.")
    if metadata.convert.tfds:
        flag = "--for tfds" if metadata.convert.for_ == "tfds" else "--tfds"
        raise UsageError(
            f"--append can't go with {flag}, as TFDS has the shard count in each shard's name. Drop one."
        )
    for key in (key for key in ("record_per", "dedup") if getattr(metadata.convert, key)):
        raise UsageError(
            f"--append can't go with `{key}`, which has to see the old rows beside the new ones. Drop "
            "--append, and convert all of the input."
        )
    if metadata.splits and metadata.splits.stratify:
        raise UsageError(
            "--append can't go with `stratify`, which moves old rows between splits as the data grows. "
            'Use group_by instead, such as "*".'
        )
    if "{fingerprint}" in (metadata.upload.destination or "") and not run.only_convert:
        raise UsageError("--append needs a fixed destination, so remove {fingerprint} from it.")


def _check_convert(convert: Convert) -> None:
    if len(sizing := [key for key in SIZING_KEYS if getattr(convert, key)]) > 1:
        raise UsageError(f"{' and '.join(sizing)} exclude each other. Keep one.")
    if convert.shard_size:
        size_in_bytes(convert.shard_size)
    allowed_errors(convert.max_error, 0)
    if "://" in convert.to_path:
        raise UsageError("convert.to_path is a local folder. Give a bucket as --destination instead.")
    container, compression = convert.container, convert.write_settings.compression
    if compression not in container.suffixes:
        other = next(name for name, candidate in CONTAINERS.items() if compression in candidate.suffixes)
        choices = " or ".join(f"`-c {choice}`" for choice in container.suffixes)
        remedy = choices if convert.for_ else f"{choices}, or use --format {other}"
        raise UsageError(f"{container.title} has no compression {compression}. Pass {remedy}.")
    if convert.tfds and container.suffixes[compression]:  # TFDS expects shard names without a suffix
        raise UsageError(f"TFDS can't read {container.title} shards with {compression}. Pass `-c NONE`.")
    _check_dialect(convert)
    if convert.decimal and convert.decimal == convert.thousands:
        raise UsageError("convert.decimal and convert.thousands are the same mark. Change one.")
    if convert.encoding:
        try:
            "a".encode(codecs.lookup(convert.encoding).name)
        except (LookupError, UnicodeError):
            raise UsageError(
                f"convert.encoding {convert.encoding!r:.40} is unknown. Try utf-8, cp949 or windows-1252."
            ) from None


def _check_dialect(convert: Convert) -> None:
    quote, delimiter = convert.quote or '"', convert.delimiter or ","
    for key in ("quote", "escape"):
        if (value := getattr(convert, key)) and not (len(value) == 1 and value in string.punctuation):
            raise UsageError(f"convert.{key} is {value!r:.40}. Give one ASCII punctuation character.")
    if convert.quote and convert.quoting is False:
        raise UsageError("convert.quote has no effect while convert.quoting is false. Remove one of them.")
    if convert.escape == quote:
        raise UsageError("convert.escape is the quote. Remove it: a doubled quote is always read as one.")
    # A word is more likely a name that tfr doesn't know, such as "colon".
    wordlike = len(delimiter) > 1 and delimiter.isalpha() and delimiter != WHITESPACE
    if wordlike or len(delimiter) > 16 or set(delimiter) & {quote, convert.escape, "\r", "\n"}:
        raise UsageError(
            f'convert.delimiter is {delimiter!r:.40}. Give up to 16 characters, such as ";" or "::", with no '
            f'quote, escape or line end among them, or "{WHITESPACE}".'
        )
    if not convert.skip_header and (convert.match_header == "name" or convert.header_rows > 1):
        raise UsageError(
            "convert.match_header and convert.header_rows need a header. Set convert.skip_header."
        )


def _check_splits(splits: Splits) -> None:
    if sum(map(bool, (splits.fractions, splits.column, splits.files))) != 1:
        raise UsageError("splits needs exactly one of `fractions`, `column` and `files`.")
    for key, needed in {"group_by": "fractions", "stratify": "fractions", "until": "column"}.items():
        if getattr(splits, key) and not getattr(splits, needed):
            raise UsageError(f"splits.{key} goes with splits.{needed} only. Remove it.")
    if splits.group_by and splits.stratify:
        raise UsageError(
            "splits.group_by and splits.stratify exclude each other, as whole groups can't give a class its "
            "exact share. Keep one."
        )
    if splits.fractions and not math.isclose(total := sum(splits.fractions.values()), 1, abs_tol=1e-6):
        raise UsageError(f"splits.fractions add up to {total:g}. Make them add up to 1.")
    for name in splits.names:
        if not is_safe_name(name):
            raise UsageError(f"splits: {name!r:.120} can't be part of a file name. Use {NAME_RULE}.")
