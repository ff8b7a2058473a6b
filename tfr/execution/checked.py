"""Let a task's result through only if what the task downloaded agrees with the objects in their store."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial, update_wrapper

from tfr.errors import TfrError
from tfr.execution.executor import C, Executor, R, T
from tfr.storage import Access, Entry, store_for
from tfr.storage.downloads import LONGEST_READ, BlockSums, Receipt, watching

_TASK_BYTES = 64 << 20


class CheckedExecutor:
    """An `Executor` that runs tasks on another, and checks their downloads of some objects.

    Until `confirm` has returned, a result may still rest on damaged bytes. After that, none does.
    """

    def __init__(self, executor: Executor, objects: Iterable[Entry]) -> None:
        self._executor = executor
        self._sums = {entry.url: BlockSums(entry) for entry in objects}
        self._objects = frozenset(sums.entry for sums in self._sums.values())

    @property
    def workers(self) -> int:
        return self._executor.workers

    def run(self, function: Callable[[C, T], Iterable[R]], context: C, tasks: Iterable[T]) -> Iterator[R]:
        # Ray shows a task by its function's name.
        watched = update_wrapper(partial(_with_receipts, function, self._objects), function, ["__name__"], [])
        for receipts, outcome in self._executor.run(watched, context, tasks):
            for receipt in receipts:
                self._sums[receipt.url].add(receipt)
            if isinstance(outcome, TfrError):
                raise outcome
            yield outcome

    def confirm(self, access: Access, ranges: Mapping[str, list[tuple[int, int]]]) -> None:
        """Download whatever no task has read yet, so that every object's checksum is compared.

        Of an object in `ranges`, take only those. A later download then has at least to agree with this one.
        """
        gaps = [
            (sums.entry, start, min(start + _TASK_BYTES, end))
            for url, sums in self._sums.items()
            for low, end in sums.gaps(ranges.get(url, [(0, sums.entry.size)]))
            for start in range(low, end, _TASK_BYTES)
        ]
        if gaps:
            list(self.run(_read, access, gaps))

    def close(self) -> None:
        self._executor.close()


def _with_receipts(
    function: Callable[[C, T], Iterable[R]], objects: frozenset[Entry], context: C, task: T
) -> Iterator[tuple[list[Receipt], R | TfrError]]:
    with watching(objects) as take_receipts:
        try:
            for result in function(context, task):
                yield take_receipts(), result
        except TfrError as error:  # the receipts may show that the download is to blame, and not the file
            yield take_receipts(), error


def _read(access: Access, gap: tuple[Entry, int, int]) -> Iterator[None]:
    entry, start, end = gap
    with store_for(entry.url, access).open(entry, start, end) as stream:
        while stream.read(LONGEST_READ):
            pass
    yield None
