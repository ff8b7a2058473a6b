"""What a run does for the trainer of `--for`: check the records, and say how to point it at them."""

import os
from collections.abc import Mapping

from tfr.columns.types import tokenised
from tfr.dataset.manifest import Manifest
from tfr.dataset.names import TFDS_FILES, index_path, shard_stem
from tfr.errors import InputError, UsageError
from tfr.features import Feature
from tfr.inputs.discover import resolve
from tfr.metadata.model import Metadata
from tfr.storage.store import absolute
from tfr.trainers.base import Contents, Target
from tfr.words import count_of


def check_for_trainer(metadata: Metadata, features: tuple[Feature, ...], missing: Mapping[str, int]) -> None:
    """Raise if the trainer would misread the records. `missing` is of those that pass as they are."""
    if not (trainer := metadata.convert.trainer):
        return
    name = trainer.needed(Contents(features, metadata.written))
    if name and (rows := missing.get(name)):
        raise InputError(
            f"{trainer.title} stops at a record without {name!r}, and the shards have "
            f"{count_of(rows, 'such record')}. To make those bad rows, name that feature with --column."
        )


def check_converted(metadata: Metadata, manifest: Manifest, folder: str) -> None:
    """Raise unless a dataset that the run didn't write is as the trainer needs it."""
    if not (trainer := metadata.convert.trainer):
        return
    found = {
        "format": manifest.format,
        "compression_type": manifest.compression,
        "index": all(manifest.extra(index_path(shard.name)) for shard in manifest.shards[:1]),
        "tfds": all(map(manifest.extra, TFDS_FILES)),
    }
    if not trainer.settings.items() <= found.items():
        raise UsageError(
            f"{trainer.title} {trainer.reads}, and the dataset in {folder} was not written for it. Run "
            "without --only-upload."
        )
    check_for_trainer(metadata, manifest.features, manifest.missing)


def trainer_lines(metadata: Metadata, manifest: Manifest, folder: str, base: str) -> tuple[str, ...]:
    """`folder` holds the dataset, and the metadata's relative paths start at `base`."""
    if not (trainer := metadata.convert.trainer):
        return ()
    splits = dict.fromkeys(shard.split for shard in manifest.shards if shard.rows)
    globs = {split: shard_stem(manifest.name, manifest.container, split) + "*" for split in splits}
    # The manifest has the name of a tokenizer from the hub, but no path.
    tokenizers = {
        name: own.name for name, own in manifest.tokenizers.items() if not own.name.endswith(".json")
    }
    for column in tokenised(metadata.written):
        path = resolve(column.tokenizer or "", base).removesuffix("tokenizer.json")
        if os.path.isdir(path or "."):
            tokenizers[column.name] = os.path.abspath(path)
    contents = Contents(manifest.features, metadata.written)
    return tuple(trainer.lines(Target(absolute(folder).rstrip("/"), globs, contents, tokenizers)))
