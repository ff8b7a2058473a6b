"""Compare a dataset's last append with all that came before: for `tfr diff`, and before it is published."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from tfr.dataset.find import unpublished_dataset
from tfr.dataset.manifest import Manifest
from tfr.dataset.names import append_of
from tfr.dataset.shards import Dataset
from tfr.errors import InputError, UsageError
from tfr.reports.diff.comparison import compare
from tfr.reports.diff.findings import Kind, Thresholds
from tfr.reports.diff.text import finding_text
from tfr.storage import Access
from tfr.words import count_of, some

_SHOWN = 10  # findings


class NothingToCompare(Exception):
    """One of the two sides has no rows. This is not a failure: it happens on a nightly job's first run."""


def around_last_append(dataset: Dataset, split: str | None = None) -> tuple[Dataset, Dataset]:
    """Split a dataset in two: the shards from before the last append, and the shards of that append."""
    if not dataset.manifest:
        raise UsageError(
            f"{dataset.path} has no manifest, so it has no appends to compare. Give two datasets: "
            "tfr diff OLD NEW."
        )
    last = max(append_of(shard.name) for shard in dataset.manifest.shards)
    shards = [shard for shard in dataset.select(split).shards if shard.listed and shard.listed.rows]
    before = tuple(shard for shard in shards if append_of(shard.final_url) < last)
    after = tuple(shard for shard in shards if append_of(shard.final_url) == last)
    where = "" if split is None else f" in the split {split!r}"
    if not before:
        reason = f"has no rows{where} before its last append" if last else "has had no append"
        raise NothingToCompare(f"Nothing to compare: {dataset.path} {reason}.")
    if not after:
        raise NothingToCompare(f"Nothing to compare: append {last} of {dataset.path} has no rows{where}.")
    return (
        replace(dataset, path=f"{dataset.path} before append {last}", shards=before),
        replace(dataset, path=f"{dataset.path} append {last}", shards=after),
    )


def check_append(
    url: str,
    manifest: Manifest,
    access: Access,
    kinds: Collection[Kind],
    ignored: Collection[str],
    files: Sequence[str],
) -> None:
    """Raise if the last append in `manifest`, not yet published at `url`, has findings of these `kinds`."""
    try:
        comparison = compare(
            *around_last_append(unpublished_dataset(url, manifest, access)), Thresholds(), ignored
        )
    except NothingToCompare:
        return
    if findings := [finding for finding in comparison.findings if finding.kind in kinds]:
        lines = "".join(f"\n{finding_text(finding, comparison.thresholds)}" for finding in findings[:_SHOWN])
        raise InputError(
            f"--fail-on has {count_of(len(findings), 'finding')} in the rows of {some(files, 20)}, so "
            "nothing was added. Fix or leave out the files, pass --ignore FEATURE, or append them without "
            f"--fail-on.{lines}"
        )
