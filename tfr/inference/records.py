"""Adapt guessed columns to `record_per` and to `--for detection`."""

import re
from collections.abc import Collection, Sequence

from tfr.columns.column import Keys
from tfr.columns.detection import DETECTION_FLAGS
from tfr.columns.grouping import with_box_sizes
from tfr.columns.types import TYPES
from tfr.errors import UsageError
from tfr.events import Note
from tfr.metadata.spelling import column_of, unknown
from tfr.words import some

_CORNERS = [("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2")]
_CLASSES = ("class", "classname", "label", "labelname", "category")
# Per-box flags that the trainers' decoders read. They change the loss or the score.
_FLAGS = {"iscrowd": "is_crowd", "difficult": "difficult", "groupof": "group_of", "isgroupof": "group_of"}
_WITHOUT_LISTS = ("image", "file", "bytes", "json", "array")  # types that have no list form


def for_detection(columns: list[Keys], changes: list[Keys], image_notes: Sequence[Note] = ()) -> list[Keys]:
    """Add the image, class and box columns to the user's `changes`. They are found by their usual names.

    `image_notes` come from the search for image files. They go into the error if no images were found.
    """
    names = _plain_names(columns)
    typed, found = {change["feature_type"]: change for change in changes if not change.get("skip")}, []
    images = [column for column in columns if column["feature_type"] == "image"]
    corners = _corner_columns(names)
    label = next((names[word] for word in _CLASSES if word in names), None)
    if "image" not in typed:
        if len(images) != 1:
            hints = "".join(f" {note.text}" for note in image_notes)
            raise _detection_error(
                f"one column of images that it can find.{hints}" if hints else "one column of images."
            )
        found += images
    if "category_list" not in typed:
        if not label:
            raise _detection_error("a column named class or label.")
        found.append({"name": label, "feature_type": "category_list"})
    if "boxes" not in typed:
        if not corners:
            raise _detection_error("the columns xmin, ymin, xmax and ymax, or boxes with format=xywh.")
        image = (typed.get("image") or images[0])["name"]
        found.append({"name": "boxes", "feature_type": "boxes", "source": corners, "image": image})
    taken = {
        change.get("source", change["name"])
        for change in changes
        if isinstance(change.get("source", ""), str)
    }
    kinds = {column["name"]: column["feature_type"] for column in columns}
    for word in (word for word in _FLAGS if word in names and names[word] not in taken):
        kind = "bool_list" if kinds[names[word]] == "bool" else "int_list"
        found.append({"name": f"image/object/{_FLAGS[word]}", "feature_type": kind, "source": names[word]})
    return [*changes, *found]


def detection_hint(columns: list[Keys]) -> list[Note]:
    """Suggest --for detection if a table has images and corners. Otherwise each box would get a record."""
    if _corner_columns(_plain_names(columns)) and any(c["feature_type"] == "image" for c in columns):
        return [Note("This looks like a table of boxes. For one record per image, pass --for detection.")]
    return []


def _plain_names(columns: list[Keys]) -> dict[str, str]:
    """Map each column's name in lower case, without punctuation, to its real name."""
    return {re.sub("[^a-z0-9]", "", column["name"].lower()): column["name"] for column in columns}


def _corner_columns(names: dict[str, str]) -> list[str] | None:
    spellings = (spelling for spelling in _CORNERS if names.keys() >= set(spelling))
    return next(([names[corner] for corner in spelling] for spelling in spellings), None)


def split_column(columns: list[Keys]) -> Keys:
    """Return `splits` that use the table's `split` column, which --for detection would otherwise drop."""
    return next(({"column": column["name"]} for column in columns if column["name"].lower() == "split"), {})


def _detection_error(what: str) -> UsageError:
    return UsageError(f"--for detection needs {what.rstrip('.')}. Name the columns, as in {DETECTION_FLAGS}.")


def collect_into_lists(
    columns: list[Keys], typed: Collection[str], convert: Keys, notes: list[Note]
) -> list[Keys]:
    """If rows are grouped into records, turn the guessed columns into lists, with one item per row.

    The `typed` columns, whose type the user gave, stay as they are.
    """
    has_boxes = any(column["feature_type"] == "boxes" for column in columns if column["name"] in typed)
    parsed, image = with_box_sizes(list(map(column_of, columns))) if has_boxes else ([], None)
    if not (key := convert.get("record_per") or image):
        return columns
    names = [column["name"] for column in columns]
    for flag, name in (("--record-per", convert.get("record_per")), ("--order-by", convert.get("order_by"))):
        if name and names and name not in names:
            raise UsageError(f"{flag} names an {unknown('column', name, names)}")
    boxes = [column.headers for column in parsed if column.feature_type == "boxes"]
    corners, sides = {name for box in boxes for name in box[:4]}, {name for box in boxes for name in box[4:]}
    guessed = [column for column in columns if column["name"] not in typed and not column.get("skip")]
    changed: dict[str, Keys] = {}
    lists, unused = [], []
    used = {header for column in parsed if column.name in typed for header in column.headers}
    for column in guessed:
        name, kind = column["name"], column["feature_type"]
        if name in corners or convert.get("for") == "detection":
            changed[name] = column | {"skip": True}
            unused += [] if name in used or name.lower() == "split" else [name]
        elif TYPES[kind].is_list:
            raise UsageError(
                f"{name!r:.80} has lists, and --record-per takes one item from each row. Give it `skip`, or "
                "the type json if all rows of a record agree."
            )
        elif name != key and name not in sides and kind not in _WITHOUT_LISTS:
            lists.append(name)
            changed[name] = column | {"feature_type": "str_list" if kind == "float64" else f"{kind}_list"}
            if kind == "float64" and name == convert.get("order_by"):
                raise UsageError(
                    f"No list type can store the numbers of {name!r:.80} exactly. If they are seconds, give "
                    "it the type timestamp_list with unit=s. To leave it out, make it a float64 with "
                    "`skip`."
                )
    truncated = [column["name"] for column in columns if column.get("truncate") and not column.get("skip")]
    if truncated and lists:
        raise UsageError(
            f"{truncated[0]!r:.80} is cut to a `length`, and would not line up with the whole lists of "
            f"{some(lists, 5)}. Give each of those its type with --column, and the same keys or `skip`."
        )
    if lists:
        remedy = "If a column has one value per record, give its type with --column"
        notes.append(Note(f"Each {key!r:.80} gets lists of {some(lists, 5)}. {remedy}."))
    if unused:
        notes.append(
            Note(f"--for detection doesn't use these columns, so they are skipped: {some(unused, 5)}.")
        )
    return [changed.get(column["name"], column) for column in columns]
