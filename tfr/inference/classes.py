"""Use the class names that a store's description of a dataset gives to the numbers in a column."""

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
    """The user's changes to guessed columns, and a category for each other one that has class names."""
    by_name = {change["name"]: change for change in changes}
    for column in (column for column in columns if column["feature_type"] in _TYPES):
        name, kind = column["name"], column["feature_type"]
        change = by_name.get(name, {"name": name, "feature_type": _TYPES[kind]})
        if not (lacks_vocabulary(change) and (names := _names_of(name, described))):
            continue
        if len({*names} - {""}) < len(names):
            notes.append(Note(f"The class names of {name!r:.80} are not used, as two are equal.", "warning"))
        else:
            by_name[name] = change | {"values": names} | ({} if kind == "str" else {"by_index": True})
    return list(by_name.values())


def check_classes(columns: list[Keys], described: Sequence[Description]) -> None:
    """Raise if columns that come from another dataset would give the numbers other names."""
    for column in (column for column in columns if column.get("by_index") and "values" in column):
        if (names := _names_of(column["name"], described)) and names != list(column["values"][: len(names)]):
            raise UsageError(
                f"The input has other class names for {column['name']!r:.80} than the dataset, so one number "
                "would stand for two classes. Convert it as a dataset of its own."
            )


def _names_of(column: str, described: Sequence[Description]) -> list[str]:
    found = {tuple(own.classes[column]) for own in described if column in own.classes}
    if len(found) > 1:
        raise UsageError(
            f"The datasets have other class names for {column!r:.80}, so one number may stand for two "
            f"classes. To store the numbers as they are, pass --column {shlex.quote(column)}=int."
        )
    return list(found.pop()) if found else []
