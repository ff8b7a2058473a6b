"""Grain, the data loader of JAX."""

import glob
from typing import ClassVar

from tfr.trainers.base import Target, Trainer


class Grain(Trainer):
    title, reads = "Grain", "has random access only to ArrayRecord shards"
    settings: ClassVar = {"format": "arrayrecord"}

    def lines(self, target: Target) -> list[str]:
        folder, names = glob.escape(target.folder), target.globs[target.split]
        return [
            "import grain",
            "from etils import epath",
            f"shards = sorted(map(str, epath.Path({folder!r}).glob({names!r})))",
            "source = grain.sources.ArrayRecordDataSource(shards)  # of serialized tf.train.Example",
        ]
