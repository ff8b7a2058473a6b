"""Read any row of a dataset by its number."""

import operator
import shlex
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any, SupportsIndex

from tfr.dataset.find import DatasetPaths
from tfr.dataset.shards import Dataset, FoundShard, map_shards, shard_of
from tfr.errors import UsageError
from tfr.execution.threads import in_threads
from tfr.readers.spec import Rule, chosen_schema, find_split, rules_for
from tfr.readers.training.dense import decode_record
from tfr.readers.training.state import first_hashes, shards_digest
from tfr.records.container import Seeker
from tfr.records.frame import Frames
from tfr.storage import Access


def source(
    path: DatasetPaths,
    *,
    split: str | None = None,
    columns: Iterable[str] | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> "RowSource":
    """Open a dataset for random access with `len()` and `[row]`, as Grain and PyTorch expect.

    Compressed TFRecord shards need an index.

    Args:
        path: A folder, a manifest, a shard or a glob, local or in a bucket, or a list of those.
        split: Read only this split. By default, all rows are read.
        columns: Read only these features.
        defaults: Feature name -> the value for rows that lack it. Floats get NaN by default.

    Example:
        >>> _ = tfr.write({"x": [1, 2, 3]}, "out", index=True)
        >>> rows = tfr.source("out")
        >>> len(rows), int(rows[2]["x"])
        (3, 3)
    """
    dataset = find_split(path, split)
    for member in dataset.members_or_self:
        _check_seekable(member)
    schema, sample = chosen_schema(dataset, columns, defaults)
    rules = rules_for(dataset, schema, defaults)
    return RowSource(
        dataset, rules, schema.refuses_others, shards_digest(dataset.shards, first_hashes(sample))
    )


class RowSource:
    """What `tfr.source` returns: a sequence of rows, each a dict of NumPy values and bytes.

    Threads and forks may share it, and it can be pickled.
    """

    def __init__(self, dataset: Dataset, rules: dict[str, Rule], refuse_others: bool, digest: str) -> None:
        self._shards, self._rules, self._digest = dataset.shards, rules, digest
        self._refuse_others = refuse_others
        # Some seekers have to read their whole shard. Making them here saves each worker from repeating that.
        self._seekers = in_threads(lambda shard: _seeker(dataset.access, shard), self._shards)
        self._starts = list(accumulate((seeker.rows for seeker in self._seekers), initial=0))
        self._last: tuple[int, Frames] | None = None  # a shard's index, and the records last read from it

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        row = operator.index(index)
        if not -len(self) <= row < len(self):
            raise IndexError(f"There is no row {row:,} among {len(self):,}.")
        row %= len(self)
        shard = bisect_right(self._starts, row) - 1
        number, last = row - self._starts[shard] + 1, self._last
        if not (last and last[0] == shard and 0 <= number - last[1].first < len(last[1])):
            last = self._last = shard, self._seekers[shard].frames_at(number - 1)
        record = last[1].record(number - last[1].first)
        return decode_record(record, self._shards[shard].url, number, self._rules, self._refuse_others)

    def __repr__(self) -> str:
        # Grain stores this in a checkpoint, and compares it on restoring.
        return f"<tfr.source of {len(self)} rows, {self._digest}>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": None}


def _seeker(access: Access, shard: FoundShard) -> Seeker:
    container, file = shard_of(access, shard)
    return container.seeker(file)


def _check_seekable(dataset: Dataset) -> None:
    unindexed = [shard for shard in dataset.shards if not shard.index]
    seekable = map_shards(dataset.access, unindexed, lambda container, file: container.can_seek(file))
    for shard, is_seekable in zip(unindexed, seekable, strict=True):
        if not is_seekable:
            raise UsageError(
                f"{shard.url} is compressed and has no index, so it can be read only from its start. Write a "
                f"seekable copy with `tfr {shlex.quote(dataset.path)} -o indexed --index`, or add --index to "
                "the command that wrote it. tfr.batches() needs no index."
            )
