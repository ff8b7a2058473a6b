"""Kills, and other appends at the same time, leave each row once, and a whole dataset at every moment."""

import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

import tfr
from tests.dataset.states import restore, states_of
from tests.support.cloud import each_cloud
from tests.support.days import append, daily, day, good_ids, ids
from tests.support.job import MANIFEST, flags, killed, on, published, remote, sent
from tests.support.proxy import WRITES
from tests.support.run import rejects, snapshot
from tests.support.stopping import killed_before

SEEDS = range(int(os.environ.get("TFR_KILLS", 3)))


@contextmanager
def watched(cloud, *allowed):
    """Check that the bucket verifies after each write, with the rows of one of the `allowed` sets of days."""
    states = []
    cloud.proxy.after = lambda request: request.kind in WRITES and states.append(state())

    def state():
        with cloud.proxy._atomic:
            return remote(cloud)

    yield
    cloud.proxy.after = None
    assert states
    for number, files in enumerate(states):
        for path, content in files.items():
            Path(f"seen{number}", path).parent.mkdir(parents=True, exist_ok=True)
            Path(f"seen{number}", path).write_bytes(content)
        assert tfr.verify(f"seen{number}").ok
        assert ids(f"seen{number}") in [good_ids(*days) for days in allowed]


def assert_ends_with(cloud, *days):
    report = tfr.verify(f"{cloud.url}/set")
    assert (report.ok, report.notes, ids(f"{cloud.url}/set")) == (True, [], good_ids(*days))


@pytest.mark.parametrize("earlier", [(), (1,)])
@pytest.mark.parametrize("then", ["again", "another"])
@pytest.mark.slow
def test_every_state_of_the_folder_is_whole_and_recovers(monkeypatch, earlier, then):
    daily(index=True, batch_size=5)
    for number in earlier:
        append(day(number))
    states = states_of(lambda: append(day(2)), monkeypatch)
    assert len(states) > 10
    for state in states:
        restore(state)
        if MANIFEST in state:
            assert tfr.verify("out").ok
            assert ids() == ids("out/data.tfrecord-*") in (good_ids(*earlier), good_ids(*earlier, 2))
        elif any(path.startswith("data.tfrecord") for path in state):
            with pytest.raises(tfr.InputError, match="is unfinished"):
                ids()
        added = [2] if then == "again" else [2, 3] if MANIFEST in state and 20 in ids() else [3]
        append(day(added[-1]))
        assert (ids(), tfr.verify("out").notes) == (good_ids(*earlier, *added), [])
        assert [reject["file"] for reject in rejects()] == [f"day{n}.csv" for n in (*earlier, *added)]
        assert len(snapshot()) == 2 + 5 * len([*earlier, *added])


@each_cloud
def test_a_folder_keeps_up_with_the_bucket_wherever_a_kill_lands(cloud):
    daily(batch_size=10)
    day(1)
    for nth in count(1):
        cloud.proxy.wipe()
        restore({})
        append("day1.csv", cloud=cloud)
        day(2)
        if not killed_before(nth, flags(cloud, append=True, quiet=True)):
            break
        cloud.proxy.hang_up()
        append(cloud=cloud)
        assert (published(snapshot()), ids()) == (remote(cloud), good_ids(1, 2)), nth
        assert [reject["file"] for reject in rejects()] == ["day1.csv", "day2.csv"]
    assert nth > 10


@pytest.mark.parametrize("seed", SEEDS)
@each_cloud
def test_sigkill_and_the_same_command(cloud, seed):
    pick = random.Random(seed)
    delete = pick.random() < 0.5
    daily(shuffle=pick.random() < 0.5, batch_size=3)
    append(day(1), cloud=cloud, delete_after_upload=delete)
    day(2)
    point, plan = [
        (("upload", "tfrecord", pick.randint(1, 3)), {}),
        (("upload", "manifest", 1), {}),
        ((None, "", 0), {"at": "os.rename .*(add00002|rejects.jsonl)", "nth": pick.randint(1, 4)}),
    ][seed % 3]
    with watched(cloud, [1], [1, 2]):
        killed(cloud, flags(cloud, append=True, delete_after_upload=delete), *point, **plan)
        arrived = remote(cloud)
        cloud.proxy.log.clear()
        append(cloud=cloud, delete_after_upload=delete)
    assert_ends_with(cloud, 1, 2)
    assert arrived.keys().isdisjoint(sent(cloud))
    assert published(snapshot()) == ({} if delete else remote(cloud))
    assert [reject["file"] for reject in rejects()] == ["day1.csv", "day2.csv"]


@pytest.mark.parametrize("days", [(2, 3), (2, 2)])
@each_cloud
def test_two_appends_at_once(cloud, days):
    daily(batch_size=5)
    append(day(1), cloud=cloud)
    paths, both, waiting = list(map(day, days)), threading.Barrier(2, timeout=60), iter(range(2))

    def publish_together(request):
        if request.kind == "upload" and "manifest" in request.name and next(waiting, None) is not None:
            both.wait()

    cloud.proxy.before = publish_together
    with watched(cloud, [1], [1, 2], [1, 3], [1, 2, 3]), ThreadPoolExecutor() as pool:
        list(pool.map(lambda n: append(paths[n], cloud=cloud, to_path=f"machine{n}"), range(2)))
    assert [request.status for request in cloud.proxy.requests("upload", name="manifest")].count(412) == 1
    assert_ends_with(cloud, 1, *set(days))
    assert [[reject["file"] for reject in rejects(f"machine{n}")] for n in range(2)] == [[p] for p in paths]


@pytest.mark.parametrize("earlier", [(), (1,)])
@each_cloud
def test_a_run_that_is_overtaken_goes_again(cloud, earlier):
    daily(batch_size=10)
    for number in earlier:
        append(day(number), cloud=cloud)
    others = iter([day(3)])

    def overtake():
        for path in others:
            append(path, cloud=cloud, to_path="other")

    result = append(day(2), cloud=cloud, on_event=on("Uploaded" if earlier else "Converted", overtake))
    assert f"Another run wrote to {cloud.url}/set first, so this one starts again." in result.notes
    assert_ends_with(cloud, *earlier, 2, 3)


@each_cloud
def test_a_lost_reply_is_no_lost_race_even_if_another_run_follows_at_once(cloud):
    daily()
    append(day(1), cloud=cloud)
    cloud.proxy.fail("lost_reply", kind="upload", name="manifest")
    cloud.proxy.after = lambda r: r.fault and append(day(3), cloud=cloud, to_path="other")
    assert append(day(2), cloud=cloud).added == ("day2.csv",)
    assert_ends_with(cloud, 1, 2, 3)


@each_cloud
def test_other_bytes_under_a_planned_name_are_replaced_only_by_the_winner(cloud):
    daily(batch_size=1)
    append(day(0), cloud=cloud, to_path="first")
    append("day0.csv", to_path="trial"), append(day(1), to_path="trial")
    name = max(path for path in snapshot("trial") if "tfrecord" in path)
    cloud.put(f"set/{name}", b"as another compressor wrote it")
    cloud.proxy.log.clear()
    with watched(cloud, [0], [0, 1]):
        append(cloud=cloud)
    order = [(request.kind, request.name) for request in cloud.proxy.requests("upload", "copy")]
    assert order[-3:] == [
        ("upload", f"set/{MANIFEST}"),
        ("copy", f"set/{name}"),
        ("upload", f"set/{MANIFEST}"),
    ]
    assert_ends_with(cloud, 0, 1)
