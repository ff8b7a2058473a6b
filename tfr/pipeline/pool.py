"""A pool of worker processes.

The standard pools don't serve: `multiprocessing.Pool` hangs when a worker is killed, and neither it
nor `ProcessPoolExecutor` can pass on a task's results as they come, or make it wait for the consumer.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn

from tfr.errors import TfrError
from tfr.pipeline.executor import C, R, T
from tfr.pipeline.process import reuse_memory, signals_held

# These keep threads of their own, whose locks a forked child would inherit.
_UNSAFE_TO_FORK = {"tensorflow", "torch", "jax", "ray"}
_START = "import sys; sys.path[:] = {path!r}; from tfr.pipeline.pool import serve; serve({pipe}, {lifeline})"


class Pool:
    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._processes: dict[Connection, Any] = {}
        # Nothing is ever sent on the lifeline. Workers see it close if this process is killed.
        theirs, self._lifeline = Pipe(duplex=False)
        try:
            with theirs, signals_held():
                for _ in range(workers):
                    self._start(theirs)
        except OSError as error:
            self.close()
            raise TfrError(
                f"Can't start a worker process: {error}. Lower --max-pool-size; 1 needs no worker."
            ) from error
        except BaseException:
            self.close()
            raise

    def run(self, function: Callable[[C, T], Iterable[R]], context: C, tasks: Iterable[T]) -> Iterator[R]:
        waiting = iter(tasks)
        busy = []
        for pipe, task in zip(self._processes, waiting, strict=False):
            self._send(pipe, "call", (function, context))
            self._send(pipe, "task", task)
            busy.append(pipe)
        while busy:
            ready: list[Any] = wait(list(self._processes))
            for pipe in ready:
                kind, value = self._receive(pipe)
                if kind == "error":
                    raise value
                if kind == "result":
                    yield value
                    self._send(pipe, "taken", None)
                    continue
                busy.remove(pipe)
                for task in waiting:
                    self._send(pipe, "task", task)
                    busy.append(pipe)
                    break

    def close(self) -> None:
        with signals_held():
            for process in self._processes.values():
                process.kill()
            for pipe, process in self._processes.items():
                _exit_code(process)
                pipe.close()
            self._processes = {}
            self._lifeline.close()

    def _start(self, lifeline: Connection) -> None:
        ours, theirs = Pipe()
        process: Any
        with theirs:
            if _can_fork():
                inherited = [ours, self._lifeline, *self._processes]
                arguments = (theirs.fileno(), lifeline.fileno(), inherited)
                process = multiprocessing.get_context("fork").Process(target=serve, args=arguments)
                process.start()
            else:
                # Not multiprocessing's "spawn", which would run the caller's script again.
                path = [str(entry) for entry in sys.path]
                code = _START.format(path=path, pipe=theirs.fileno(), lifeline=lifeline.fileno())
                shared = [theirs.fileno(), lifeline.fileno()]
                process = subprocess.Popen([sys.executable, "-c", code], pass_fds=shared)
        self._processes[ours] = process

    def _send(self, pipe: Connection, kind: str, value: Any) -> None:
        with suppress(OSError):  # the next receive tells why
            pipe.send((kind, value))

    def _receive(self, pipe: Connection) -> Any:
        try:
            return pipe.recv()
        except (EOFError, OSError):
            code = _exit_code(self._processes[pipe])
        cause = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
        raise TfrError(
            f"A worker process {cause}. If memory ran out, lower --max-pool-size. Running again resumes."
        )


def serve(pipe_number: int, lifeline: int, inherited: Iterable[Connection] = ()) -> NoReturn:
    for connection in inherited:
        connection.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent decides
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    threading.Thread(target=_exit_with_parent, args=[lifeline], daemon=True).start()
    reuse_memory()
    pipe = Connection(pipe_number)
    with suppress(EOFError, OSError):
        while True:
            kind, value = pipe.recv()
            if kind == "call":
                function, context = value
            elif kind == "task":
                _work(pipe, function, context, value)
    os._exit(0)


def _work(pipe: Connection, function: Callable[[Any, Any], Iterable[Any]], context: Any, task: Any) -> None:
    try:
        for number, result in enumerate(function(context, task)):
            if number:
                pipe.recv()  # wait until the result before this one is taken
            pipe.send(("result", result))
    except Exception as error:
        known = error if isinstance(error, TfrError | MemoryError) else RuntimeError(repr(error))
        known.add_note("In a worker:\n" + traceback.format_exc())
        pipe.send(("error", known))
    else:
        pipe.send(("done", None))


def _exit_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os._exit(1)


def _can_fork() -> bool:
    """Forking saves each worker its imports."""
    alone = threading.active_count() == 1 and not _UNSAFE_TO_FORK & sys.modules.keys()
    return sys.platform == "linux" and alone and not multiprocessing.current_process().daemon


def _exit_code(process: Any) -> int:
    if isinstance(process, subprocess.Popen):
        return process.wait()
    process.join()
    return int(process.exitcode)
