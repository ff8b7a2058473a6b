"""Read any record of a TFRecord file, from the nearest seek point."""

from collections.abc import Iterable

import numpy as np

from tfr import arrays
from tfr.records.container import AGAIN, BadShard, ShardFile
from tfr.records.frame import Frames
from tfr.records.tfrecord.index import PointPicker, SeekPoints, parse_index
from tfr.records.tfrecord.read import Entrance, QuickReader, opened

_SMALL_READ = 8 << 10  # of compressed data, so that inflating stops soon after the record


class PointSeeker:
    """A `Seeker`. It reads the index when that is first needed, or else notes points in `whole` at once."""

    def __init__(self, file: ShardFile, whole: Iterable[Frames] | None) -> None:
        self._file, self._points = file, None if whole is None else _points_in(whole)
        self.rows = int(self._points.rows[-1]) if self._points else file.listed.rows if file.listed else 0

    def frames_at(self, row: int) -> Frames:
        self._points = points = self._points or read_points(self._file)
        entrance, end = nearest(self._file, points, row)
        size = end - entrance.offset
        read_size = size if entrance.compression == "NONE" else max(_SMALL_READ, size // 8)
        with opened(QuickReader, self._file, read_size, entrance, end) as reader:
            for frames in reader.frames():
                if row + 1 < frames.first + len(frames):
                    return frames
        message = f"is damaged or was replaced: it ends before record {row + 1:,}. {AGAIN}"
        raise BadShard(self._file.name, "damaged", row + 1, message)


def read_points(file: ShardFile) -> SeekPoints:
    assert file.read_index
    return parse_index(file.read_index(), file.size)


def nearest(file: ShardFile, points: SeekPoints, row: int) -> tuple[Entrance, int]:
    """The last seek point that is not past a row, and the offset of the next."""
    place = int(points.rows.searchsorted(row, "right")) - 1
    compression = file.listed.compression if file.listed else "NONE"
    entrance = Entrance(int(points.rows[place]), int(points.offsets[place]), compression)
    return entrance, int(points.offsets[place + 1])


def _points_in(whole: Iterable[Frames]) -> SeekPoints:
    """Seek points for an uncompressed shard."""
    picker, rows, offsets = PointPicker(), [], []
    row = offset = 0
    for frames in whole:
        bounds = arrays.integers(frames.offsets) + (offset - frames.offsets[0])
        picked = picker.pick(bounds[:-1])
        rows += (row + picked).tolist()
        offsets += bounds[picked].tolist()
        row, offset = row + len(frames), int(bounds[-1])
    return SeekPoints(np.array([*rows, row]), np.array([*offsets, offset]))
