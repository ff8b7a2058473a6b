"""Cut a dataset into its last append and all that came before."""

from dataclasses import replace

from tfr.dataset.names import append_of
from tfr.dataset.shards import Dataset
from tfr.errors import UsageError


class NothingToCompare(Exception):
    """One of the two sides has no rows. That is no failure: a nightly job meets it on its first night."""


def around_last_append(dataset: Dataset, split: str | None = None) -> tuple[Dataset, Dataset]:
    """The shards from before the last append, and those that it wrote."""
    if not dataset.manifest:
        raise UsageError(
            f"{dataset.path} has no manifest, so it has no appends to compare. Give two datasets: "
            "tfr diff OLD NEW."
        )
    last = max(append_of(shard.name) for shard in dataset.manifest.shards)
    parts = [part for part in dataset.select(split).parts if part.listed and part.listed.rows]
    before = tuple(part for part in parts if append_of(part.final_url) < last)
    after = tuple(part for part in parts if append_of(part.final_url) == last)
    where = "" if split is None else f" in the split {split!r}"
    if not before:
        reason = f"has no rows{where} but those of its last append" if last else "has had no append"
        raise NothingToCompare(f"Nothing to compare: {dataset.path} {reason}.")
    if not after:
        raise NothingToCompare(f"Nothing to compare: append {last} of {dataset.path} has no rows{where}.")
    return (
        replace(dataset, path=f"{dataset.path} before append {last}", parts=before),
        replace(dataset, path=f"{dataset.path} append {last}", parts=after),
    )
