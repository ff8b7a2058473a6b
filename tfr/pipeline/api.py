"""`tfr.convert` and `tfr.write_dataframe`."""

import logging
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

from tfr.errors import UsageError
from tfr.inputs.csv.input import CsvInput
from tfr.metadata.load import load
from tfr.metadata.model import Options
from tfr.pipeline.conversion import Conversion
from tfr.pipeline.result import Event, Note, Result

if TYPE_CHECKING:
    import pandas


def convert(metadata: str | os.PathLike[str] | Mapping[str, Any], **options: Unpack[Options]) -> Result:
    """Do what `tfr METADATA` does. `metadata` is a path, or the file's content as a dict.

    Options are the flags, with `_` for `-`. `on_event` gets progress and notes, from more than one
    thread; without it, notes go to the logger `tfr`. A failure raises `TfrError`, whose `result`
    says how far the run got.
    """
    path = None if isinstance(metadata, Mapping) else os.fspath(metadata)
    loaded, run = load(metadata, options)
    conversion = Conversion(loaded, run, options.get("on_event") or _log)
    with conversion.reporting_failure():
        if run.only_upload:
            return conversion.upload(["", os.path.dirname(path or "")])
        base = os.getcwd() if run.ray else ""  # a cluster's workers have working directories of their own
        return conversion.convert(CsvInput(loaded, path, conversion.access, conversion.tell, base))


def write_dataframe(
    df: "pandas.DataFrame",
    to_path: str | os.PathLike[str],
    name: str = "data",
    *,
    splits: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Write a DataFrame as a dataset, with feature types that follow its dtypes.

    `splits` is as in the metadata, and options are as for `convert`. Nothing is uploaded unless
    there is a `destination`, or `only_convert` is false.
    """
    from tfr.inputs.arrow.dataframe import stored_columns
    from tfr.inputs.arrow.input import ArrowInput

    if options.get("only_upload"):
        raise UsageError("write_dataframe has no only_upload. Call tfr.convert for that.")
    if options.get("only_convert") is None:
        options["only_convert"] = not options.get("destination")
    notes: list[Event] = []
    columns, values, unrounded = stored_columns(df, notes.append)
    document = {"name": name, "convert": {"to_path": to_path}, "columns": columns, "splits": splits}
    loaded, run = load(document, options)
    conversion = Conversion(loaded, run, options.get("on_event") or _log)
    for note in notes:
        conversion.tell(note)
    with conversion.reporting_failure():
        return conversion.convert(ArrowInput(loaded, values, unrounded))


def _log(event: Event) -> None:
    if isinstance(event, Note):
        level = {"detail": logging.DEBUG, "info": logging.INFO, "warning": logging.WARNING}[event.level]
        logging.getLogger("tfr").log(level, "%s", event.text)
