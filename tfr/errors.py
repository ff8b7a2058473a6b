"""The failures that tfr expects. Each message gives the cause and the remedy."""

import sys
import warnings
from importlib import import_module
from typing import Any


class TfrError(Exception):
    """The run or the check failed."""

    exit_code = 1
    result: Any = None  # from a conversion: a `Result` that says how far it got


class UsageError(TfrError):
    """The arguments or the metadata are wrong."""

    exit_code = 2


class InputError(TfrError):
    """An input file or a shard can't be read as it is."""


class StorageError(TfrError):
    """A disk or a bucket refused or failed."""


def warn_caller(text: str) -> None:
    """Warn at the line of the program that called tfr."""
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
