"""Signals, dying processes and a failing disk end a run with one message, and leave nothing running."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import tfr
from tests.support.job import PATIENCE, clean, drive, finish, flags, job, remote, run, shard, started
from tests.support.run import snapshot
from tfr.execution.process import signals_deferred

pytestmark = pytest.mark.slow

FIRST_REPORT = "open .*work/log a"
STOPS = [(signal.SIGINT, 130), (signal.SIGTERM, 143)]


def workers():
    return json.loads(Path("workers.json").read_text())


def spill_files():
    return list(Path().rglob("*spill*"))


def as_user():
    """A wrapper under which permissions hold for root too."""
    if os.geteuid():
        return []
    return usable(["setpriv", "--bounding-set=-dac_override,-dac_read_search"])


def usable(wrapper):
    if not shutil.which(wrapper[0]) or subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip(f"{wrapper[0]} does not work here")
    return wrapper


@pytest.mark.parametrize("pool", ["fork", "fresh"])
@pytest.mark.parametrize(("number", "code"), STOPS)
def test_a_signal_to_the_group_stops_a_shuffle(pool, number, code):
    job(shuffle=True)
    arguments = [*flags(json=True), "--temp-dir", "temp"]
    out, err = drive(arguments, code, at=FIRST_REPORT, signal=number, target="group", pool=pool)
    assert workers() == [pool, pool]
    assert err == f"Error: Stopped by {number.name}.\n"
    assert json.loads(out)["status"] == "failed"
    assert Path("temp").exists()
    assert spill_files() == []
    run()
    assert snapshot() == clean()


@pytest.mark.parametrize(("number", "code"), STOPS)
@pytest.mark.parametrize("stuck", ["tfrecord", "manifest"])
def test_a_signal_stops_a_run_whose_upload_is_stuck(cloud, number, code, stuck):
    job(400)
    reached, released = threading.Event(), threading.Event()

    def block(request):
        if request.kind == "upload" and stuck in request.name:
            reached.set()
            released.wait()

    cloud.proxy.before = block
    try:
        with started(flags(cloud), pool="fork") as process:
            assert reached.wait(PATIENCE)
            process.send_signal(number)
            _, err = finish(process, code)
        assert "data.manifest.json" not in remote(cloud)
    finally:
        released.set()
    assert err.endswith(f"Error: Stopped by {number.name}.\n")
    assert err.count("Error") == 1


def test_a_signal_waits_for_the_commit_also_with_other_threads():
    job(60, "old")
    run()
    job()
    drive(flags(), 143, at="os.rename .* out/data[.]tfrecord", nth=3, signal=signal.SIGTERM, pool="fresh")
    assert snapshot() == clean()


def test_held_signals_arrive_afterwards_whichever_thread_they_hit():
    order = []
    before = signal.signal(signal.SIGTERM, lambda *_: order.append("signal"))

    def hit():
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        signal.raise_signal(signal.SIGTERM)

    try:
        with signals_deferred():
            other = threading.Thread(target=hit)
            other.start()
            other.join()
            order.append("step")
    finally:
        signal.signal(signal.SIGTERM, before)
    assert order == ["step", "signal"]


@pytest.mark.parametrize("pool", ["fork", "fresh"])
def test_a_killed_worker_is_one_message(pool):
    job(400, shuffle=True)
    _, err = drive(flags(), 1, at=FIRST_REPORT, signal=signal.SIGKILL, target="worker", pool=pool)
    assert workers() == [pool, pool]
    [line] = err.splitlines()
    assert line.startswith("Error: A worker process was killed by SIGKILL.")
    assert spill_files() == []
    run()
    assert snapshot() == clean()


BUSY_POOL = """
import os, sys, threading, time
os.environ["OPENBLAS_NUM_THREADS"] = "1"
from tfr.execution.pool import Pool
if sys.argv[1] == "fresh":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
results = Pool(2).run(map, time.sleep, [[0, 3600], [0, 3600]])
next(results), next(results)
os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("pool", ["fork", "fresh"])
def test_busy_workers_end_with_a_killed_parent(pool):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, "-c", BUSY_POOL, pool], **pipes)
    assert finish(process, -signal.SIGKILL) == (b"", b"")


def test_the_next_run_removes_the_spill_files_of_a_killed_one():
    job(shuffle=True)
    drive([*flags(), "--temp-dir", "temp"], -9, at=FIRST_REPORT, signal=9, pool="fresh")
    assert list(Path("temp").rglob("*.spill"))
    run()
    assert (spill_files(), snapshot()) == ([], clean())


def test_fresh_workers_take_any_sys_path(monkeypatch):
    job()
    expected = clean()
    monkeypatch.setattr("tfr.execution.local.BYTES_PER_WORKER", 1)
    monkeypatch.setattr("tfr.execution.pool._can_fork", lambda: False)
    monkeypatch.setattr(sys, "path", [*sys.path, Path("notebooks")])
    run(max_pool_size=2)
    assert snapshot() == expected


def test_workers_that_cannot_start_are_one_message(monkeypatch):
    job()
    monkeypatch.setattr("tfr.execution.local.BYTES_PER_WORKER", 1)
    monkeypatch.setattr("tfr.execution.pool._can_fork", lambda: False)
    monkeypatch.setattr(sys, "executable", "missing-python")
    with pytest.raises(tfr.TfrError, match=r"Can't start a worker.*--max-pool-size"):
        run(max_pool_size=2)


@pytest.mark.parametrize(
    ("size", "keys", "culprit"),
    [
        (100, {"rows": 7}, shard(0)[:14]),  # no bad row, which would be written first
        (1000, {"shuffle": True}, ".spill"),
        (1000, {}, ".data.work"),
    ],
    ids=["shard", "spill", "log"],
)
def test_a_file_size_limit_is_one_message(size, keys, culprit):
    job(60, "old")
    run()
    job(**keys)
    _, err = drive(flags(), 1, file_size=size, pool="fork")
    [line] = err.splitlines()
    assert culprit in line
    assert "File too large. Free some space" in line
    assert spill_files() == []
    assert tfr.verify("out").rows == 57
    run()
    assert snapshot() == clean()


def test_a_full_disk_is_one_message():
    job(2000)
    Path("out").mkdir()
    small = usable(["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=64k tmpfs out && exec "$@"', "sh"])
    _, err = drive(flags(), 1, wrapper=small, pool="fork")
    [line] = err.splitlines()
    assert "No space left on device. Free some space" in line


@pytest.mark.parametrize("path", ["input.csv", "out"])
def test_a_path_without_permission_is_one_message(path):
    job()
    Path("out").mkdir()
    Path(path).chmod(0)
    _, err = drive(flags(), 1, wrapper=as_user(), pool="fork")
    Path(path).chmod(0o700)
    [line] = err.splitlines()
    assert f" {path}: Permission denied" in line


def test_only_upload_needs_no_permission_to_write(cloud):
    job()
    run()
    Path("out").chmod(0o500)
    drive([*flags(cloud), "--only-upload"], 0, wrapper=as_user())
    Path("out").chmod(0o700)
    assert tfr.verify(f"{cloud.url}/set").rows == 115
