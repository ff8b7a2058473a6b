"""Run tasks on a Ray cluster. Ray schedules them, and runs them again when a node is lost."""

import logging
import socket
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from tfr import __version__
from tfr.errors import TfrError, import_extra
from tfr.pipeline.executor import C, R, T


class Cluster:
    def __init__(self, address: str) -> None:
        self._ray = ray = import_extra("ray", "ray", "--ray")
        self._running: list[Any] = []
        self._owns_connection = not ray.is_initialized()
        try:
            if self._owns_connection:
                _connect(ray, address)
            self.workers = max(int(ray.cluster_resources().get("CPU", 0)), 1)
            self._check_versions()
        except BaseException:
            self.close()
            raise

    def run(self, function: Callable[[C, T], Iterable[R]], context: C, tasks: Iterable[T]) -> Iterator[R]:
        ray, waiting = self._ray, iter(tasks)
        remote = ray.remote(scheduling_strategy="SPREAD")(_collect)
        shared = ray.put((function, context))
        while True:
            # Enough to keep all cores busy, and to show an autoscaler that there is more.
            room = 2 * self.workers + 2 - len(self._running)
            self._running += [remote.remote(shared, task) for task in islice(waiting, max(room, 0))]
            if not self._running:
                return
            done, self._running = ray.wait(self._running, timeout=5)
            if not done or len(self._running) % 64 == 0:
                self.workers = max(self.workers, int(ray.cluster_resources().get("CPU", 0)))
            for result in done:
                yield from self._get(result)

    def check_nodes(self, check: Callable[[], str | None]) -> None:
        """Run `check` on each node that takes tasks, and fail with the first complaint."""
        ray = self._ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        remote = ray.remote(num_cpus=0)(lambda: check())
        places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes]
        answers = [remote.options(scheduling_strategy=place).remote() for place in places]
        for node, answer in zip(nodes, answers, strict=True):
            if complaint := self._get(answer):
                raise TfrError(
                    f"The Ray node {node['NodeManagerAddress']} ({node['NodeID'][:8]}) {complaint}"
                )

    def close(self) -> None:
        running, self._running = self._running, []
        for task in running:
            self._ray.cancel(task, force=True)
        if running:  # so that none writes after the clean-up
            self._ray.wait(running, num_returns=len(running), timeout=10)
        if self._owns_connection:
            self._owns_connection = False
            self._ray.shutdown()

    def _check_versions(self) -> None:
        wanted = __version__

        def check() -> str | None:  # nested, so that Ray sends its code to nodes that lack tfr
            remedy = f"Install tfr {wanted} on every node, from the same clone or git URL."
            try:
                from importlib import import_module

                found = import_module("tfr").__version__
                if found == wanted:
                    import_module("tfr.pipeline.shards")
            except (ImportError, AttributeError) as error:
                return f"can't import tfr ({error}). {remedy}"
            return None if found == wanted else f"has tfr {found}. {remedy}"

        self.check_nodes(check)

    def _get(self, result: Any) -> Any:
        try:
            return self._ray.get(result)
        except self._ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), TfrError):
                raise cause from error
            reason = str(cause or error).strip().splitlines()[0]
            raise TfrError(f"A Ray task failed: {reason} Running again resumes.") from error


def _connect(ray: Any, address: str) -> None:
    host, _, port = address.removeprefix("ray://").rpartition(":")
    try:
        if port.isdigit():  # Ray itself would try a wrong address for many minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError) as error:
        raise TfrError(
            f"Can't reach a Ray cluster at {address}: {error}. Give the address that `ray start` printed."
        ) from error


def _collect(call: tuple[Callable[[Any, Any], Iterable[R]], Any], task: Any) -> list[R]:
    function, context = call
    return list(function(context, task))
