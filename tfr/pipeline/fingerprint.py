"""The fingerprint: a hash of all that decides a dataset's content, and of nothing else."""

import msgspec
import xxhash
from msgspec.structs import replace

from tfr.metadata.model import Metadata, Upload, listed
from tfr.metadata.units import size_in_bytes
from tfr.pipeline.plan import DEFAULT_BATCH_SIZE

_SCHEME = 1  # fixed: settings that need a later format_version have another hash anyway


def fingerprint(metadata: Metadata, content: object) -> str:
    """Hash the settings that shape a dataset, with the `Input.content` of its input."""
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode([_SCHEME, shaping(metadata), content]))


def shaping(metadata: Metadata) -> Metadata:
    """Only the settings that shape a dataset, each in one spelling."""
    convert, splits = metadata.convert, metadata.splits
    by_rows = not (convert.shard_size or convert.num_shards)
    convert = replace(
        convert,
        from_path=None,
        to_path="",
        file_type=None,  # `content` says how each file is read
        max_error=-1,
        batch_size=convert.batch_size or DEFAULT_BATCH_SIZE if by_rows else None,
        shard_size=convert.shard_size and size_in_bytes(convert.shard_size),
        seed=convert.seed if convert.shuffle else 0,
    )
    if splits:
        files = splits.files and dict.fromkeys(splits.files, "")
        splits = replace(splits, files=files, group_by=listed(splits.group_by) or None)
    columns = tuple(
        replace(column, root=None, tokenizer=None, values_from=column.shares_with, max_missing=None)
        for column in metadata.columns
    )
    return replace(metadata, convert=convert, columns=columns, splits=splits, upload=Upload())
