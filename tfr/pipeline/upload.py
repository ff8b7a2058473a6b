"""Upload a dataset that is already converted. With --only-upload, a run does nothing else."""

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
    """Upload the dataset in `to_path`. A relative path is tried from each of `bases` in turn."""
    choices, run = list(map(conversion.outputs_from, bases)), conversion.run
    existing = (choice for choice in choices if os.path.isdir(choice.folder.url))
    conversion.outputs = outputs = next(existing, choices[0])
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
        remote = outputs.main.manifest
        if remote and not (run.overwrite or extends(manifest, remote)):
            if extends(remote, manifest):
                conversion.tell(Note(f"The dataset at {outputs.main.url} has grown from this one."))
                return conversion.end("unchanged", remote)
            outputs.check_overwrite(outputs.main, manifest.fingerprint)
            raise StorageError(
                f"{conflict(outputs)} Pass --overwrite to send the local one, or run without --only-upload "
                "to convert both again."
            )
        # If the uploaded manifest is from an old release, it lacks `growth`, which an append needs.
        is_uploaded = (
            remote
            and same_shards(remote, manifest)
            and (remote.growth or not (run.append and manifest.growth))
        )
        adopted = () if outputs.folder.manifest else manifest.files
        return send(
            conversion, manifest, bool(is_uploaded and outputs.main.whole(manifest.fingerprint)), adopted
        )


def send(
    conversion: Conversion, manifest: Manifest, is_uploaded: bool, adopted: Collection[File] = ()
) -> Result:
    """End a run that converts nothing: upload the folder's dataset, unless the destination has it."""
    outputs, run = conversion.outputs, conversion.run
    if not is_uploaded:
        outputs.upload(manifest)
    if run.delete_after_upload and not run.dry_run:
        outputs.remove_local(manifest, adopted)
    return conversion.end("unchanged" if is_uploaded else "planned" if run.dry_run else "written", manifest)


def conflict(outputs: Outputs) -> str | None:
    """Return a message if the folder and the bucket have the same fingerprint but different shards."""
    local, remote = outputs.folder.manifest, outputs.main.manifest
    if not (local and remote) or local.fingerprint != remote.fingerprint or same_shards(local, remote):
        return None
    return (
        f"The datasets in {outputs.folder.url} and at {outputs.main.url} have the same fingerprint but "
        "differ, as when two versions of tfr wrote them."
    )


def _local_dataset(conversion: Conversion) -> Manifest:
    """Return the manifest of the folder's dataset, if it is intact. Create one for shards without it."""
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
