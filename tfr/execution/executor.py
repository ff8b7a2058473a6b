"""The interface of anything that runs tasks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

C = TypeVar("C")
T = TypeVar("T")
R = TypeVar("R")

_TASK_BYTES = 16 << 20
_FILE_COST = 100_000  # opening a file is about as much work as reading this many bytes


class Executor(Protocol):
    """Runs tasks. The function, its context, the tasks and the results must all survive pickling."""

    @property
    def workers(self) -> int:
        """How many tasks run at once."""

    def run(self, function: Callable[[C, T], Iterable[R]], context: C, tasks: Iterable[T]) -> Iterator[R]:
        """Yield everything that `function(context, task)` yields for each task, in any order.

        New work starts only as results are taken, so a slow consumer slows the workers. A task may run twice.
        """

    def close(self) -> None:
        """Stop all work, now."""


def apply_all(
    executor: Executor,
    function: Callable[[C, T], R],
    context: C,
    items: Sequence[T],
    sizes: Sequence[int],
    on_done: Callable[[int], None] = lambda size: None,
) -> list[R]:
    """`function(context, item)` for each item, in order. Small items share a task."""
    limit = min(_TASK_BYTES, (sum(sizes) + _FILE_COST * len(sizes)) // (4 * executor.workers))
    tasks: list[list[tuple[int, T]]] = []
    weight = limit
    for number, item in enumerate(items):
        if weight >= limit:
            tasks.append([])
            weight = 0
        tasks[-1].append((number, item))
        weight += sizes[number] + _FILE_COST
    results: dict[int, R] = {}
    for done in executor.run(_apply, (function, context), tasks):
        results |= done
        on_done(sum(sizes[number] for number in done))
    return [results[number] for number in range(len(items))]


def _apply(call: tuple[Callable[[Any, Any], R], Any], task: list[tuple[int, Any]]) -> Iterator[dict[int, R]]:
    function, context = call
    yield {number: function(context, item) for number, item in task}
