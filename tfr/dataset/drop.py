"""Remove the rows of earlier appends from a dataset."""

import shlex
from collections.abc import Sequence
from contextlib import nullcontext
from posixpath import basename, dirname
from typing import Literal

import msgspec

from tfr.dataset.find import find_dataset
from tfr.dataset.growth import AppendFacts, appends_of, without_appends
from tfr.dataset.ingested import recorded_path
from tfr.dataset.location import Location
from tfr.dataset.manifest import Growth, Manifest
from tfr.dataset.names import SUFFIX
from tfr.dataset.rejects import forget_dropped
from tfr.dataset.transaction import Transaction
from tfr.dataset.work_folder import WorkFolder
from tfr.errors import UsageError
from tfr.events import warn
from tfr.storage import Access, is_remote, store_for
from tfr.words import some


class Dropped(msgspec.Struct, frozen=True):
    """The result as `--json` prints it."""

    status: Literal["written", "unchanged", "planned"]
    manifest: str
    fingerprint: str
    rows: int  # rows left after the drop
    dropped: list[AppendFacts]


def drop(path: str, which: Sequence[str], access: Access, dry_run: bool = False) -> Dropped:
    """Drop the appends listed in `which`: by number, as `last`, or by the names of all their files."""
    if len(urls := list(find_dataset(path, access).manifests)) != 1:
        raise UsageError(f"{path} is not one dataset with a manifest. Give the manifest, or its folder.")
    folder, name = dirname(urls[0]) or ".", basename(urls[0]).removesuffix(SUFFIX)
    work = None if is_remote(folder) or dry_run else WorkFolder(folder, name, access)
    location = work.location if work else Location(store_for(folder, access), folder, name)
    with work.locked() if work else nullcontext():
        location.look()
        if not ((old := location.manifest) and old.growth and old.appends):
            raise UsageError(f"{path} has had no append, so there is nothing to drop.")
        numbers = _append_numbers(old.growth, which, path)
        new = _manifest_after_drop(old, numbers) if numbers else old
        if numbers:
            location.check_replaceable({file.name for file in old.files} - {file.name for file in new.files})
        if not dry_run:
            Transaction(location, new.fingerprint, (), hidden=False).publish(new)
        if work:
            forget_dropped(work, new)
    dropped = [append for append in appends_of(old) if append.number in numbers]
    return Dropped(
        "unchanged" if not numbers else "planned" if dry_run else "written",
        urls[0],
        new.fingerprint,
        new.rows,
        dropped,
    )


def _manifest_after_drop(old: Manifest, numbers: set[int]) -> Manifest:
    new = without_appends(old, numbers)
    if not new.rows:
        raise UsageError(
            f"That would leave the dataset {old.name!r} with no rows. To replace it, convert with "
            "--overwrite."
        )
    if old.growth and any("missing" not in old.growth.counts[number] for number in numbers):
        warn(
            "An earlier release added these rows, and kept no counts for each append. So the manifest's "
            "counts of missing, truncated and unknown values, and of tokens, still include them."
        )
    return new


def _append_numbers(growth: Growth, which: Sequence[str], path: str) -> set[int]:
    """Resolve `which` to append numbers. Appends that are already dropped are ignored, so a rerun is safe."""
    numbers, named = set[int](), set[str]()
    known = {file.path for file in growth.files + growth.dropped if file.path}
    for word in which:
        if word == "last" or (word.isascii() and word.isdigit() and len(word) < 10):
            numbers.add(number := growth.appends if word == "last" else int(word))
            if all(file.append != number for file in (*growth.files, *growth.dropped)):
                raise UsageError(f"{path} has no append {number}. `tfr inspect` lists its appends.")
            continue
        exact = [candidate for candidate in (word, recorded_path(word)) if candidate in known]
        paths = exact[:1] or sorted(candidate for candidate in known if candidate.endswith(f"/{word}"))
        if len(paths) > 1:
            raise UsageError(f"{word} could be {some(paths, 5)}. Give one of those, or an append's number.")
        if not paths:
            raise UsageError(f"{path} has no input file {word}. `tfr inspect` lists its appends and files.")
        named.update(paths)
    by_name = {file.append for file in growth.files if file.path in named} - numbers
    for number in sorted(by_name):
        if others := [f.path or "a pipe" for f in growth.files if f.append == number and f.path not in named]:
            raise UsageError(
                f"Append {number} also added {some(others, 20)}, whose rows would go too. To drop all of it, "
                f"run: tfr drop {shlex.quote(path)} {number}\n"
                "Then append the good files again, with --restore."
            )
    return (numbers | by_name) & growth.counts.keys()
