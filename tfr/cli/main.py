"""The `tfr` command: picks a subcommand, and turns failures and signals into exit codes."""

import gc
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

import click

from tfr import __version__
from tfr.cli.output import Stopped, report_failure, say
from tfr.notices import listening

# Each is a module of this package with a `command`, which imports its library code when it runs.
COMMANDS = ("convert", "init", "inspect", "cat", "verify")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"tfr.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*COMMANDS, "-h", "--help", "--version"):
            args = ["convert", *args]
        return super().parse_args(ctx, args)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="tfr")
def main() -> None:
    """Convert CSV and TSV files to TFRecord shards, and upload them to Google Cloud Storage.

    `tfr METADATA` is short for `tfr convert METADATA`; see `tfr convert -h` for its options.

    \b
    Example:
      tfr init reviews.csv -o metadata.json
      tfr metadata.json --only-convert
      tfr inspect out/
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
        with listening(lambda notice: say(f"Warning: {notice.text}")):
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
