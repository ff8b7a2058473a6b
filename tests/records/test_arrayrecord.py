"""Every reader opens ArrayRecord files, whoever wrote them, and reports every fault."""

import gc
import json
import multiprocessing
import pickle
import random
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tensorflow as tf

import tfr
from tests.support.run import cli, snapshot
from tests.support.shards import cat, cut, example, flip
from tests.support.tables import read_records, write_array_record
from tfr.dataset.find import find_dataset
from tfr.reports.inspect.inspection import inspect
from tfr.storage import Access

NAME = "data.array_record-00000-of-00001"


def rows(count, size=200):
    rng = random.Random(count)
    return [{"id": n, "t": rng.randbytes(rng.randrange(1, size)).hex()} for n in range(count)]


def foreign(table, options="group_size:1", name=NAME):
    return write_array_record(f"out/{name}", map(example, table), options)


def ours(table, **options):
    tfr.write(table, "out", name="data", format="arrayrecord", **options)
    return Path("out", NAME)


def converted(path):
    tfr.convert(path, to_path="copy", force=True)
    shards = sorted(Path("copy").glob("*.gz"))
    return [
        tf.train.Example.FromString(r).features.feature["id"].int64_list.value[0]
        for r in read_records(shards)
    ]


def inspected(path):
    return inspect(find_dataset(path, Access()), every_row=True).facts.rows


def backwards(path):
    source = tfr.source(path)
    return [int(source[n]["id"]) for n in reversed(range(len(source)))][::-1]


def flat(batches):
    return [int(n) for batch in batches for n in batch["id"]]


READERS = {
    "batches": lambda path: flat(tfr.batches(path, 64)),
    "shuffled": lambda path: sorted(flat(tfr.batches(path, 64, shuffle=True))),
    "arrow": lambda path: tfr.read_arrow(path).read_all()["id"].to_pylist(),
    "dataframe": lambda path: tfr.read_dataframe(path)["id"].tolist(),
    "source": backwards,
    "load": lambda path: flat(tfr.load(path, batch_size=64).as_numpy_iterator()),
}
pytestmark = pytest.mark.filterwarnings("ignore:.*no manifest")


@pytest.mark.parametrize(
    "options",
    [
        "",
        "group_size:1,uncompressed",
        "group_size:7,brotli",
        "group_size:100,snappy",
        "group_size:33,zstd:9,transpose",
        "group_size:300,pad_to_block_boundary",
    ],
)
def test_another_tools_file_is_read_by_all(options):
    table = rows(1000)
    foreign(table, options)
    foreign([], options, "empty.array_record")
    for name, read in READERS.items():
        assert read("out") == list(range(1000)), name
    assert (tfr.verify("out").rows, inspected("out")) == (1000, 1000)
    cli("out", "-o", "copy", "--shuffle")
    assert sorted(read_records(Path("copy").glob("*.gz"))) == sorted(map(example, table))


@pytest.mark.parametrize(
    "name", ["a.array_record", "a.arrayrecord", "a.array_record-00000-of-00001", "a-00001"]
)
def test_the_container_is_detected_from_the_content(name):
    path = foreign(rows(3), name=name)
    assert cat(path) == cat("out") == rows(3)


@pytest.mark.parametrize(("count", "size"), [(70_000, 2), (9, 400_000)])
def test_a_footer_or_a_record_may_span_blocks(count, size):
    table = rows(count, size)
    ours(table, compression_type="NONE")
    assert tfr.read_arrow("out").read_all().to_pylist() == table
    source = tfr.source("out")
    for n in random.Random(0).choices(range(count), k=50):
        assert source[n]["id"] == n


def test_a_record_keeps_its_last_zero_byte_in_tensorflow():
    table = [{"id": 0}] * 3
    assert example(table[0]).endswith(b"\0")
    foreign(table)
    assert READERS["load"]("out") == [0, 0, 0]


@pytest.mark.parametrize("write", [ours, foreign])
def test_a_bucket_is_read_as_a_folder_is(cloud, write):
    write(rows(5000))
    for name, content in snapshot().items():
        cloud.put(f"set/{name}", content)
    url = f"{cloud.url}/set"
    for name, read in READERS.items():  # tfr fetches the bytes, also for TensorFlow
        assert read(url) == list(range(5000)), name
    assert (tfr.verify(url).rows, inspected(url), cat(url, "-n", 2)) == (5000, 5000, rows(5000)[:2])
    cli(url, "-o", "copy")
    assert READERS["arrow"]("copy") == list(range(5000))


def faults(size, rng):
    yield from ((cut, keep) for keep in (0, 10, 64, size // 2, size - 65536, size - 1))
    # The signature, a chunk's header, the header of a block, the footer's block, and the postscript's.
    offsets = [0, 30, 70, 65536 + 3, size - 2 * 65536 + 30, size - 65536 + 70, size - 1]
    yield from ((flip, offset) for offset in offsets + rng.sample(range(size), 12))


@pytest.mark.parametrize("write", [ours, foreign])
@pytest.mark.parametrize("reader", [*READERS, "inspect", "input"])
def test_a_fault_raises_in_every_reader(write, reader):
    path = write(rows(1500))
    intact = path.read_bytes()
    read = (READERS | {"inspect": inspected, "input": converted})[reader]
    passed = []
    for damage, offset in faults(len(intact), random.Random(reader)):
        path.write_bytes(intact)
        damage(path, offset)
        try:
            found = read("out")
        except (tfr.TfrError, tf.errors.OpError) as error:
            assert NAME in str(error)  # noqa: PT017
        else:
            passed.append((damage.__name__, offset, found == list(range(1500))))
    assert passed == []


@pytest.mark.parametrize("write", [ours, foreign])
def test_verify_names_every_fault(write):
    path = write(rows(1500))
    intact = path.read_bytes()
    rng = random.Random(0)
    for damage, offset in [
        *faults(len(intact), rng),
        *((flip, n) for n in rng.sample(range(len(intact)), 200)),
    ]:
        path.write_bytes(intact)
        damage(path, offset)
        assert [Path(problem.path).name for problem in tfr.verify("out").problems] == [NAME], offset
    cut(path, len(intact) // 2)
    for command in ("verify", "cat"):
        done = cli(command, "out", code=1)
        assert f"{NAME} is truncated" in done.stdout + done.stderr


def test_the_records_before_a_fault_are_given_and_it_is_named():
    table = rows(500)
    path = foreign(table, "group_size:1,uncompressed")
    flip(path, path.read_bytes().index(table[300]["t"].encode()))
    done = cli("cat", path, "-n", 500, code=1)
    assert [json.loads(line) for line in done.stdout.splitlines()] == table[:300]
    assert "is damaged at record 301" in done.stderr


def test_threads_forks_and_pickles_share_a_source():
    ours(rows(3000))
    source, order = tfr.source("out"), random.Random(0).choices(range(3000), k=600)

    def check(source=source):
        assert [source[n]["id"] for n in order] == order

    check()
    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [source] * 3 + [pickle.loads(pickle.dumps(source))]))
    child.join(60)
    assert child.exitcode == 0


def test_a_source_has_more_shards_than_descriptors():
    tfr.write([{"id": n} for n in range(150)], "out", format="arrayrecord", batch_size=1)
    script = "import tfr; s = tfr.source('out'); assert [s[n]['id'] for n in range(150)] == list(range(150))"
    limit = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))  # noqa: E731
    subprocess.run([sys.executable, "-c", script], check=True, preexec_fn=limit)


@pytest.mark.parametrize("cache", [True, "cache"])
def test_a_shuffled_cache_survives_a_peek(cache):
    tfr.write([{"id": n} for n in range(2000)], "out", format="arrayrecord", batch_size=300)
    for attempt in range(8):
        cache_option = cache if cache is True else f"{cache}{attempt}"
        data = tfr.load("out", batch_size=100, shuffle=10, cache=cache_option, repeat=2)
        next(iter(data))
        assert sorted(flat(data.as_numpy_iterator())) == sorted([*range(2000)] * 2)


@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.parametrize("shuffle", [False, True])
def test_an_iterator_of_tensorflow_outlives_a_garbage_collection(shuffle, cache):
    tfr.write([{"id": n} for n in range(900)], "out", format="arrayrecord", batch_size=300)
    batches = tfr.load("out", batch_size=100, shuffle=shuffle, cache=cache).as_numpy_iterator()
    gc.collect()
    assert sorted(flat(batches)) == list(range(900))


def test_a_saved_position_resumes_inside_a_shard():
    tfr.write(rows(3000), "out", format="arrayrecord", num_shards=2)
    for shuffle in (False, True):
        first, again = (tfr.batches("out", 100, shuffle=shuffle) for _ in range(2))
        taken = flat(next(first) for _ in range(7))
        again.set_state(first.get_state())
        rest = flat(again)
        assert (rest, sorted(taken + rest)) == (flat(first), list(range(3000)))
