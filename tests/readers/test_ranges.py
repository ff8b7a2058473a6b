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
    chance = random.Random(0)
    path = write("a.tfrec", [{"n": n, "s": "ab" * chance.randrange(50)} for n in range(300)], compression)
    sound, faults = path.read_bytes(), set()
    for _ in range(150):
        place = chance.choice([chance.randrange(1, len(sound)), len(sound) - chance.randint(1, 9)])
        tail = chance.choice(
            [b"", chance.randbytes(1) + sound[place + 1 :], sound[place:] + sound, sound[place:] + b"x"]
        )
        path.write_bytes(content := sound[:place] + tail)
        dataset = find_dataset(path)
        blocks = read_range(dataset.access, ShardRange(dataset.parts[0]))
        found = outcome(block.record(row) for block in blocks for row in range(len(block)))
        assert found == outcome(RecordReader(io.BytesIO(content), "a"))
        faults.add(found[1])
    assert len(faults) > 20
