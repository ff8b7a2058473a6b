"""`tfr verify`."""

import click

from tfr.cli.inspect import reading_options
from tfr.cli.options import PATH
from tfr.cli.output import failure_as_json, say, show, show_json


@click.command("verify")
@click.argument("path", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@reading_options
def command(path: str, as_json: bool, credentials: str | None, billing_project: str | None) -> int:
    """Check every checksum and count, and exit with 1 on any problem.

    PATH is a folder, a manifest, a shard, a glob or a gs:// URL, written by tfr or any other tool.

    \b
    Example:
      tfr verify gs://my-bucket/reviews
    """
    from tfr.reports.verify import verify_path
    from tfr.storage import Access

    with failure_as_json(as_json):
        report = verify_path(path, Access(credentials, billing_project=billing_project), all_cores=True)
    if as_json:
        show_json(report.to_dict())
    else:
        for note in report.notes:
            say(f"Note: {note}")
        show(str(report))
    return 0 if report.ok else 1
