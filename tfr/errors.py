"""The failures that tfr expects. Each message gives the cause and the remedy."""

import sys
import warnings
from importlib import import_module
from typing import Any


class TfrError(Exception):
    """A run or a check failed. This is the base class of all tfr's errors.

    The message gives the cause and the remedy. `exit_code` is the command's exit code for the error.
    After a failed conversion, `result` is a `Result` that says how far the run got. Otherwise it is None.
    """

    exit_code = 1
    result: Any = None


class UsageError(TfrError):
    """The arguments or the metadata are wrong, or an optional package is not installed."""

    exit_code = 2


class InputError(TfrError):
    """An input file or a shard is malformed or damaged."""


class StorageError(TfrError):
    """A disk or a bucket failed, or refused a request."""


def warn_caller(text: str) -> None:
    """Issue a Python warning that points at the line which called tfr."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tfr."):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, stacklevel=level)


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise UsageError(
            f"{purpose} needs {error.name}, which is not installed. "
            f'Run `pip install ".[{extra}]"` in your clone of tfr, or `pip install {error.name}`.'
        ) from None
