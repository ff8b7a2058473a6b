"""`tfr verify`."""

from typing import TYPE_CHECKING

import click

from tfr.cli.options import PATH, json_option, reading_options
from tfr.cli.output import say, show, show_json

if TYPE_CHECKING:
    from tfr.storage import Access


@click.command("verify")
@click.argument("path", type=PATH)
@json_option
@reading_options
def command(path: str, as_json: bool, access: "Access") -> int:
    """Check every checksum and count, and exit with 1 on any problem.

    PATH is a folder, a manifest, a shard, a glob or a URL, written by tfr or any other tool.

    \b
    Example:
      tfr verify gs://my-bucket/reviews
    """
    from tfr.reports.verify import verify_path

    report = verify_path(path, access, all_cores=True)
    if as_json:
        show_json(report)
    else:
        for note in report.notes:
            say(f"Note: {note}")
        show(str(report))
    return 0 if report.ok else 1
