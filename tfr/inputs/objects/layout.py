"""Find where a JSON file has its rows: on its lines, in a list, or in a list that an object holds."""

import json
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence

from tfr.checksum import Sum
from tfr.columns.base import MAX_ROW_BYTES
from tfr.errors import InputError
from tfr.events import Note
from tfr.inputs.discover import file_type_of
from tfr.inputs.objects.elements import Cursor, Elements, depth_after
from tfr.inputs.streams import TextFile, identify, read_text
from tfr.storage import Access, Entry
from tfr.words import nearest, some

WHOLE = "."  # as `rows_at`: each outermost object is a row

_KEY = re.compile(rb'("(?:[^"\\]|\\.)*+")\s*:')
_CHUNK_BYTES = 1 << 19
_MOST_KEYS = 10_000  # the search for a list of rows stops after this many keys


def is_document(file: TextFile, access: Access, rows_at: str | None) -> bool:
    """Whether a file is one JSON value, and not JSON Lines. A file with a single line could be either."""
    cursor = _cursor(file, access, 1 << 14)
    if (first := cursor.peek()) != b"{":
        return first == b"["
    size = 1 << 14
    while b"\n" not in (head := cursor.ahead(size)) and size <= len(head) <= MAX_ROW_BYTES:
        size = 2 * len(head)
    line = head.partition(b"\n")[0].rstrip()
    if file_type_of(file.url) == "jsonl" and not rows_at:
        return line == b"{"
    cursor.advance(len(line))
    if len(line) > MAX_ROW_BYTES or not (following := cursor.peek()):
        return True
    if following != b"{":
        return depth_after(line) > 0
    # The next line starts an object. If the first line can't continue with one, it is a whole or truncated
    # row of JSON Lines.
    return line.endswith((b"[", b":")) or (line.endswith(b",") and depth_after(line) != 1)


def rows_in(
    file: TextFile,
    access: Access,
    rows_at: str | None,
    names: Collection[str],
    size: int = _CHUNK_BYTES,
    unpacked: Sum | None = None,
) -> Iterator[Elements]:
    """All rows of a file that `is_document`. Without `rows_at`, the sources in `names` locate the rows."""
    cursor = _cursor(file, access, size, unpacked)
    if cursor.peek() == b"[":
        yield from _list(cursor)
    elif (path := rows_at or _rows_for(file, access, names)) == WHOLE:
        yield from cursor.elements()
    else:
        yield from _list_at(cursor, path)
    if cursor.peek():
        raise cursor.error("more text follows the JSON value")


def find_rows_at(
    entries: Sequence[Entry],
    encoding: str | None,
    given: str | None,
    access: Access,
    tell: Callable[[Note], None],
) -> str | None:
    """Return `given`, or guess `rows_at`: the key of the only list of objects, if all files are objects."""
    files = [identify(entry, access, encoding) for entry in entries if entry.size]
    are_objects = (is_document(f, access, given) and _cursor(f, access, 512).peek() == b"{" for f in files)
    if given and given != WHOLE and files and not any(are_objects):
        command = "jq -c " + shlex.quote(f".{given}[]")
        raise InputError(
            f"{files[0].url} is a list or JSON Lines, and --rows-at names a list in a file that is one "
            f"object. Drop it, or take the rows out of each object with `{command:.90}`."
        )
    if given or not (files and all(are_objects)):
        return given
    first = _members(files[0], access)
    for file in files:  # the list may be empty in the first files
        url, members = file.url, first if file is files[0] else _members(file, access)
        if (key := _only_list(url, members)) or not members:
            break
    if key is None or key not in first:
        if first and len(entries) == 1:
            remedy = "If a list lies deeper, give its path, as in --rows-at data.items"
            tell(Note(f"{url} is one object with no list of objects, so it is one row. {remedy}.", "warning"))
        return None
    text = f"The rows of {url} are the objects in {key!r:.80}"
    if others := [repr(other) for other in members if other != key]:
        remedy = f"To store the whole object as one row, pass --rows-at {WHOLE}"
        tell(Note(f"{text}, so its other keys are not stored: {some(others, 5):.200}. {remedy}", "warning"))
    return key


def _cursor(file: TextFile, access: Access, size: int, unpacked: Sum | None = None) -> Cursor:
    return Cursor(file.url, read_text(file, access, size=size, unpacked=unpacked), size)


def _rows_for(file: TextFile, access: Access, names: Collection[str]) -> str:
    """Choose `rows_at` by the sources: `WHOLE`, unless only the objects in a list can have them."""
    members = _members(file, access)
    wanted = {key for name in names for key in (name, name.partition(".")[0])}
    if not (most := len(wanted & members.keys())):
        return (_only_list(file.url, members) if names else None) or WHOLE
    for key in (key for key, keys in members.items() if keys and len(wanted & keys) > most):
        raise InputError(
            f"The object in {file.url} has some of the columns, but the objects in its list {key!r:.80} "
            f'have more. Set `rows_at` to that key, or to "{WHOLE}" if the whole object is one row.'
        )
    return WHOLE


def _only_list(url: str, members: dict[str, set[str] | None]) -> str | None:
    lists = [key for key, keys in members.items() if keys is not None]
    if len(lists) > 1:
        raise InputError(
            f"{url} has several lists of objects: {some(list(map(repr, lists)), 5):.300}. Name the one that "
            f"holds the rows, with the key `rows_at` or as in --rows-at {shlex.quote(lists[0]):.80}."
        )
    return next(iter(lists), None)


def _members(file: TextFile, access: Access) -> dict[str, set[str] | None]:
    """The keys of a file's top-level object. A list of objects maps to its first object's keys."""
    cursor, found = _cursor(file, access, _CHUNK_BYTES), dict[str, set[str] | None]()
    for key in _keys(cursor):
        if len(found) >= _MOST_KEYS:
            return found
        found[key] = None
        for number, elements in enumerate(_list(cursor) if cursor.peek() == b"[" else ()):
            if not number and (first := elements.data[elements.starts[0] : elements.ends[0]]).startswith(
                b"{"
            ):
                found[key] = {_text(match[1]) for match in _KEY.finditer(first)}
    return {} if cursor.peek() else found  # several objects in a row, as `jq` prints them, are rows


def _list_at(cursor: Cursor, path: str) -> Iterator[Elements]:
    """The elements of the list that a key, or a path such as `data.items`, names in an object."""
    keys, is_found = [], False
    for key in _keys(cursor):
        keys.append(key)
        if key == path and cursor.peek() == b"[" and not is_found:
            yield from _list(cursor)
        elif path.startswith(f"{key}.") and cursor.peek() == b"{" and not is_found:
            yield from _list_at(cursor, path[len(key) + 1 :])
        elif key == path:
            raise cursor.error(f"`rows_at` names {key!r:.80}, which is not a list or occurs twice")
        else:
            continue
        is_found = True
    if not is_found:
        raise InputError(
            f"{cursor.url} has no key {path!r:.80}. {nearest(path, keys[:1000])} Check `rows_at`."
        )


def _keys(cursor: Cursor) -> Iterator[str]:
    """Yield each key of an object, with the cursor at its value. A value that is not read is skipped."""
    cursor.peek()
    cursor.advance(1)
    while cursor.peek() != b"}":
        if not (key := _KEY.match(cursor.ahead(1 << 14))):
            raise cursor.error("a key in double quotes or a closing brace should come here")
        cursor.advance(key.end())
        first, offset = cursor.peek(), cursor.offset
        yield _text(key[1])
        if cursor.offset == offset:
            for _ in _list(cursor) if first == b"[" else cursor.elements(only_one=True, first_bytes=256):
                pass
        cursor.advance(int(cursor.peek() == b","))
    cursor.advance(1)


def _list(cursor: Cursor) -> Iterator[Elements]:
    cursor.advance(1)
    yield from cursor.elements(first_bytes=256)
    if cursor.peek() != b"]":
        raise cursor.error("the list has no closing bracket, so the file may be truncated")
    cursor.advance(1)


def _text(quoted: bytes) -> str:
    try:
        return str(json.loads(quoted))
    except ValueError:
        return quoted[1:-1].decode(errors="replace")
