"""`tfr convert`, which is also plain `tfr METADATA`."""

from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from tfr.cli.help import GroupedCommand
from tfr.cli.options import PATH, flag, json_option, metadata_options
from tfr.cli.output import describe, say, show, show_json
from tfr.words import count_of, readable_size

if TYPE_CHECKING:
    from tfr.pipeline.result import Result

_OPTIONAL_VALUE = ("--only-convert", "--only-upload")
_BOOLEANS = ("true", "false", "t", "f", "yes", "no", "y", "n", "1", "0", "on", "off")
_optional_value = partial(click.option, type=bool, shell_complete=PATH.shell_complete, metavar="[BOOL]")


class ConvertCommand(GroupedCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # In `--only-convert m.json`, the file is not the flag's value.
        args = [
            f"{word}=true" if word in _OPTIONAL_VALUE and following.lower() not in _BOOLEANS else word
            for word, following in zip(args, [*args[1:], ""], strict=False)
        ]
        as_json = "--json" in args  # click consumes `args`
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            if as_json:
                _show_failure(error)
            raise


@click.command("convert", cls=ConvertCommand, short_help="Convert tables, and upload the shards.")
@click.argument("metadata", nargs=-1, required=True, type=PATH, metavar="DATA... | METADATA")
@click.option("-o", "--to-path", type=PATH, metavar="FOLDER", help="Write the dataset here.")
@click.option("--from-path", type=PATH, multiple=True, help="Replace the metadata's from_path. Repeatable.")
@metadata_options
@click.option(
    "--max-error",
    metavar="N",
    help="Fail if more than N rows are bad. Also a share such as 0.1%, or -1 for no limit. "
    "[default: 0 with DATA, else 100 rows or 10%, whichever is more]",
)
@flag("--dedup/--no-dedup", help="Drop duplicate rows, and keep the first.")
@click.option(
    "--dedup-by", multiple=True, metavar="COLUMN", help="Drop duplicates by this column. Repeatable."
)
@click.option("--format", metavar="tfrecord|arrayrecord", help="The kind of shard. [default: tfrecord]")
@click.option(
    "-c",
    "--compression-type",
    metavar="NAME",
    help="GZIP (the default), ZLIB or NONE; for ArrayRecord, ZSTD (the default) or NONE.",
)
@click.option(
    "--compression-level", type=int, metavar="1-9", help="Higher is smaller and slower. [default: 2]"
)
@click.option("--batch-size", type=int, metavar="N", help="Rows per shard. [default with METADATA: 1000]")
@click.option("--shard-size", metavar="SIZE", help="About this much per shard. [default with DATA: 100MB]")
@click.option("--num-shards", type=int, metavar="N", help="Exactly N shards per split.")
@flag("--shuffle/--no-shuffle", help="Shuffle all rows of all files.")
@click.option("--seed", type=int, metavar="N", help="The seed of --shuffle. [default: 0]")
@flag("--index/--no-index", help="Write an index for tfr.source or, with -c NONE, for NVIDIA DALI.")
@flag("--tfds", help="Also write metadata for TensorFlow Datasets. Implies -c NONE.")
@_optional_value("--only-convert", help="Upload nothing.")
@_optional_value("--only-upload", help="Convert nothing, and upload the output folder.")
@click.option(
    "--destination",
    metavar="URL",
    help="Upload to gs:// or s3://BUCKET/PREFIX. May hold {fingerprint}. [default with METADATA: gs://NAME]",
)
@flag("--append", help="Add the input files that the dataset doesn't have yet.")
@click.option(
    "--fail-on",
    metavar="KINDS",
    multiple=True,
    help="Add nothing if `tfr diff` finds any of schema,missing,range,values in the new rows.",
)
@click.option(
    "--ignore", metavar="FEATURE", multiple=True, help="A feature for --fail-on to skip. Repeatable."
)
@flag("--restore", help="With --append, also add files that `tfr drop` took out, or that may be copies.")
@flag("--overwrite", help="Replace a different dataset at the destination, or one with appends.")
@flag("--force", help="Convert everything again, even if the dataset is up to date.")
@flag("--delete-after-upload", help="Delete each shard once it is uploaded.")
@click.option(
    "-g",
    "--google-application-credentials",
    type=PATH,
    metavar="FILE",
    help="A GCS key file. [default: Application Default Credentials]",
)
@click.option("--gcp-project-id", metavar="ID", help="The project in which to create a missing bucket.")
@click.option("--billing-project", metavar="ID", help="The project that pays for a requester-pays bucket.")
@click.option("--bucket-location", metavar="LOCATION", help="Where to create a missing bucket.")
@click.option("--max-pool-size", type=int, metavar="N", help="Worker processes. [default: the usable cores]")
@click.option(
    "--chunksize",
    "--chunk-size",
    type=int,
    metavar="N",
    help="The most shards that a worker gets at once. [default: 10]",
)
@click.option("--ray", metavar="ADDRESS", help="Run on a Ray cluster.")
@click.option("--temp-dir", type=PATH, help="For large temporary files. [default: the output folder]")
@flag("--dry-run", help="Check and count the input, and write nothing.")
@json_option
@click.option("-q", "--quiet", is_flag=True, help="Print only warnings, rejects and errors.")
@click.option("-v", "--verbose", is_flag=True, help="Name each shard, and show tracebacks.")
def command(metadata: tuple[str, ...], as_json: bool, quiet: bool, verbose: bool, **options: Any) -> None:
    """Convert tables to TFRecord or ArrayRecord shards, and upload them.

    DATA is files, folders, globs, URLs (gs://, s3://, hf://, https://) or - for standard input. It needs -o.
    tfr guesses the types, and uploads only if you give a --destination.

    METADATA is a JSON file that says what to convert, and how. tfr uploads unless you give --only-convert.

    The same command again resumes a stopped run, and does nothing if the dataset is up to date.

    \b
    Examples:
      tfr reviews.parquet -o out --shuffle --split train=0.9,test=0.1
      tfr pages.jsonl -o out --for maxtext
      tfr metadata.json --only-convert
      tfr metadata.json --shuffle --shard-size 100MB --destination gs://my-bucket/reviews
      tfr metadata.json --from-path 2025-01-07.csv --append --destination gs://my-bucket/reviews
    """
    options = {name: None if value == () else value for name, value in options.items()}
    try:
        from tfr.cli.progress import Display
        from tfr.execution.process import reuse_memory
        from tfr.pipeline.api import convert

        reuse_memory()
        with closing(Display(quiet, verbose)) as display:
            result = convert(metadata, on_event=display.on_event, **options)
    except BaseException as error:
        if as_json:
            _show_failure(error)
        raise
    _report_rejects(result, result.added_rejected if options["append"] else result.rejected)
    if as_json:
        show_json(vars(result))
    elif not quiet:
        show(_summary(result))
        if result.trainer:
            show("\n".join(["\nTo read it:", *result.trainer]))
        elif result.load:
            say(f"To read it in Python: {result.load}")


def _show_failure(error: BaseException) -> None:
    from tfr.pipeline.result import Result

    show_json(vars(getattr(error, "result", None) or Result("failed", error=describe(error))))


def _report_rejects(result: "Result", rejected: int) -> None:
    if rejected:
        where = f"; see {result.rejects}" if result.rejects else " when this dataset was converted"
        where = " in the samples" if result.status == "planned" and not result.rejects else where
        say("\n  ".join([f"Rejected {count_of(rejected, 'bad row')}{where}", *result.first_rejects]))


def _summary(result: "Result") -> str:
    from tfr.features import TokenCounts

    verb = {"written": "Wrote", "unchanged": "Unchanged:", "planned": "Dry run: would write"}[result.status]
    if result.added:
        unit = "row" if result.source_rows is None else "record"
        added = f"{count_of(result.added_rows, unit)} from {count_of(len(result.added), 'file')}"
        verb = f"{'Added' if result.status == 'written' else 'Dry run: would add'} {added}, for a total of"
    splits = ", ".join(f"{split} {rows:,}" for split, rows in result.splits.items())
    rows = count_of(result.rows, "row" if result.source_rows is None else "record")
    rows += f" ({splits})" if splits else ""
    if result.source_rows is not None:
        rows += f", {'packed' if result.tokens else 'grouped'} from {count_of(result.source_rows, 'row')},"
    about = "about " if result.status == "planned" else ""
    uploaded = f", and uploaded {result.uploaded:,}" if result.uploaded else ""
    shards = f"{about}{count_of(result.shards, 'shard')} ({readable_size(result.bytes)})"
    tokens = (f"\nTokens of {name}: {TokenCounts(**counts)}" for name, counts in result.tokens.items())
    dropped = f"\nDropped {count_of(result.duplicates, 'duplicate')}." if result.duplicates else ""
    return f"{verb} {rows} in {shards}{uploaded}: {result.manifest}{dropped}{''.join(tokens)}"
