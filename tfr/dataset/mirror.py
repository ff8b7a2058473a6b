"""Find the dataset that an append adds to, and keep the folder's copy of it in sync with the bucket's."""

from tfr.dataset.growth import extends
from tfr.dataset.location import Location
from tfr.dataset.manifest import Manifest
from tfr.dataset.names import is_shard_of
from tfr.dataset.outputs import Outputs
from tfr.dataset.ownership import other_owners
from tfr.dataset.rejects import commit_rejects
from tfr.errors import StorageError
from tfr.events import Listener, Note
from tfr.storage import join
from tfr.words import some


def dataset_to_grow(outputs: Outputs, dry_run: bool, tell: Listener) -> Manifest | None:
    """Return the current manifest, or None if there is no dataset yet. Raise if an append is not possible.

    Turns `outputs.keeps` off if the folder's copy is behind the bucket's and can't catch up.
    """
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
    if local and local.growth and not found.growth:  # only the local manifest lists the input files
        outputs.upload(found := local)
    if not dry_run:
        commit_rejects(outputs.work, found)
    if outputs.keeps and (not local or local.finished != found.finished):
        outputs.keeps = _catch_up(outputs, found.finished)
    if local and not outputs.keeps:
        tell(Note(f"The copy in {outputs.folder.url} stays as it is, and only {outputs.main.url} grows."))
    for location in outputs.locations:
        _warn_of_lost_files(location, tell)
    return found


def refuse_orphans(outputs: Outputs) -> None:
    """Before the first append, raise if there are shards whose manifest may have been lost."""
    for location in outputs.locations:
        shards = {path for path in location.entries if is_shard_of(location.name, path)}
        shards = shards.difference(*(journal.paths for journal in location.journals().values()))
        if shards and (shards := shards - other_owners(location.store, location.url, location.name).keys()):
            raise StorageError(
                f"{join(location.url, min(shards))} has no manifest, so tfr can't tell which rows the "
                "dataset has. Restore the manifest, or move the shards away."
            )


def _catch_up(outputs: Outputs, remote: Manifest) -> bool:
    """Publish the bucket's manifest in the folder too, if all its files are on disk. Return whether they are.

    They are on disk after a drop, or after a kill between publishing in the bucket and in the folder.
    """
    known = {file.name for file in outputs.folder.files}
    files = [file for file in remote.files if file.name not in known]
    if has_all := all(
        map(outputs.deliver([outputs.folder], remote.fingerprint, (), False).has_intact, files)
    ):
        outputs.send([outputs.folder], remote, files)
    return has_all


def _warn_of_lost_files(location: Location, tell: Listener) -> None:
    sizes = {path: entry.size for path, entry in location.entries.items()}
    if lost := [file.path for file in location.files if sizes.get(file.path) != file.bytes]:
        problem = (
            f"Files of the dataset at {location.url} are missing, or have the wrong size: {some(lost, 3)}"
        )
        tell(Note(f"{problem}. An append doesn't write them again, so restore them.", "warning"))
