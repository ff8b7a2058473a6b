"""Read any record of a TFRecord file, from the nearest seek point."""

from collections.abc import Iterable

import numpy as np

from tfr import arrays
from tfr.records.container import COPY_AGAIN, BadShard, ShardFile
from tfr.records.frame import Frames
from tfr.records.tfrecord.index import PointPicker, SeekPoints, parse_index
from tfr.records.tfrecord.read import QuickReader, SeekPoint, open_reader

_SMALL_READ = 8 << 10  # of compressed data, so that inflating stops soon after the record


class PointSeeker:
    """A `Seeker`. It reads the index on first use. Without an index, it scans `all_frames` at once."""

    def __init__(self, file: ShardFile, all_frames: Iterable[Frames] | None) -> None:
        self._file, self._points = file, None if all_frames is None else _points_in(all_frames)
        self.rows = int(self._points.rows[-1]) if self._points else file.listed.rows if file.listed else 0

    def frames_at(self, row: int) -> Frames:
        self._points = points = self._points or read_points(self._file)
        point, end = nearest_point(self._file, points, row)
        size = end - point.offset
        read_size = size if point.compression == "NONE" else max(_SMALL_READ, size // 8)
        with open_reader(QuickReader, self._file, read_size, point, end) as reader:
            for frames in reader.frames():
                if row + 1 < frames.first + len(frames):
                    return frames
        message = f"is damaged or was replaced: it ends before record {row + 1:,}. {COPY_AGAIN}"
        raise BadShard(self._file.name, "damaged", row + 1, message)


def read_points(file: ShardFile) -> SeekPoints:
    assert file.read_index
    return parse_index(file.read_index(), file.size)


def nearest_point(file: ShardFile, points: SeekPoints, row: int) -> tuple[SeekPoint, int]:
    """Return the last seek point at or before `row`, and the offset of the next seek point."""
    index = int(points.rows.searchsorted(row, "right")) - 1
    compression = file.listed.compression if file.listed else "NONE"
    point = SeekPoint(int(points.rows[index]), int(points.offsets[index]), compression)
    return point, int(points.offsets[index + 1])


def _points_in(all_frames: Iterable[Frames]) -> SeekPoints:
    """Pick seek points from all the frames of an uncompressed shard."""
    picker, rows, offsets = PointPicker(), [], []
    row = offset = 0
    for frames in all_frames:
        bounds = arrays.integers(frames.offsets) + (offset - frames.offsets[0])
        picked = picker.pick(bounds[:-1])
        rows += (row + picked).tolist()
        offsets += bounds[picked].tolist()
        row, offset = row + len(frames), int(bounds[-1])
    return SeekPoints(np.array([*rows, row]), np.array([*offsets, offset]))
