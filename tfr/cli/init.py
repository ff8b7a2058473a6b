"""`tfr init`."""

import os
from typing import Any

import click

from tfr.cli.convert import PATH, metadata_options
from tfr.cli.inspect import reading_options
from tfr.cli.output import say
from tfr.errors import UsageError


@click.command("init", short_help="Infer a metadata file from data.")
@click.argument("files", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", type=PATH, help="Write to this file. [default: standard output]")
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
@metadata_options
@click.option("--category", multiple=True, metavar="COLUMN", help="Make this column a category. Repeatable.")
@click.option("--header/--no-header", default=None, help="Whether there is a header. [default: guessed]")
@click.option(
    "--header-rows", type=click.IntRange(1, 20), metavar="N", help="Rows of the header. [default: guessed]"
)
@click.option("--skip-rows", type=int, default=0, metavar="N", help="Lines to skip at the top of each file.")
@click.option("--delimiter", metavar="TEXT", help='Such as ";", "::" or whitespace. [default: guessed]')
@click.option("--quote", metavar="CHARACTER", help="[default: guessed]")
@click.option("--escape", metavar="CHARACTER", help="[default: guessed]")
@click.option("--trim", is_flag=True, help="Drop spaces at the start of each cell. [default: guessed]")
@click.option("--encoding", metavar="NAME", help="[default: guessed]")
@click.option("--decimal", type=click.Choice([".", ","]), help="[default: guessed]")
@reading_options
def command(
    files: tuple[str, ...],
    output: str | None,
    overwrite: bool,
    credentials: str | None,
    billing_project: str | None,
    **hints: Any,
) -> None:
    """Infer the format and the column types of FILES, and write metadata for them.

    FILES are paths, globs, folders, gs:// URLs, or - for standard input.

    \b
    Example:
      tfr init 'data/*.csv' --category label -o metadata.json
    """
    from tfr.inference.draft import draft_metadata, to_json
    from tfr.inference.hints import Hints
    from tfr.inputs.spool import Spool
    from tfr.storage import Access, LocalStore

    if output and "://" in output:
        raise UsageError(f"-o takes a local file, not {output}. Write one, and copy it there.")
    if output and os.path.exists(output) and not overwrite:
        raise UsageError(f"{output} exists. Pass --overwrite to replace it.")
    with Spool() as spool:
        metadata, notes = draft_metadata(
            files, Hints(**hints), Access(credentials, None, billing_project), spool
        )
    for note in notes:
        say(f"Warning: {note.text}" if note.level == "warning" else note.text)
    if output:
        LocalStore().write(output, to_json(metadata).encode())
        say(f"Wrote {output}. Check its types, then run: tfr {output} --only-convert")
    else:
        click.echo(to_json(metadata), nl=False)
