"""Notes on the columns that only some input files have, and that the metadata doesn't read."""

from collections import Counter
from collections.abc import Collection, Mapping

from tfr.errors import InputError
from tfr.events import Note
from tfr.words import fold_name, some

Unread = Mapping[str, Collection[str]]  # by URL: the file's columns that nothing reads

_REMEDY = "Only declared columns are written."


def uneven_columns(unread: Unread) -> Note | None:
    """Return a warning if only some files of this run have a column."""
    counts: Counter[str] = Counter()
    for header, files in Counter(map(tuple, unread.values())).items():
        counts.update(dict.fromkeys(map(fold_name, header), files))
    found = [
        f"{name!r:.80} ({counts[key]:,} of {len(unread):,}, such as {url})"
        for key, (name, url) in _first_occurrences(unread).items()
        if counts[key] < len(unread)
    ]
    return Note(f"Only some files have the column {some(found, 3)}. {_REMEDY}", "warning") if found else None


def new_columns(
    unread: Unread, earlier: tuple[str, ...] | None, is_guessed: bool = False
) -> tuple[tuple[str, ...], Note | None]:
    """Return the names of all unread columns, and a warning if an append has one that `earlier` lacks.

    `earlier` is None if the earlier files' columns are not known. If the dataset's columns were guessed,
    nobody chose to leave any out, so a new column is an error.
    """
    known = set(map(fold_name, earlier or ()))
    new = [first for key, first in _first_occurrences(unread).items() if key not in known]
    names = (*(earlier or ()), *(name for name, _ in new))
    if earlier is None or not new:
        return names, None
    found = some([f"{name!r:.80} (in {url})" for name, url in new], 3)
    problem = f"No earlier file of the dataset has the column {found}."
    if is_guessed:
        raise InputError(
            f"{problem} To keep it, drop --append and convert all of the input with --overwrite. To leave it "
            "out, remove it, or append once with the dataset's metadata file and --from-path."
        )
    return names, Note(f"{problem} {_REMEDY}", "warning")


def _first_occurrences(unread: Unread) -> dict[str, tuple[str, str]]:
    """Map each column's folded name to its spelling and URL in the first file that has it."""
    headers: dict[tuple[str, ...], str] = {}
    for url, header in unread.items():
        headers.setdefault(tuple(header), url)
    firsts: dict[str, tuple[str, str]] = {}
    for header, url in headers.items():
        for name in header:
            firsts.setdefault(fold_name(name), (name, url))
    return firsts
