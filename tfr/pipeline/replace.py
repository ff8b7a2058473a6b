"""A run without --append: convert all of the input, unless its dataset is in place."""

from collections.abc import Iterable

from tfr.dataset.fingerprint import fingerprint
from tfr.dataset.manifest import IngestedFile, Manifest
from tfr.events import Note
from tfr.features import RULES
from tfr.inputs.file_input import FileInput
from tfr.pipeline.check import ContradictedError, answered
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
        conversion.fingerprint = own = fingerprint(conversion.metadata, content)
        outputs = conversion.outputs
        outputs.look(own)
        _settle_guess(conversion, source)
        for location in reversed(outputs.both):
            outputs.check_overwrite(location, own)
        preparation.check_missing(conversion.executor, conversion.worker_access, conversion.tell)
        if _is_forced(conversion, source, preparation):
            return _convert(conversion, source, preparation, None)
        local, uploaded = outputs.folder.whole(own), outputs.bucket.whole(own) if outputs.bucket else None
        # A local dataset that is stale, damaged or half made is repaired even if the bucket's is whole.
        is_wanted = outputs.keeps and (outputs.folder.manifest or outputs.log.is_for(own))
        if found := local or (None if is_wanted else uploaded):
            conversion.totals.check_earlier(found, outputs.work.rejects_path)
            return send(conversion, found, is_there=bool(uploaded or not outputs.bucket))
        return _convert(conversion, source, preparation, uploaded)


def _settle_guess(conversion: Conversion, source: FileInput) -> None:
    """Make sure of a guess now if there may be work on this input, since the fingerprint has to find that."""
    outputs, own = conversion.outputs, conversion.fingerprint
    if not (check := conversion.check):
        return
    held = source.ingested_files(conversion.executor, conversion.worker_access).values()
    contents = _contents(held)
    is_doubtful = outputs.log.has_begun and not outputs.log.is_for(own)
    for found in (location.manifest for location in outputs.both if location.manifest):
        growth = found.growth
        if growth and growth.guessed and growth.guessed == conversion.guessed and not growth.appends:
            if found.fingerprint != own:
                raise ContradictedError(answered(check.draft, found))
            conversion.confirm_guess(None)
            return
        is_doubtful |= not growth or _contents(growth.files) == contents
    if is_doubtful:
        conversion.confirm_guess(source)


def _contents(files: Iterable[IngestedFile]) -> list[tuple[int, str]]:
    return sorted((file.bytes, file.checksum) for file in files)


def _is_forced(conversion: Conversion, source: FileInput, preparation: Preparation) -> bool:
    """Whether a dataset with the run's fingerprint has to be converted again. If so, until a run finishes."""
    outputs, run = conversion.outputs, conversion.run
    if outputs.log.is_forced and not run.force:
        conversion.tell(Note("A forced run stopped before it finished, and this run takes it up."))
        return True
    rules = {
        own: m.rules
        for own in outputs.both
        if (m := own.manifest) and m.fingerprint == conversion.fingerprint
    }
    older = next((own for own in rules if rules[own] < RULES), None)
    force = run.force
    if older and not force:
        force = not recheck(conversion, source, preparation, older)
    if not force:
        if not (differ := conflict(outputs)):
            return False
        # Either may be the right one, and only the input can tell.
        conversion.tell(Note(f"{differ} Both are converted again.", "warning"))
    outputs.check_writable(outputs.main.files)  # or a locked dataset would fail all later runs
    if not run.dry_run:
        outputs.log.force()
    return True


def _convert(
    conversion: Conversion, source: FileInput, preparation: Preparation, uploaded: Manifest | None
) -> Result:
    """Write the dataset. If the bucket has it, as `uploaded`, only the folder gets it."""
    outputs, run = conversion.outputs, conversion.run
    if not (uploaded or run.force):  # or a refusal would wait for the scan and shuffle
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
        conversion.tell(Note(f"{differ} The new one replaces that in the bucket.", "warning"))
        outputs.upload(manifest)
    if run.delete_after_upload or conflict(outputs):  # from a cluster, no run would ever correct the folder
        outputs.remove_local(manifest)
    conversion.totals.advise(manifest)
    return conversion.end("written", manifest)
