"""Follow a source such as `meta.lang` into nested values. A path through a list of objects gives a list."""

from collections.abc import Collection, Container
from typing import Any

import pyarrow as pa
from pyarrow import types

from tfr import arrays
from tfr.arrays import pc
from tfr.columns.base import BadValueError, as_text
from tfr.columns.typed.layouts import plain

Step = tuple[str, str | None]  # a name, and the rest of the path, if any


class FieldNames:
    """The field names of a struct type. It avoids building a list, which is slow for a wide struct."""

    def __init__(self, struct: pa.StructType) -> None:
        self._struct = struct

    def __contains__(self, name: object) -> bool:
        return bool(self._struct.get_all_field_indices(name))


def first_step(names: Container[str], path: str) -> Step | None:
    """Split a path after the longest name that it starts with, so that a key may contain dots."""
    name, dot = path, "."
    while dot and name not in names:
        name, dot, _ = name.rpartition(".")
    return (name, None if name == path else path[len(name) + 1 :]) if dot else None


def follow_objects(values: list[Any], paths: Collection[str], bad: dict[int, str]) -> dict[str, list[Any]]:
    """Return each path's value in each of `values`, or None. Add to `bad` where a path hits a scalar."""
    if set(map(type, values)) <= {dict, type(None)}:
        objects = [value or {} for value in values]
        if not any("." in str(key) for key in set().union(*objects)):  # so all take the same steps
            by_key: dict[str, list[str]] = {}
            for key, dot, rest in (path.partition(".") for path in paths):
                by_key.setdefault(key, []).extend([rest] if dot else [])
            found = {}
            for key, rests in by_key.items():
                found[key] = [row.get(key) for row in objects]
                inner = follow_objects(found[key], rests, {} if key in paths else bad) if rests else {}
                found |= {f"{key}.{rest}": inner[rest] for rest in rests}
            return found
    found = {path: [None] * len(values) for path in paths}
    for path, results in found.items():
        # Hitting a scalar is not an error if another path reads that scalar.
        faults = {} if first_step(paths, path.rpartition(".")[0]) else bad
        for number, value in enumerate(values):
            try:
                results[number] = _follow_object(value, path)
            except BadValueError as error:
                faults.setdefault(number, str(error))
    return found


def _follow_object(value: Any, path: str | None) -> Any:
    """What a path leads to in dicts and lists, or None."""
    if path is None or value is None:
        return value
    if isinstance(value, list):
        return [_follow_object(item, path) for item in value]
    if not isinstance(value, dict):
        raise BadValueError(f"{value!r:.60} is not an object, so it has no {path!r:.60}")
    step = first_step(value, path)
    return step and _follow_object(value[step[0]], step[1])


def follow_array(array: pa.Array, path: str | None) -> pa.Array | None:
    """What a path leads to in structs, maps and lists, or None if the type has no such path."""
    if path is None:
        return array
    if types.is_map(array.type) and array.type.key_type in (pa.string(), pa.large_string()):
        name, _, rest = path.partition(".") if types.is_nested(array.type.item_type) else (path, "", "")
        key = as_text(arrays.binary_from([name.encode()])).cast(array.type.key_type)[0]
        return follow_array(pc.map_lookup(array, key, "last"), rest or None)
    array = array if types.is_struct(array.type) else plain(array)  # `plain` would convert every field
    if types.is_large_list(array.type):
        items = follow_array(array.values, path)
        return None if items is None else arrays.with_items(array, items)
    step = types.is_struct(array.type) and first_step(FieldNames(array.type), path)
    if not step:
        return None
    field = array.field(array.type.get_all_field_indices(step[0])[0])
    if array.null_count:  # `struct_field` passes the nulls on, at a cost for each field of the struct
        field = pc.struct_field(pa.StructArray.from_arrays([field], ["field"], mask=array.is_null()), [0])
    return follow_array(field, step[1])
