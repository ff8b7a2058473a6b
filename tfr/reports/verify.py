"""Check every checksum and count of a dataset."""

import os
from contextlib import closing
from functools import partial
from typing import Literal

import msgspec

from tfr.dataset.find import DatasetPath, DatasetPaths, find_dataset, listed_paths, read_consistently
from tfr.dataset.manifest import File
from tfr.dataset.shards import Dataset, FoundShard, MissingExtra, missing, read_extra, shard_of
from tfr.errors import InputError, StorageError
from tfr.execution.executor import apply_all
from tfr.execution.local import local_executor, usable_cores
from tfr.execution.threads import in_threads
from tfr.records.container import BadShard
from tfr.records.containers import check_whole
from tfr.storage import Access, is_remote
from tfr.words import count_of, some


class Problem(msgspec.Struct, frozen=True):
    path: str
    kind: Literal["missing", "extra", "truncated", "damaged", "unreadable"]
    record: int | None  # the first record that can't be trusted, counted from 1, if that is known
    message: str

    def __str__(self) -> str:
        return self.message


class Report(msgspec.Struct, frozen=True):
    """The result of `verify`. It is true if the dataset is intact, and `str()` gives a summary.

    Each of the `problems` has a `path`, a `kind`, a `message`, and the number of the first bad `record` or
    None. The kinds are "missing", "extra", "truncated", "damaged" and "unreadable".
    """

    ok: bool
    rows: int  # in the intact shards
    shards: int
    bytes: int
    manifest: bool  # whether there was a manifest to compare with
    problems: list[Problem]
    notes: list[str]  # what could not be checked

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        if self.ok:
            against = ", as the manifest lists them" if self.manifest else ""
            return f"OK: {count_of(self.rows, 'row')} in {count_of(self.shards, 'shard')}{against}."
        return "\n".join([*map(str, self.problems), f"FAILED: {count_of(len(self.problems), 'problem')}."])


def verify(path: DatasetPaths) -> Report:
    """Read a whole dataset, local or in a bucket, and check every checksum and count.

    A missing, extra, truncated or damaged shard doesn't raise: it is listed in the report's `problems`.
    A list of paths gives one report for all of them.

    >>> _ = tfr.write({"x": [1, 2, 3]}, "out")
    >>> report = tfr.verify("out")
    >>> report.ok, report.rows, report.problems
    (True, 3, [])
    """
    reports = [verify_path(location, Access()) for location in listed_paths(path)]
    return Report(
        all(reports),
        sum(report.rows for report in reports),
        sum(report.shards for report in reports),
        sum(report.bytes for report in reports),
        all(report.manifest for report in reports),
        [problem for report in reports for problem in report.problems],
        [note for report in reports for note in report.notes],
    )


def verify_path(path: DatasetPath, access: Access, all_cores: bool = False) -> Report:
    """Do what `verify` does. With `all_cores`, a large local dataset is checked by worker processes."""
    try:
        return read_consistently(
            lambda: find_dataset(path, access), partial(_verify, all_cores=all_cores), bool
        )
    except (InputError, StorageError) as error:
        problem = Problem(os.fspath(path), "unreadable", None, str(error))
        return Report(False, 0, 0, 0, False, [problem], [])


def _verify(dataset: Dataset, all_cores: bool) -> Report:
    size = sum(shard.size for shard in dataset.shards)
    outcomes = _check_shards(dataset, size if all_cores and not is_remote(dataset.path) else 0)
    problems = [outcome for outcome in outcomes if isinstance(outcome, Problem)]
    problems += filter(None, in_threads(lambda extra: _check_extra(dataset.access, *extra), dataset.extras))
    problems += [
        Problem(
            url,
            "extra",
            None,
            f"{url} is extra: it is not in the manifest, but a glob would read it. Remove it.",
        )
        for url in dataset.strays
    ]
    rows = sum(outcome for outcome in outcomes if isinstance(outcome, int))
    return Report(
        not problems, rows, len(dataset.shards), size, dataset.rows is not None, problems, _notes(dataset)
    )


def _check_shards(dataset: Dataset, work: int) -> list[int | Problem]:
    """Check each shard. Uses processes if `work` is large, since small records keep the interpreter busy."""
    access, shards = dataset.access, dataset.shards
    with closing(local_executor(work, min(len(shards), usable_cores()))) as executor:
        if executor.workers > 1:
            return apply_all(executor, _check_shard, access, shards, [shard.size for shard in shards])
    return in_threads(partial(_check_shard, access), shards)


def _check_shard(access: Access, shard: FoundShard) -> int | Problem:
    """Read a shard in full. Return its number of rows, or what is wrong."""
    if shard.entry is None:
        return Problem(shard.url, "missing", None, str(missing(shard)))
    try:
        container, file = shard_of(access, shard)
        file.confirm(found := check_whole(container, file))
    except BadShard as error:
        return Problem(shard.url, error.fault, error.record, str(error))
    except StorageError as error:
        return Problem(shard.url, "unreadable", None, str(error))
    return found.rows


def _check_extra(access: Access, url: str, listed: File) -> Problem | None:
    try:
        read_extra(access, url, listed)
    except StorageError as error:
        return Problem(url, "unreadable", None, str(error))
    except InputError as error:
        return Problem(url, "missing" if isinstance(error, MissingExtra) else "damaged", None, str(error))
    return None


def _notes(dataset: Dataset) -> list[str]:
    notes = []
    if dataset.rows is None:
        notes.append("There is no manifest, so the number of rows could not be checked.")
    if empty := [
        shard.url for shard in dataset.shards if shard.entry and not shard.size and not shard.listed
    ]:
        notes.append(f"Empty: {some(empty, 3)}.")
    if dataset.others:
        notes.append(f"Not part of this dataset, so not checked: {some(dataset.others, 3)}.")
    return notes
