"""TensorFlow's detection models: the Model Garden, and the Object Detection API."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.batch import Features
from tfr.columns.base import NO_IMAGE
from tfr.columns.column import Column
from tfr.columns.detection import ADDED, BACKGROUND, IMAGE, LABEL, detection_columns
from tfr.errors import UsageError
from tfr.features import LABEL_MAP
from tfr.trainers.base import GroupedRecords, Target, Trainer


class Detection(Trainer):
    title, reads = "TensorFlow's detection code", "reads only uncompressed TFRecords"
    settings: ClassVar = {"format": "tfrecord", "compression_type": "NONE"}
    has_demands = True
    added_features = ADDED

    def renamed(self, columns: Sequence[Column]) -> Mapping[str, Column]:
        return detection_columns(columns)

    def added(self, records: GroupedRecords) -> list[Features]:
        images = [records.images[IMAGE].get(group, NO_IMAGE) for group in range(len(records.numbers))]
        widths, heights = np.array([image.written for image in images], np.int64).T
        labels, entries = records.values[LABEL], records.vocabularies[LABEL].entries
        texts = arrays.take(entries, arrays.numbers_of(labels.values).clip(0))
        values = (
            arrays.binary_from([image.name.encode() for image in images]),
            # `source_id` is a row number: the models parse it as float32, where hashes would collide.
            arrays.binary_from([b"%d" % number for number in (records.numbers + 1).tolist()]),
            arrays.binary_from([image.format.lower().encode() for image in images]),
            arrays.to_arrow(heights),
            arrays.to_arrow(widths),
            arrays.lists(arrays.offsets_of(labels), texts),
        )
        return [
            Features((feature.name,), value)
            for feature, value in zip(self.added_features, values, strict=True)
        ]

    def files(self, vocabularies: Mapping[str, pa.Array]) -> dict[str, bytes]:
        first, *classes = vocabularies[LABEL].to_pylist()
        if first != BACKGROUND.encode():
            raise UsageError(f"Label 0 is for the background. Start the classes' list with {BACKGROUND}.")
        names = (re.sub(rb'[\0-\x1f"\\]', lambda found: b"\\%03o" % found[0][0], name) for name in classes)
        return {
            LABEL_MAP: b"".join(
                b'item {\n  id: %d\n  name: "%s"\n}\n' % entry for entry in enumerate(names, 1)
            )
        }

    def lines(self, target: Target) -> list[str]:
        [label] = [feature for feature in target.contents.features if feature.name == LABEL]
        classes = (label.vocabulary.size if label.vocabulary else len(label.values or ())) - 1
        lines = [f"# In the Object Detection API's pipeline.config, with num_classes: {classes}"]
        for use, split in target.splits.items():
            shards, label_map = (
                json.dumps(f"{target.folder}/{name}", ensure_ascii=False)
                for name in (target.globs[split], LABEL_MAP)
            )
            lines += [
                f"{use}_input_reader {{",
                f"  label_map_path: {label_map}",
                f"  tf_record_input_reader {{ input_path: {shards} }}",
                "}",
            ]
        return [*lines, f"# The Model Garden takes the same input_path, and num_classes: {classes + 1}."]
