"""Check every checksum and count of a dataset."""

import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from typing import Any, Literal

import msgspec

from tfr.checksum import crc32c, crc_text
from tfr.errors import InputError, StorageError
from tfr.manifest import File
from tfr.reading.dataset import Dataset, Part, confirm, in_parallel, missing
from tfr.reading.find import Location, find_dataset
from tfr.records.read import BadShard, check_stream
from tfr.storage import Access, Store, is_gcs
from tfr.words import plural

_WORTH_PROCESSES = 8 << 20


class Problem(msgspec.Struct, frozen=True):
    path: str
    kind: Literal["missing", "extra", "truncated", "damaged", "unreadable"]
    record: int | None  # the first that can't be trusted, counted from 1, if the fault has a place
    message: str

    def __str__(self) -> str:
        return self.message


class Report(msgspec.Struct, frozen=True):
    ok: bool
    rows: int  # in the shards that are sound
    shards: int
    bytes: int
    manifest: bool  # whether there was one to compare with
    problems: list[Problem]
    notes: list[str]  # what could not be checked

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        if self.ok:
            against = ", as the manifest lists them" if self.manifest else ""
            return f"OK: {plural(self.rows, 'row')} in {plural(self.shards, 'shard')}{against}."
        return "\n".join([*map(str, self.problems), f"FAILED: {plural(len(self.problems), 'problem')}."])

    def to_dict(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))


def verify(path: Location) -> Report:
    """Read a dataset, local or gs://, and report each missing, extra, truncated or damaged shard."""
    return verify_path(path, Access())


def verify_path(path: Location, access: Access, may_fork: bool = False) -> Report:
    """`may_fork` is for a program that runs no other threads; it lets the check use all cores."""
    try:
        dataset = find_dataset(path, access)
    except (InputError, StorageError) as error:
        problem = Problem(os.fspath(path), "unreadable", None, str(error))
        return Report(False, 0, 0, 0, False, [problem], [])
    size = sum(part.size for part in dataset.parts)
    forks = may_fork and sys.platform == "linux" and size > _WORTH_PROCESSES and not is_gcs(dataset.path)
    pool = _processes(len(dataset.parts)) if forks else None
    outcomes = in_parallel(partial(_check_shard, dataset.store), dataset.parts, pool)
    problems = [outcome for outcome in outcomes if isinstance(outcome, Problem)]
    problems += filter(None, in_parallel(lambda extra: _check_extra(dataset.store, *extra), dataset.extras))
    problems += [
        Problem(
            url, "extra", None, f"{url} is extra: the manifest doesn't list it, yet a glob would. Remove it."
        )
        for url in dataset.strays
    ]
    rows = sum(outcome for outcome in outcomes if isinstance(outcome, int))
    return Report(
        not problems, rows, len(dataset.parts), size, dataset.rows is not None, problems, _notes(dataset)
    )


def _check_shard(store: Store, part: Part) -> int | Problem:
    """Its rows, or what is wrong."""
    if part.entry is None:
        return Problem(part.url, "missing", None, str(missing(part)))
    try:
        with store.open(part.entry) as stream:
            found = check_stream(stream, part.url)
        confirm(part, found)
    except BadShard as error:
        return Problem(part.url, error.fault, error.record, str(error))
    except StorageError as error:
        return Problem(part.url, "unreadable", None, str(error))
    return found.rows


def _check_extra(store: Store, url: str, listed: File) -> Problem | None:
    try:
        content = store.read(url)
    except StorageError as error:
        return Problem(url, "unreadable", None, str(error))
    if content is None:
        return Problem(
            url, "missing", None, f"{url} is missing, though the manifest lists it. Convert again."
        )
    if (len(content), crc_text(crc32c(content))) != (listed.bytes, listed.crc32c):
        return Problem(
            url, "damaged", None, f"{url} is damaged: it differs from the manifest. Convert again."
        )
    return None


def _notes(dataset: Dataset) -> list[str]:
    notes = []
    if dataset.rows is None:
        notes.append("There is no manifest, so the number of rows could not be checked.")
    if empty := [part.url for part in dataset.parts if part.entry and not part.size and not part.listed]:
        notes.append(f"Empty: {_some(empty)}.")
    if dataset.others:
        notes.append(f"Not taken as part of this dataset, and not checked: {_some(list(dataset.others))}.")
    return notes


def _some(urls: list[str]) -> str:
    return ", ".join(urls[:3]) + (f" and {len(urls) - 3:,} more" if len(urls) > 3 else "")


def _processes(tasks: int) -> Executor:
    # Checking small records is bound by the interpreter, which threads would share.
    workers = min(tasks, len(os.sched_getaffinity(0)))
    return ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _follow_parent)


def _follow_parent() -> None:
    """Leave signals to the parent, and end when it does, however it ends."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=wait, daemon=True).start()
