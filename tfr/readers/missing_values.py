"""Count the rows that lack a feature, among the shards that a reader has chosen."""

from collections import Counter
from collections.abc import Sequence

from tfr.dataset.shards import Dataset
from tfr.errors import warn_caller
from tfr.execution.threads import map_ahead
from tfr.readers.columns import Traits
from tfr.readers.windows import read_in_order
from tfr.records.columnar import decode_columns


def count_missing(dataset: Dataset, names: Sequence[str]) -> Counter[str]:
    """Count the rows that lack each of `names`. The datasets must have manifests. Zeros are left out."""
    missing = Counter[str]()
    for member in dataset.members_or_self:
        listed = {name: _count_in_manifest(member, name) for name in names}
        missing.update({name: rows for name, rows in listed.items() if rows})
        if (unknown := [name for name, rows in listed.items() if rows is None]) and not missing:
            warn_caller(
                f"Some rows of {member.path} lack {unknown[0]!r}, and its manifest doesn't say which, so tfr "
                "reads the chosen rows first. To skip this pass, give the feature a value in `defaults`."
            )
            for table in map_ahead(lambda block: decode_columns(block, unknown), read_in_order(member)):
                for name in unknown:
                    missing[name] += table.size - Traits([table.columns.get(name, {})]).rows
            missing = +missing  # drops the zeros
    return missing


def _count_in_manifest(dataset: Dataset, name: str) -> int | None:
    """Return how many chosen rows lack a feature, or None if the manifest doesn't say."""
    manifest = dataset.manifest
    assert manifest
    total = manifest.missing.get(name, 0)
    if not total or len(dataset.shards) == len(manifest.shards):
        return total
    splits = manifest.splits
    by_split = {split: manifest.missing_by_split.get(f"{split}/{name}", 0) for split in splits}
    in_chosen_splits = sum(by_split[split] for split in dataset.splits)
    are_whole = dataset.rows == sum(splits[split] for split in dataset.splits)
    return (
        in_chosen_splits if sum(by_split.values()) == total and (are_whole or not in_chosen_splits) else None
    )
