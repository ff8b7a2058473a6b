"""Convert tables to TFRecord shards, upload them, and read them back."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tfr.errors import InputError, StorageError, TfrError, UsageError

if TYPE_CHECKING:
    from tfr.pipeline.api import convert, write, write_dataframe
    from tfr.pipeline.result import Advanced, Began, Note, Result
    from tfr.reading.arrow import read_arrow
    from tfr.reading.dataframe import read_dataframe
    from tfr.reading.loader import feature_spec, load
    from tfr.reading.training.batches import batches
    from tfr.reading.training.source import source
    from tfr.reading.verify import Report, verify
    from tfr.reading.vocabularies import vocabulary

__version__ = "0.1.0"

__all__ = [
    "Advanced",
    "Began",
    "InputError",
    "Note",
    "Report",
    "Result",
    "StorageError",
    "TfrError",
    "UsageError",
    "batches",
    "convert",
    "feature_spec",
    "load",
    "read_arrow",
    "read_dataframe",
    "source",
    "verify",
    "vocabulary",
    "write",
    "write_dataframe",
]

# Imported on first use, so that `tfr --help` does not pay for Arrow.
_HOMES = {
    **dict.fromkeys(["convert", "write", "write_dataframe"], "tfr.pipeline.api"),
    **dict.fromkeys(["Advanced", "Began", "Note", "Result"], "tfr.pipeline.result"),
    "batches": "tfr.reading.training.batches",
    "source": "tfr.reading.training.source",
    "read_arrow": "tfr.reading.arrow",
    "read_dataframe": "tfr.reading.dataframe",
    "feature_spec": "tfr.reading.loader",
    "load": "tfr.reading.loader",
    "Report": "tfr.reading.verify",
    "verify": "tfr.reading.verify",
    "vocabulary": "tfr.reading.vocabularies",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tfr' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
