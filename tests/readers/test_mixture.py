"""Every host gets the shares of rows that the weights ask for, evenly mixed."""

import math
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfr
from tfr.readers.mixture import Mixture

WEIGHTS = {"a": 0.7, "b": 0.29, "c": 0.01}


def write(**rows):
    """The ids of the first dataset start at 0, those of the next at a million, and so on."""
    for number, (name, count) in enumerate(rows.items()):
        data = {"id": np.arange(count) + number * 10**6, name: np.zeros(count, int)}
        tfr.write(data, name, num_shards=4, max_pool_size=1)


def with_batches(path, size, host=(0, 1), epochs=1, **options):
    return tfr.batches(path, size, shard=host, epochs=epochs, columns=["id"], **options)


def with_load(path, size, host=(0, 1), epochs=1, **options):
    context = tf.distribute.InputContext(num_input_pipelines=host[1], input_pipeline_id=host[0])
    data = tfr.load(
        path, batch_size=size, repeat=epochs or True, input_context=context, columns=["id"], **options
    )
    return data.as_numpy_iterator()


def ids(batches):
    return np.concatenate([batch["id"] for batch in batches])


def worst_of_1000(owners, weights):
    """Return the largest deviation from a weight, in rows, over any 1,000 consecutive rows."""
    sums = (np.cumsum([0, *(owners == n)]) for n in range(len(weights)))
    return max(
        np.abs(running[1000:] - running[:-1000] - 1000 * w).max()
        for running, w in zip(sums, weights, strict=True)
    )


@given(
    st.lists(st.integers(0, 3) | st.floats(0, 1000), min_size=1, max_size=200).filter(any),
    st.integers(0, 10**12),
)
def test_any_weights_are_met_closely_from_any_turn(weights, start):
    mixture = Mixture(weights)
    order, counts = mixture.order(start, start + 3000), mixture.counts(start, start + 3000)
    assert sorted(order) == list(range(3000))
    assert worst_of_1000(np.cumsum(counts).searchsorted(order, "right"), mixture.weights) < 6


@pytest.mark.parametrize("read", [with_batches, with_load])
@pytest.mark.parametrize("shuffle", [False, True])
def test_any_1000_rows_of_a_host_are_within_2_percent_and_each_dataset_repeats_alone(read, shuffle):
    write(a=8000, b=1200, c=8)
    hosts = [ids(islice(read(WEIGHTS, 77, (host, 4), None, shuffle=shuffle), 70)) for host in range(4)]
    assert max(worst_of_1000(host_ids // 10**6, list(WEIGHTS.values())) for host_ids in hosts) <= 2
    for number, rows in enumerate([8000, 1200, 8]):
        first = np.concatenate([host_ids[host_ids // 10**6 == number][: rows // 4] for host_ids in hosts])
        assert sorted(first % 10**6) == list(range(rows))


@pytest.mark.parametrize("read", [with_batches, with_load])
@pytest.mark.parametrize("epochs", [1, 3])
def test_it_ends_with_the_first_dataset_that_runs_out(read, epochs):
    write(a=5000, b=100, c=4)
    rows = ids(read({"a": 3, Path("b"): 1, "c": 0}, 64, epochs=epochs))
    assert rows[rows >= 10**6].tolist() == [*range(10**6, 10**6 + 100)] * epochs
    assert rows[rows < 10**6].tolist() == list(range(len(rows) - 100 * epochs))
    assert 0 <= len(rows) - 400 * epochs < 4
    even = list(read({"a": 3, "b": 1}, 64, epochs=epochs, drop_remainder=True))
    assert ids(even).tolist() == rows[: len(rows) // 64 * 64].tolist()


@pytest.mark.parametrize("options", [{}, {"cache": True, "shuffle": True}])
def test_tensorflow_knows_the_length(options):
    write(a=500, b=300)
    data = tfr.load({"a": 1, "b": 1}, columns=["id"], **options)
    for _ in range(2):
        assert len({int(row["id"]) for row in data}) == len(data) == 601


def test_with_a_list_each_host_gets_its_part_of_every_dataset():
    write(a=70, b=30, c=5)
    hosts = [ids(with_batches(["a", "b", "c"], 8, (host, 4))) // 10**6 for host in range(4)]
    counts = np.array([np.bincount(host_ids, minlength=3) for host_ids in hosts])
    assert (counts.sum(axis=0).tolist(), np.ptp(counts, axis=0).max()) == ([70, 30, 5], 1)
    assert np.ptp(counts.sum(axis=1)) == 1


@pytest.mark.parametrize("read", [tfr.batches, lambda path, size: tfr.load(path, batch_size=size)])
@pytest.mark.parametrize(
    ("path", "message"),
    [
        ({}, "needs a weight above 0"),
        ({"a": 0}, "needs a weight above 0"),
        *(
            ({"a": 1, "b": weight}, "The weight of b must be")
            for weight in (-1, "1", None, math.nan, math.inf)
        ),
        ({0.5: "a"}, "must be a number"),
        ({"a": 1, "b": 1}, r"'a' is int in a and absent in b\. .* columns="),
    ],
)
def test_a_wrong_mixture_is_refused(read, path, message):
    write(a=4, b=4)
    with pytest.raises(tfr.UsageError, match=message):
        read(path, 2)


@pytest.mark.parametrize("rows", [5, 70])
def test_the_rows_of_a_small_dataset_come_equally_often_also_after_a_restore(rows):
    write(a=5000, b=rows)
    counts, state = np.zeros(rows, int), None
    for hosts, weight, steps in ((16, 0.25, 20), (2, 0.2, 3), (7, 0.5, 1)):
        for host in range(hosts):
            batches = with_batches({"a": 1 - weight, "b": weight}, 32, (host, hosts), None, shuffle=True)
            if state:
                batches.set_state(state)
            host_ids = ids(islice(batches, steps))
            counts += np.bincount(host_ids[host_ids >= 10**6] - 10**6, minlength=rows)
        state = batches.get_state()
        assert np.ptp(counts) <= 2 * max(hosts / rows, 1)


def test_a_key_may_be_several_datasets_and_other_readers_take_no_weights():
    write(a=40, b=4, c=4)
    assert len(next(with_batches({"a": 1, ("b", "c"): 1}, 2, (0, 5)))["id"]) == 2
    with pytest.raises(tfr.UsageError, match="Weights are for"):
        tfr.source({"a": 1})


def test_a_damaged_shard_is_named():
    write(a=400, b=400)
    path = sorted(Path("b").glob("*.gz"))[2]
    path.write_bytes(bytes(path.stat().st_size))
    batches = with_batches({"a": 1, "b": 1}, 8)
    for _ in range(2):
        with pytest.raises(tfr.InputError, match=path.name):
            list(batches)
