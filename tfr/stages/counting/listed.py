"""`values_from`: take a vocabulary from another dataset, or from a file with one value per line."""

import os

import msgspec

from tfr.columns.types.category import Categorical
from tfr.columns.vocabulary import MAX_ENTRIES, MAX_ENTRY_BYTES, Vocabulary
from tfr.dataset.find import find_dataset
from tfr.dataset.names import SUFFIX
from tfr.dataset.vocabularies import categories_of, entries_of
from tfr.errors import InputError, TfrError, UsageError
from tfr.inputs.discover import resolve
from tfr.storage import Access, is_remote, store_for
from tfr.words import nearest


def listed_vocabulary(column: Categorical, base: str, access: Access) -> Vocabulary:
    url = resolve(column.values_from or "", base)
    try:
        entry = None if url.endswith(SUFFIX) else store_for(url, access).stat(url)
        if not (is_remote(url) or "#" in url or os.path.exists(url)):
            raise UsageError(f"{url} does not exist. Name a file with one value per line, or a dataset.")
        if entry and entry.size > MAX_ENTRY_BYTES:
            raise InputError(f"{url} is larger than 1 GiB, the limit. Drop the rarest values.")
        entries, unknown = (_in_file(url, access), None) if entry else _in_dataset(url, column, access)
    except TfrError as error:
        raise type(error)(f"Column {column.name!r}, `values_from`: {error}") from None
    return column.extend_vocabulary(Vocabulary.of(entries, unknown))


def _in_dataset(url: str, column: Categorical, access: Access) -> tuple[list[str], str | None]:
    """Read a category's entries and `unknown`: the one after `#`, or the only one, or the column's name."""
    path, _, wanted = url.rpartition("#") if "#" in (column.values_from or "") else (url, "", "")
    dataset = find_dataset(path, access)
    if not (found := categories_of(dataset)):
        raise UsageError(
            f"{path} has no category. Name a dataset that has one, or a file with one value per line."
        )
    name = wanted or (next(iter(found)) if len(found) == 1 else column.name)
    if name not in found:
        raise UsageError(f"{path} has no category {name!r}. {nearest(name, list(found))} Name one after a #.")
    return list(entries_of(dataset, found[name])), found[name].unknown


def _in_file(url: str, access: Access) -> list[str]:
    content = store_for(url, access).read(url) or b""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{url}, line {line}: this is not UTF-8. Save the file as UTF-8.") from None
    if url.endswith(".json"):
        try:
            entries, unit = msgspec.json.decode(text, type=list[str]), "entry"
        except msgspec.DecodeError as error:
            raise InputError(
                f"{url} is not a JSON array of texts ({error}). Give one value per line."
            ) from None
    else:
        lines = text.rstrip().replace("\r\n", "\n").replace("\r", "\n").split("\n")
        entries, unit = list(map(str.strip, lines)), "line"
    if not 0 < len(entries) <= MAX_ENTRIES:
        raise InputError(f"{url} has {len(entries):,} values, and needs 1 to {MAX_ENTRIES:,}.")
    if "" in entries or len(set(entries)) < len(entries):
        seen = {""}
        for number, value in enumerate(entries, 1):
            if value in seen:
                problem = f"{value!r:.80} is listed twice" if value else "it is empty"
                raise InputError(f"{url}, {unit} {number}: {problem}. Remove it; later indices then move up.")
            seen.add(value)
    return entries
