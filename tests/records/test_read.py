import gzip
import io
import pickle
import random
import struct
import tracemalloc
import zlib
from collections import deque
from pathlib import Path

import pytest
import tensorflow as tf

from tfr.checksum import file_crc
from tfr.records.container import BadShard, NotRecords, ShardSummary
from tfr.records.tfrecord.read import RecordReader

COMPRESSIONS = ["NONE", "GZIP", "ZLIB"]
RECORDS = [random.Random(n).randbytes(n) for n in (5, 0, 40, 17)]


def written(records, compression="NONE"):
    with tf.io.TFRecordWriter("shard", compression.replace("NONE", "")) as writer:
        for record in records:
            writer.write(record)
    return Path("shard").read_bytes()


def read(content):
    return list(RecordReader(io.BytesIO(content), "shard"))


def check_stream(stream):
    reader = RecordReader(stream, "shard")
    deque(reader.frames(), 0)
    return reader.checked()


def fault(content):
    with pytest.raises(BadShard) as caught:
        read(content)
    return caught.value


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("records", [[], RECORDS, [bytes(5_000_000), *RECORDS * 3000]], ids=len)
def test_reads_what_tensorflow_writes(compression, records):
    content = written(records, compression)
    assert read(content) == records
    assert check_stream(io.BytesIO(content)) == ShardSummary(
        compression, len(records), len(content), file_crc("shard")
    )


def test_gzip_members_may_end_anywhere_and_reads_may_be_short():
    class Trickle(io.BytesIO):
        def read(self, size):
            return super().read(1)

    plain = written(RECORDS)
    content = b"".join(gzip.compress(part) for part in (plain[:7], b"", plain[7:60], plain[60:]))
    assert read(content) == list(RecordReader(Trickle(content), "shard")) == RECORDS


@pytest.mark.parametrize("start", [b"\x1f\x8b\x08", b"\x78\x9c", b"\x78\x01"])
def test_a_plain_file_may_start_like_a_compressed_one(start):
    content = written([bytes(int.from_bytes(start, "little"))])
    assert content.startswith(start)
    assert check_stream(io.BytesIO(content)).compression == "NONE"


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_every_cut_is_noticed(compression):
    between_records = {len(written(RECORDS[:n])) for n in range(4)} if compression == "NONE" else set()
    content = written(RECORDS, compression)
    for size in set(range(1, len(content))) - between_records:
        assert fault(content[:size]).fault == "truncated", size


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_every_changed_byte_is_noticed(compression):
    content = written(RECORDS, compression)
    unchecked = range(4, 10) if compression == "GZIP" else ()  # gzip's time stamp and system
    for offset in set(range(len(content))) - set(unchecked):
        changed = bytearray(content)
        changed[offset] ^= 0xFF
        assert "damaged" in str(error := fault(changed)) or "truncated" in str(error), offset


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zlib.compress])
def test_the_damaged_record_is_named(compress):
    content = bytearray(written(RECORDS))
    content[content.index(RECORDS[2])] ^= 1
    error = pickle.loads(pickle.dumps(fault(compress(content))))
    assert (error.fault, error.record) == ("damaged", 3)
    assert str(error).startswith("shard is damaged at record 3:")


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_the_trailer_and_what_follows_it_are_checked(compression):
    content = written(RECORDS, compression)
    assert "damaged after record 4" in str(fault(content[:-1] + bytes([content[-1] ^ 1])))
    assert "other bytes follow" in str(fault(content + b"more"))


@pytest.mark.parametrize(
    ("content", "what"),
    [
        (b"text,label\nfine,1\n", "looks like text"),
        (b"a,b\n", "looks like text"),
        (b"80,starts like zlib\n", "looks like text"),
        (gzip.compress(b"text,label\nfine,1\n", mtime=0), "text, compressed with GZIP"),
        (b"PAR1" + bytes(50), "Parquet"),
        (bytes(100), "or is damaged at record 1"),
    ],
)
def test_other_files_are_named_for_what_they_are(content, what):
    error = fault(content)
    assert isinstance(error, NotRecords)
    assert what in str(error)


def test_an_absurd_length_is_refused():
    length = struct.pack("<Q", 1 << 60)
    checksum = written([length])[-4:]
    assert "claims" in str(fault(length + checksum + bytes(100)))


def test_memory_is_bounded():
    stream = io.BytesIO(gzip.compress(written([bytes(100_000)]) * 500, 6))
    tracemalloc.start()
    rows = check_stream(stream).rows
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == 500
    assert peak < 10_000_000
