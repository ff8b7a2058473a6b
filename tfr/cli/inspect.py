"""`tfr inspect`."""

from typing import TYPE_CHECKING

import click

from tfr.cli.options import PATH, html_option, json_option, reading_options
from tfr.cli.output import say, show, show_json
from tfr.errors import UsageError

if TYPE_CHECKING:
    from tfr.dataset.shards import Dataset
    from tfr.storage import Access


def check_page_path(html: str | None, dataset: "Dataset") -> None:
    """Raise unless `--html` may write there."""
    from tfr.storage.urls import check_writable_url

    check_writable_url(html or "")
    if html and dataset.owns(html):
        raise UsageError(f"--html {html} would overwrite a dataset's file. Give a name like report.html.")


@click.command("inspect")
@click.argument("path", type=PATH)
@click.option("--split", metavar="NAME", help="Look at only this split.")
@click.option("--all", "every_row", is_flag=True, help="Read every row for exact figures, not a sample.")
@json_option
@html_option
@reading_options
def command(
    path: str, split: str | None, every_row: bool, as_json: bool, html: str | None, access: "Access"
) -> None:
    """Show a dataset's features, counts, statistics and warnings.

    PATH is a folder, a manifest, a shard, a glob or a URL, written by tfr or any other tool.

    \b
    Example:
      tfr inspect out/ --html report.html
    """
    from tfr.dataset.find import find_dataset
    from tfr.reports.inspect.html import as_page
    from tfr.reports.inspect.inspection import inspect
    from tfr.reports.inspect.text import as_text
    from tfr.storage import store_for

    dataset = find_dataset(path, access)
    check_page_path(html, dataset)
    inspection = inspect(dataset.select(split), every_row)
    if html:
        store_for(html, access).write(html, as_page(inspection).encode())
        say(f"Wrote {html}")
    if as_json:
        show_json(inspection.facts)
    else:
        show(as_text(inspection.facts))
