"""Choose how tasks run on this machine: in this process, or in a pool."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tfr.execution.executor import C, Executor, R, T

# Below this much work, counted in bytes of plain text, starting processes costs more than it saves.
BYTES_PER_WORKER = 2 << 20


class Inline:
    """An `Executor` that runs each task in this process."""

    workers = 1

    def run(self, function: Callable[[C, T], Iterable[R]], context: C, tasks: Iterable[T]) -> Iterator[R]:
        return (result for task in tasks for result in function(context, task))

    def close(self) -> None:
        pass


def local_executor(work: int, max_pool_size: int | None) -> Executor:
    """An executor with as many workers as the cores allow and `work` (bytes of plain text) justifies."""
    workers = min(max_pool_size or usable_cores(), work // BYTES_PER_WORKER)
    if workers <= 1:
        return Inline()
    from tfr.execution.pool import Pool

    return Pool(workers)


def usable_cores(cgroups: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may use: a container often sees many more than its quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cgroup = Path()
    with suppress(OSError):
        cgroup = Path(Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip())
    limits = [[cgroups / group / "cpu.max"] for group in (cgroup, *cgroup.parents)]
    limits.append([cgroups / "cpu/cpu.cfs_quota_us", cgroups / "cpu/cpu.cfs_period_us"])
    for files in limits:
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores
