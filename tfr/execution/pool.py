"""A pool of worker processes.

The standard pools don't fit. `multiprocessing.Pool` hangs when a worker is killed. Neither it nor
`ProcessPoolExecutor` can stream a task's results, or make a task wait for a slow consumer.
"""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn

from tfr.errors import TfrError
from tfr.events import listening, warn
from tfr.execution.executor import C, R, T
from tfr.execution.process import reuse_memory, signals_deferred

# These libraries run background threads, whose locks a forked child would inherit.
_UNSAFE_TO_FORK = {"tensorflow", "torch", "jax", "ray"}
_START = "import sys; sys.path[:] = {path!r}; from tfr.execution.pool import serve; serve({pipe}, {lifeline})"
_REPLYING = threading.Lock()  # a worker's other threads send warnings on the same pipe


class Pool:
    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._processes: dict[Connection, Any] = {}
        # Nothing is ever sent on the lifeline. Workers see it close if this process is killed.
        worker_end, self._lifeline = Pipe(duplex=False)
        try:
            with worker_end, signals_deferred():
                for _ in range(workers):
                    self._start(worker_end)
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
        busy = 0
        call = pickle.dumps(("call", (function, context)), 5)  # once, as it may hold a large vocabulary
        for pipe, task in zip(self._processes, waiting, strict=False):
            self._send_pickled(pipe, call)
            self._send(pipe, "task", task)
            busy += 1
        del call
        while busy:
            # "done" comes right after a task's last result. A second poll finds it, so that the worker
            # gets its next task before the consumer gets the result.
            messages = self._messages(timeout=None) + self._messages(timeout=0)
            for pipe in (pipe for pipe, kind, _ in messages if kind == "done"):
                busy -= 1
                for task in islice(waiting, 1):
                    self._send(pipe, "task", task)
                    busy += 1
            for pipe, kind, value in messages:
                if kind == "error":
                    raise value
                if kind == "warning":
                    warn(value)
                if kind == "result":
                    yield value
                    self._send(pipe, "taken", None)

    def close(self) -> None:
        with signals_deferred():
            for process in self._processes.values():
                process.kill()
            for pipe, process in self._processes.items():
                _exit_code(process)
                pipe.close()
            self._processes = {}
            self._lifeline.close()

    def _start(self, lifeline: Connection) -> None:
        parent_end, worker_end = Pipe()
        process: Any
        with worker_end:
            if _can_fork():
                inherited = [parent_end, self._lifeline, *self._processes]
                arguments = (worker_end.fileno(), lifeline.fileno(), inherited)
                process = multiprocessing.get_context("fork").Process(target=serve, args=arguments)
                process.start()
            else:
                # Not multiprocessing's "spawn", which would run the caller's script again.
                path = [str(entry) for entry in sys.path]
                code = _START.format(path=path, pipe=worker_end.fileno(), lifeline=lifeline.fileno())
                shared = [worker_end.fileno(), lifeline.fileno()]
                process = subprocess.Popen([sys.executable, "-c", code], pass_fds=shared)
        self._processes[parent_end] = process

    def _send(self, pipe: Connection, kind: str, value: Any) -> None:
        self._send_pickled(pipe, pickle.dumps((kind, value)))

    def _send_pickled(self, pipe: Connection, message: bytes) -> None:
        with suppress(OSError):  # the worker died, and the next receive reports why
            pipe.send_bytes(message)

    def _messages(self, timeout: float | None) -> list[tuple[Connection, str, Any]]:
        ready: list[Any] = wait(list(self._processes), timeout)
        return [(pipe, *self._receive(pipe)) for pipe in ready]

    def _receive(self, pipe: Connection) -> Any:
        try:
            return pipe.recv()
        except (EOFError, OSError):
            code = _exit_code(self._processes[pipe])
        cause = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
        raise TfrError(
            f"A worker process {cause}. If memory ran out, lower --max-pool-size. Run again to resume."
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
    is_pending = False  # whether the last result still waits for the consumer
    with suppress(EOFError, OSError), listening(lambda note: _reply(pipe, "warning", note.text)):
        while True:
            kind, value = pipe.recv()
            if kind == "call":
                function, context = value
            elif kind == "task":
                is_pending = _work(pipe, function, context, value, is_pending)
            elif kind == "taken":
                is_pending = False
    os._exit(0)


def _work(
    pipe: Connection, function: Callable[[Any, Any], Iterable[Any]], context: Any, task: Any, is_pending: bool
) -> bool:
    try:
        for result in function(context, task):
            if is_pending:
                pipe.recv()  # "taken"
            _reply(pipe, "result", result)
            is_pending = True
    except Exception as error:
        sendable = error if isinstance(error, TfrError | MemoryError) else RuntimeError(repr(error))
        sendable.add_note("In a worker:\n" + traceback.format_exc())
        _reply(pipe, "error", sendable)
    else:
        _reply(pipe, "done", None)
    return is_pending


def _reply(pipe: Connection, kind: str, value: Any) -> None:
    with _REPLYING:
        pipe.send((kind, value))


def _exit_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os._exit(1)


def _can_fork() -> bool:
    """Whether it is safe to fork this process, which saves each worker its imports."""
    alone = threading.active_count() == 1 and not _UNSAFE_TO_FORK & sys.modules.keys()
    return sys.platform == "linux" and alone and not multiprocessing.current_process().daemon


def _exit_code(process: Any) -> int:
    if isinstance(process, subprocess.Popen):
        return process.wait()
    process.join()
    return int(process.exitcode)
