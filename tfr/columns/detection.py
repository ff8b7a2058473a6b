"""The columns of a detection dataset, under the names that TensorFlow's decoders read."""

from collections.abc import Sequence

from msgspec.structs import replace

from tfr.columns.column import Column
from tfr.columns.types.boxes import Boxes
from tfr.columns.types.image import Image
from tfr.columns.types.lists import CategoryList
from tfr.errors import UsageError
from tfr.features import Feature

IMAGE, BOXES, LABEL = "image/encoded", "image/object/bbox", "image/object/class/label"
BACKGROUND = "__background__"  # has the label 0
DETECTION_FLAGS = (
    "--column FILE=image,root=FOLDER --column CLASS=category_list "
    "--column boxes=boxes,source=XMIN,YMIN,XMAX,YMAX,image=FILE"
)
ADDED = (
    *(Feature(f"image/{name}", "str", "bytes", ()) for name in ("filename", "source_id", "format")),
    *(Feature(f"image/{name}", "int", "int64", ()) for name in ("height", "width")),
    Feature("image/object/class/text", "str_list", "bytes", None),
)


def detection_columns(written: Sequence[Column]) -> dict[str, Column]:
    """Rename the image, boxes and class columns. Return them by their old names."""
    boxes = [column for column in written if isinstance(column, Boxes)]
    images = [
        column for column in written if isinstance(column, Image) and column.name in (b.image for b in boxes)
    ]
    labels = [column for column in written if isinstance(column, CategoryList)]
    labels = [column for column in labels if column.name == LABEL] or labels
    if not len(boxes) == len(images) == len(labels) == 1:
        raise UsageError(
            f"--for detection needs one image, its boxes and their classes, as in {DETECTION_FLAGS}."
        )
    [box], [image], [label] = boxes, images, labels
    if label.fit or label.length:
        key = (
            "`fit`, and list its `values`: `tfr init --for detection` does that" if label.fit else "`length`"
        )
        raise UsageError(
            f"--for detection gives each box a label from 1. In the column {label.name!r:.80}, drop {key}."
        )
    values = label.values and tuple(dict.fromkeys([BACKGROUND, *label.values]))
    return {
        image.name: replace(image, name=IMAGE, source=image.header, required=True),
        box.name: replace(box, name=BOXES, image=IMAGE),
        label.name: replace(label, name=LABEL, source=label.header, values=values),
    }
