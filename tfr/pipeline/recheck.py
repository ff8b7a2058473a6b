"""Convert a dataset with older `rules` again, to see whether a correction since then changes its records."""

from collections.abc import Collection
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from tfr.dataset.delivery import Delivery
from tfr.dataset.growth import same_shards
from tfr.dataset.location import Location
from tfr.dataset.manifest import File, Manifest, Shard
from tfr.dataset.rejects import place_rejects, stage_rejects
from tfr.dataset.task_report import TaskReport
from tfr.errors import InputError, StorageError
from tfr.events import Note
from tfr.pipeline.conversion import Conversion, Source
from tfr.pipeline.preparation import Preparation
from tfr.records.read import RecordReader
from tfr.storage import Access, Entry, store_for


def recheck(conversion: Conversion, source: Source, preparation: Preparation, location: Location) -> bool:
    """Return whether the records are equal. If so, the manifest gets the new rules, and keeps its shards."""
    outputs, old = conversion.outputs, location.manifest
    assert old
    conversion.tell(
        Note(
            f"An earlier release wrote the dataset at {location.url}, so it is converted again and compared."
        )
    )
    if conversion.run.dry_run:
        return False
    prepared = conversion.prepare(source, preparation)
    listed = {shard.name: (shard, location.entries.get(shard.path)) for shard in old.shards}
    comparison = _Comparison(_OldShards(listed, conversion.worker_access))
    new = conversion.write(source, prepared, conversion.plan(source, prepared), comparison)
    outputs.work.remove("log")
    if comparison.uploaded or len(new.shards) != len(old.shards) or new.features != old.features:
        if location is outputs.bucket and not conversion.run.overwrite:
            raise StorageError(
                f"{location.url} holds a different dataset called {old.name!r}: an earlier release wrote it, "
                "and this one gives other records for the same input. CHANGELOG.md says why. Pass "
                "--overwrite to replace it."
            )
        return False
    stage_rejects(outputs.work, new, outputs.log.rejects())
    place_rejects(outputs.work, new)
    for own in filter(None, (outputs.bucket, outputs.folder)):
        if own.manifest and same_shards(own.manifest, old):
            _record(conversion, own, own.manifest, new)
    return True


def _record(conversion: Conversion, location: Location, old: Manifest, new: Manifest) -> None:
    """Publish the new manifest with the old files, so that no later run has to compare."""
    added = [file for file in new.extras if not old.extra(file.name)]
    outputs, paths = conversion.outputs, [file.name for file in added]
    try:
        if location is outputs.bucket:
            outputs.check_writable()
        with outputs.deliver([location], new.fingerprint, paths, False, outputs.work.staging) as delivery:
            delivery.add(added)
            delivery.publish(replace(new, shards=old.shards, extras=(*old.extras, *added)))
    except StorageError as error:
        conversion.tell(Note(f"The records are equal, but the next run will compare them again. {error}"))


class _OldShards(NamedTuple):
    """A `Sink` that stores nothing."""

    shards: dict[str, tuple[Shard, Entry | None]]  # by name
    access: Access

    def put(self, source: str, file: File) -> bool:
        """Return whether a new shard has other records. Only one with other bytes is read for that."""
        old, entry = self.shards.get(file.name, (None, None))
        if not isinstance(file, Shard) or (old and old.content == file.content):
            return False
        if entry:
            store = store_for(entry.url, self.access)
            with suppress(InputError), open(source, "rb") as new, store.open(entry) as stream:
                pairs = zip_longest(RecordReader(new, source), RecordReader(stream, entry.url))
                return any(one != other for one, other in pairs)
        return True


class _Comparison(Delivery):
    """Counts the shards that differ, as `uploaded`."""

    def __init__(self, old: _OldShards) -> None:
        self.sink, self.uploaded = old, 0

    def holds(self, file: File) -> bool:
        return False

    def accept(self, report: TaskReport) -> None:
        self.uploaded += report.uploaded or 0

    def add(self, files: Collection[File]) -> None:
        """They stay in the work folder."""
