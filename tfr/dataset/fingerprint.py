"""The fingerprint: a hash of everything that decides a dataset's content, and of nothing else."""

import msgspec
import xxhash
from msgspec.structs import replace

from tfr.features import FIRST_RULES
from tfr.metadata.model import ALL_COLUMNS, DEFAULT_BATCH_SIZE, Metadata, Upload, listed
from tfr.metadata.units import size_in_bytes
from tfr.records.containers import DEFAULT_FORMAT


def fingerprint(metadata: Metadata, content: object) -> str:
    """Hash the settings that shape a dataset, with the `FileInput.content` of its input."""
    shaped = shaping(metadata)
    # The rules version counts only where it can move rows between splits.
    rules = shaped.rules if shaped.groups_by_written else FIRST_RULES
    settings = replace(shaped, columns=tuple(column.shaping() for column in metadata.columns))
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode([rules, settings, content]))


def shaping(metadata: Metadata) -> Metadata:
    """Normalise `convert` and `splits`: reset the keys that don't affect the output, and use one spelling."""
    convert, splits = metadata.convert, metadata.splits
    by_rows = not (convert.shard_size or convert.num_shards)
    convert = replace(
        convert,
        from_path=None,
        to_path="",
        file_type=None,  # `content` says how each file is read
        max_error=None,
        for_=convert.for_ if convert.trainer and convert.trainer.has_demands else None,
        format=None if convert.format == DEFAULT_FORMAT else convert.format,
        compression_type=None
        if convert.write_settings.compression == "GZIP"
        else convert.write_settings.compression,
        index=(convert.index is True and bool(convert.write_settings.index)) or None,
        batch_size=convert.batch_size or DEFAULT_BATCH_SIZE if by_rows else None,
        shard_size=convert.shard_size and size_in_bytes(convert.shard_size),
        dedup=tuple(sorted(set(convert.dedup_by))) or convert.dedup,
        seed=convert.seed if convert.shuffle else 0,
    )
    if splits:
        files = splits.files and dict.fromkeys(splits.files, "")
        splits = replace(splits, files=files, group_by=listed(splits.group_by) or None)
        by_all = replace(metadata, splits=replace(splits, group_by=(ALL_COLUMNS,)))
        if (
            metadata.groups_by_written
            and not splits.stratify
            and by_all.hashed_sources == metadata.hashed_sources
        ):
            splits = by_all.splits
    return replace(metadata, convert=convert, splits=splits, upload=Upload())
