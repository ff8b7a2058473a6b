"""Describe the images of a feature, find the broken ones, and make thumbnails."""

import io
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import msgspec
import numpy as np

from tfr.columns.base import BadValueError
from tfr.columns.images import check_image, opened_image
from tfr.reports.inspect.counts import Count
from tfr.reports.inspect.distribution import Distribution, Spread
from tfr.signatures import kind_of

Origin = Callable[[int], tuple[str, int]]  # maps a value's index to its shard and its record number

_MOST_IMAGES = 20_000  # of a sample
_MOST_BROKEN = 100
_SIZES = 10
_THUMBNAIL_PIXELS = 50_000_000


class BrokenImage(msgspec.Struct, frozen=True):
    path: str
    record: int  # counted from 1 in its shard
    reason: str

    def __str__(self) -> str:
        return f"record {self.record:,} of {self.path} {self.reason}"


class Images(msgspec.Struct, frozen=True):
    formats: list[Count]
    sizes: list[Count]  # as "640x480"
    width: Spread
    height: Spread
    other: int  # values that are not images
    broken: int  # `other`, plus images that don't decode in full, or that TensorFlow may misread
    first_broken: list[BrokenImage]
    sampled: bool


class ImageCounts:
    """Counts the images of a bytes feature. It gets all values, since any of them may be the first image."""

    def __init__(self, every_image: bool) -> None:
        self._every_image = every_image
        self._tried = self._skipped = self._intact = 0
        self._formats: Counter[str] = Counter()
        self._sizes: Counter[str] = Counter()
        self._width, self._height = Distribution(), Distribution()
        self._broken: list[BrokenImage] = []

    @property
    def has_any(self) -> bool:
        return bool(self._formats)

    def add(self, count: int, value: Callable[[int], bytes], origin: Origin, are_text: bool) -> None:
        """Check `count` values. If they `are_text`, none is an image, so stop when `_broken` is full."""
        indices = range(0, count, 1 if self._every_image else -(-count // _MOST_IMAGES))
        self._tried, self._skipped = self._tried + len(indices), self._skipped + count - len(indices)
        found = []
        for index in indices[: _MOST_BROKEN - len(self._broken)] if are_text else indices:
            content = value(index)
            # Pillow takes long to refuse other bytes.
            if len(self._broken) == _MOST_BROKEN and not (kind_of(content) or content[4:8] == b"ftyp"):
                continue
            try:
                with opened_image(content) as image:
                    found.append((str(image.format), *image.size))
                    if oddity := check_image(image, content):
                        raise BadValueError(f"is {oddity}, which TensorFlow may refuse or misread")
                self._intact += 1
            except BadValueError as error:
                if len(self._broken) < _MOST_BROKEN:
                    self._broken.append(BrokenImage(*origin(index), str(error)))
        if found:
            formats, widths, heights = zip(*found, strict=True)
            self._formats.update(formats)
            self._sizes.update(map("{}x{}".format, widths, heights))
            self._width.add(np.array(widths))
            self._height.add(np.array(heights))

    def result(self, sampled: bool) -> Images | None:
        width, height = self._width.spread(), self._height.spread()
        if not (width and height):
            return None
        return Images(
            [Count(*pair) for pair in self._formats.most_common()],
            [Count(*pair) for pair in self._sizes.most_common(_SIZES)],
            width,
            height,
            other=self._tried - self._formats.total(),
            broken=self._tried - self._intact,
            first_broken=self._broken,
            sampled=sampled or bool(self._skipped),
        )


def thumbnail(content: bytes, side: int) -> bytes | None:
    """A small PNG, or None if the content is not an intact image."""
    with suppress(BadValueError), opened_image(content) as image:
        if image.width * image.height <= _THUMBNAIL_PIXELS:
            check_image(image, content, 2 * side)  # since `thumbnail` would scale any JPEG as it decodes
            output = io.BytesIO()
            image.thumbnail((side, side))
            image.convert("RGBA").save(output, "PNG")
            return output.getvalue()
    return None
