"""`tfr diff`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from tfr.cli.inspect import check_page_path
from tfr.cli.options import PATH, html_option, json_option, reading_options
from tfr.cli.output import say, show, show_json
from tfr.reports.diff.findings import Thresholds, flag_of, parse_kinds

if TYPE_CHECKING:
    from tfr.storage import Access


def _threshold(name: str, metavar: str, meaning: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    default = getattr(Thresholds, name)
    return click.option(
        flag_of(name), default=default, metavar=metavar, help=f"{meaning} Default: {default}."
    )


@click.command("diff", short_help="Compare two datasets, or an append with the rest.")
@click.argument("old", type=PATH)
@click.argument("new", type=PATH, required=False)
@click.option(
    "--fail-on",
    metavar="KINDS",
    multiple=True,
    help="Exit with 1 on a finding of these kinds: any of schema,missing,range,values.",
)
@click.option("--split", metavar="NAME", help="Compare only this split.")
@click.option("--ignore", metavar="FEATURE", multiple=True, help="Leave this feature out. Repeatable.")
@json_option
@html_option
@_threshold("missing_change", "SHARE", "The least change in the share of rows without a value.")
@_threshold("distance", "SHARE", "The least distance between two distributions.")
@_threshold("outlier_share", "SHARE", "The least rise in the share of values far outside the old range.")
@_threshold("outlier_gap", "WIDTHS", "How far outside that is, in widths of the old range.")
@_threshold("value_share", "SHARE", "The least share of rows with a label that is new or gone.")
@_threshold("max_labels", "N", "The most distinct values of a feature that holds labels.")
@_threshold("chance", "P", "The allowed rate of false alarms, for each check.")
@reading_options
def command(
    old: str,
    new: str | None,
    fail_on: tuple[str, ...],
    split: str | None,
    ignore: tuple[str, ...],
    as_json: bool,
    html: str | None,
    access: "Access",
    **limits: Any,
) -> int:
    """Compare two datasets: features, rows, missing values, distributions and labels.

    OLD and NEW are each a folder, a manifest, a shard, a glob or a URL. With one path, compare that
    dataset's last append with all that came before. A change is a finding if it reaches its threshold and
    is unlikely to be chance.

    \b
    Examples:
      tfr diff last-week/ today/ --html diff.html
      tfr diff gs://my-bucket/clicks --fail-on schema,missing,range,values
    """
    import msgspec

    from tfr.dataset.find import find_dataset
    from tfr.reports.diff.appends import NothingToCompare, around_last_append
    from tfr.reports.diff.comparison import compare
    from tfr.reports.diff.html import as_page, empty_page
    from tfr.reports.diff.text import as_text
    from tfr.storage import store_for

    kinds, thresholds = parse_kinds(fail_on), Thresholds(**limits)
    datasets = [find_dataset(path, access) for path in (old, new) if path is not None]
    for dataset in datasets:
        check_page_path(html, dataset)
        if dataset.warning:
            say(f"Warning: {dataset.warning}")
    try:
        if new is None:
            before, after = around_last_append(datasets[0], split)
        else:
            before, after = (dataset.select(split) for dataset in datasets)
    except NothingToCompare as reason:
        failed, text, page = [], str(reason), html and empty_page(str(reason))
        result = {"status": "skipped", "reason": text, "findings": []}
    else:
        comparison = compare(before, after, thresholds, ignore)
        failed = [kind for kind in kinds if any(finding.kind == kind for finding in comparison.findings)]
        result, text = (msgspec.to_builtins(comparison), "") if as_json else ({}, as_text(comparison))
        page = html and as_page(comparison)
    if html and page:
        store_for(html, access).write(html, page.encode())
        say(f"Wrote {html}")
    if as_json:
        show_json(result | {"failed_on": failed})
    else:
        show(text)
    if failed:
        say(f"Failed, because of these findings in --fail-on: {', '.join(failed)}.")
    return 1 if failed else 0
