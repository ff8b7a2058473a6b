"""One small job, and ways to run it and to see what it did."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pyarrow as pa
import pytest

import tfr
from tests.support.processes import kill_group
from tests.support.proxy import WRITES
from tests.support.run import metadata, snapshot
from tests.support.tables import write_table
from tfr.checksum import crc32c, crc_text
from tfr.events import Note

MANIFEST = "data.manifest.json"
PATIENCE = 120  # seconds; only a failing test waits this long

# Each takes another path through planning and writing.
SHAPES = {
    "plain": {},
    "shuffle": {"shuffle": True},
    "splits": {"top": {"splits": {"fractions": {"train": 0.7, "test": 0.3}}}},
    "shard_size": {"batch_size": None, "shard_size": 1000, "compression_type": "NONE"},
    "index": {"index": True, "compression_type": "NONE"},
    "tfds": {"tfds": True, "compression_type": "NONE"},
    "arrayrecord": {"format": "arrayrecord"},
}


def table(rows=120, word="new"):
    """One row in 25 is bad."""
    return "".join(f"{word} row {n},{'bad' if n % 25 == 7 else n}\n" for n in range(rows))


def job(rows=120, word="new", kind="csv", **keys):
    """Write the input and m.json. By default that makes 12 shards."""
    keys = {"batch_size": 10} | keys
    if kind == "csv":
        return metadata(table(rows, word), **keys)
    cells = [dict(zip("ty", line.split(","), strict=True)) for line in table(rows, word).splitlines()]
    return metadata(file=write_table("input", kind, pa.Table.from_pylist(cells), 32), **keys)


def shard(number, count=12):
    return f"data.tfrecord-{number:05}-of-{count:05}.gz"


def run(cloud=None, **options):
    where = {"destination": f"{cloud.url}/set"} if cloud else {"only_convert": True}
    return tfr.convert("m.json", **{"chunksize": 2} | where | options)


def flags(cloud=None, **options):
    """What `run` does, as a command line."""
    where = ["--destination", f"{cloud.url}/set"] if cloud else ["--only-convert"]
    switches = [f"--{name.replace('_', '-')}" for name, value in options.items() if value]
    return ["m.json", "--chunksize", "2", *where, *switches]


def clean():
    """The files of an undisturbed run."""
    document = json.loads(Path("m.json").read_text())
    document["convert"]["to_path"] = "clean"
    tfr.convert(document, only_convert=True)
    files = snapshot("clean")
    shutil.rmtree("clean")
    return files


def published(files):
    return {path: content for path, content in files.items() if "rejects" not in path}


def unpublished(files):
    return {path: content for path, content in files.items() if "rejects" in path}


def remote(cloud, prefix="set/"):
    return {
        name.removeprefix(prefix): without_nonce(content) for name, content in cloud.objects(prefix).items()
    }


def without_nonce(content):
    """A manifest from S3 as any other store has it."""
    return re.sub(rb',\n "nonce": "\w+"(?=\n}\n$)', b"", content)


def sent(cloud):
    """The shards and extras whose upload was asked for."""
    names = (request.name.removeprefix("set/") for request in cloud.proxy.requests("upload", "start"))
    return [name for name in names if not re.search(r"\.journal-|\.manifest\.json$|\.probe$", name)]


def writes(cloud):
    return cloud.proxy.requests(*WRITES)


def stamps(folder="out"):
    """These change if a file is written again, even with the same bytes."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path): (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


def assert_manifest_is_true(files):
    listed = json.loads(files[MANIFEST]) if MANIFEST in files else {"shards": [], "extras": []}
    for file in listed["shards"] + listed["extras"]:
        assert crc_text(crc32c(files[file["path"]])) == file["crc32c"], file["path"]


def on(text, action):
    """An `on_event` that acts on the notes that start with `text`."""
    return lambda event: isinstance(event, Note) and event.text.startswith(text) and action()


class Interrupted(BaseException):
    pass


def interrupt():
    raise Interrupted


def stop_after(name, cloud=None, **options):
    before = set(threading.enumerate())
    with pytest.raises(Interrupted):
        run(cloud, on_event=on(f"Converted {name}", interrupt), **options)
    # In a process that lives on, uploads that were under way still arrive.
    for thread in set(threading.enumerate()) - before:
        if thread.name == "tfr-upload":
            thread.join()


@contextmanager
def shards_written():
    """Collect the names of the shards that this process writes."""
    names, replace = [], os.replace

    def watched(source, target):
        if source.endswith(".partial") and re.search(r"files/[^/]*(tfrecord|array_record)", target):
            names.append(os.path.basename(target))
        replace(source, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "replace", watched)
        yield names


@contextmanager
def started(arguments, wrapper=(), **plan):
    """The command under driver.py, in a process group of its own."""
    command = [*wrapper, sys.executable, Path(__file__).with_name("driver.py"), json.dumps(plan), *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        try:
            yield process
        except BaseException:
            kill_group(process)
            raise


def finish(process, code):
    """Workers inherit the pipes, so this returns only if none of them is left."""
    out, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == code, err
    return out, err


def drive(arguments, code, **plan):
    with started(arguments, **plan) as process:
        return finish(process, code)


def killed(cloud, arguments, kind, name, nth, /, **plan):
    """Kill the command after its nth request of a kind with `name` in it, or as planned. Return its log."""
    seen, gate, dead = count(1), threading.Lock(), threading.Event()
    handle = cloud.proxy.handle

    def handle_until_dead(request):
        # One at a time, so that no request of the dead run is carried out during the next one.
        with gate:
            reply = None if dead.is_set() else handle(request)
            if reply and request.kind == kind and name in request.name and next(seen) == nth:
                process.kill()
                dead.set()
            return reply

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cloud.proxy, "handle", handle_until_dead)
        with started(arguments, signal=9, **plan) as process:
            _, log = finish(process, -signal.SIGKILL)
        with gate:
            dead.set()
        cloud.proxy.hang_up()
    return log
