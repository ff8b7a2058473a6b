"""Read the vocabulary of a category, from the manifest or from the file that it names."""

import msgspec
from msgspec.structs import replace

from tfr.columns.types import type_of
from tfr.columns.types.category import Categorical
from tfr.dataset.compatible import joined_features
from tfr.dataset.find import DatasetPaths, find_and_warn
from tfr.dataset.manifest import Manifest
from tfr.dataset.shards import Dataset, not_found, read_extra
from tfr.errors import InputError, UsageError
from tfr.features import Feature
from tfr.storage import Access, join


def vocabulary(path: DatasetPaths, feature: str) -> list[str]:
    """Return the vocabulary of a `category` or `category_list` feature.

    Records store a category as its index in this list. `path` is a dataset, or a list of datasets.

    >>> pets = {"pet": {"feature_type": "category", "values": ["cat", "dog"]}}
    >>> _ = tfr.write({"pet": ["dog", "cat", "dog"]}, "out", columns=pets)
    >>> tfr.vocabulary("out", "pet")
    ['cat', 'dog']
    """
    dataset = find_and_warn(path, [feature])
    for member in dataset.members_or_self:
        if not (known := categories_of(member)):
            raise UsageError(
                f"{member.path} has no manifest that lists a category. `tfr inspect` shows its types."
            )
        if feature not in known:
            raise not_found("category", feature, known, member.path)
    return list(entries_of(dataset, joined_features(dataset.manifests.values())[feature]))


def categories_of(dataset: Dataset) -> dict[str, Feature]:
    """The features that have a vocabulary, by name."""
    features = dataset.manifest.features if dataset.manifest else ()
    return {feature.name: feature for feature in features if issubclass(type_of(feature), Categorical)}


def entries_of(dataset: Dataset, feature: Feature) -> tuple[str, ...]:
    """Return the vocabulary of one of the dataset's features, in index order."""
    if not feature.vocabulary:
        return feature.values or ()
    dataset = dataset.members_or_self[0]  # all have equal vocabularies
    assert dataset.manifest
    return entries_in(dataset.manifest, dataset.folder, dataset.access, feature)


def entries_in(manifest: Manifest, folder: str, access: Access, feature: Feature) -> tuple[str, ...]:
    """Like `entries_of`, for a manifest that is in `folder`."""
    if not feature.vocabulary:
        return feature.values or ()
    if not (file := manifest.extra(feature.vocabulary.path)):
        url = join(folder, feature.vocabulary.path)
        raise InputError(
            f"The manifest of {manifest.name!r} is damaged: its `extras` lack {url}. Convert again."
        )
    return msgspec.json.decode(read_extra(access, join(folder, file.path), file), type=tuple[str, ...])


def with_entries(dataset: Dataset, feature: Feature) -> Feature:
    """Return the feature with its `values` loaded. This takes seconds for millions of entries."""
    return replace(feature, values=entries_of(dataset, feature)) if feature.vocabulary else feature
