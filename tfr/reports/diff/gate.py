"""--append --fail-on: compare the new rows with the dataset's before they are published."""

from collections.abc import Collection, Sequence

from tfr.dataset.find import listed_by
from tfr.dataset.manifest import Manifest
from tfr.errors import InputError
from tfr.reports.diff.appends import NothingToCompare, around_last_append
from tfr.reports.diff.comparison import compare
from tfr.reports.diff.findings import Kind, Thresholds
from tfr.reports.diff.text import finding_text
from tfr.storage import Access
from tfr.words import count_of, some

_SHOWN = 10


def check_append(
    url: str,
    manifest: Manifest,
    access: Access,
    kinds: Collection[Kind],
    ignored: Collection[str],
    files: Sequence[str],
) -> None:
    """Raise if the last append of a manifest that is meant for `url` has findings of some kinds."""
    try:
        comparison = compare(*around_last_append(listed_by(url, manifest, access)), Thresholds(), ignored)
    except NothingToCompare:
        return
    if findings := [finding for finding in comparison.findings if finding.kind in kinds]:
        lines = "".join(f"\n{finding_text(finding, comparison.thresholds)}" for finding in findings[:_SHOWN])
        raise InputError(
            f"--fail-on has {count_of(len(findings), 'finding')} in the rows of {some(files, 20)}, so "
            "nothing was added. Fix or leave out the files, pass --ignore FEATURE, or append them without "
            f"--fail-on.{lines}"
        )
