"""What all commands print. Results go to standard output, and all else to standard error."""

import re
import signal
import sys
from typing import Any

import click

from tfr.errors import TfrError

# Control codes and direction overrides: in a name or a cell they could redraw the terminal.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Stopped(BaseException):
    """SIGINT or SIGTERM arrived."""

    def __init__(self, number: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}.")
        self.exit_code = 128 + number


def harmless(text: str) -> str:
    """Escape the characters that could control a terminal."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(message: str) -> None:
    """Print a message to standard error."""
    click.echo(harmless(message), err=True)


def show(result: str) -> None:
    """Print a result to standard output."""
    click.echo(harmless(result))


def show_json(result: Any) -> None:
    import json

    import msgspec

    click.echo(json.dumps(result, default=msgspec.to_builtins))
    sys.stdout.flush()


def describe(error: BaseException) -> str:
    if isinstance(error, click.ClickException):
        from tfr.storage.urls import without_secrets

        return re.sub(r"\w+://[^\s']*[^\s').]", lambda url: without_secrets(url[0]), error.format_message())
    if isinstance(error, TfrError | Stopped):
        return str(error)
    if isinstance(error, MemoryError):
        return "Out of memory. Lower --max-pool-size, or use a larger machine."
    return f"Unexpected {type(error).__name__}: {error}. This is a bug in tfr; -v shows where."


def report_failure(error: BaseException) -> int:
    """Print one message, and return the exit code."""
    if isinstance(error, click.ClickException):
        message = describe(error)
        error.format_message = lambda: message  # type: ignore[method-assign]
        error.show()
        return error.exit_code
    if {"-v", "--verbose"} & set(sys.argv):
        import traceback

        say("".join(traceback.format_exception(error)))
    say(f"Error: {describe(error)}")
    return getattr(error, "exit_code", 1)
