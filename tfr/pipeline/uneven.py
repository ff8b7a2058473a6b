"""Notes on the columns that only some input files have, and that the metadata doesn't read."""

from collections import Counter
from collections.abc import Collection, Mapping

from tfr.errors import InputError
from tfr.events import Note
from tfr.inputs.csv.detect.peek import fold
from tfr.words import some

Unread = Mapping[str, Collection[str]]  # as in `Opened`

_REMEDY = "Only declared columns are written."


def uneven_columns(unread: Unread) -> Note | None:
    """Compare the files of one run."""
    counts: Counter[str] = Counter()
    for header, files in Counter(map(tuple, unread.values())).items():
        counts.update(dict.fromkeys(map(fold, header), files))
    found = [
        f"{name!r:.80} ({counts[key]:,} of {len(unread):,}, such as {url})"
        for key, (name, url) in _firsts(unread).items()
        if counts[key] < len(unread)
    ]
    return Note(f"Only some files have the column {some(found, 3)}. {_REMEDY}", "warning") if found else None


def new_columns(
    unread: Unread, earlier: tuple[str, ...] | None, is_guessed: bool = False
) -> tuple[tuple[str, ...], Note | None]:
    """Compare an append's files with the `earlier` ones, if those are known. Also return all the names.

    If the dataset's columns were guessed, nobody chose to leave any out, so a new one is an error.
    """
    known = set(map(fold, earlier or ()))
    new = [first for key, first in _firsts(unread).items() if key not in known]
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


def _firsts(unread: Unread) -> dict[str, tuple[str, str]]:
    """By folded name, each column's spelling in the first file that has it, and that file."""
    headers: dict[tuple[str, ...], str] = {}
    for url, header in unread.items():
        headers.setdefault(tuple(header), url)
    firsts: dict[str, tuple[str, str]] = {}
    for header, url in headers.items():
        for name in header:
            firsts.setdefault(fold(name), (name, url))
    return firsts
