"""The fingerprint: a hash of all that decides a dataset's content, and of nothing else."""

from collections.abc import Sequence
from typing import Any

import msgspec
import xxhash
from msgspec.structs import replace

from tfr.execution.executor import Executor, apply_all
from tfr.inputs.streams import read_stored
from tfr.manifest import FORMAT_VERSION
from tfr.metadata.model import Metadata, Upload, listed
from tfr.metadata.units import size_in_bytes
from tfr.pipeline.plan import DEFAULT_BATCH_SIZE
from tfr.storage import Access, Entry

_PIECE_BYTES = 32 << 20  # part of the format: another size would change every fingerprint


def fingerprint(metadata: Metadata, content: Any) -> str:
    """`content` stands for the input, and is anything that JSON can hold."""
    convert, splits = metadata.convert, metadata.splits
    by_rows = not (convert.shard_size or convert.num_shards)
    convert = replace(
        convert,
        from_path=None,
        to_path="",
        file_type=None,  # `content` has each file's delimiter
        max_error=-1,
        batch_size=convert.batch_size or DEFAULT_BATCH_SIZE if by_rows else None,
        shard_size=convert.shard_size and size_in_bytes(convert.shard_size),
        seed=convert.seed if convert.shuffle else 0,
    )
    if splits:
        files = splits.files and dict.fromkeys(splits.files, "")
        splits = replace(splits, files=files, group_by=listed(splits.group_by) or None)
    columns = tuple(replace(column, root=None, tokenizer=None) for column in metadata.columns)
    settings = replace(metadata, convert=convert, columns=columns, splits=splits, upload=Upload())
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode([FORMAT_VERSION, settings, content]))


def file_digests(entries: Sequence[Entry], access: Access, executor: Executor) -> list[str]:
    """An object is known by the checksums that GCS keeps, so it is not downloaded."""
    pieces = [
        (entry, start)
        for entry in entries
        if not entry.crc32c
        for start in range(0, entry.size, _PIECE_BYTES)
    ]
    sizes = [min(entry.size - start, _PIECE_BYTES) for entry, start in pieces]
    digests = {entry.url: f"{entry.size} {entry.crc32c} {entry.md5}" for entry in entries}
    for (entry, _), digest in zip(pieces, apply_all(executor, _digest, access, pieces, sizes), strict=True):
        digests[entry.url] = xxhash.xxh3_128_hexdigest((digests[entry.url] + digest).encode())
    return [digests[entry.url] for entry in entries]


def _digest(access: Access, piece: tuple[Entry, int]) -> str:
    entry, start = piece
    digest = xxhash.xxh3_128()
    for chunk in read_stored(entry, access, start, start + _PIECE_BYTES, size=1 << 18):
        digest.update(chunk)
    return digest.hexdigest()
