"""Send a dataset that is converted already. With --only-upload, that is all that a run does."""

import os
from collections.abc import Collection
from contextlib import nullcontext

from tfr.dataset.growth import extends, same_shards
from tfr.dataset.manifest import File, Manifest
from tfr.dataset.outputs import Outputs
from tfr.errors import InputError, StorageError
from tfr.events import Note
from tfr.pipeline.conversion import Conversion
from tfr.pipeline.result import Result
from tfr.pipeline.trainer import check_converted


def upload_dataset(conversion: Conversion, bases: list[str]) -> Result:
    """Send the dataset that is in `to_path`, which is tried from each of `bases` in turn."""
    tried, run = list(map(conversion.outputs_from, bases)), conversion.run
    conversion.outputs = outputs = next((own for own in tried if os.path.isdir(own.folder.url)), tried[0])
    outputs.connect()
    # Shards may lie on a read-only disk, where no lock can be made.
    may_change = not run.dry_run and (run.delete_after_upload or os.access(outputs.folder.url, os.W_OK))
    with outputs.work.locked() if may_change else nullcontext():
        outputs.folder.look()
        if may_change:
            outputs.folder.tidy()
        manifest = _local_dataset(conversion)
        check_converted(conversion.metadata, manifest, outputs.folder.url)
        conversion.fingerprint = manifest.fingerprint
        outputs.look(manifest.fingerprint)
        there = outputs.main.manifest
        if there and not (run.overwrite or extends(manifest, there)):
            if extends(there, manifest):
                conversion.tell(Note(f"The dataset at {outputs.main.url} has grown from this one."))
                return conversion.end("unchanged", there)
            outputs.check_overwrite(outputs.main, manifest.fingerprint)
            raise StorageError(
                f"{conflict(outputs)} Pass --overwrite to send the local one, or run without --only-upload "
                "to convert both again."
            )
        # Only the local copy may have the settings and the input files, if it is from an earlier release.
        is_there = (
            there and same_shards(there, manifest) and (there.growth or not (run.append and manifest.growth))
        )
        adopted = () if outputs.folder.manifest else manifest.files
        return send(
            conversion, manifest, bool(is_there and outputs.main.whole(manifest.fingerprint)), adopted
        )


def send(
    conversion: Conversion, manifest: Manifest, is_there: bool, adopted: Collection[File] = ()
) -> Result:
    """End a run that converts nothing. Upload the folder's dataset, unless the destination has it."""
    outputs, run = conversion.outputs, conversion.run
    if not is_there:
        outputs.upload(manifest)
    if run.delete_after_upload and not run.dry_run:
        outputs.remove_local(manifest, adopted)
    return conversion.end("unchanged" if is_there else "planned" if run.dry_run else "written", manifest)


def conflict(outputs: Outputs) -> str | None:
    """Say so, if the folder's dataset and the bucket's have one fingerprint and other shards."""
    local, there = outputs.folder.manifest, outputs.main.manifest
    if not (local and there) or local.fingerprint != there.fingerprint or same_shards(local, there):
        return None
    return (
        f"The datasets in {outputs.folder.url} and at {outputs.main.url} have the same fingerprint but "
        "differ, as when two versions of tfr wrote them."
    )


def _local_dataset(conversion: Conversion) -> Manifest:
    """The manifest of the whole dataset in the folder. Shards that have none get a new one."""
    from tfr.dataset.adopt import adopt  # the finder is slow to import

    outputs = conversion.outputs
    folder, name = outputs.folder, outputs.folder.name
    if outputs.log.is_forced:
        raise InputError(
            f"A forced run on {name!r} in {folder.url} did not finish. Run without --only-upload, or remove "
            f"{outputs.work.path} to send the earlier dataset."
        )
    for file in folder.lacking(folder.files):
        raise InputError(
            f"{os.path.join(folder.url, file.path)} is missing or differs from its manifest. "
            "Run without --only-upload to write it again."
        )
    if not folder.manifest and outputs.work.has("log"):
        raise InputError(f"Converting {name!r} in {folder.url} did not finish. Run without --only-upload.")
    return folder.manifest or adopt(folder.url, name, conversion.tell)
