"""The one rule for joining datasets: a stored value has to mean the same in all of them."""

from collections.abc import Collection, Iterable, Mapping
from itertools import combinations
from typing import NamedTuple

from msgspec.structs import replace

from tfr.columns.types import type_of
from tfr.dataset.manifest import Manifest
from tfr.errors import UsageError
from tfr.features import Feature, TokenizerFacts


class Meaning(NamedTuple):
    """What the values of a feature stand for."""

    type: str
    vocabulary: tuple[str, ...] | str | None  # its entries, or the hash of their file
    unknown: str | None
    tokenizers: tuple[TokenizerFacts, ...]

    def __str__(self) -> str:
        if isinstance(self.vocabulary, tuple):
            return f"{self.type} of {list(self.vocabulary[:20])!r:.200}"
        return " of ".join([self.type, *(own.name for own in self.tokenizers[:1])])


def check_compatible(datasets: Mapping[str, Manifest], names: Collection[str] | None = None) -> None:
    """Raise if a feature has another type, vocabulary or tokenizer in one of some datasets, by path.

    With `names`, only those features count.
    """
    paths: dict[str, dict[Meaning, str]] = {}  # for each feature, the first dataset with each meaning
    wanted = {name for name in names or () if isinstance(name, str)}  # a list may have 100,000
    for path, manifest in datasets.items():
        for feature in manifest.features:
            if names is None or feature.name in wanted:
                paths.setdefault(feature.name, {}).setdefault(_meaning(manifest, feature), path)
    for name, own in paths.items():
        for one, other in combinations(own, 2):
            if problem := _difference(one, other):
                raise UsageError(
                    f"{name!r:.80} is {one} in {own[one]} and {other} in {own[other]}. {problem}"
                )


def joined_features(manifests: Iterable[Manifest]) -> dict[str, Feature]:
    """Each feature that any of some compatible datasets has, with its longest vocabulary, by name."""
    features: dict[str, Feature] = {}
    for feature in (feature for manifest in manifests for feature in manifest.features):
        known = features.setdefault(feature.name, feature)
        longest = max(known, feature, key=lambda own: len(own.values or ()))
        features[feature.name] = replace(longest, shape=known.shape if known.shape == feature.shape else None)
    return features


def tokenizer_change(one: TokenizerFacts, other: TokenizerFacts) -> str:
    """Say how the ids of two tokenizers differ, if at all. The name counts only where there is no hash."""
    identity = "hash" if one.hash and other.hash else "name"
    pairs = ((key, getattr(one, key), getattr(other, key)) for key in (identity, "size", "bos", "eos", "pad"))
    return "; ".join(f"{key} was {was!r} and is {now!r}" for key, was, now in pairs if was != now)


def _meaning(manifest: Manifest, feature: Feature) -> Meaning:
    tokenizers = manifest.tokenizers if type_of(feature).holds == "ids" else {}
    own = tokenizers.get(feature.name.rpartition("/")[0])  # a name from `outputs` doesn't tell its column
    vocabulary = feature.vocabulary.digest if feature.vocabulary else feature.values
    kind = f"{feature.type} ({feature.dtype} {list(feature.shape or ())})" if feature.raw else feature.type
    return Meaning(kind, vocabulary, feature.unknown, (own,) if own else tuple(tokenizers.values()))


def _difference(one: Meaning, other: Meaning) -> str | None:
    if one.type != other.type:
        return "Datasets that are joined need equal types. Convert both with the same columns."
    grows = any(gains_entries(a.vocabulary, b.vocabulary, b.unknown) for a, b in ((one, other), (other, one)))
    if one.vocabulary != other.vocabulary and not grows:
        return (
            "Their vocabularies differ, so one index would stand for two values. Convert their input "
            "together, or convert one again with `values_from` set to the other."
        )
    for change in filter(None, map(tokenizer_change, one.tokenizers, other.tokenizers)):
        return f"Their tokenizers differ ({change}). Convert both with the same tokenizer and keys."
    return None


def gains_entries(long: object, short: object, unknown: str | None) -> bool:
    """Whether a vocabulary only has more entries at its end. With `unknown`, rows may have lost those."""
    return (
        isinstance(long, tuple) and isinstance(short, tuple) and long[: len(short)] == short and not unknown
    )
