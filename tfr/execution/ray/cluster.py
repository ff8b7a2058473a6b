"""Run tasks on a Ray cluster. Ray schedules them, and runs them again when a node is lost.

Results are awaited as futures. Within `ray.wait` or `ray.get`, the exception that a signal handler
raises would turn into a SystemError.
"""

import logging
import os
import pickle
import signal
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from tfr import __version__
from tfr.arrays import Numbers
from tfr.errors import TfrError, import_extra
from tfr.events import warn
from tfr.execution.executor import C, R, T

_RECOUNT_SECONDS = 5  # a cluster may grow during a run
_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
_unpickled: dict[bytes, Any] = {}  # in a worker: the latest function and context, by their key


class Cluster:
    workers: int

    def __init__(self, address: str) -> None:
        self._ray = ray = import_extra("ray", "ray", "--ray")
        self._running: dict[Future[Any], Any] = {}  # the value is Ray's reference to the task
        self._owns_connection = not ray.is_initialized()
        try:
            if self._owns_connection:
                _connect(ray, address)
            self._count_cores()
            if not ray.cluster_resources().get("CPU"):  # not an error, since an autoscaler may add nodes
                warn("The Ray cluster has no CPUs yet. Waiting for a node with some.")
            self._check_versions()
        except BaseException:
            self.close()
            raise

    def run(self, function: Callable[[C, T], Iterable[R]], context: C, tasks: Iterable[T]) -> Iterator[R]:
        ray, waiting = self._ray, iter(tasks)
        name = f"tfr.{function.__name__.lstrip('_')}"
        remote = ray.remote(scheduling_strategy="SPREAD", name=name)(_collect)
        # Ray sends this once to each node, and hands it to each task there without a copy.
        shared, key = ray.put(np.frombuffer(pickle.dumps((function, context)), np.uint8)), os.urandom(16)
        finished: SimpleQueue[Future[Any]] = SimpleQueue()
        while True:
            if time.monotonic() - self._counted_at > _RECOUNT_SECONDS:
                self._count_cores()
            # Submit enough tasks to keep all cores busy, and to show an autoscaler that more work waits.
            for task in islice(waiting, max(2 * self.workers + 2 - len(self._running), 0)):
                reference = remote.remote(key, shared, task)
                future = reference.future()
                self._running[future] = reference
                future.add_done_callback(finished.put)
            if not self._running:
                return
            try:
                future = finished.get(timeout=_RECOUNT_SECONDS)
            except Empty:
                continue
            del self._running[future]
            yield from self._get(future)

    def check_nodes(self, check: Callable[[], str | None]) -> None:
        """Run `check` on each node that takes tasks. Raise with the first problem that a node returns."""
        ray = self._ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        remote = ray.remote(num_cpus=0)(lambda: check())
        strategies = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes]
        answers = [remote.options(scheduling_strategy=strategy).remote() for strategy in strategies]
        for node, answer in zip(nodes, answers, strict=True):
            if problem := self._get(answer.future()):
                raise TfrError(f"The Ray node {node['NodeManagerAddress']} ({node['NodeID'][:8]}) {problem}")

    def close(self) -> None:
        running, self._running = self._running, {}
        for reference in running.values():
            self._ray.cancel(reference, force=True)
        wait(running, timeout=10)  # so that no task writes after the clean-up
        if self._owns_connection:
            self._owns_connection = False
            self._ray.shutdown()

    def _count_cores(self) -> None:
        self.workers = max(int(self._ray.cluster_resources().get("CPU", 0)), 1)
        self._counted_at = time.monotonic()

    def _check_versions(self) -> None:
        wanted = __version__

        def check() -> str | None:  # nested, so that Ray sends its code to nodes that lack tfr
            remedy = f"Install tfr {wanted} on every node, from the same clone or git URL."
            try:
                from importlib import import_module

                found = import_module("tfr").__version__
                if found == wanted:
                    import_module("tfr.pipeline.shard_task")
            except (ImportError, AttributeError) as error:
                return f"can't import tfr ({error}). {remedy}"
            return None if found == wanted else f"has tfr {found}. {remedy}"

        self.check_nodes(check)

    def _get(self, future: Future[Any]) -> Any:
        try:
            return future.result()
        except self._ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None) or error
            if isinstance(cause, TfrError):
                raise cause from error
            reason = str(cause).strip().partition("\n")[0].rstrip(".")
            raise TfrError(
                f"A Ray task failed with {type(cause).__name__}{': ' if reason else ''}{reason}. "
                "Check the nodes and run again: finished shards are kept."
            ) from error


def _connect(ray: Any, address: str) -> None:
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        _probe(address)
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError, ImportError, ray.exceptions.RayError) as error:
        reason = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise TfrError(
            f"Can't connect to a Ray cluster at {address}: {reason}. "
            "Run tfr on one of its nodes, with the HOST:PORT that `ray start --head` printed, or `auto`."
        ) from error
    finally:
        if signal.getsignal(signal.SIGTERM) is not on_sigterm:  # Ray's handler would exit with 15
            signal.signal(signal.SIGTERM, on_sigterm)


def _probe(address: str) -> None:
    """Raise if Ray clearly doesn't listen at `address`. Ray itself would retry for many minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not port.isdigit():
        return
    if "://" in host or int(port) > 65_535:
        raise ValueError("that is not a host and a port")
    with socket.create_connection((host.strip("[]"), int(port)), timeout=10) as connection:
        connection.sendall(_HTTP2_GREETING)
        if connection.recv(1) >= b" ":  # gRPC answers in binary, with TLS or without
            raise ValueError("another service answers there, such as Ray's dashboard")


def _collect(key: bytes, call: Numbers, task: Any) -> list[Any]:
    if key not in _unpickled:  # once per worker: the context may hold a vocabulary, or list every spill file
        _unpickled.clear()
        _unpickled[key] = pickle.loads(call.data)
    function, context = _unpickled[key]
    return list(function(context, task))
