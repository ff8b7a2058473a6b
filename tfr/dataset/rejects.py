"""The two lists of bad rows.

The rejects file has each row's text, and stays in `to_path`. The bad-rows file has no cell values, and is
published with the dataset.
"""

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
    """Describe the first `count` entries of a rejects file that pass `wanted`."""
    try:
        with open(path, "rb") as lines:
            rejects = map(msgspec.json.Decoder(Reject).decode, lines)
            return tuple(islice(map(str, filter(wanted, rejects)), count))
    except (OSError, *BAD_JSON):  # the file is the user's to edit or remove
        return ()


class _BadRow(msgspec.Struct, gc=False):
    """A reject without its text and its reason, which could reveal a column that is not converted."""

    file: str
    line: int
    column: str | None
    kind: str


def bad_rows(rejects: Iterable[bytes], paths: Mapping[str, str]) -> Iterator[bytes]:
    """Turn rejects into lines of the bad-rows file. `paths` maps each input URL to its manifest path."""
    decode = msgspec.json.Decoder(_BadRow).decode
    for row in map(decode, rejects):
        row.file = paths[row.file]
        yield msgspec.json.encode(row) + b"\n"


def stage_rejects(work: WorkFolder, manifest: Manifest, rejects: Iterable[bytes], tag: str = "") -> None:
    """Write the new rejects file to the work folder, so that it survives a kill just after publishing.

    For an append, `tag` is its tag, and the lines of the dataset's other appends are kept.
    """
    earlier = set(manifest.growth.counts if manifest.growth else ()) - ({manifest.appends} if tag else set())
    with replacing(work.file(f"rejects-{manifest.fingerprint}"), synced=True) as file:
        file.writelines(_lines_of_appends(work.rejects_path, earlier))
        file.writelines(
            (b'%s,"append":"%s"}\n' % (line[:-2], tag.encode()) for line in rejects) if tag else rejects
        )


def commit_rejects(work: WorkFolder, manifest: Manifest) -> None:
    """Move the staged rejects file of a published dataset to its final path, if there is such a file."""
    if entry := LocalStore().stat(work.file(f"rejects-{manifest.fingerprint}")):
        with disk_errors("write", work.rejects_path):
            os.replace(entry.url, work.rejects_path) if entry.size else LocalStore().delete(work.rejects_path)
        LocalStore().delete(entry.url)


def keep_rejects_of_failure(work: WorkFolder, rejects: Iterable[bytes], has_dataset: bool) -> str:
    """Save the rejects of a failed run, but never over those of a successful run. Return the path."""
    is_taken = has_dataset
    with suppress(OSError), open(work.rejects_path, "rb") as lines:
        is_taken |= not lines.readline().endswith(_FAILED)
    path = work.file("rejects.jsonl") if is_taken else work.rejects_path
    return LocalStore().write(path, (line[:-2] + _FAILED for line in rejects)).url


def forget_dropped(work: WorkFolder, manifest: Manifest) -> None:
    """Remove the rows of dropped appends from the rejects file."""
    stage_rejects(work, manifest, ())
    commit_rejects(work, manifest)


def _lines_of_appends(path: str, appends: set[int]) -> Iterator[bytes]:
    """Yield the lines of a rejects file that belong to these appends."""
    with suppress(FileNotFoundError), open(path, "rb") as lines:
        for line in lines if appends else ():
            tagged = _TAGGED.search(line[-64:])
            if (int(tagged[1]) if tagged else 0) in appends:
                yield line.removesuffix(b"\n") + b"\n"
