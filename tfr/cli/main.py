"""The `tfr` command: picks a subcommand, and turns failures and signals into exit codes."""

import gc
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn

import click

from tfr import __version__, native
from tfr.cli.help import COMMON, write_group
from tfr.cli.output import Stopped, report_failure, say
from tfr.errors import UsageError
from tfr.events import listening
from tfr.words import closest

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# Each is a module of this package with a `command`, which imports its library code when it runs.
COMMANDS = ("convert", "init", "inspect", "diff", "cat", "verify", "drop")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"tfr.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*COMMANDS, "-h", "--help", "--version"):
            if not ctx.resilient_parsing:
                _refuse_mistyped(args[0])
            args = ["convert", *args]
        return super().parse_args(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        title = "Common options of a conversion (`tfr convert -h` has all)"
        write_group(title, COMMON, import_module("tfr.cli.convert").command, ctx, formatter)
        super().format_commands(ctx, formatter)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        """Offer files beside the commands. A shell either takes our words or lists files, never both."""
        from glob import escape, glob

        from click.shell_completion import CompletionItem

        if incomplete.startswith("-"):
            return list(import_module("tfr.cli.convert").command.shell_complete(ctx, incomplete))
        if commands := super().shell_complete(ctx, incomplete):
            return [*commands, *map(CompletionItem, sorted(glob(f"{escape(incomplete)}*")))]
        return [CompletionItem(incomplete, type="file")]


def _refuse_mistyped(word: str) -> None:
    """Raise if the first argument looks like a misspelt command, and is not a file."""
    if (
        word.isalpha()
        and not os.path.lexists(word)
        and (near := closest(word, [*COMMANDS, "help", "version"]))
    ):
        meant = near if near in COMMANDS else f"--{near}"
        raise UsageError(f"{word!r} is not a command or a file. Did you mean `tfr {meant}`?")


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__ + (" (native)" if native.kernel else ""), prog_name="tfr")
def main() -> None:
    """Convert CSV, TSV, JSON Lines, Parquet, Arrow and TFRecord files to TFRecord or ArrayRecord shards, and
    upload them to Google Cloud Storage or S3.

    `tfr DATA... -o FOLDER` and `tfr METADATA` are short for `tfr convert` with the same arguments.

    \b
    Examples:
      tfr reviews.parquet -o out --shuffle
      tfr hf://datasets/stanfordnlp/imdb -o out
      tfr inspect out
      tfr diff last-week out
      tfr init reviews.csv -o metadata.json
      tfr metadata.json --destination gs://my-bucket/reviews
    """


def run() -> NoReturn:
    # tfr does no linear algebra, and idle BLAS threads slow the start and make forking unsafe.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator reserves a gigabyte of address space, which `ulimit -v` counts.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Imports make many objects and no garbage, so the collector need not look as often.
    gc.set_threshold(200_000)
    signal.signal(signal.SIGINT, _stop)
    signal.signal(signal.SIGTERM, _stop)
    try:
        with listening(lambda note: say(f"Warning: {note.text}")):
            code = main(prog_name="tfr", standalone_mode=False) or 0
    except (Exception, Stopped) as error:
        code = report_failure(error)
    for stream in (sys.stdout, sys.stderr):
        with suppress(BrokenPipeError):
            stream.flush()
    # An ordinary exit would wait for upload threads that are stuck on a dead connection.
    os._exit(code)


def _stop(number: int, _: object) -> None:
    raise Stopped(number)
