"""Follow a source such as `meta.lang` into nested values. A path through a list of objects gives a list."""

from collections.abc import Container
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from tfr import arrays
from tfr.values.base import BadValueError, as_text
from tfr.values.typed.layouts import plain

Step = tuple[str, str | None]  # a name, and any rest of the path


def first_step(names: Container[str], path: str) -> Step | None:
    """Find the longest name that a path starts with. So a key that has dots itself wins."""
    name, dot = path, "."
    while dot and name not in names:
        name, dot, _ = name.rpartition(".")
    return (name, None if name == path else path[len(name) + 1 :]) if dot else None


def follow_object(value: Any, path: str | None) -> Any:
    """What a path leads to in dicts and lists, or None."""
    if path is None or value is None:
        return value
    if isinstance(value, list):
        return [follow_object(item, path) for item in value]
    if not isinstance(value, dict):
        raise BadValueError(f"{value!r:.60} is not an object")
    step = first_step(value, path)
    return step and follow_object(value[step[0]], step[1])


def follow_array(array: pa.Array, path: str | None) -> pa.Array | None:
    """What a path leads to in structs, maps and lists, or None if the type has no such path."""
    if path is None:
        return array
    if types.is_map(array.type) and array.type.key_type in (pa.string(), pa.large_string()):
        key = as_text(arrays.binary_from([path.encode()])).cast(array.type.key_type)[0]
        return pc.map_lookup(array, key, "last")
    array = array if types.is_struct(array.type) else plain(array)  # one field is enough of a struct
    if types.is_large_list(array.type):
        items = follow_array(array.values, path)
        return (
            None if items is None else arrays.lists(arrays.offsets_of(array), items, arrays.valid_of(array))
        )
    step = types.is_struct(array.type) and first_step([field.name for field in array.type], path)
    if not step:
        return None
    return follow_array(pc.struct_field(array, [array.type.get_all_field_indices(step[0])[0]]), step[1])
