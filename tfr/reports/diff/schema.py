"""Findings of the kind `schema`: changes that break a reader, or alter what a stored number means."""

import math
from collections.abc import Iterator
from dataclasses import replace

from tfr.dataset.compatible import tokenizer_change
from tfr.dataset.shards import Dataset
from tfr.features import Feature, TokenizerFacts
from tfr.readers.columns import MIXED
from tfr.reports.diff.chance import chance_of_change
from tfr.reports.diff.findings import Finding
from tfr.reports.diff.profile import Profile, Side
from tfr.reports.inspect.captions import type_text
from tfr.reports.share import Share
from tfr.words import count_of

_MOVES_SHOWN = 3


def with_types_of(other: Side, side: Side) -> Side:
    """Give a side with no manifest the other's types, since records don't say that an int64 is a time."""
    if other.schema.inferred or not side.schema.inferred:
        return side
    features = dict(side.schema.features)
    for name, feature in side.schema.features.items():
        known = other.schema.features.get(name)
        if known and not known.raw and known.dtype == feature.dtype and feature.type != MIXED:
            features[name] = Feature(
                name, known.type, feature.dtype, feature.shape, known.values, known.unknown
            )
    return replace(side, schema=replace(side.schema, features=features))


def one_sided_feature(profile: Profile, is_new: bool, other: Side, chance: float) -> Iterator[Finding]:
    """Report a feature that the other side lacks. Without a manifest, a rare one may be absent by chance."""
    inferred, present = other.schema.inferred, Share(profile.stored, profile.missing.total)
    if not inferred or present.fraction == 1 or chance_of_change(Share(0, other.rows), present) <= chance:
        check = "added" if is_new else "removed"
        yield Finding("schema", check, profile.feature.name, f"was {check}: {type_text(profile.stats)}")
        if inferred and not is_new and profile.filled:
            message = "was emptied or removed (without a manifest, these look the same)"
            yield Finding("missing", "emptied", profile.feature.name, message)


def type_findings(old: Profile, new: Profile, inferred: bool, chance: float) -> Iterator[Finding]:
    before, after = old.feature, new.feature
    if inferred:
        # Whether bytes look like text, and whether lists have one length, can turn on a single row.
        is_retyped = (before.type == MIXED) != (after.type == MIXED) or (
            before.type != MIXED and before.dtype != after.dtype
        )
        is_reshaped = before.shape != after.shape and _chance_of_shapes(old, new) <= chance
    else:
        is_retyped = (before.type, before.dtype) != (after.type, after.dtype)
        is_reshaped = before.shape != after.shape
    if is_retyped or is_reshaped:
        message = f"was {type_text(old.stats)}, and is {type_text(new.stats)}"
        yield Finding("schema", "retyped" if is_retyped else "reshaped", after.name, message)
    if before.values and after.values and before.values != after.values:
        yield from _moved_indices(after.name, before.values, after.values)


def _chance_of_shapes(old: Profile, new: Profile) -> float:
    """The chance that the rows of only one side all have a certain number of values."""
    if not (old.items and new.items):
        return 1.0
    length = math.prod(next(side.feature.shape for side in (old, new) if side.feature.shape is not None))
    return chance_of_change(old.items.share_at(length), new.items.share_at(length))


def _moved_indices(name: str, old: tuple[str, ...], new: tuple[str, ...]) -> Iterator[Finding]:
    """Report indices that now stand for another text. Entries added or dropped at the end don't count."""
    moved = [index for index, (was, now) in enumerate(zip(old, new, strict=False)) if was != now]
    if moved:
        shown = "; ".join(f"{i} was {old[i]!r:.80} and is {new[i]!r:.80}" for i in moved[:_MOVES_SHOWN])
        message = (
            f"{count_of(len(moved), 'position')} in its vocabulary changed: {shown}"
            f"{'; and more' * (len(moved) > _MOVES_SHOWN)}. `values_from` keeps the old indices"
        )
        yield Finding("schema", "indices", name, message)


def tokenizers_of(dataset: Dataset) -> dict[str, TokenizerFacts]:
    """The dataset's tokenizers, by column."""
    return dataset.manifest.tokenizers if dataset.manifest else {}


def tokenizer_findings(old: Dataset, new: Dataset) -> Iterator[Finding]:
    after = tokenizers_of(new)
    for column, was in tokenizers_of(old).items():
        if change := tokenizer_change(was, after.get(column, was)):
            yield Finding("schema", "tokenizer", column, f"its tokenizer changed: {change}")


def split_findings(old: Side, new: Side) -> Iterator[Finding]:
    if old.dataset.manifest and old.dataset.manifest == new.dataset.manifest:
        return  # two parts of one dataset, such as an append that is too small to reach every split
    for split, rows in old.splits.items():
        if rows and not new.splits.get(split):
            yield Finding(
                "schema", "split", None, f"The split {split!r} is gone, and had {count_of(rows, 'row')}"
            )
