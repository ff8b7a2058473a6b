"""A real Ray cluster on loopback, and a way to run its tests with no other network.

python -m tests.support.cluster [pytest options]
"""

import os
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import pytest

from tests.support.network import NO_NAMESPACE, loopback_only
from tests.support.proxy import Proxy
from tests.support.run import ROOT


def cases_command(*options):
    """The cases aren't named test_*.py, so that only this command collects them."""
    files = sorted(map(str, (ROOT / "tests/execution/ray").glob("ray_*.py")))
    return [*loopback_only(), sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *files, *options]


def until(condition, seconds=120):
    """Wait for a true value. The deadline also ends a wait in a thread, which no test's time-out reaches."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s in vain.")
        time.sleep(0.05)
    return value


class Node(NamedTuple):
    handle: object
    proxy: Proxy  # its own way to the emulator, so that a log shows which node asked for what

    @property
    def id(self):
        return self.handle.node_id


class Task(NamedTuple):
    id: bytes
    name: str
    node: str


class LocalCluster:
    def __init__(self, emulator_port, stack):
        from ray.cluster_utils import Cluster

        self._emulator_port, self._stack = emulator_port, stack
        self._cluster = Cluster()
        stack.callback(self._cluster.shutdown)
        # A killed node refuses connections, so it is noticed at once; a slow one still has its time-out.
        config = {
            "health_check_initial_delay_ms": 0,
            "health_check_period_ms": 300,
            "task_events_report_interval_ms": 100,
        }
        head = self.add(include_dashboard=False, no_monitor=True, _system_config=config)
        self.nodes = [head, self.add()]
        self.address = self._cluster.address

    def add(self, environment=None, **options):
        proxy = self._stack.enter_context(Proxy(self._emulator_port))
        variables = {"STORAGE_EMULATOR_HOST": proxy.url} | (environment or {})
        handle = self._cluster.add_node(num_cpus=1, include_log_monitor=False, env_vars=variables, **options)
        return Node(handle, proxy)

    def kill(self, node):
        self._cluster.remove_node(node.handle, allow_graceful=False)

    def settle(self):
        """Wait until Ray knows which nodes are alive."""
        self._cluster.wait_for_nodes(timeout=120)

    def all_tasks(self):
        """Every task so far, from Ray's own events. They come late, so each node first runs a marker."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        marker = ray.remote(lambda: None)
        places = [NodeAffinitySchedulingStrategy(node.id, soft=False) for node in self.nodes]
        results = [marker.options(scheduling_strategy=place).remote() for place in places]
        ray.get(results)
        markers = {result.task_id().binary() for result in results}
        until(lambda: markers <= {task.id for task in self._finished_tasks()})
        return self._finished_tasks()

    def _finished_tasks(self):
        from ray.core.generated.common_pb2 import FINISHED
        from ray.core.generated.gcs_pb2 import TaskEvents

        accessor = self._cluster.global_state._connect_and_get_accessor()
        return {
            Task(event.task_id, event.task_info.name, event.state_updates.node_id.hex())
            for event in map(TaskEvents.FromString, accessor.get_task_events())
            if FINISHED in event.state_updates.state_ts_ns
        }


@contextmanager
def local_cluster(emulator_port):
    """Two nodes of one core each, with this process connected as a driver."""
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray", dir="/tmp"))  # a short path
        patch.chdir(folder)
        for name in ("HOME", "RAY_TMPDIR", "TMPDIR"):  # Ray writes a token, sockets and its address
            patch.setenv(name, folder)
        patch.delenv("RAY_ADDRESS", raising=False)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # or Ray routes to 8.8.8.8 to learn its IP
        import ray

        # Even with the dashboard and usage statistics off, this process asks the clouds' metadata servers.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        # So does a node that finds a TPU.
        patch.setattr("ray._private.accelerators.tpu._get_tpu_metadata", lambda key: None)
        cluster = LocalCluster(emulator_port, stack)
        ray.init(address=cluster.address, log_to_driver=False)
        stack.callback(ray.shutdown)
        yield cluster


if __name__ == "__main__":
    if not loopback_only():
        sys.exit(f"This {NO_NAMESPACE}.")
    command = cases_command(*sys.argv[1:])
    os.execvp(command[0], command)
