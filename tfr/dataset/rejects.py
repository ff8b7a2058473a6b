"""The two lists of bad rows: the full one, which stays in `to_path`, and the one that the dataset holds."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice

import msgspec

from tfr.batch import Reject
from tfr.dataset.manifest import BAD_JSON, Manifest
from tfr.dataset.work_folder import WorkFolder
from tfr.storage import LocalStore
from tfr.storage.local import disk_errors, replacing

_FAILED = b',"failed":true}\n'  # ends each line of a run that failed
_TAGGED = re.compile(rb',"append":"add(\d+)-[^"]*"\}\s*$')


def first_rejects(path: str, count: int, wanted: Callable[[Reject], bool] = bool) -> tuple[str, ...]:
    """The first `wanted` entries of a rejects file, in words."""
    try:
        with open(path, "rb") as lines:
            rejects = map(msgspec.json.Decoder(Reject).decode, lines)
            return tuple(islice(map(str, filter(wanted, rejects)), count))
    except (OSError, *BAD_JSON):  # the file is the user's to edit or remove
        return ()


class _BadRow(msgspec.Struct, gc=False):
    """A reject without its text and its reason, which may quote a column that is not written."""

    file: str
    line: int
    column: str | None
    kind: str


def bad_rows(rejects: Iterable[bytes], paths: Mapping[str, str]) -> Iterator[bytes]:
    """The lines of the list that is published. `paths` has each file's path in the manifest, by URL."""
    decode = msgspec.json.Decoder(_BadRow).decode
    for row in map(decode, rejects):
        row.file = paths[row.file]
        yield msgspec.json.encode(row) + b"\n"


def stage_rejects(work: WorkFolder, manifest: Manifest, rejects: Iterable[bytes], tag: str = "") -> None:
    """Write the full list of a dataset that is about to be published, so that a kill behind that keeps it.

    `tag` is that of the append which found the `rejects`. The lines of the dataset's other appends stay.
    """
    earlier = set(manifest.growth.counts if manifest.growth else ()) - ({manifest.appends} if tag else set())
    with replacing(work.file(f"rejects-{manifest.fingerprint}"), synced=True) as whole:
        whole.writelines(_kept(work.rejects_path, earlier))
        whole.writelines(
            (b'%s,"append":"%s"}\n' % (own[:-2], tag.encode()) for own in rejects) if tag else rejects
        )


def place_rejects(work: WorkFolder, manifest: Manifest) -> None:
    """Put the full list of a published dataset in place, if one is staged."""
    if entry := LocalStore().stat(work.file(f"rejects-{manifest.fingerprint}")):
        with disk_errors("write", work.rejects_path):
            os.replace(entry.url, work.rejects_path) if entry.size else LocalStore().delete(work.rejects_path)
        LocalStore().delete(entry.url)


def keep_rejects_of_failure(work: WorkFolder, rejects: Iterable[bytes], has_dataset: bool) -> str:
    """Save the bad rows of a failed run, but never over those of a good one. Return the path."""
    is_taken = has_dataset
    with suppress(OSError), open(work.rejects_path, "rb") as lines:
        is_taken |= not lines.readline().endswith(_FAILED)
    path = work.file("rejects.jsonl") if is_taken else work.rejects_path
    return LocalStore().write(path, (line[:-2] + _FAILED for line in rejects)).url


def forget_dropped(work: WorkFolder, manifest: Manifest) -> None:
    """Take the rows of dropped appends out of the full list."""
    stage_rejects(work, manifest, ())
    place_rejects(work, manifest)


def _kept(path: str, appends: set[int]) -> Iterator[bytes]:
    """The lines in place that are of some appends."""
    with suppress(FileNotFoundError), open(path, "rb") as lines:
        for line in lines if appends else ():
            tagged = _TAGGED.search(line[-64:])
            if (int(tagged[1]) if tagged else 0) in appends:
                yield line.removesuffix(b"\n") + b"\n"
