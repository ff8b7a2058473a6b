"""Convert tables to TFRecord shards, upload them, and read them back.

>>> import tfr
>>> result = tfr.write({"text": ["good", "bad"], "stars": [5, 1]}, "reviews")
>>> result.rows
2
>>> tfr.read_arrow("reviews").read_all().to_pydict()
{'text': ['good', 'bad'], 'stars': [5, 1]}

Write     `convert` takes files, as the `tfr` command does. `write` and `write_dataframe` take data in memory.
Train     `load` is for TensorFlow, `torch_dataset` for PyTorch, `batches` for NumPy and JAX, and
          `source` for reading rows by index.
Analyse   `read_arrow` and `read_dataframe` read the rows. `feature_spec` and `vocabulary` describe them.
Serve     `transform` gives a request the features that the conversion gave the training rows.
Check     `verify` checks every checksum and count.

A path can be local, or a `gs://` or `s3://` URL. Every expected failure raises a `TfrError`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tfr.errors import InputError, StorageError, TfrError, UsageError

if TYPE_CHECKING:
    from tfr.dataset.vocabularies import vocabulary
    from tfr.events import Advanced, Began, Note
    from tfr.pipeline.api import convert, write, write_dataframe
    from tfr.pipeline.result import Result
    from tfr.pipeline.transform import transform
    from tfr.readers.arrow import read_arrow
    from tfr.readers.dataframe import read_dataframe
    from tfr.readers.loader import feature_spec, load
    from tfr.readers.training.batches import batches
    from tfr.readers.training.pytorch import torch_dataset
    from tfr.readers.training.source import source
    from tfr.reports.verify import Report, verify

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
    "torch_dataset",
    "transform",
    "verify",
    "vocabulary",
    "write",
    "write_dataframe",
]

# Imported on first use, so that `tfr --help` does not have to load Arrow.
_MODULES = {
    **dict.fromkeys(["convert", "write", "write_dataframe"], "tfr.pipeline.api"),
    **dict.fromkeys(["Advanced", "Began", "Note"], "tfr.events"),
    "Result": "tfr.pipeline.result",
    "batches": "tfr.readers.training.batches",
    "source": "tfr.readers.training.source",
    "torch_dataset": "tfr.readers.training.pytorch",
    "transform": "tfr.pipeline.transform",
    "read_arrow": "tfr.readers.arrow",
    "read_dataframe": "tfr.readers.dataframe",
    "feature_spec": "tfr.readers.loader",
    "load": "tfr.readers.loader",
    "Report": "tfr.reports.verify",
    "verify": "tfr.reports.verify",
    "vocabulary": "tfr.dataset.vocabularies",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'tfr' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
