"""Count the rows that lack a feature, among the shards that a reader has chosen."""

from collections import Counter
from collections.abc import Sequence

from tfr.dataset.shards import Dataset
from tfr.errors import warn_caller
from tfr.execution.threads import map_ahead
from tfr.readers.columns import Traits
from tfr.readers.windows import read_in_order
from tfr.records.columnar import decode_columns


def count_gaps(dataset: Dataset, names: Sequence[str]) -> Counter[str]:
    """By feature, for datasets with manifests. Features without gaps are left out."""
    gaps = Counter[str]()
    for member in dataset.members or [dataset]:
        listed = {name: _listed(member, name) for name in names}
        gaps.update({name: rows for name, rows in listed.items() if rows})
        if (unknown := [name for name, rows in listed.items() if rows is None]) and not gaps:
            warn_caller(
                f"Some rows of {member.path} lack {unknown[0]!r}, and its manifest doesn't say which, so tfr "
                "reads the chosen rows first. `defaults` for that feature would avoid that."
            )
            for table in map_ahead(lambda own: decode_columns(own, unknown), read_in_order(member)):
                for name in unknown:
                    gaps[name] += table.size - Traits([table.columns.get(name, {})]).rows
            gaps = +gaps
    return gaps


def _listed(dataset: Dataset, name: str) -> int | None:
    """The gaps by the manifest, or None if that doesn't tell."""
    manifest = dataset.manifest
    assert manifest
    total = manifest.missing.get(name, 0)
    if not total or len(dataset.parts) == len(manifest.shards):
        return total
    splits = manifest.splits
    by_split = {split: manifest.missing_by_split.get(f"{split}/{name}", 0) for split in splits}
    own = sum(by_split[split] for split in dataset.splits)
    are_whole = dataset.rows == sum(splits[split] for split in dataset.splits)
    return own if sum(by_split.values()) == total and (are_whole or not own) else None
