"""Put together the shards that several tasks have written a fragment of."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator

from tfr.dataset.task_report import Fragment, TaskReport
from tfr.pipeline.plan import Planned
from tfr.pipeline.shard_task import ShardJob, fragment_name, list_shard
from tfr.storage.local import disk_errors


def joined(
    reports: Iterable[TaskReport], shards: list[Planned], job: ShardJob, on_growth: Callable[[str, int], None]
) -> Iterator[TaskReport]:
    """Pass all reports on, and add one for each shard that their fragments complete.

    The first fragment's file grows into the shard. `on_growth` gets its path, and the size of each fragment.
    """
    waiting: dict[int, dict[int, Fragment]] = {}  # by the numbers of their shard and their first part
    for report in reports:
        yield report
        if not report.fragment:
            continue
        assert job.folder
        planned, fragments = shards[report.position], waiting.setdefault(report.position, {})
        fragments[report.part], size = report.fragment, report.fragment.written.stored.size
        if not (first := fragments.get(0)):
            continue
        path = os.path.join(job.folder, fragment_name(planned.number, 0))
        with disk_errors("write", path):
            while later := fragments.pop(first.stop, None):
                _move_to_end(os.path.join(job.folder, fragment_name(planned.number, first.stop)), path)
                first.written.extend(later.written)
                first.stop = later.stop
            if first.stop < planned.parts:
                on_growth(path, size)
                continue
            with open(path, "ab") as file:
                first.written.finish(file.write)
            os.replace(path, os.path.join(job.folder, planned.path))
        del waiting[planned.number]
        list_shard(planned, first.written, job, job.folder, whole := TaskReport(planned.number))
        yield whole


def _move_to_end(source: str, target: str) -> None:
    with open(source, "rb") as reading, open(target, "ab") as writing:
        shutil.copyfileobj(reading, writing, 1 << 18)
    os.unlink(source)
