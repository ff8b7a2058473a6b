import random
from pathlib import Path

import pytest
import tensorflow as tf

import tfr
from tests.support.run import snapshot
from tests.support.shards import ID, ids, publish
from tfr.dataset.find import find_and_warn
from tfr.readers.buffers import Buffers, RecordSize, estimate_record_sizes, size_buffers

LARGE = [{"id": 0, "x": bytes(400_000)}]


def record_sizes(path="out"):
    dataset = find_and_warn(path)
    return estimate_record_sizes(dataset.access, dataset.shards)


def small_then_large():
    rng = random.Random(0)
    return [{"id": n, "x": rng.randbytes(1000)} for n in range(1500)] + LARGE * 100


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("compression", ["GZIP", "ZLIB", "NONE"])
def test_record_sizes_are_uncompressed(compression, listed):
    publish([LARGE * 40, LARGE * 2], compression=compression)
    if not listed:
        Path("out/data.manifest.json").unlink()
    assert record_sizes() == [pytest.approx((400_000, 40), rel=0.1), pytest.approx((400_000, 2), rel=0.1)]


def test_large_records_after_a_small_start_are_counted():
    publish([small_then_large()])
    assert record_sizes() == [pytest.approx((26_000, 1600), rel=0.01)]


def test_shards_in_a_bucket_give_the_same_sizes(cloud):
    publish([small_then_large()])
    for name, content in snapshot().items():
        cloud.put(name, content)
    assert record_sizes(cloud.url) == record_sizes()


def test_a_few_shards_stand_for_many():
    publish([ids(10)] * 96)
    assert [size.rows for size in record_sizes()] == [30] * 32


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ([(100, 10**7)], (256, 16, 10_000, 8)),
        ([(8000, 10**7)], (16, 16, 10_000, 8)),
        ([(400_000, 5000)], (1, 6, 209, 1)),
        ([(400_000, 50_000)], (1, 6, 209, 1)),
        ([(100, 10**7), (400_000, 5000)], (1, 6, 209, 1)),  # the mean would be 300 bytes
        ([(100, 10**7), (100_000, 1)], (256, 16, 10_000, 8)),
        ([(2_000_000, 1000)], (1, 1, 41, 1)),
        ([(10**9, 10)], (1, 1, 1, 1)),
    ],
)
def test_buffers_follow_bytes(found, expected):
    assert size_buffers([RecordSize(*size) for size in found], 32) == expected


@pytest.mark.parametrize(("shuffle", "rows"), [(True, 77), (500, 500)])
def test_load_uses_the_sizes(monkeypatch, shuffle, rows):
    calls = []

    def spy(name):
        method = getattr(tf.data.Dataset, name)

        def record(data, *arguments, **options):
            calls.append((name, *(value for value in arguments if isinstance(value, int))))
            return method(data, *arguments, **options)

        monkeypatch.setattr(tf.data.Dataset, name, record)

    publish([ids(10)] * 6, [ID])
    monkeypatch.setattr("tfr.readers.loader.size_buffers", lambda *_: Buffers(7, 5, 77, 3))
    for name in ("batch", "interleave", "shuffle", "map", "prefetch"):
        spy(name)
    tfr.load("out", batch_size=32, shuffle=shuffle)
    assert {("batch", 7), ("interleave", 5), ("shuffle", rows), ("map", 3), ("prefetch", 3)} <= set(calls)
