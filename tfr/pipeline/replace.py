"""A run without --append: convert all of the input, unless the same dataset already exists.

The fingerprint is a hash of the input and the metadata. If the folder or the bucket has an intact dataset
with this run's fingerprint, nothing is converted, and at most an upload is left to do.
"""

from collections.abc import Iterable

from tfr.dataset.fingerprint import fingerprint
from tfr.dataset.manifest import IngestedFile, Manifest
from tfr.events import Note
from tfr.features import RULES
from tfr.inputs.file_input import FileInput
from tfr.pipeline.check import ContradictedError, with_stored_types
from tfr.pipeline.conversion import Conversion
from tfr.pipeline.dry_run import forecast
from tfr.pipeline.preparation import Preparation
from tfr.pipeline.recheck import recheck
from tfr.pipeline.result import Result
from tfr.pipeline.upload import conflict, send
from tfr.stages.choice import stage_of


def replace_dataset(conversion: Conversion, source: FileInput) -> Result:
    with conversion.started(source):
        conversion.check_downloads(source)
        preparation, content = conversion.hash(source)
        conversion.fingerprint = digest = fingerprint(conversion.metadata, content)
        outputs = conversion.outputs
        outputs.look(digest)
        _confirm_guess_early(conversion, source)
        for location in reversed(outputs.both):
            outputs.check_overwrite(location, digest)
        preparation.check_missing(conversion.executor, conversion.worker_access, conversion.tell)
        if _is_forced(conversion, source, preparation):
            return _convert(conversion, source, preparation, None)
        local = outputs.folder.whole(digest)
        uploaded = outputs.bucket.whole(digest) if outputs.bucket else None
        # A local dataset that is stale, damaged or half made is repaired even if the bucket's is intact.
        needs_local = outputs.keeps and (outputs.folder.manifest or outputs.log.is_for(digest))
        if found := local or (None if needs_local else uploaded):
            conversion.totals.check_earlier(found, outputs.work.rejects_path)
            return send(conversion, found, is_uploaded=bool(uploaded or not outputs.bucket))
        return _convert(conversion, source, preparation, uploaded)


def _confirm_guess_early(conversion: Conversion, source: FileInput) -> None:
    """Confirm the guessed types now if an earlier run may have converted this input.

    The types are part of the fingerprint, so a wrong guess would not find that run's dataset or resume log.
    """
    outputs, digest = conversion.outputs, conversion.fingerprint
    if not (check := conversion.check):
        return
    files = source.ingested_files(conversion.executor, conversion.worker_access).values()
    contents = _contents(files)
    may_have_run = outputs.log.has_begun and not outputs.log.is_for(digest)
    for found in (location.manifest for location in outputs.both if location.manifest):
        growth = found.growth
        if growth and growth.guessed and growth.guessed == conversion.guessed and not growth.appends:
            if found.fingerprint != digest:
                raise ContradictedError(with_stored_types(check.draft, found))
            conversion.confirm_guess(None)
            return
        may_have_run |= not growth or _contents(growth.files) == contents
    if may_have_run:
        conversion.confirm_guess(source)


def _contents(files: Iterable[IngestedFile]) -> list[tuple[int, str]]:
    return sorted((file.bytes, file.checksum) for file in files)


def _is_forced(conversion: Conversion, source: FileInput, preparation: Preparation) -> bool:
    """Whether to convert even if the fingerprint is unchanged. The log remembers this until a run ends."""
    outputs, run = conversion.outputs, conversion.run
    if outputs.log.is_forced and not run.force:
        conversion.tell(Note("A forced run stopped before it finished, so this run resumes it."))
        return True
    rules = {
        location: m.rules
        for location in outputs.both
        if (m := location.manifest) and m.fingerprint == conversion.fingerprint
    }
    older = next((location for location in rules if rules[location] < RULES), None)
    force = run.force
    if older and not force:
        force = not recheck(conversion, source, preparation, older)
    if not force:
        if not (differ := conflict(outputs)):
            return False
        # Either copy may be the right one, and only converting the input can tell.
        conversion.tell(Note(f"{differ} Both are converted again.", "warning"))
    outputs.check_writable(outputs.main.files)  # first, or a locked dataset would fail all later runs
    if not run.dry_run:
        outputs.log.force()
    return True


def _convert(
    conversion: Conversion, source: FileInput, preparation: Preparation, uploaded: Manifest | None
) -> Result:
    """Write the dataset. `uploaded` is the bucket's copy, if it has one; then only the folder is written."""
    outputs, run = conversion.outputs, conversion.run
    if not (uploaded or run.force):  # fail now, and not after the scan and the shuffle
        old = outputs.main.manifest
        outputs.check_writable(old.files if old and old.fingerprint != conversion.fingerprint else ())
    prepared = conversion.prepare(source, preparation)
    if run.dry_run:
        figures = forecast(
            conversion.metadata,
            prepared.opened,
            stage_of(source.columns),
            conversion.executor,
            conversion.tell,
        )
        return conversion.result("planned", None, None, **figures)
    plan = conversion.plan(source, prepared)
    locations = [outputs.folder] if uploaded else outputs.locations
    with outputs.deliver(locations, conversion.fingerprint, plan.paths, hide=True) as delivery:
        manifest = conversion.write(source, prepared, plan, delivery)
        conversion.publish(delivery, manifest)
    if uploaded and (differ := conflict(outputs)):
        conversion.tell(Note(f"{differ} The new dataset replaces the one in the bucket.", "warning"))
        outputs.upload(manifest)
    # A run on a cluster writes only to the bucket, so it would never correct a folder that differs.
    if run.delete_after_upload or conflict(outputs):
        outputs.remove_local(manifest)
    conversion.totals.advise(manifest)
    return conversion.end("written", manifest)
