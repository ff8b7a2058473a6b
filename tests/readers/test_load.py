import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfr
from tests.support.shards import ID, cut, ids, image, publish, write
from tfr.features import Feature

UNEVEN = [ids(0, 1500), [], ids(1500, 1503), ids(1503, 1800), ids(1800, 2000)]


def loaded(data):
    return [int(n) for batch in data for n in np.ravel(batch["id"])]


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB", "NONE"])
def test_rows_come_in_order_in_full_batches(compression):
    publish(UNEVEN, compression=compression)
    data = tfr.load("out", batch_size=300)
    assert loaded(data) == list(range(2000))
    assert [len(batch["id"]) for batch in data] == [300] * 6 + [200]
    assert len(data) == 7


def test_another_tools_files_need_no_spec():
    def rows(n):
        picture = image("JPEG", 8, 6)
        return [
            {"id": n, "list": [1] * n, "pair": [1.0, 2.0], "image": picture}
            | ({"x": 0.5, "s": "a"} if n % 2 else {})
        ]

    for n, compression in enumerate(["NONE", "GZIP", "ZLIB"]):
        write(f"d/{n}.tfrec", rows(n), compression)
    members = [gzip.compress(write("member", rows(n)).read_bytes()) for n in (3, 4)]
    Path("d/3.tfrec").write_bytes(b"".join(members))
    (batch,) = tfr.load("d", batch_size=5)
    assert loaded([batch]) == [0, 1, 2, 3, 4]
    assert batch["list"].to_list() == [[1] * n for n in range(5)]
    assert batch["pair"].shape == (5, 2)
    assert batch["s"].to_list() == [[], [b"a"], [], [b"a"], []]
    np.testing.assert_equal(batch["x"].numpy(), [np.nan, 0.5, np.nan, 0.5, np.nan])
    assert tf.io.decode_jpeg(batch["image"][4]).shape == (6, 8, 3)
    single = list(tfr.load("d", defaults={"s": "none"}))[2]
    assert (single["s"], single["list"].numpy().tolist()) == (b"none", [1, 1])


def test_features_inferred_from_a_sample_come_with_a_warning(monkeypatch):
    monkeypatch.setattr("tfr.readers.sample.MOST_CELLS", 10)
    publish([ids(100)], features=())
    with pytest.warns(UserWarning, match="sample of 10 rows"):
        assert loaded(tfr.load("out")) == list(range(100))


@pytest.mark.parametrize("cache", [False, True])
def test_each_epoch_is_another_permutation_and_the_seed_repeats_them(cache):
    publish(UNEVEN)
    first, again = (
        loaded(tfr.load("out", batch_size=500, shuffle=True, seed=1, cache=cache, repeat=2)) for _ in range(2)
    )
    assert first == again
    assert first[:2000] != first[2000:]
    assert sorted(first[:2000]) == sorted(first[2000:]) == list(range(2000))


def test_a_cached_epoch_needs_no_files():
    publish(UNEVEN)
    data = tfr.load("out", batch_size=500, cache=True)
    first = loaded(data)
    shutil.rmtree("out")
    assert loaded(data) == first


@pytest.mark.parametrize("shuffle", [False, True])
def test_hosts_together_see_each_record_once(shuffle):
    publish(UNEVEN)
    contexts = [tf.distribute.InputContext(2, host) for host in range(2)]
    seen = [loaded(tfr.load("out", batch_size=64, shuffle=shuffle, input_context=c)) for c in contexts]
    assert all(seen)
    assert sorted(seen[0] + seen[1]) == list(range(2000))
    with pytest.raises(tfr.UsageError, match=r"fewer shards with rows \(4\) than there are hosts \(5\)"):
        tfr.load("out", input_context=tf.distribute.InputContext(5, 0))


@pytest.mark.parametrize("shuffle", [False, True])
def test_label_columns_map_fn_and_static_shapes(shuffle):
    features = [ID, Feature("y", "int", "int64", ()), Feature("v", "float_list", "float32", (2,))]
    rows = [{"id": n, "y": 7, "v": [1.0, 2.0]} for n in range(10)]
    publish({"train": [rows], "test": [rows[:1]]}, features)
    options = {"split": "train", "columns": ["v"], "label": "y", "batch_size": 4, "shuffle": shuffle}
    data = tfr.load("out", drop_remainder=True, map_fn=lambda x, y: (x, y + 1), **options)
    assert data.element_spec == ({"v": tf.TensorSpec([4, 2])}, tf.TensorSpec([4], tf.int64))
    assert [y.numpy().tolist() for _, y in data] == [[8] * 4] * 2
    assert [len(y) for _, y in tfr.load("out", repeat=True, **options).take(9)] == [4] * 9


def test_missing_values_need_defaults_at_the_call():
    features = [
        Feature("x", "float_list", "float32", (2,)),
        Feature("n", "int", "int64", ()),
        Feature("c", "category", "int64", (), ("cat", "dog")),
        Feature("v", "int_list", "int64", None),
    ]
    publish([[{"x": [1.0, 2.0], "n": 1, "c": 0, "v": [1]}, {}]], features)
    with pytest.raises(tfr.UsageError, match=r"defaults=\{'n': -1, 'c': -1, 'v': \[\]\}"):
        tfr.load("out")
    (batch,) = tfr.load("out", batch_size=2, defaults={"n": 0, "c": "dog", "v": []})
    np.testing.assert_equal(batch["x"].numpy(), [[1, 2], [np.nan, np.nan]])
    assert (list(batch["n"]), list(batch["c"]), batch["v"].to_list()) == ([1, 0], [0, 1], [[1], []])
    for name, default in (("n", 0.5), ("c", "bird"), ("v", [1]), ("x", [1, 2, 3])):
        with pytest.raises(tfr.UsageError, match="does not suit"):
            tfr.load("out", columns=[name], defaults={name: default})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "idd"}, "Did you mean 'id'"),
        ({"defaults": {"zzz": 1}}, "no feature 'zzz'"),
        ({"split": "train"}, "no splits"),
        ({"batch_size": 0}, "batch_size"),
        ({"shuffle": -1}, "shuffle"),
        ({"drop_remainder": True}, "needs a batch_size"),
    ],
)
def test_bad_arguments_fail_at_the_call(options, message):
    publish([ids(1)])
    with pytest.raises(tfr.UsageError, match=message):
        tfr.load("out", **options)


def test_a_truncated_or_missing_shard_fails_at_the_call():
    paths = publish([ids(5), ids(5)])
    cut(paths[1], -8)
    with pytest.raises(tfr.InputError, match="truncated"):
        tfr.load("out")
    paths[0].unlink()
    with pytest.raises(tfr.InputError, match="missing"):
        tfr.load("out")


def test_a_feature_with_two_dtypes_can_be_left_out():
    write("a.tfrec", [{"id": 0, "x": 1}, {"id": 1, "x": 0.5}])
    with pytest.raises(tfr.UsageError, match="dtype of 'x' differs"):
        tfr.load("a.tfrec")
    assert loaded(tfr.load("a.tfrec", columns=["id"])) == [0, 1]


def test_one_cache_path_serves_each_split_host_and_version_its_own_rows():
    def cached(**options):
        return loaded(tfr.load("out", cache="cache", **options))

    publish({"train": [ids(2), ids(2, 4)], "test": [ids(4, 6)]}, compression="NONE")
    assert (cached(split="train"), cached(split="test")) == ([0, 1, 2, 3], [4, 5])
    hosts = [tf.distribute.InputContext(2, host) for host in range(2)]
    assert [cached(split="train", input_context=host) for host in hosts] == [[0, 1], [2, 3]]
    publish({"train": [ids(2), ids(2, 4)], "test": [ids(6, 8)]}, compression="NONE")
    assert cached(split="test") == [6, 7]
    files = set(Path().glob("cache*"))
    assert cached(split="train") == [0, 1, 2, 3]
    assert set(Path().glob("cache*")) == files


@pytest.mark.parametrize("options", [{"label": ["id"]}, {"columns": [["id"]]}])
def test_a_list_is_not_a_name(options):
    publish([ids(2)])
    with pytest.raises(tfr.UsageError, match="feature"):
        tfr.load("out", **options)


@pytest.mark.parametrize("cache", [True, "cache"])
def test_cached_shards_come_in_a_new_order_each_epoch(cache):
    publish([ids(n, n + 2) for n in range(0, 80, 2)])
    # A buffer of one row leaves only the order of the shards.
    options = {"batch_size": 80, "shuffle": 1, "seed": 1}
    plain, cached = tfr.load("out", **options), tfr.load("out", cache=cache, **options)
    expected = [loaded(plain) for _ in range(3)]
    assert len(set(map(tuple, expected))) == 3
    first = loaded(cached)
    shutil.rmtree("out")
    assert [first, loaded(cached), loaded(cached)] == expected


def test_a_shuffled_cache_does_not_reorder_a_plain_load():
    publish(UNEVEN)
    assert loaded(tfr.load("out", batch_size=500, cache="cache", shuffle=True)) != list(range(2000))
    assert loaded(tfr.load("out", batch_size=500, cache="cache")) == list(range(2000))


@pytest.mark.parametrize("cache", [True, "cache"])
def test_a_shuffled_cache_survives_a_peek_and_a_strategy(cache):
    publish(UNEVEN)
    strategy = tf.distribute.MirroredStrategy(["CPU:0"])
    for attempt in range(8):  # the peek races with the threads that fill the caches
        cache_option = cache if cache is True else f"{cache}{attempt}"
        data = tfr.load("out", batch_size=100, shuffle=10, cache=cache_option, repeat=2)
        next(iter(data))
        assert sorted(loaded(strategy.experimental_distribute_dataset(data))) == sorted([*range(2000)] * 2)


def test_many_shards_share_a_few_caches(monkeypatch):
    monkeypatch.setattr("tfr.readers.loader._MAX_CACHES", 3)
    publish([ids(n, n + 1) for n in range(10)])
    data = tfr.load("out", shuffle=True, cache="cache")
    assert sorted(loaded(data)) == sorted(loaded(data)) == list(range(10))
    assert len(list(Path().glob("cache*.index"))) == 3
