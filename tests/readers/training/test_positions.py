"""Hosts divide the rows exactly, and a saved state continues exactly."""

import json
import shutil
from itertools import accumulate, islice, pairwise
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tfr
from tests.support.shards import ids, publish

SHARDS = st.lists(st.integers(0, 30), min_size=1, max_size=20).filter(any)
KINDS = st.sampled_from(["NONE", "GZIP", "no manifest", "indexed"])
in_one_folder = settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
pytestmark = pytest.mark.usefixtures("small_windows")


def make(sizes, kind):
    shutil.rmtree("out", ignore_errors=True)
    if kind == "indexed":
        tfr.write(ids(sum(sizes)), "out", index=True, batch_size=max(sizes), max_pool_size=1)
        return
    shards = [ids(*bounds) for bounds in pairwise(accumulate(sizes, initial=0))]
    publish(shards, compression="NONE" if kind == "NONE" else "GZIP")
    if kind == "no manifest":
        Path("out/data.manifest.json").unlink()


def numbers(batches):
    return [batch["id"].tolist() for batch in batches]


@pytest.mark.parametrize("hosts", range(1, 17))
@settings(in_one_folder, max_examples=5)
@given(st.data())
def test_hosts_are_disjoint_and_complete(hosts, data):
    sizes, size, epochs = data.draw(SHARDS), data.draw(st.integers(1, 5)), data.draw(st.integers(1, 2))
    make(sizes, data.draw(KINDS))
    options = {"shuffle": data.draw(st.booleans()), "epochs": epochs}
    rows, counts, full = [], [], []
    for host in range(hosts):
        batches = numbers(tfr.batches("out", size, shard=(host, hosts), seed=host, **options))
        even = numbers(
            tfr.batches("out", size, shard=(host, hosts), seed=host, drop_remainder=True, **options)
        )
        assert even == batches[: len(even)]
        rows += [row for batch in batches for row in batch]
        counts.append(sum(map(len, batches)) // epochs)
        full.append(list(map(len, even)))
    assert sorted(rows) == sorted([*range(sum(sizes))] * epochs)
    assert max(counts) - min(counts) <= 1
    assert full == [[size] * (min(counts) * epochs // size)] * hosts


@in_one_folder
@given(SHARDS, KINDS, st.data())
def test_a_state_from_any_step_continues_with_the_same_batches(sizes, kind, data):
    make(sizes, kind)
    hosts = data.draw(st.integers(1, min(3, sum(sizes))))
    options = {
        "batch_size": data.draw(st.integers(1, 40)),
        "shuffle": data.draw(st.booleans()),
        "seed": data.draw(st.integers()),
        "shard": (data.draw(st.integers(0, hosts - 1)), hosts),
        "epochs": data.draw(st.sampled_from([1, 3, None])),
        "drop_remainder": data.draw(st.booleans()),
    }
    batches, expected = tfr.batches("out", **options), []
    states = [batches.get_state()]
    for batch in islice(batches, 20):
        expected.append(batch["id"].tolist())
        states.append(batches.get_state())
    again = tfr.batches("out", **options)
    for step, state in enumerate(states):
        again.set_state(json.loads(json.dumps(state)))
        assert numbers(islice(again, 20 - step)) == expected[step:]
        assert again.get_state() == states[-1]
        assert len(json.dumps(state)) < 1000


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_state_does_not_replay_the_epoch(shuffle):
    paths = publish([ids(start, start + 20) for start in range(0, 400, 20)])
    batches = tfr.batches("out", 10, shuffle=shuffle)
    early = {row // 20 for batch in numbers(islice(batches, 5)) for row in batch}
    list(islice(batches, 30))
    state, rest = batches.get_state(), numbers(batches)
    for shard in early:
        paths[shard].write_bytes(bytes(paths[shard].stat().st_size))
    again = tfr.batches("out", 10, shuffle=shuffle)
    again.set_state(state)
    assert numbers(again) == rest


def test_a_state_and_a_host_need_no_index():
    make([40], "indexed")
    shutil.rmtree("out/index")
    batches, again = (tfr.batches("out", 5, shard=(1, 2)) for _ in range(2))
    assert numbers(islice(batches, 3))[0] == [20, 21, 22, 23, 24]
    again.set_state(batches.get_state())
    assert numbers(again) == [[35, 36, 37, 38, 39]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shuffle": True}, "shuffle=False, not True"),
        ({"seed": 1}, "seed=0, not 1"),
        ({"epochs": None}, "epochs=1, not None"),
        ({"drop_remainder": True}, "drop_remainder=False, not True"),
        ({"split": "train"}, "split=None, not 'train'"),
        ({"columns": ["x"]}, "other columns"),
    ],
)
def test_a_state_of_other_settings_is_refused(change, message):
    publish({"train": [[{"id": 1, "x": 1}] * 9], "test": [[{"id": 2, "x": 2}]]}, features=())
    state = tfr.batches("out", 2).get_state()
    with pytest.raises(tfr.UsageError, match=message):
        tfr.batches("out", **{"batch_size": 2} | change).set_state(state)


@pytest.mark.parametrize("pattern", ["out", "copy/*tfrecord*"], ids=["manifest", "none"])
def test_a_state_of_another_dataset_is_refused(pattern):
    def opened(rows):
        publish([rows], compression="NONE")
        shutil.copytree("out", "copy", ignore=shutil.ignore_patterns("*.json"), dirs_exist_ok=True)
        return tfr.batches(pattern, 2)

    state = opened(ids(1, 5)).get_state()
    opened(ids(1, 5)).set_state(state)
    with pytest.raises(tfr.UsageError, match="another dataset"):
        opened(ids(2, 6)).set_state(state)


def test_an_invalid_state_is_refused():
    publish([ids(9)])
    batches = tfr.batches("out", 2)
    state = batches.get_state()
    wrong = {
        "not a saved state": json.dumps(state),
        "Upgrade tfr": state | {"version": 3},
        "changed or damaged": state | {"position": state["position"] | {"rows": 4}},
    }
    for message, given_state in wrong.items():
        with pytest.raises(tfr.UsageError, match=message):
            batches.set_state(given_state)
    assert next(batches)["id"].tolist() == [0, 1]
