"""Check that datasets can be joined: a stored value must mean the same in all of them."""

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
        return " of ".join([self.type, *(tokenizer.name for tokenizer in self.tokenizers[:1])])


def check_compatible(datasets: Mapping[str, Manifest], names: Collection[str] | None = None) -> None:
    """Raise if a feature's type, vocabulary or tokenizer differs between the datasets (keyed by path).

    If `names` is given, only those features are checked.
    """
    paths: dict[str, dict[Meaning, str]] = {}  # for each feature, the first dataset with each meaning
    # A set, since there may be 100,000 names.
    wanted = {name for name in names or () if isinstance(name, str)}
    for path, manifest in datasets.items():
        for feature in manifest.features:
            if names is None or feature.name in wanted:
                paths.setdefault(feature.name, {}).setdefault(_meaning(manifest, feature), path)
    for name, meanings in paths.items():
        for one, other in combinations(meanings, 2):
            if problem := _difference(one, other):
                raise UsageError(
                    f"{name!r:.80} is {one} in {meanings[one]} and {other} in {meanings[other]}. {problem}"
                )


def joined_features(manifests: Iterable[Manifest]) -> dict[str, Feature]:
    """Return all features of some compatible datasets by name, each with its longest vocabulary."""
    features: dict[str, Feature] = {}
    for feature in (feature for manifest in manifests for feature in manifest.features):
        known = features.setdefault(feature.name, feature)
        longest = max(known, feature, key=lambda candidate: len(candidate.values or ()))
        features[feature.name] = replace(longest, shape=known.shape if known.shape == feature.shape else None)
    return features


def tokenizer_change(one: TokenizerFacts, other: TokenizerFacts) -> str:
    """Describe how two tokenizers differ, or return "". Names are compared only if a hash is missing."""
    identity = "hash" if one.hash and other.hash else "name"
    pairs = ((key, getattr(one, key), getattr(other, key)) for key in (identity, "size", "bos", "eos", "pad"))
    return "; ".join(f"{key} was {was!r} and is {now!r}" for key, was, now in pairs if was != now)


def _meaning(manifest: Manifest, feature: Feature) -> Meaning:
    tokenizers = manifest.tokenizers if type_of(feature).holds == "ids" else {}
    # A feature renamed by `outputs` has no column in its name, so all tokenizers count for it.
    tokenizer = tokenizers.get(feature.name.rpartition("/")[0])
    vocabulary = feature.vocabulary.digest if feature.vocabulary else feature.values
    kind = f"{feature.type} ({feature.dtype} {list(feature.shape or ())})" if feature.raw else feature.type
    return Meaning(
        kind, vocabulary, feature.unknown, (tokenizer,) if tokenizer else tuple(tokenizers.values())
    )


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
    """Whether the vocabulary `long` is `short` with more entries at the end.

    Always False with `unknown`, since old rows may have stored the added entries as `unknown`.
    """
    return (
        isinstance(long, tuple) and isinstance(short, tuple) and long[: len(short)] == short and not unknown
    )
