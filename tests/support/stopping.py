"""Run the command in a process that signals itself just before its nth change to a store."""

import multiprocessing
import os
import re
import signal
import sys
import threading
from contextlib import contextmanager, suppress
from itertools import count

import psutil

# Each process starts from one that has imported these, so it takes milliseconds.
_PRELOADED = ["pytest", "tfr.cli.main", "tfr.pipeline.api", "tfr.pipeline.append", "tfr.storage.gcs.objects"]
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [*_PRELOADED, "tfr.dataset.uploads", "tfr.storage.s3.objects", "pyarrow.compute", __name__]
)


def _run(arguments, environment, nth, number):
    from tfr.cli.main import run
    from tfr.storage.gcs.objects import GcsStore
    from tfr.storage.s3 import objects as s3

    os.environ.clear()
    os.environ.update(environment)
    changes, lock = count(1), threading.Lock()

    def before_change():
        with lock:
            if next(changes) == nth:
                os.kill(os.getpid(), number)

    def on_disk(event, paths):
        is_change = event in ("os.rename", "os.link", "os.remove")
        if is_change and any(
            str(path).startswith("out/") and ".work/" not in str(path) for path in paths[:2]
        ):
            before_change()

    def watched(change):
        return lambda *arguments, **options: before_change() or change(*arguments, **options)

    sys.addaudithook(on_disk)
    for name in ("write", "upload", "copy", "delete"):
        setattr(GcsStore, name, watched(getattr(GcsStore, name)))
    # By request, since a change to S3 may first look at the object.
    ask, changing = s3.ask, watched(s3.ask)
    s3.ask = lambda call, *rest, **keys: (ask if re.match("get|head|list", call) else changing)(
        call, *rest, **keys
    )
    sys.argv[1:] = arguments
    run()


def _start(arguments, nth, number):
    process = _CONTEXT.Process(target=_run, args=(list(map(str, arguments)), dict(os.environ), nth, number))
    process.start()
    return process


def killed_before(nth, arguments):
    """Return whether the command was killed. If it makes fewer changes, it has to succeed."""
    process = _start(arguments, nth, signal.SIGKILL)
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


@contextmanager
def stalled_before(nth, arguments):
    """Give the process once it has stopped or ended. It goes on after the block, which waits for its end."""
    process = _start(arguments, nth, signal.SIGSTOP)
    try:
        with suppress(psutil.NoSuchProcess):
            while process.exitcode is None and psutil.Process(process.pid).status() != psutil.STATUS_STOPPED:
                process.join(0.005)
        process.join(0 if psutil.pid_exists(process.pid) else None)
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGCONT)
        process.join()
