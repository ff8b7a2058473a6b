"""Grain, the data loader of JAX."""

from typing import ClassVar

from tfr.trainers.base import Target, Trainer


class Grain(Trainer):
    title, reads = "Grain", "reads only ArrayRecord in any order"
    settings: ClassVar = {"format": "arrayrecord"}

    def lines(self, target: Target) -> list[str]:
        return [
            "import grain",
            "from etils import epath",
            f"shards = sorted(epath.Path({target.folder!r}).glob({target.globs[target.training_split]!r}))",
            "source = grain.sources.ArrayRecordDataSource(shards)  # of serialized tf.train.Example",
        ]
