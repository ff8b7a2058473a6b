"""NVIDIA DALI."""

from typing import ClassVar

from tfr.features import Feature
from tfr.trainers.base import Target, Trainer

_MAX_FEATURES_SHOWN = 20
_TYPES = {"int64": ("int64", "0"), "float32": ("float32", "0.0"), "bytes": ("string", '""')}


class Dali(Trainer):
    title, reads = "DALI", "reads only uncompressed TFRecords that have an index"
    settings: ClassVar = {"format": "tfrecord", "compression_type": "NONE", "index": True}

    def lines(self, target: Target) -> list[str]:
        features = target.contents.features
        is_cut = not 0 < len(features) <= _MAX_FEATURES_SHOWN
        remark = "  # DALI needs a local copy or a mount of this" if "://" in target.folder else ""
        index = target.index_path("{shard.name}")  # for an f-string in the printed code
        return [
            "from pathlib import Path",
            "from nvidia.dali import fn, tfrecord",
            f"folder = Path({target.folder!r}){remark}",
            f"shards = sorted(folder.glob({target.globs[target.split]!r}))",
            "def read_row():  # call this in a pipeline",
            "    return fn.readers.tfrecord(",
            "        path=[str(shard) for shard in shards],",
            f'        index_path=[f"{{folder}}/{index}" for shard in shards],',
            "        features={" + "  # add your own: `tfr inspect` lists them" * is_cut,
            *(
                f"            {feature.name!r}: {_parser(feature)},"
                for feature in features[:_MAX_FEATURES_SHOWN]
            ),
            "        },",
            "    )",
        ]


def _parser(feature: Feature) -> str:
    dtype, default = _TYPES["bytes" if feature.raw else feature.dtype]
    if feature.shape is None:
        return f"tfrecord.VarLenFeature(tfrecord.{dtype}, {default})"
    return (
        f"tfrecord.FixedLenFeature({list(() if feature.raw else feature.shape)}, tfrecord.{dtype}, {default})"
    )
