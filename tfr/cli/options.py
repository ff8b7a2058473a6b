"""The flags that several commands share."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import click

from tfr.cli.output import describe, show_json

F = TypeVar("F", bound=Callable[..., Any])

PATH = click.Path(readable=False)  # checks nothing, and makes the shell complete names of files

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
html_option = click.option(
    "--html", type=click.Path(dir_okay=False), help="Also write a self-contained page with charts."
)


def flag(*names: str, help: str) -> Callable[[F], F]:
    """Declare a flag that is None when left out, so that the metadata's key or a guess applies."""
    return click.option(*names, is_flag=True, default=None, help=help)


_METADATA_OPTIONS = (
    click.option("--name", help="The start of each output file's name. [default: from the data]"),
    click.option(
        "-m",
        "--mode",
        metavar="TYPE",
        help="csv, tsv, json, jsonl, parquet, arrow, numpy, images, tfrecord or arrayrecord. "
        "[default: from the files]",
    ),
    click.option(
        "--column",
        multiple=True,
        metavar="NAME=TYPE,...",
        help="Set a column's type, as in id=str or 'text=tokens,tokenizer=gpt2'. Repeatable.",
    ),
    click.option(
        "--like",
        type=PATH,
        metavar="DATASET",
        help="Use the columns, vocabularies and tokenizers of this dataset.",
    ),
    click.option(
        "--category", multiple=True, metavar="COLUMN", help="Store this column as class numbers. Repeatable."
    ),
    click.option("--split", metavar="NAME=SHARE,...", help="Split the rows, as in train=0.9,test=0.1."),
    click.option(
        "--group-by", multiple=True, metavar="COLUMN", help="Keep rows with the same value in one split."
    ),
    click.option(
        "--stratify", metavar="COLUMN", help="Split each class of this column in the same proportions."
    ),
    click.option("--record-per", metavar="COLUMN", help="Join the rows with the same value into one record."),
    click.option("--order-by", metavar="COLUMN", help="Sort the rows within each record of --record-per."),
    click.option(
        "--for",
        "for_",
        metavar="TRAINER",
        help="Write the format that grain, maxtext, tfds, dali or detection reads, and print its settings.",
    ),
    flag("--header/--no-header", help="Whether CSV and TSV files have a header."),
    click.option("--header-rows", type=click.IntRange(1, 20), metavar="N", help="The number of header rows."),
    click.option("--skip-rows", type=int, metavar="N", help="Lines to skip at the top of each file."),
    click.option("--footer", metavar="WORD", help="Skip a file's last row if its first cell is this word."),
    click.option("--no-footer", "footer", flag_value="", default=None, help="Keep every last row."),
    click.option("--delimiter", metavar="TEXT", help='Such as ";", "::" or whitespace.'),
    flag("--quoting/--no-quoting", help="Whether quotes enclose cells, or are plain text."),
    click.option("--quote", metavar="CHARACTER", help="The character around quoted cells."),
    click.option("--escape", metavar="CHARACTER", help="The escape character, such as a backslash."),
    flag("--trim/--no-trim", help="Whether to drop spaces at the start of each cell."),
    click.option("--encoding", metavar="NAME", help="Such as cp949 or windows-1252."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--rows-at", metavar="KEY", help="The list that holds the rows, in a JSON object."),
)


def metadata_options(function: F) -> F:
    """Add the flags that replace a guess, or a key of the metadata."""
    for option in reversed(_METADATA_OPTIONS):
        function = option(function)
    return function


def reading_options(command: Callable[..., object]) -> Callable[..., object]:
    """Add the flags that all commands but convert share. The command gets them as `access`."""

    @click.option(
        "-g",
        "--google-application-credentials",
        "credentials",
        metavar="FILE",
        help="Credentials for a gs:// path. Default: Application Default Credentials.",
    )
    @click.option(
        "--billing-project", metavar="ID", help="The project that pays for a requester-pays bucket."
    )
    @click.option("-v", "--verbose", is_flag=True, expose_value=False, help="Show the traceback of an error.")
    @wraps(command)
    def with_access(credentials: str | None, billing_project: str | None, **others: Any) -> object:
        from tfr.storage import Access

        try:
            return command(access=Access(credentials, billing_project=billing_project), **others)
        except BaseException as error:
            if others.get("as_json"):  # so that a script always has an object to parse
                show_json({"status": "failed", "error": describe(error)})
            raise

    return with_access
