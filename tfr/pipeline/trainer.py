"""Check that the trainer of `--for` can read the records, and tell the user how to read a dataset."""

import os
from collections.abc import Mapping, Sequence

import numpy as np

from tfr.columns.types import tokenised
from tfr.dataset.foreign_names import split_of
from tfr.dataset.manifest import Manifest
from tfr.dataset.names import TFDS_FILES, index_path, shard_stem
from tfr.errors import InputError, UsageError
from tfr.features import Feature, example_default
from tfr.inputs.discover import resolve
from tfr.inputs.folders.splits import is_held_out
from tfr.metadata.model import Metadata
from tfr.storage.urls import absolute
from tfr.trainers.base import Contents, Target, Use
from tfr.words import count_of


def check_for_trainer(
    metadata: Metadata, features: Sequence[Feature], missing: Mapping[str, int], stored: Sequence[Feature]
) -> None:
    """Raise if the trainer would misread the records.

    `missing` counts, by feature, the records that lack it, if the input is records that are copied unchanged.
    """
    trainer = metadata.convert.trainer
    if not (trainer and (demands := trainer.demands(Contents(features, metadata.written, stored)))):
        return
    if rows := missing.get(demands.document):
        raise InputError(
            f"{trainer.title} stops at a record without {demands.document!r}, and the shards have "
            f"{count_of(rows, 'such record')}. To make those bad rows, name that feature with --column."
        )
    for mask in () if metadata.written else demands.all_ones:
        raise UsageError(
            f"{trainer.title} ignores {mask!r}, so it would take padded or packed ids for one document. To "
            f"check each record, pass --column {demands.document}=int_list --column {mask}=int_list."
        )


def check_converted(metadata: Metadata, manifest: Manifest, folder: str) -> None:
    """Raise unless an existing dataset has the settings that the trainer needs."""
    if not (trainer := metadata.convert.trainer):
        return
    found = {
        "format": manifest.format,
        "compression_type": manifest.compression,
        "index": all(manifest.extra(index_path(shard.name)) for shard in manifest.shards[:1]),
        "tfds": all(map(manifest.extra, TFDS_FILES)),
    }
    made_for = manifest.growth and manifest.growth.settings["convert"].get("for")
    is_unchecked = trainer.has_demands and made_for != metadata.convert.for_
    if is_unchecked or not trainer.settings.items() <= found.items():
        raise UsageError(
            f"The dataset in {folder} was not written for {trainer.title}. Run without --only-upload."
        )


def trainer_lines(metadata: Metadata, manifest: Manifest, folder: str, base: str) -> tuple[str, ...]:
    """Return the lines that point the trainer at the dataset in `folder`.

    The metadata's relative paths start at `base`.
    """
    if not (trainer := metadata.convert.trainer):
        return ()
    splits = _rows_by_split(manifest)
    globs = {split: shard_stem(manifest.name, manifest.container, split) + "*" for split in splits}
    # The manifest has the name of a tokenizer from the hub, but no path.
    tokenizers = {
        name: tokenizer.name
        for name, tokenizer in manifest.tokenizers.items()
        if not tokenizer.name.endswith(".json")
    }
    for column in tokenised(metadata.written):
        path = resolve(column.tokenizer or "", base).removesuffix("tokenizer.json")
        if os.path.isdir(path or "."):
            tokenizers[column.name] = os.path.abspath(path)
    contents = Contents(manifest.features, metadata.written)
    target = Target(absolute(folder).rstrip("/"), _uses(splits), globs, index_path, contents, tokenizers)
    remark = f"# No rows are for training, so this reads the split {target.split!r}."
    return (*[remark] * ("train" not in target.splits), *trainer.lines(target))


def load_line(manifest: Manifest, url: str) -> str | None:
    """Return a call that reads the dataset's training rows, or None if its features are not known."""
    if not manifest.features:
        return None
    split = next(iter(_uses(_rows_by_split(manifest)).values()), None)
    options = f", split={split!r}" if split else ""
    defaults = {
        feature.name: example_default(feature.dtype, feature.shape, feature.raw)
        for feature in manifest.features
        # Missing floats are read as NaN, unless they are lists of varying length.
        if manifest.missing.get(feature.name)
        and (feature.shape is None or np.dtype(feature.dtype).kind != "f")
    }
    if len(defaults) > 4:  # too many for a line, and Arrow has nulls
        return f"tfr.read_arrow({url!r}{options})"
    options += f", defaults={defaults}" if defaults else ""
    return f"tfr.batches({url!r}, 32{options})"


def _rows_by_split(manifest: Manifest) -> dict[str | None, int]:
    """The splits that have rows. A dataset without splits has the split None."""
    return {split: rows for split, rows in manifest.splits.items() if rows} or {None: manifest.rows}


def _uses(splits: Mapping[str | None, int]) -> dict[Use, str | None]:
    """Choose the splits to train and evaluate on, by name and then by size. Never train on a held-out one."""
    words = {split: split_of(split or "") for split in splits}
    others = [split for split in splits if not is_held_out(words[split])]
    held_out = [split for split in splits if split not in others]
    uses: dict[Use, list[str | None]] = {
        "train": sorted(others, key=lambda split: (split != "train", not words[split], -splits[split])),
        "eval": sorted(held_out, key=lambda split: "test" in (words[split] or "")),
    }
    return {use: found[0] for use, found in uses.items() if found}
