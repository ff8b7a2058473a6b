"""Convert a dataset that has older `rules` again, to see whether this release gives other records."""

from contextlib import suppress
from functools import partial
from itertools import zip_longest

from msgspec.structs import replace

from tfr.dataset.delivery import Delivery
from tfr.dataset.growth import same_shards
from tfr.dataset.location import Location
from tfr.dataset.manifest import File, Shard
from tfr.dataset.rejects import commit_rejects, stage_rejects
from tfr.dataset.shards import stored
from tfr.errors import InputError, StorageError
from tfr.events import Note
from tfr.inputs.file_input import FileInput
from tfr.pipeline.conversion import Conversion
from tfr.pipeline.preparation import Preparation
from tfr.records.containers import open_unlisted
from tfr.storage import Access, Entry, LocalStore


def recheck(conversion: Conversion, source: FileInput, preparation: Preparation, location: Location) -> bool:
    """Return whether the records are equal. If so, update the manifest's rules and keep the shards."""
    outputs, old = conversion.outputs, location.manifest
    assert old
    action = (
        "a real run converts it again and compares"
        if conversion.run.dry_run
        else "it is converted again and compared"
    )
    conversion.tell(Note(f"An earlier release wrote the dataset at {location.url}, so {action}."))
    if conversion.run.dry_run:
        return True
    prepared = conversion.prepare(source, preparation)
    old_shards = {shard.name: (shard, location.entries.get(shard.path)) for shard in old.shards}
    # This delivery sends nothing. Its `uploaded` counts the shards that differ.
    comparison = Delivery((), "", (), "", conversion.tell, hide=False)
    comparison.sink = partial(_differs, old_shards, conversion.worker_access)
    outputs.work.remove("log")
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
    commit_rejects(outputs.work, new)
    for target in outputs.both:
        if (existing := target.manifest) and same_shards(existing, old):
            added = [file for file in new.extras if not existing.extra(file.name)]
            try:
                outputs.send(
                    [target], replace(new, shards=existing.shards, extras=(*existing.extras, *added)), added
                )
            except StorageError as error:
                conversion.tell(Note(f"The records are equal, but the next run will compare again. {error}"))
    return True


def _differs(shards: dict[str, tuple[Shard, Entry | None]], access: Access, path: str, file: File) -> bool:
    """Whether a new shard's records differ from the old shard's. Equal checksums need no download."""
    old, entry = shards.get(file.name, (None, None))
    if not isinstance(file, Shard) or (old and old.content == file.content):
        return False
    if entry:
        new = stored(access, LocalStore().require(path))
        with suppress(InputError), open_unlisted(new) as ours, open_unlisted(stored(access, entry)) as theirs:
            return any(one != other for one, other in zip_longest(ours, theirs))
    return True
