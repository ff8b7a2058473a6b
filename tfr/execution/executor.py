"""Where tasks run: in this process, in a pool, or on a Ray cluster."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

C = TypeVar("C")
T = TypeVar("T")
R = TypeVar("R")

# Below this much work, counted in bytes of plain text, starting processes costs more than it saves.
BYTES_PER_WORKER = 2 << 20
_BUNDLE_BYTES = 16 << 20
_FILE_COST = 100_000  # opening a file is about as much work as reading this many bytes


class Executor(Protocol):
    workers: int

    def run(self, function: Callable[[C, T], Iterable[R]], context: C, tasks: Iterable[T]) -> Iterator[R]:
        """All that `function(context, task)` yields for each task, in any order.

        Work starts only as results are taken, so a slow consumer holds it back. A task may run twice.
        """

    def close(self) -> None:
        """Stop all work, now."""


class Inline:
    workers = 1

    def run(self, function: Callable[[C, T], Iterable[R]], context: C, tasks: Iterable[T]) -> Iterator[R]:
        return (result for task in tasks for result in function(context, task))

    def close(self) -> None:
        pass


def local_executor(work: int, max_pool_size: int | None) -> Executor:
    workers = min(max_pool_size or usable_cores(), work // BYTES_PER_WORKER)
    if workers <= 1:
        return Inline()
    from tfr.execution.pool import Pool

    return Pool(workers)


def usable_cores(cgroups: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may use: a container often sees many more than its quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    own = Path()
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip())
    limits = [[cgroups / group / "cpu.max"] for group in (own, *own.parents)]
    limits.append([cgroups / "cpu/cpu.cfs_quota_us", cgroups / "cpu/cpu.cfs_period_us"])
    for files in limits:
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def apply_all(
    executor: Executor,
    function: Callable[[C, T], R],
    context: C,
    items: Sequence[T],
    sizes: Sequence[int],
    on_done: Callable[[int], None] = lambda size: None,
) -> list[R]:
    """`function(context, item)` for each item, in order. Small items travel in bundles."""
    limit = min(_BUNDLE_BYTES, (sum(sizes) + _FILE_COST * len(sizes)) // (4 * executor.workers))
    bundles: list[list[tuple[int, T]]] = []
    weight = limit
    for number, item in enumerate(items):
        if weight >= limit:
            bundles.append([])
            weight = 0
        bundles[-1].append((number, item))
        weight += sizes[number] + _FILE_COST
    results: dict[int, R] = {}
    for done in executor.run(_apply, (function, context), bundles):
        results |= done
        on_done(sum(sizes[number] for number in done))
    return [results[number] for number in range(len(items))]


def _apply(
    call: tuple[Callable[[Any, Any], R], Any], bundle: list[tuple[int, Any]]
) -> Iterator[dict[int, R]]:
    function, context = call
    yield {number: function(context, item) for number, item in bundle}
