"""The two files that let `tfds.builder_from_directory` read a dataset."""

import json
import re
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from tfr.columns.types import type_of
from tfr.dataset.manifest import Manifest, Shard
from tfr.dataset.names import TFDS_FILES, shard_stem
from tfr.errors import UsageError
from tfr.features import Feature
from tfr.trainers.tfds import ONLY_SPLIT

_CLASSES = "tensorflow_datasets.core.features"


def check_tfds(name: str, splits: Iterable[str], features: Iterable[Feature]) -> None:
    """Raise if TFDS could not read a dataset with this name, these splits or these features."""
    if "{" in name or "}" in name:
        raise UsageError(f"TFDS can't read the braces in {name!r}. Rename the dataset, or drop --tfds.")
    for split in splits:
        if split == "all" or not re.fullmatch(r"[\w-]+", split) or not any(map(str.isalnum, split)):
            raise UsageError(
                f"TFDS can't read a split called {split!r}: it reserves 'all', and takes only letters, "
                "digits, '_' and '-'. Rename the split, or drop --tfds."
            )
    if not list(features):
        raise UsageError("TFDS needs the features, and no manifest lists them for these shards. Drop --tfds.")


def tfds_files(manifest: Manifest) -> dict[str, bytes]:
    """File name -> content, for the folder that holds the shards."""
    check_tfds(manifest.name, manifest.splits, manifest.features)
    splits: dict[str | None, list[Shard]] = {}
    for shard in manifest.shards:
        splits.setdefault(shard.split, []).append(shard)
    info = {
        "name": _identifier(manifest.name),
        "version": "1.0.0",
        "fileFormat": manifest.container.extension,
        # A split without rows would make `as_dataset()` fail for all of them.
        "splits": [_split(manifest, shards) for shards in splits.values() if any(s.rows for s in shards)],
    }
    features = {f.name: _feature(f, bool(manifest.missing.get(f.name))) for f in manifest.features}
    described = _connector("features_dict.FeaturesDict", featuresDict={"features": features})
    return dict(zip(TFDS_FILES, map(_dump, (info, described)), strict=True))


def _identifier(name: str) -> str:
    identifier = re.sub(r"\W", "_", name, flags=re.ASCII)
    return identifier if identifier[:1].isalpha() else f"dataset_{identifier}"


def _split(manifest: Manifest, shards: list[Shard]) -> dict[str, Any]:
    split = shards[0].split
    return {
        "name": split or ONLY_SPLIT,
        # Spelled out, since TFDS's own {DATASET} stands for the identifier.
        "filepathTemplate": shard_stem(manifest.name, manifest.container, split) + "{SHARD_X_OF_Y}",
        "numBytes": str(sum(shard.bytes for shard in shards)),
        "shardLengths": [str(shard.rows) for shard in shards],
    }


def _feature(feature: Feature, has_missing: bool) -> dict[str, Any]:
    # Only a Tensor can be optional. TFDS then fills missing values with the dtype's minimum, or b"".
    if feature.values and feature.shape == () and not has_missing:
        # The JSON form holds the names exactly; the usual labels.txt would strip their spaces.
        names = json.dumps({"names": feature.values})
        return _connector("class_label_feature.ClassLabel", jsonFeature={"json": names})
    kind = type_of(feature)
    if kind.holds == "text" and not kind.is_list and not has_missing:
        return _connector("text_feature.Text", text={})
    if feature.raw and has_missing:  # TFDS can't fill in raw bytes, so each row is a list of 0 or 1 values
        return _connector(
            "sequence_feature.Sequence", sequence={"feature": _feature(feature, False), "length": "-1"}
        )
    # A bool with missing values stays int64, so that missing differs from false.
    is_bool = kind.arrow_type(feature) == pa.bool_() and not has_missing
    tensor = {
        "dtype": "bool" if is_bool else "string" if feature.dtype == "bytes" else feature.dtype,
        "shape": {"dimensions": ["-1"] if feature.shape is None else [str(n) for n in feature.shape]},
        "encoding": "bytes" if feature.raw else "none",
        "optional": has_missing and feature.shape is not None,  # a missing list is read as empty
    }
    return _connector("tensor_feature.Tensor", tensor=tensor)


def _connector(python_class: str, **content: Any) -> dict[str, Any]:
    return {"pythonClassName": f"{_CLASSES}.{python_class}", **content}


def _dump(content: dict[str, Any]) -> bytes:
    return json.dumps(content, indent=1).encode() + b"\n"
