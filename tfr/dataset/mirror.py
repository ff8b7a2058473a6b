"""For an append: find the dataset that grows, and keep the folder's copy equal to the bucket's."""

from tfr.dataset.growth import extends
from tfr.dataset.location import Location
from tfr.dataset.manifest import Manifest
from tfr.dataset.names import is_shard_of
from tfr.dataset.outputs import Outputs
from tfr.dataset.ownership import other_owners
from tfr.dataset.rejects import place_rejects
from tfr.errors import StorageError
from tfr.events import Listener, Note
from tfr.storage import join
from tfr.words import some


def dataset_to_grow(outputs: Outputs, dry_run: bool, tell: Listener) -> Manifest | None:
    """Return the manifest as it is now, and settle `outputs.keeps`. Raise if it can't be added to."""
    outputs.look()
    local, found = outputs.folder.manifest, outputs.main.manifest
    if local and not (found and extends(found, local)):
        is_ahead = not found or extends(local, found)
        remedy = "Send it first, with `tfr METADATA --only-upload`" if is_ahead else "Remove it"
        raise StorageError(
            f"{outputs.folder.url} holds a dataset {local.name!r} with changes that {outputs.main.url} "
            f"lacks, so tfr can't add to both. {remedy}, or give another --to-path."
        )
    if not found:
        return None
    if local and local.growth and not found.growth:  # only the local copy has learnt its input files
        outputs.upload(found := local)
    if not dry_run:
        place_rejects(outputs.work, found)
    if outputs.keeps and (not local or local.finished != found.finished):
        outputs.keeps = _catch_up(outputs, found.finished)
    if local and not outputs.keeps:
        tell(Note(f"The copy in {outputs.folder.url} stays as it is, and only {outputs.main.url} grows."))
    for location in outputs.locations:
        _warn_of_lost(location, tell)
    return found


def refuse_orphans(outputs: Outputs) -> None:
    """Before a first append, raise for shards that may have lost their manifest."""
    for location in outputs.locations:
        shards = {path for path in location.entries if is_shard_of(location.name, path)}
        shards = shards.difference(*(journal.paths for journal in location.journals().values()))
        if shards and (shards := shards - other_owners(location.store, location.url, location.name).keys()):
            raise StorageError(
                f"{join(location.url, min(shards))} has no manifest, so tfr can't tell what there is to add "
                "to. Restore the manifest, or move the shards away."
            )


def _catch_up(outputs: Outputs, there: Manifest) -> bool:
    """Make the folder equal to the bucket if it has the files, as after a drop, or a kill between the two."""
    known = {file.name for file in outputs.folder.files}
    files = [file for file in there.files if file.name not in known]
    if can := all(map(outputs.deliver([outputs.folder], there.fingerprint, (), False).holds, files)):
        outputs.send([outputs.folder], there, files)
    return can


def _warn_of_lost(location: Location, tell: Listener) -> None:
    sizes = {path: entry.size for path, entry in location.entries.items()}
    if lost := [file.path for file in location.files if sizes.get(file.path) != file.bytes]:
        problem = f"Files of the dataset at {location.url} are missing, or have another size: {some(lost, 3)}"
        tell(Note(f"{problem}. An append doesn't write them again, so restore them.", "warning"))
