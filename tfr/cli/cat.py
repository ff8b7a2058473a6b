"""`tfr cat`."""

import sys
from contextlib import suppress
from itertools import islice

import click

from tfr.cli.convert import PATH
from tfr.cli.inspect import reading_options
from tfr.cli.output import say


@click.command("cat")
@click.argument("path", type=PATH)
@click.option("-n", "--limit", type=click.IntRange(min=0), metavar="N", help="Stop after N records.")
@click.option("--split", metavar="NAME", help="Print only this split.")
@reading_options
def command(
    path: str, limit: int | None, split: str | None, credentials: str | None, billing_project: str | None
) -> None:
    """Print records as JSON Lines, with binary values as {"base64": ...}.

    PATH is a folder, a manifest, a shard, a glob or a gs:// URL, written by tfr or any other tool.

    \b
    Example:
      tfr cat out/ -n 3
    """
    from tfr.reading.find import find_dataset
    from tfr.reading.jsonl import json_lines
    from tfr.storage import Access

    dataset = find_dataset(path, Access(credentials, billing_project=billing_project)).select(split)
    if dataset.warning:
        say(f"Warning: {dataset.warning}")
    output = sys.stdout.buffer  # JSON is UTF-8, whatever the locale
    with suppress(BrokenPipeError):  # as after `| head`; click would exit with 1
        try:
            for line in islice(json_lines(dataset), limit):
                output.write(f"{line}\n".encode())
        finally:
            output.flush()
