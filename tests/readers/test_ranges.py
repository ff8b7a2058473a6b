"""The quick reader and its fallback give what the careful reader gives."""

import io
import random

import pytest

from tests.support.shards import write
from tfr.dataset.find import find_dataset
from tfr.readers.ranges import ShardRange, read_range
from tfr.records.container import BadShard
from tfr.records.tfrecord.read import RecordReader


def outcome(records):
    found = []
    try:
        found.extend(records)
    except BadShard as error:
        return found, error.record
    return found, None


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB", "NONE"])
def test_on_any_damage(compression):
    rng = random.Random(0)
    path = write("a.tfrec", [{"n": n, "s": "ab" * rng.randrange(50)} for n in range(300)], compression)
    intact, faults = path.read_bytes(), set()
    for _ in range(150):
        offset = rng.choice([rng.randrange(1, len(intact)), len(intact) - rng.randint(1, 9)])
        tail = rng.choice(
            [b"", rng.randbytes(1) + intact[offset + 1 :], intact[offset:] + intact, intact[offset:] + b"x"]
        )
        path.write_bytes(content := intact[:offset] + tail)
        dataset = find_dataset(path)
        blocks = read_range(dataset.access, ShardRange(dataset.shards[0]))
        found = outcome(block.record(row) for block in blocks for row in range(len(block)))
        assert found == outcome(RecordReader(io.BytesIO(content), "a"))
        faults.add(found[1])
    assert len(faults) > 20
