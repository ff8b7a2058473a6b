"""Turn columns of class numbers into categories, if the store's description of the dataset names them."""

import shlex
from collections.abc import Sequence

from tfr.columns.column import Keys
from tfr.errors import UsageError
from tfr.events import Note
from tfr.inference.categories import lacks_vocabulary
from tfr.storage.store import Description

_TYPES = {"int": "category", "int_list": "category_list", "str": "category"}


def class_changes(
    columns: list[Keys], changes: list[Keys], described: Sequence[Description], notes: list[Note]
) -> list[Keys]:
    """Return the user's `changes`, plus a category for each guessed column that has class names."""
    by_name = {change["name"]: change for change in changes}
    for column in (column for column in columns if column["feature_type"] in _TYPES):
        name, kind = column["name"], column["feature_type"]
        change = by_name.get(name, {"name": name, "feature_type": _TYPES[kind]})
        if not (lacks_vocabulary(change) and (names := _names_of(name, described))):
            continue
        if len({*names} - {""}) < len(names):
            text = f"The class names of {name!r:.80} are not used, as one is empty or two are equal."
            notes.append(Note(text, "warning"))
        else:
            by_name[name] = change | {"values": names} | ({} if kind == "str" else {"by_index": True})
    return list(by_name.values())


def check_classes(columns: list[Keys], described: Sequence[Description]) -> None:
    """Raise if the input has different class names than `columns`, which come from an existing dataset."""
    for column in (column for column in columns if column.get("by_index") and "values" in column):
        if (names := _names_of(column["name"], described)) and names != list(column["values"][: len(names)]):
            raise UsageError(
                f"The input has other class names for {column['name']!r:.80} than the dataset, so one number "
                "would stand for two classes. Convert it as a separate dataset."
            )


def _names_of(column: str, described: Sequence[Description]) -> list[str]:
    found = {tuple(description.classes[column]) for description in described if column in description.classes}
    if len(found) > 1:
        raise UsageError(
            f"The datasets have other class names for {column!r:.80}, so one number may stand for two "
            f"classes. To store the numbers as they are, pass --column {shlex.quote(column)}=int."
        )
    return list(found.pop()) if found else []
