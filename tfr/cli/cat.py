"""`tfr cat`."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from tfr.cli.options import PATH, reading_options
from tfr.cli.output import say

if TYPE_CHECKING:
    from tfr.storage import Access


@click.command("cat", short_help="Print records as JSON Lines.")
@click.argument("path", type=PATH)
@click.option("-n", "--limit", type=click.IntRange(min=0), metavar="N", help="Stop after N records.")
@click.option("--split", metavar="NAME", help="Print only this split.")
@click.option("--decode", is_flag=True, help="Print names, times and booleans, and the text of tokens.")
@click.option("--extract", type=PATH, metavar="FOLDER", help="Write images and other binary values there.")
@reading_options
def command(
    path: str, limit: int | None, split: str | None, decode: bool, extract: str | None, access: "Access"
) -> None:
    """Print records as JSON Lines, with binary values as {"base64": ...}.

    PATH is a folder, a manifest, a shard, a glob or a URL, written by tfr or any other tool.

    \b
    Examples:
      tfr cat out/ -n 3
      tfr cat out/ -n 100 --decode --extract images/
    """
    from tfr.dataset.find import find_dataset
    from tfr.readers.spec import declared_schema
    from tfr.reports.cat.extract import Extractor
    from tfr.reports.cat.lines import json_lines

    if extract == "":
        raise click.BadParameter("give a folder, or . for this one.", param_hint="--extract")
    dataset = find_dataset(path, access).select(split)
    if dataset.warning:
        say(f"Warning: {dataset.warning}")
    if decode and not declared_schema(dataset):
        say(f"Warning: --decode changes nothing, as no manifest gives the types of {path}.")
    extractor = Extractor(extract, access) if extract else None
    output = sys.stdout.buffer  # JSON is UTF-8, whatever the locale
    with suppress(BrokenPipeError):  # as after `| head`; click would exit with 1
        try:
            for line in json_lines(dataset, limit, decode, extractor):
                # The name of --extract's folder may be any bytes.
                output.write(f"{line}\n".encode(errors="backslashreplace"))
        finally:
            output.flush()
