"""`tfr init`."""

import os
from typing import TYPE_CHECKING, Any

import click

from tfr.cli.help import GroupedCommand
from tfr.cli.options import PATH, metadata_options, reading_options
from tfr.cli.output import say
from tfr.errors import UsageError

if TYPE_CHECKING:
    from tfr.storage import Access


@click.command("init", cls=GroupedCommand, short_help="Guess a metadata file from data.")
@click.argument("files", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", type=PATH, help="Write to this file. [default: standard output]")
@click.option("--overwrite", is_flag=True, help="Replace the file of -o if it exists.")
@click.option("--all", "checks", is_flag=True, help="Check the types on every row, and not on a sample.")
@click.option("--shuffle", is_flag=True, help="Shuffle all rows of all files.")
@metadata_options
@reading_options
def command(
    files: tuple[str, ...], output: str | None, overwrite: bool, shuffle: bool, access: "Access", **hints: Any
) -> None:
    """Guess the format and the column types of FILES, and write metadata for them.

    FILES are paths, globs, folders, URLs (gs://, s3://, hf://, https://), or - for standard input.

    \b
    Example:
      tfr init 'data/*.csv' --category label -o metadata.json
    """
    from tfr.inference.draft import to_json
    from tfr.inference.files import draft_metadata
    from tfr.inference.hints import Hints
    from tfr.inputs.spool import Spool
    from tfr.storage import LocalStore

    if output and "://" in output:
        raise UsageError("-o takes a local file, not a URL. Write the file, then copy it there.")
    if output and os.path.exists(output) and not overwrite:
        raise UsageError(f"{output} exists. Pass --overwrite to replace it.")
    with Spool() as spool:
        draft = draft_metadata(files, Hints(**hints), access, spool)
        if draft.evidence:
            from tfr.pipeline.guessed import checked_on_all_rows

            draft = checked_on_all_rows(draft, access, spool)
    notes = draft.notes + draft.remarks
    metadata: dict[str, Any] = {"_guesses": [note.text for note in notes]} | draft.document
    if shuffle:
        metadata["convert"] = draft.document["convert"] | {"shuffle": True}
    for note in notes:
        say(f"Warning: {note.text}" if note.level == "warning" else note.text)
    if output:
        LocalStore().write(output, to_json(metadata).encode())
        say(f"Wrote {output}. Check its types, then run: tfr {output} --only-convert")
    else:
        click.echo(to_json(metadata), nl=False)
