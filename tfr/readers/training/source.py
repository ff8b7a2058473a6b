"""Read any row of a dataset by its number."""

import operator
import shlex
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any, SupportsIndex

from tfr.dataset.find import Locations
from tfr.dataset.shards import Dataset, Part, compressions, opened
from tfr.errors import UsageError
from tfr.execution.threads import in_threads
from tfr.readers.ranges import nearest, read_index, scan_points
from tfr.readers.spec import Rule, chosen_schema, find_split, rules_for
from tfr.readers.training.dense import decode_record
from tfr.readers.training.state import dataset_digest
from tfr.records.index import SeekPoints
from tfr.records.read import BadShard, Frames, QuickReader

_SMALL_READ = 8 << 10  # of compressed data, so that inflating stops soon after the record


def source(
    path: Locations,
    *,
    split: str | None = None,
    columns: Iterable[str] | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> "RowSource":
    """Open a dataset for `len()` and `[row]`, as Grain and PyTorch want it. Compressed shards need an index.

    Args:
        path: A folder, a manifest, a shard or a glob, local or gs://, or a list of those.
        split: Read only this split. By default, all rows are read.
        columns: Read only these features.
        defaults: Feature name -> what to put where it is missing. A float needs none: it gets NaN.
    """
    dataset = find_split(path, split)
    for member in dataset.members or [dataset]:
        _check_seekable(member)
    schema, sample = chosen_schema(dataset, columns, defaults)
    rules = rules_for(dataset, schema, defaults)
    return RowSource(dataset, rules, schema.refuses_others, dataset_digest(dataset, sample))


class RowSource:
    """What `tfr.source` returns: a sequence of rows, each a dict of NumPy values and bytes.

    It keeps no file open, so threads and forks may share it, and it can be pickled.
    """

    def __init__(self, dataset: Dataset, rules: dict[str, Rule], refuse_others: bool, digest: str) -> None:
        self._access, self._parts, self._rules, self._digest = dataset.access, dataset.parts, rules, digest
        self._refuse_others = refuse_others
        # Scanned here, or each worker would read every shard. An index is read when it is first needed.
        bare = [place for place, part in enumerate(self._parts) if not part.index]
        scanned = in_threads(lambda place: scan_points(self._access, self._parts[place]), bare)
        self._points: dict[int, SeekPoints] = dict(zip(bare, scanned, strict=True))
        counts = (
            part.listed.rows if part.listed else int(self._points[place].rows[-1])
            for place, part in enumerate(self._parts)
        )
        self._starts = list(accumulate(counts, initial=0))
        self._last: tuple[int, Frames] | None = None  # a shard's place, and the records last read from it

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        row = operator.index(index)
        if not -len(self) <= row < len(self):
            raise IndexError(f"There is no row {row:,} among {len(self):,}.")
        row %= len(self)
        place = bisect_right(self._starts, row) - 1
        number, last = row - self._starts[place] + 1, self._last
        if not (last and last[0] == place and 0 <= number - last[1].first < len(last[1])):
            last = self._last = place, self._read(place, number)
        record = last[1].record(number - last[1].first)
        return decode_record(record, self._parts[place].url, number, self._rules, self._refuse_others)

    def __repr__(self) -> str:
        # Grain stores this in a checkpoint, and compares it on restoring.
        return f"<tfr.source of {len(self)} rows, {self._digest}>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": None, "_points": self._points.copy()}

    def _read(self, place: int, number: int) -> Frames:
        """Some records of a shard, with the one of this number among them."""
        part = self._parts[place]
        if place not in self._points:
            self._points[place] = read_index(self._access, part)
        entrance, end = nearest(part, self._points[place], number - 1)
        size = end - entrance.offset
        read_size = size if entrance.compression == "NONE" else max(_SMALL_READ, size // 8)
        with opened(self._access, part, read_size, entrance, end, QuickReader) as reader:
            for frames in reader.frames():
                if number < frames.first + len(frames):
                    return frames
        message = f"is damaged or was replaced: it ends before record {number:,}. Copy or write it again."
        raise BadShard(part.url, "damaged", number, message)


def _check_seekable(dataset: Dataset) -> None:
    bare: list[Part] = [part for part in dataset.parts if not part.index]
    for part, compression in zip(bare, compressions(dataset.access, bare), strict=True):
        if compression != "NONE":
            raise UsageError(
                f"{part.url} is {compression} with no index, so it can be read only from its start. Write a "
                f"seekable copy with `tfr {shlex.quote(dataset.path)} -o indexed --index`, or add --index to "
                "the command that wrote it. tfr.batches() needs no index."
            )
