"""TensorFlow Datasets."""

from typing import ClassVar

from tfr.trainers.base import Target, Trainer

ONLY_SPLIT = "train"  # TFDS has no dataset without splits


class Tfds(Trainer):
    title, reads = "TFDS", "makes a tf.data.Dataset only of uncompressed TFRecords"
    settings: ClassVar = {"format": "tfrecord", "compression_type": "NONE", "tfds": True}

    def lines(self, target: Target) -> list[str]:
        split = target.split or ONLY_SPLIT
        return [
            "import tensorflow_datasets as tfds",
            f"rows = tfds.builder_from_directory({target.folder!r}).as_dataset(split={split!r})",
        ]
