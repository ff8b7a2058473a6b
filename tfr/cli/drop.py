"""`tfr drop`."""

from typing import TYPE_CHECKING

import click

from tfr.cli.options import PATH, json_option, reading_options
from tfr.cli.output import show, show_json
from tfr.words import count_of, some

if TYPE_CHECKING:
    from tfr.storage import Access


@click.command("drop")
@click.argument("path", type=PATH)
@click.argument("which", nargs=-1, required=True)
@click.option("--dry-run", is_flag=True, help="Say what would go, and change nothing.")
@json_option
@reading_options
def command(path: str, which: tuple[str, ...], dry_run: bool, as_json: bool, access: "Access") -> None:
    """Undo appends, and delete their shards.

    PATH is a dataset's folder, manifest or URL. WHICH is an append's number, `last`, or the name of an
    input file. `tfr inspect` lists them. Later appends skip a dropped file until its content changes.

    \b
    Examples:
      tfr drop out last
      tfr drop gs://my-bucket/reviews 2025-01-07.csv --dry-run
    """
    from tfr.dataset.drop import drop

    result = drop(path, which, access, dry_run)
    if as_json:
        show_json(result)
        return
    for append in result.dropped:
        files = some([file or "a pipe or a stream" for file in append.files], 20)
        verb = "Would drop" if dry_run else "Dropped"
        show(f"{verb} append {append.number}: {count_of(append.rows, 'row')} from {files}")
    start = "That leaves" if result.dropped else "Nothing changed, as that is dropped already. There are"
    show(f"{start} {count_of(result.rows, 'row')}: {result.manifest}")
