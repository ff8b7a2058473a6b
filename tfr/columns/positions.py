"""Fail if an image is shrunk or rotated while columns of pixel positions would stay unchanged."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.batch import Features
from tfr.columns.base import ImageFacts
from tfr.columns.column import Column
from tfr.columns.types.boxes import Boxes
from tfr.columns.types.image import Image
from tfr.errors import UsageError
from tfr.words import some

_POSITION_LIST_NAME = re.compile(
    r"(^|[^a-z])((b?|bounding_?)box(es)?(_?str(ing)?)?|(key)?points|landmarks|polygons?|segmentation)$"
)


def position_columns(written: Sequence[Column]) -> tuple[str, ...]:
    """The columns whose names suggest pixel positions, such as `bbox`, or `xmin` together with `ymin`."""
    if not any(isinstance(column, Image) for column in written):
        return ()
    others = (
        column
        for column in written
        if column.holds not in ("names", "times") and not isinstance(column, Boxes | Image)
    )
    by_name = {column.name.lower(): column for column in others}
    pairs = [(name, name.replace("left", "top")) for name in by_name if name.endswith("left")]
    pairs += [
        (name, f"{name[: x.start()]}y{name[x.end() :]}") for name in by_name for x in re.finditer("x", name)
    ]
    paired = {name for pair in pairs if pair[1] in by_name for name in pair}

    def holds_many(name: str, column: Column) -> bool:
        return (column.is_list or not column.is_key) and bool(_POSITION_LIST_NAME.search(name))

    return tuple(
        column.name for name, column in by_name.items() if name in paired or holds_many(name, column)
    )


def check_positions(
    names: tuple[str, ...], features: Sequence[Features], images: Mapping[str, Mapping[int, ImageFacts]]
) -> None:
    """Raise if an image changed. `names` are the `position_columns`, and `images` is by column and cell."""
    for column, found in images.items() if names else ():
        turned = next((facts for facts in found.values() if facts.orientation > 1), None)
        image = turned or next((facts for facts in found.values() if facts.written != facts.upright), None)
        if image and (turned or _has_pixels(names, features)):
            change = "turned upright" if turned else "shrunk"
            raise UsageError(
                f"The image {image.name or column!r:.200} is {change}, and {some(list(map(repr, names)), 4)} "
                "look like pixel positions, which would then be wrong. For boxes, pass --column "
                f"'boxes=boxes,source=XMIN,YMIN,XMAX,YMAX,image={column}'. Or make {column!r} a `file`, "
                "which keeps its bytes. Or `skip` those columns: if one is not a position, you can write it "
                "under a new name with `source`."
            )


def _has_pixels(names: tuple[str, ...], features: Sequence[Features]) -> bool:
    """Whether the columns may hold pixels. Fractions from 0 to 1 stay correct when an image shrinks."""
    for group_names, values, _ in features:
        for index in (index for index, name in enumerate(group_names) if name in names):
            items = arrays.take(values, np.arange(index, len(values), len(group_names)))
            items = (items.flatten() if pa.types.is_large_list(items.type) else items).drop_null()
            if not arrays.holds_numbers(items.type) or (arrays.numbers_of(items) > 1).any():
                return True
    return False
