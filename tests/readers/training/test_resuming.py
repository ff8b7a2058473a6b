"""A state restores on other hosts, after appends, with other weights, and from an earlier release."""

import json
import shutil
from collections import Counter
from itertools import chain, islice
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tfr
from tests.support.run import ROOT, cli
from tests.support.shards import ids, publish

pytestmark = pytest.mark.usefixtures("small_windows")
RELEASED = ROOT / "tests/fixtures/v2-positions"
CASES = json.loads((RELEASED / "positions.json").read_text())


def write(folder, rows, shard_rows=None):
    tfr.write({"id": list(rows)}, folder, batch_size=shard_rows, max_pool_size=1, append=True)
    return list(rows)


def opened(path, size, hosts, state=None, **options):
    readers = [tfr.batches(path, size, shard=(host, hosts), **options) for host in range(hosts)]
    for reader in readers if state else ():
        reader.set_state(json.loads(json.dumps(state)))
    return readers


def taken(readers, steps=None):
    """Each host's batches."""
    return [[batch["id"].tolist() for batch in islice(reader, steps)] for reader in readers]


def flat(hosts):
    return list(chain(*chain(*hosts)))


def in_step(readers, steps):
    """Take as many batches from each as all have, up to `steps`. Return the rows, and all states after."""
    rows, states = [], [reader.get_state() for reader in readers]
    for _ in range(steps):
        if not all(batches := taken(readers, 1)):
            break
        rows, states = rows + flat(batches), [reader.get_state() for reader in readers]
    return rows, states


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_each_row_comes_once_in_each_epoch_through_any_chain_of_hosts(data):
    draw, form = data.draw, data.draw(st.sampled_from(["one", "list", "mixture"]))
    names = ["a", "b", "c"][: 1 if form == "one" else draw(st.integers(2, 3))]
    appends = {}  # by dataset, the rows of each append
    for number, name in enumerate(names):
        shutil.rmtree(name, ignore_errors=True)
        rows = range(1000 * number, 1000 * number + draw(st.integers(1, 70)))
        appends[name] = [write(name, rows, draw(st.integers(4, 30)))]
    epochs, drops = draw(st.integers(1, 3)), draw(st.booleans())
    options = {"shuffle": draw(st.booleans()), "seed": draw(st.integers()), "epochs": epochs}
    chain_of_hosts = draw(st.just([4, 2, 3]) | st.lists(st.integers(1, 5), min_size=2, max_size=6))
    seen, state = Counter(), None
    for run, hosts in enumerate(chain_of_hosts, 1):
        weights = {name: draw(st.integers(1, 9)) for name in draw(st.permutations(names))}
        path, size = {"one": "a", "list": names, "mixture": weights}[form], draw(st.integers(1, 6))
        readers = opened(path, size, hosts, state, drop_remainder=drops, **options)
        if run == len(chain_of_hosts):
            break
        rows, states = in_step(readers, draw(st.integers(0, 10)))
        seen.update(rows)
        state = draw(st.sampled_from(states))
        assert len(json.dumps(state)) < 300 + 800 * len(names)
        if draw(st.integers(0, 2)) == 0:
            written = appends[name := draw(st.sampled_from(names))]
            start = written[-1][-1] + 1
            written.append(write(name, range(start, start + draw(st.integers(1, 20)))))

    rest = taken(readers)
    if drops:  # all stop after as many full batches as the host with the fewest rows has
        state["settings"]["drop_remainder"], even = False, rest
        rest = taken(readers := opened(path, size, hosts, state, **options))
        assert even == [host[: min(len(flat([other])) for other in rest) // size] for host in rest]
    seen.update(flat(rest))
    if form == "mixture":  # it has ended with the first dataset, and the others go on from there
        assert any({seen[row] for row in written[0]} == {epochs} for written in appends.values())
        state = max(
            (reader.get_state() for reader in readers), key=lambda saved: saved["position"]["batches"]
        )
        for name in names:
            seen.update(flat(taken(opened(dict.fromkeys(names, 0) | {name: 1}, 5, 2, state, **options))))
    assert seen.keys() <= set(flat(appends.values()))
    for first, *later in appends.values():
        assert {seen[row] for row in first} == {epochs}
        for rows in later:  # they miss the epochs that had begun
            assert len({seen[row] for row in rows}) == 1
            assert seen[rows[0]] <= epochs


@pytest.mark.parametrize("shuffle", [False, True])
def test_an_epoch_is_finished_before_the_next_begins_and_new_rows_join_that(shuffle):
    old, options = write("a", range(120), 7), {"shuffle": shuffle, "epochs": None}
    rows, states = in_step(opened("a", 3, 4, **options), 2)
    new = write("a", range(120, 132))
    more, states = in_step(opened("a", 6, 2, states[3], **options), 3)
    readers = opened("a", 4, 3, states[1], **options)
    assert sorted(rows + more + flat(taken(readers, 5))) == old
    assert sorted(flat(taken(readers, 11))) == old + new


def test_after_an_append_a_host_goes_on_with_the_same_batches():
    write("a", range(50))
    readers = opened("a", 4, 2, shuffle=True)
    _, states = in_step(readers, 2)
    rest = taken(readers)
    tfr.write([{"id": None}], "a", append=True)  # so that it needs `defaults` now
    assert taken(opened("a", 4, 2, states[0], shuffle=True, defaults={"id": -1})) == rest


@pytest.mark.parametrize(("hosts", "steps"), [((2, 2), 1), ((2, 3), 20)], ids=["one epoch", "many epochs"])
def test_a_state_stays_small_through_nightly_appends(hosts, steps):
    write("a", range(61))
    state = None
    for night in range(12):
        _, (state, *_) = in_step(opened("a", 2, hosts[night % 2], state, shuffle=True, epochs=None), steps)
        write("a", [100 + night])
        assert len(state["position"]["datasets"][0]["runs"]) <= 3


@pytest.mark.parametrize("shuffle", [False, True])
def test_other_hosts_do_not_replay_the_epoch(shuffle):
    paths = publish([ids(start, start + 10) for start in range(0, 600, 10)])
    readers = opened("out", 10, 2, shuffle=shuffle)
    early = flat(taken(readers, 3))
    rows, states = in_step(readers, 20)
    for shard in {row // 10 for row in early}:
        paths[shard].write_bytes(bytes(paths[shard].stat().st_size))
    rest = flat(taken(opened("out", 10, 3, states[0], shuffle=shuffle)))
    assert sorted(early + rows + rest) == list(range(600))


def test_splits_keep_their_order_through_an_append():
    rows = [{"id": n, "fold": "yx"[n % 2]} for n in range(20)]
    tfr.write(rows, "a", splits={"column": "fold"}, batch_size=3)
    first, states = in_step(opened("a", 2, 2), 2)
    tfr.write([{"id": 20 + n, "fold": fold} for n, fold in enumerate("zya")], "a", append=True)
    assert sorted(first + flat(taken(opened("a", 2, 3, states[0])))) == list(range(20))


@pytest.mark.parametrize("path", ["a", {"a": 1, "b": 1}])
def test_a_state_whose_rows_were_dropped_is_refused_and_no_other(path):
    write("a", range(20)), write("a", range(20, 30)), write("b", range(100, 200))
    rows, (state,) = in_step(opened(path, 2, 1), 3)
    write("a", range(30, 40))
    more, (state, _) = in_step(opened(path, 2, 2, state), 1)
    cli("drop", "a", "3")
    rest = flat(taken(opened(path, 2, 1, state)))
    assert sorted(row for row in rows + more + rest if row < 100) == list(range(30))
    cli("drop", "a", "2")
    reader = tfr.batches(path, 2)
    with pytest.raises(tfr.UsageError, match=r"`tfr drop` removed append 2\. .* start without the state"):
        reader.set_state(state)
    assert next(reader)["id"][0] == 0


def test_a_refusal_names_the_dataset_that_lost_rows():
    for name, first in (("x", 0), ("y", 100)):
        write(name, range(first, first + 9)), write(name, range(first + 9, first + 20))
    cli("drop", "x", "1")
    _, (state,) = in_step(opened({"y": 1, "x": 1}, 2, 1), 1)
    with pytest.raises(tfr.UsageError, match="weight of 0"):
        opened({"x": 1}, 2, 1, state)
    cli("drop", "y", "2")
    with pytest.raises(tfr.UsageError, match="that y doesn't have: `tfr drop` removed append 2"):
        opened({"x": 1, "y": 1}, 2, 1, state)


def test_datasets_join_a_mixture_and_leave_it_by_a_weight_of_0():
    a, b = write("a", range(30)), write("b", range(100, 130))
    first, (state,) = in_step(opened("a", 5, 1), 2)
    second, (state, _) = in_step(opened({"b": 1, "a": 1}, 4, 2, state), 2)
    with pytest.raises(tfr.UsageError, match="weight of 0"):
        opened({"b": 1, ("a", "b"): 1}, 4, 1, state)
    shutil.move("a", "moved")
    third, (state,) = in_step(opened({"moved": 0, "b": 1}, 4, 1, state), 99)
    last = flat(taken(opened({"moved": 1, "b": 0}, 4, 3, state)))
    assert (max(last) < 100 <= min(third), sorted(first + second + third + last)) == (True, a + b)


def test_shards_without_a_manifest_restore_on_other_hosts_and_back():
    publish([ids(30), [], ids(30, 70)])
    Path("out/data.manifest.json").unlink()
    rows, state = [], None
    for hosts in (1, 1, 3, 1, 1):
        more, (state, *_) = in_step(opened("out", 3, hosts, state, shuffle=True, epochs=2), 6)
        rows += more
    rest = flat(taken(opened("out", 3, 1, state, shuffle=True, epochs=2)))
    assert sorted(rows + rest) == sorted([*range(70)] * 2)


@pytest.fixture(params=CASES, ids=lambda case: f"{case['options']['path']}-{len(case['hosts'])}")
def released(request):
    """Options, and for each host its batches before and after the state that commit b951927 saved."""
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    shutil.copytree("a", "bare", ignore=shutil.ignore_patterns("*.json"))
    options = dict(request.param["options"])
    return options.pop("path"), options.pop("batch_size"), options, request.param["hosts"]


def test_a_released_state_goes_on_with_the_same_batches(released):
    path, size, options, hosts = released
    for state in (host["state"] for host in hosts):
        readers = opened(path, size, len(hosts), state, **options)
        assert taken(readers, 1) == [host["rest"][:1] for host in hosts]
        again = opened(path, size, len(hosts), readers[-1].get_state(), **options)
        assert taken(again) == [host["rest"][1:] for host in hosts]


def test_a_released_state_restores_on_other_hosts_and_after_an_append(released):
    path, size, options, hosts = released
    new = write("b", range(500, 509)) if path in ("b", ["a", "b"]) else []
    state = hosts[-1]["state"]
    rest = Counter(flat(taken(opened(path, size, 5, state, **options))))
    assert rest == Counter(flat(host["rest"] for host in hosts) + new * (1 - state["position"]["epoch"]))


def test_the_order_of_shard_groups_and_mixtures_that_saved_states_rely_on():
    """Never change these numbers without a new version of the state."""
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    options = {"shuffle": True, "seed": 3, "epochs": 2}
    assert flat(taken(opened("a", 1, 1, **options)))[::12] == [60, 17, 7, 32, 38, 35, 20, 18, 40, 54, 48]
    mixed = flat(taken(opened({"a": 2, "b": 1}, 1, 2, **options)))
    assert mixed[::11] == [7, 0, 107, 18, 14, 113, 31, 114, 41, 57, 101, 15, 1]
