"""The settings of one benchmark run."""

import os
from dataclasses import dataclass

CORES = len(os.sched_getaffinity(0))
PEERS = ["recipe", "ptars", "tfx", "ray", "floor", "datasets"]


@dataclass(frozen=True)
class Options:
    mb: float
    runs: int
    peer_runs: int
    workloads: list[str] | None
    peers: list[str]
    peer_python: str

    def chosen(self, workloads: list[str]) -> list[str]:
        """Those of a suite's workloads that were asked for."""
        return [name for name in workloads if self.workloads is None or name in self.workloads]
