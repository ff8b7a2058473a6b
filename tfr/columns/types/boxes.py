"""The type `boxes`: a box from each row of an image, stored as fractions of the upright image's size."""

import re
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.arrays import Mask, Numbers
from tfr.columns.base import NO_IMAGE, ImageFacts
from tfr.columns.column import Column, Keys, Text
from tfr.columns.types.number import Float, Int
from tfr.errors import UsageError
from tfr.features import Feature

CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SIDES = ("width", "height")
_SIZE_NAME = re.compile("(^|[^a-z])(w|h|width|height)$", re.IGNORECASE)


class GroupRows(NamedTuple):
    """The parsed rows of some `record_per` groups."""

    shared: Callable[[str], pa.Array]  # a column's value in each group
    items: Callable[[str], pa.Array]  # a column's items, concatenated over all groups
    offsets: Numbers  # of each group's items
    images: Mapping[str, Mapping[int, ImageFacts]]  # by column and group


class Boxes(Column, frozen=True, kw_only=True, tag="boxes"):
    """Four columns of pixel positions, stored as four lists of numbers from 0 to 1."""

    source: tuple[Text, ...] = CORNERS  # type: ignore[assignment]
    image: Text | None = None
    format: Literal["xyxy", "xywh"] = "xyxy"
    size: tuple[Text, ...] | None = None

    stored, holds = "float32", "numbers"
    is_list = True

    @property
    def header(self) -> str:
        return self.source[0]

    @property
    def headers(self) -> tuple[str, ...]:
        return (*self.source, *(self.size or ()))

    @classmethod
    def from_flag(cls, keys: Keys) -> Keys:
        lists = (key for key in ("source", "size") if isinstance(keys.get(key), str))
        given = {key: list(filter(None, map(str.strip, keys[key].strip("[]").split(",")))) for key in lists}
        return {"source": CORNERS} | keys | given

    def check(self) -> None:
        if len(set(self.source)) != 4 or len(self.source) != 4:
            raise UsageError("`source` needs four columns, as in source=xmin,ymin,xmax,ymax.")
        if self.format == "xyxy" and all(map(_SIZE_NAME.search, self.source[2:])):
            raise UsageError(
                f"{self.source[2]!r:.80} and {self.source[3]!r:.80} look like a size, not a corner. Add "
                "format=xywh."
            )
        if len(self.size or _SIDES) != 2:
            raise UsageError("`size` must be empty, or name two columns: the image's width and height.")
        for key in ("default", "max_missing"):
            if getattr(self, key) is not None:
                raise UsageError(f"`{key}` has no use here, since a row may have no box. Remove it.")

    @property
    def features(self) -> list[Feature]:
        return [Feature(f"{self.name}/{corner}", "float_list", self.stored, None) for corner in CORNERS]

    def per_row(self) -> list[Column]:
        corners = zip(self.features, self.source, strict=True)
        sides = zip(_SIDES, self.size or (), strict=False)
        return [
            *(Float(name=feature.name, source=source, required=self.required) for feature, source in corners),
            *(Int(name=f"{self.name}/{side}", source=source) for side, source in sides),
        ]

    def normalised(self, members: GroupRows) -> tuple[dict[str, pa.Array], dict[int, str], dict[int, str]]:
        """Scale the boxes to 0..1. Return the features, and the reasons of bad groups and of bad boxes."""
        known, counts = members.images[self.image or ""], np.diff(members.offsets)
        images = [known.get(group, NO_IMAGE) for group in range(len(counts))]
        is_unrotated, bad = self._check_sizes(members, images)
        for group in np.flatnonzero(counts).tolist():
            if group not in known:
                bad[group] = "the box has no image"
        frames = [
            image.size if unrotated else image.upright
            for image, unrotated in zip(images, is_unrotated, strict=True)
        ]
        sizes = np.repeat(np.array(frames, np.float64), counts, axis=0).T  # by axis and box
        given = np.array(
            [arrays.numbers_of(members.items(feature.name)) for feature in self.features], np.float64
        )
        low, high = given[:2], given[2:] + (given[:2] if self.format == "xywh" else 0)
        box = np.clip(np.array([low, high]) / sizes, 0, 1)  # by corner, axis and box
        orientations = np.repeat(np.array([image.orientation for image in images]) * is_unrotated, counts)
        box = np.where(orientations > 0, box[:, ::-1], box)  # only orientations 5 to 8 can get here
        is_flipped = np.array([np.isin(orientations, (6, 7)), np.isin(orientations, (7, 8))])
        box = np.where(is_flipped, 1 - box[::-1], box).astype(np.float32)
        is_outside = ((low < -1) | (high > sizes + 1)).any(axis=0)
        is_tiny = (np.abs(given) < 2).all(axis=0) & (sizes > 2).all(axis=0)
        faults = {
            "has swapped corners": (low > high).any(axis=0),
            "is more than a pixel outside its image of {:.0f}x{:.0f}": is_outside,
            "has no area": ~(box[0] < box[1]).all(axis=0),
            "seems to be in fractions, and has to be in pixels": is_tiny,
        }
        in_good_group = ~np.repeat(np.isin(np.arange(len(counts)), list(bad)), counts)
        bad_boxes: dict[int, str] = {}
        for fault, mask in faults.items():
            for index in np.flatnonzero(mask & in_good_group).tolist():
                cells = ", ".join(
                    f"{name} {value:g}" for name, value in zip(self.source, given[:, index], strict=True)
                )
                bad_boxes.setdefault(index, f"the box ({cells}) {fault.format(*sizes[:, index])}")
        lists = (
            arrays.lists(members.offsets, arrays.to_arrow(corner)) for corner in box.reshape(4, box.shape[2])
        )
        return dict(zip((feature.name for feature in self.features), lists, strict=True)), bad, bad_boxes

    def _check_sizes(self, members: GroupRows, images: list[ImageFacts]) -> tuple[Mask, dict[int, str]]:
        """Compare each group's `size` with its image.

        Return which groups give their boxes for the image before its EXIF rotation, and the reasons of the
        groups whose size fits neither way.
        """
        is_unrotated, bad = np.zeros(len(images), bool), {}
        sides = (members.shared(f"{self.name}/{side}").to_pylist() for side in _SIDES if self.size)
        for group, (image, *size) in enumerate(zip(images, *sides, strict=True)):
            if image is NO_IMAGE or _fits(size, image.upright):
                continue
            if _fits(size, image.size):
                is_unrotated[group] = True
            else:
                given = ", ".join(f"{name} {side}" for name, side in zip(self.size or (), size, strict=True))
                found = "the image is {}x{}, and the row has {}".format(*image.upright, given)
                bad[group] = f"{found} (if those are not its size, give the boxes an empty `size`)"
        return is_unrotated, bad


def _fits(given: list[int | None], size: tuple[int, int]) -> bool:
    return all(given_side in (None, side) for given_side, side in zip(given, size, strict=False))
