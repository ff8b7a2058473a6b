"""What `tfr.batches` gives, and how it fails."""

import math
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tfr
from tests.support.run import snapshot
from tests.support.shards import ID, cut, flip, ids, publish, write
from tfr.features import Feature

FEATURES = [
    ID,
    Feature("x", "float", "float32", ()),
    Feature("text", "str", "bytes", ()),
    Feature("kind", "category", "int64", (), ("cat", "dog")),
    Feature("pair", "float_list", "float32", (2,)),
    Feature("list", "int_list", "int64", None),
    Feature("words", "str_list", "bytes", None),
]
ROWS = [
    {
        "id": -(2**63),
        "x": 0.5,
        "text": "한글\0",
        "kind": 0,
        "pair": [1.0, 2.0],
        "list": [1, 2],
        "words": ["a"],
    },
    {"id": 1, "list": [3, 4], "words": ["", "b"]},
    {"id": 2, "x": -math.inf, "text": "", "kind": 1, "pair": [3.0, 4.0]},
]
DEFAULTS = {"text": "none", "kind": "dog", "list": [], "words": []}


def numbers(batches):
    return [batch["id"].tolist() for batch in batches]


def plain(array):
    return [item.tolist() if isinstance(item, np.ndarray | np.generic) else item for item in array]


@pytest.mark.parametrize("size", [1, 2, 5])
def test_the_values_are_those_of_tfr_load(size):
    publish([ROWS[:2], [], ROWS[2:]], FEATURES)
    expected = tfr.load("out", batch_size=size, defaults=DEFAULTS)
    for batch, tensors in zip(tfr.batches("out", size, defaults=DEFAULTS), expected, strict=True):
        assert list(batch) == [feature.name for feature in FEATURES]
        for name, tensor in tensors.items():
            values = tensor.to_list() if name in ("list", "words") else tensor.numpy().tolist()
            assert repr(plain(batch[name])) == repr(values)
        assert [array.dtype.name for array in batch.values()] == [
            *("int64", "float32", "object", "int64", "float32", "object", "object")
        ]
        assert batch["list"].shape == batch["id"].shape  # also where the lists have one length
        assert all(array.flags.writeable for array in batch.values())


def test_splits_columns_epochs_and_the_remainder():
    publish({"train": [ids(3), ids(3, 5)], "test": [[{"id": 9, "x": 1.0}]]}, FEATURES[:2])
    assert numbers(tfr.batches("out", 4)) == [[0, 1, 2, 3], [4, 9]]
    assert numbers(tfr.batches("out", 4, split="train", epochs=2)) == [[0, 1, 2, 3], [4, 0, 1, 2], [3, 4]]
    assert numbers(tfr.batches("out", 4, drop_remainder=True)) == [[0, 1, 2, 3]]
    assert list(next(tfr.batches("out", 4, columns=["x"]))) == ["x"]
    assert next(tfr.batches("out", 50, split="test", epochs=None))["id"].tolist() == [9] * 50


def test_each_epoch_and_each_seed_has_a_different_order():
    publish([ids(start, start + 10) for start in range(0, 50, 10)])
    orders = [
        order
        for seed in (0, 1)
        for order in numbers(tfr.batches("out", 50, shuffle=True, seed=seed, epochs=2))
    ]
    assert [sorted(order) for order in orders] == [list(range(50))] * 4
    assert len(set(map(tuple, orders))) == 4


def test_the_order_that_saved_states_rely_on():
    """Never change these numbers without a new version of the state."""
    publish([[{"id": start + n, "pad": "x" * 900_000} for n in range(5)] for start in range(0, 90, 5)], ())
    batches = tfr.batches("out", 30, columns=["id"], shuffle=True, seed=7, epochs=2)
    starts = [batch[:3] for batch in numbers(batches)]
    assert starts == [[22, 5, 4], [38, 15, 33], [62, 30, 64], [68, 56, 65], [1, 13, 38], [3, 86, 74]]


@pytest.mark.parametrize("compression", ["NONE", "GZIP", "ZLIB"])
def test_another_tools_files(compression):
    write("d/a.tfrec", ROWS, compression)
    (batch,) = tfr.batches("d", 3)
    assert plain(batch["kind"]) == [[0], [], [1]]  # a missing value looks like an empty list
    assert repr(plain(batch["x"])) == "[0.5, nan, -inf]"


@pytest.mark.parametrize(
    ("late", "message"),
    [
        ({"id": 1.5}, "has 1 float32 value for 'id' at record 301"),
        ({"id": [1, 2]}, "has 2 int64 values for 'id' at record 301"),
        ({}, "lacks 'id' at record 301"),
        (b"no protobuf", "record 301 is not a tf.train.Example"),
    ],
)
def test_a_record_that_is_unlike_the_sample_is_named(late, message, monkeypatch):
    monkeypatch.setattr("tfr.readers.sample.READ_BYTES", 1000)
    write("a.tfrec", [*ids(300), late])
    with pytest.warns(UserWarning, match="from a sample"), pytest.raises(tfr.InputError, match=message):
        list(tfr.batches("a.tfrec", 10))


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("compression", ["NONE", "GZIP"])
def test_a_damaged_shard_never_ends_an_epoch_in_silence(shuffle, compression):
    path = publish([ids(100), ids(100, 900), ids(900, 999)], compression=compression)[1]
    flip(path, path.stat().st_size // 2)
    (problem,) = tfr.verify("out").problems
    assert path.name in problem.message
    batches = tfr.batches("out", 7, shuffle=shuffle)
    for _ in range(2):
        with pytest.raises(tfr.InputError) as caught:
            list(batches)
        assert str(caught.value).endswith(problem.message)


def test_a_shard_that_is_cut_replaced_or_gone():
    paths = publish([ids(1, 5), ids(5, 9)], compression="NONE")
    paths[1].write_bytes(paths[0].read_bytes())
    with pytest.raises(tfr.InputError, match="00001-of-00002 is damaged or was replaced"):
        list(tfr.batches("out", 2))
    with pytest.raises(tfr.InputError, match="00001-of-00002 is damaged or was replaced"):
        list(tfr.batches("out", 2, shard=(1, 2), drop_remainder=True))
    cut(paths[1], paths[1].stat().st_size // 2)
    with pytest.raises(tfr.InputError, match="is truncated"):
        tfr.batches("out", 2)
    paths[1].unlink()
    with pytest.raises(tfr.InputError, match="is missing"):
        tfr.batches("out", 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size must be"),
        ({"epochs": 0}, "epochs must be"),
        ({"shuffle": 100}, "shuffle must be"),
        ({"seed": None}, "seed must be"),
        ({"shard": (2, 2)}, "shard must be"),
        ({"shard": 1}, "shard must be"),
        ({"shard": (0, 4), "epochs": None}, "fewer rows"),
        ({"columns": ["idd"]}, "Did you mean 'id'"),
        ({"defaults": None}, "lack a feature: 'text' in 1"),
    ],
)
def test_a_wrong_argument_fails_at_the_call(options, message):
    publish([ROWS], FEATURES)
    with pytest.raises(tfr.UsageError, match=message):
        tfr.batches("out", **{"batch_size": 2, "defaults": DEFAULTS} | options)


def test_threads_a_fork_and_a_pickle_continue_from_the_same_position():
    publish([ids(50), ids(50, 100)])
    batches = tfr.batches("out", 1)
    next(batches)
    rest = [[n] for n in range(1, 100)]
    assert numbers(pickle.loads(pickle.dumps(batches))) == rest
    with batches._lock:  # as when another thread is inside next()
        if not (child := os.fork()):
            signal.alarm(30)
            os._exit(numbers(batches) != rest)
    assert os.waitpid(child, 0)[1] == 0
    with ThreadPoolExecutor(4) as pool:
        assert sorted(batch for taken in pool.map(numbers, [batches] * 4) for batch in taken) == rest


def test_a_list_of_datasets():
    publish({"train": [ids(2)], "test": [ids(2, 3)]}, name="a")
    publish({"train": [ids(3, 5)]}, name="b", compression="NONE")
    publish([[{"id": 1.5}]], [Feature("id", "float", "float32", ())], name="c")
    a, b, c = (Path(f"out/{name}.manifest.json") for name in "abc")
    assert numbers(tfr.batches([b, a], 9)) == [[3, 4, 0, 1, 2]]
    assert numbers(tfr.batches([a, b, a], 9, split="train")) == [[0, 1, 3, 4, 0, 1]]
    assert numbers(tfr.load([b, a], batch_size=9).as_numpy_iterator()) == [[3, 4, 0, 1, 2]]
    assert tfr.read_arrow([b, a]).read_all()["id"].to_pylist() == [3, 4, 0, 1, 2]
    assert tfr.read_dataframe([b, a])["id"].tolist() == [3, 4, 0, 1, 2]
    assert [row["id"] for row in tfr.source([b, b])] == [3, 4, 3, 4]
    assert tfr.verify([a, b]).rows == 5
    for read in (tfr.load, tfr.read_arrow, tfr.read_dataframe, lambda paths: tfr.batches(paths, 1)):
        with pytest.raises(tfr.UsageError, match=r"'id' is int in out/a\S+ and float in out/c"):
            read([a, c])
        with pytest.raises(tfr.UsageError, match="empty"):
            read([])


def test_manifests_in_a_list_must_agree_even_beside_another_tools_file():
    for name, values in {"a": ("cat", "dog"), "b": ("dog", "cat")}.items():
        publish([ids(1)], [Feature("id", "category", "int64", (), values)], name=name)
    paths = ["out/a.manifest.json", write("other.tfrecord", ids(1)), "out/b.manifest.json"]
    for read in (tfr.load, tfr.read_arrow, tfr.read_dataframe, lambda paths: tfr.batches(paths, 1)):
        with pytest.raises(tfr.UsageError, match=r"'id' is category of \['cat', 'dog'\] in out/a"):
            read(paths)


def test_sparse_rows_are_decoded_a_bounded_number_of_cells_at_a_time(monkeypatch):
    monkeypatch.setattr("tfr.readers.windows._MAX_CELLS", 100)
    publish([ids(45)], [ID, Feature("wide", "float_list", "float32", (9,))])
    batches = list(tfr.batches("out", 5))
    assert np.concatenate(numbers(batches)).tolist() == list(range(45))
    assert max(batch["wide"].base.size for batch in batches) == 90
    monkeypatch.setattr("tfr.readers.windows._MAX_CELLS", 40)
    assert [len(batch) for batch in tfr.read_arrow("out")] == [20, 20, 5]


def test_a_bucket(cloud):
    tfr.write(({"id": n, "pad": f"{n:500}"} for n in range(2000)), "out", index=True, num_shards=2)
    local = tfr.batches("out", 64, shuffle=True, shard=(1, 3))
    next(local)
    for name, content in snapshot().items():
        cloud.put(name, content)
    remote = tfr.batches(cloud.url, 64, shuffle=True, shard=(1, 3))
    remote.set_state(local.get_state())
    assert numbers(remote) == numbers(local) != []
    assert tfr.read_arrow(cloud.url).read_all()["id"].to_pylist() == list(range(2000))
    source = pickle.loads(pickle.dumps(tfr.source(cloud.url)))
    assert [source[row]["id"] for row in (1999, 0, 700, 1000)] == [1999, 0, 700, 1000]


def test_nothing_imports_tensorflow_and_an_unfinished_iterator_lets_python_exit():
    publish([ROWS], FEATURES, compression="NONE")
    write("other.tfrec", ROWS)
    script = f"""if True:
        import sys, tfr
        for path, defaults in ("out", {DEFAULTS}), ("other.tfrec", None):
            batches = tfr.batches(path, 2, shuffle=True, epochs=None, defaults=defaults)
            next(batches), tfr.source(path, defaults=defaults)[1], tfr.read_arrow(path).read_all()
        print([name for name in sys.modules if name.startswith(("tensorflow", "keras"))])
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("[]\n", "")
