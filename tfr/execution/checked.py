"""Check what tasks download from a store against the objects' checksums, before using their results."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial, update_wrapper

from tfr.errors import TfrError
from tfr.execution.executor import C, Executor, R, T
from tfr.storage import Access, Entry, store_for
from tfr.storage.downloads import LONGEST_READ, BlockChecksums, DownloadCheck, recording_checksums

_TASK_BYTES = 64 << 20


class CheckedExecutor:
    """An `Executor` that wraps another executor, and checks its tasks' downloads of `objects`.

    Results may come from damaged bytes until `confirm` has returned. After that, none does.
    """

    def __init__(self, executor: Executor, objects: Iterable[Entry]) -> None:
        self._executor = executor
        self._checks = {entry.url: DownloadCheck(entry) for entry in objects}
        self._objects = frozenset(check.entry for check in self._checks.values())

    @property
    def workers(self) -> int:
        return self._executor.workers

    def run(self, function: Callable[[C, T], Iterable[R]], context: C, tasks: Iterable[T]) -> Iterator[R]:
        # Ray shows a task by its function's name.
        watched = update_wrapper(
            partial(_with_checksums, function, self._objects), function, ["__name__"], []
        )
        for downloads, outcome in self._executor.run(watched, context, tasks):
            for checksums in downloads:
                self._checks[checksums.url].add(checksums)
            if isinstance(outcome, TfrError):
                raise outcome
            yield outcome

    def confirm(self, access: Access, ranges: Mapping[str, list[tuple[int, int]]]) -> None:
        """Download whatever no task has read yet, so that every object's checksum is compared.

        For an object in `ranges`, download only those ranges. Its checksum can't be compared then, but later
        downloads must at least agree with this one.
        """
        gaps = [
            (check.entry, start, min(start + _TASK_BYTES, end))
            for url, check in self._checks.items()
            for low, end in check.gaps(ranges.get(url, [(0, check.entry.size)]))
            for start in range(low, end, _TASK_BYTES)
        ]
        if gaps:
            list(self.run(_read, access, gaps))

    def close(self) -> None:
        self._executor.close()


def _with_checksums(
    function: Callable[[C, T], Iterable[R]], objects: frozenset[Entry], context: C, task: T
) -> Iterator[tuple[list[BlockChecksums], R | TfrError]]:
    with recording_checksums(objects) as take_checksums:
        try:
            for result in function(context, task):
                yield take_checksums(), result
        except TfrError as error:  # the checksums may show that the download was damaged, not the file
            yield take_checksums(), error


def _read(access: Access, gap: tuple[Entry, int, int]) -> Iterator[None]:
    entry, start, end = gap
    with store_for(entry.url, access).open(entry, start, end) as stream:
        while stream.read(LONGEST_READ):
            pass
    yield None
