import asyncio
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support.run import ROOT
from tfr.dataset.manifest import File
from tfr.dataset.uploads import BACKLOG, CONSUMERS, UploadQueue
from tfr.errors import StorageError


def shard(number):
    Path(f"local-{number}").write_bytes(b"abc")
    return f"local-{number}", File(f"shard-{number}", 3, "")


def ignore(*_):
    pass


@pytest.mark.parametrize("delete", [False, True])
def test_every_file_is_sent_and_reported_from_one_thread(delete):
    events = []

    def send(path, file, sent, stop):
        sent(len(Path(path).read_bytes()))
        return file.path != "shard-0"

    def record(*arguments):
        events.append((threading.get_ident(), arguments))

    with UploadQueue(send, record, record, delete) as queue:
        for number in range(40):
            queue.put(*shard(number))
    threads, calls = zip(*events, strict=True)
    assert len(set(threads)) == 1
    assert calls.count((3,)) == 40
    assert {call[0].path: call[1] for call in calls if len(call) == 2} == {
        f"shard-{n}": n > 0 for n in range(40)
    }
    assert len(list(Path().iterdir())) == (0 if delete else 40)


def test_uploads_run_side_by_side_and_a_full_queue_blocks_put():
    started, finish = threading.Barrier(CONSUMERS + 1), threading.Event()
    done = []

    def send(*_):
        if not finish.is_set():
            started.wait()
        return finish.wait()

    with UploadQueue(send, ignore, lambda file, _: done.append(file), False) as queue:
        for number in range(CONSUMERS + BACKLOG):
            queue.put(*shard(number))
        started.wait()
        threading.Timer(0.05, finish.set).start()
        queue.put(*shard("last"))
        assert done  # there was no room before an upload ended
    assert len(done) == CONSUMERS + BACKLOG + 1


def test_a_failure_names_and_keeps_the_shard_and_stops_the_others():
    stuck, release, stops = threading.Event(), threading.Event(), []

    def send(path, file, sent, stop):
        if file.path == "shard-0":
            stops.append(stop)
            stuck.set()
            return release.wait()
        stuck.wait()
        raise StorageError("No.")

    def upload():
        with UploadQueue(send, ignore, ignore, True) as queue:
            queue.put(*shard(0))
            queue.put(*shard(1))

    with pytest.raises(StorageError, match=r"shard-1 failed\. No\. .*local-1.*again resumes"):
        upload()
    assert stops[0].is_set()
    assert Path("local-0").exists()
    assert Path("local-1").exists()
    release.set()


@pytest.mark.parametrize("culprit", ["send", "on_bytes", "on_done"])
def test_put_raises_the_failure_of_any_callback(culprit):
    def send(path, file, sent, stop):
        sent(1)
        return True

    def upload_forever():
        callbacks = {"send": send, "on_bytes": ignore, "on_done": ignore} | {culprit: lambda *_: 1 / 0}
        with UploadQueue(**callbacks, delete=False) as queue:
            while True:
                queue.put(*shard(0))

    with pytest.raises(ZeroDivisionError):
        upload_forever()


def test_it_works_inside_a_running_loop():
    async def main():
        done = []
        with UploadQueue(lambda *_: True, ignore, lambda file, _: done.append(file.path), False) as queue:
            queue.put(*shard(0))
            queue.drain()
            return list(done)

    assert asyncio.run(main()) == ["shard-0"]


def test_a_signal_ends_the_process_though_every_upload_is_stuck():
    script = """
import os, signal, threading
from tfr.dataset.uploads import UploadQueue

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with UploadQueue(lambda *_: threading.Event().wait(), print, print, False) as queue:
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        while True:
            queue.put("path", None)
except KeyboardInterrupt:
    print("stopped")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "stopped\n", "")
