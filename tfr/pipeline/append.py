"""--append: convert only the input files that a dataset doesn't hold yet, and join them to it."""

from collections.abc import Callable
from contextlib import nullcontext, suppress

from msgspec.structs import replace

from tfr.columns.vocabulary import Vocabulary
from tfr.dataset.compatible import check_compatible
from tfr.dataset.fingerprint import fingerprint
from tfr.dataset.growth import joined
from tfr.dataset.ingested import COMPRESSED, ByContent, new_files
from tfr.dataset.location import OvertakenError
from tfr.dataset.manifest import Growth, Manifest
from tfr.dataset.mirror import dataset_to_grow, refuse_orphans
from tfr.dataset.names import append_tag, index_path, tokenizer_path
from tfr.dataset.settings import as_made, check_settings, continued
from tfr.dataset.vocabularies import entries_in
from tfr.errors import InputError, StorageError
from tfr.events import Note
from tfr.inputs.file_input import FileInput, NoRowsError
from tfr.metadata.model import Metadata, listed
from tfr.pipeline.conversion import Conversion
from tfr.pipeline.dry_run import forecast
from tfr.pipeline.original import original_growth
from tfr.pipeline.preparation import Prepared
from tfr.pipeline.result import Result
from tfr.pipeline.uneven import new_columns
from tfr.reports.diff.findings import parse_kinds
from tfr.stages.choice import stage_of
from tfr.storage import Entry

_ATTEMPTS = 10  # each race has a winner, so this many runs can start at once


def append_to_dataset(conversion: Conversion, source: FileInput) -> Result:
    given = conversion.metadata
    parse_kinds(listed(conversion.run.fail_on))  # so that a wrong one fails now
    for _ in range(_ATTEMPTS):
        conversion.metadata = given
        # Each attempt has new workers, as the last ones may be in mid-task.
        with suppress(OvertakenError), conversion.started(source):
            return _append(conversion, source)
        url = conversion.outputs.main.url
        conversion.tell(Note(f"Another run wrote to {url} first, so this one starts again."))
    raise StorageError(f"Other runs changed {url} {_ATTEMPTS} times, and this one added nothing. Run again.")


def _append(conversion: Conversion, source: FileInput) -> Result:
    """Append to the dataset as it is now."""
    outputs = conversion.outputs
    if not (found := dataset_to_grow(outputs, conversion.run.dry_run, conversion.tell)):
        refuse_orphans(outputs)
        return _add(conversion, source, None)
    conversion.confirm_guess(source)  # another run may have made the dataset since this one guessed
    source, growth = _with_its_rules(conversion, source, found)
    if (convert := conversion.metadata.convert).index is not True:  # `tfr.source` needs it for all shards
        index = "auto" if any(found.extra(index_path(shard.name)) for shard in found.shards[:1]) else False
        conversion.metadata = replace(conversion.metadata, convert=replace(convert, index=index))
    if conversion.draft and growth.guessed:
        strict = frozenset(own.name for own in conversion.metadata.columns) - set(growth.guessed.declared)
        source = source.with_metadata(conversion.metadata, strict)
    _check_records(conversion, found, source)
    entries, growth = _new_entries(conversion, source, growth)
    if entries:
        addition = source.only(entries)
        addition.is_addition = True
        try:
            return _add(conversion, addition, replace(found, growth=growth))
        except NoRowsError as error:
            conversion.tell(Note(f"Nothing was added. {error}", "warning"))
    # What the run has learnt of the files spares the next one from reading them, or from needing them.
    if (learnt := replace(growth, settings=(found.growth or growth).settings)) != found.growth:
        with suppress(StorageError) if found.growth else nullcontext():
            outputs.send(outputs.locations, replace(found, growth=learnt), ())
    return conversion.end("unchanged", found, tag="")


def _with_its_rules(conversion: Conversion, source: FileInput, found: Manifest) -> tuple[FileInput, Growth]:
    """Take on the rules that the dataset was made under. Return the input for them, and what it holds."""

    def adopt(metadata: Metadata) -> tuple[FileInput, Growth]:
        own = source if metadata is given else source.with_metadata(metadata)
        conversion.metadata = metadata
        if not found.growth:
            return own, original_growth(conversion, own, found)
        settings = conversion.settings(own)
        check_settings(found.growth.settings, settings, found.rules, conversion.outputs.described)
        kept = {key: value for key, value in found.growth.settings["convert"].items() if key == "footer"}
        settings["convert"].pop("footer", None)  # an answer for today's files doesn't bind later ones
        return own, replace(found.growth, settings=settings | {"convert": settings["convert"] | kept})

    *others, last = as_made(given := conversion.metadata, found)
    for metadata in others:
        with suppress(InputError):  # the fingerprint differs
            return adopt(metadata)
    return adopt(last)


def _new_entries(conversion: Conversion, source: FileInput, growth: Growth) -> tuple[list[Entry], Growth]:
    """The files to add, and what the run has learnt of the others. Only new files are downloaded for that."""
    executor, access = conversion.executor, conversion.worker_access
    known = ByContent(growth.files + growth.dropped + growth.copies)
    stored = {entry: known.completed(file) for entry, file in source.ingested_files(executor, access).items()}
    unknown = [entry for entry, file in stored.items() if not known.find(file)]
    # Version 2 recorded no unpacked content.
    packed = [e for e, f in stored.items() if known.find(f) and not f.unpacked and COMPRESSED.search(e.url)]
    source.add_checksums(unknown, executor, access)
    source.unpack(unknown + packed, executor, access)
    naming = [entry for entry, file in stored.items() if any(own.referenced for own in known.find(file))]
    if naming and source.columns.file_groups:
        with suppress(NoRowsError):
            source.only(naming).content(executor, access)
    files = {entry: known.completed(file) for entry, file in source.ingested_files(executor, access).items()}
    growth = replace(
        growth,
        files=tuple(map(ByContent([files[entry] for entry in packed]).completed, growth.files)),
        copies=(*growth.copies, *(files[e] for e in unknown if known.find(files[e]))),
    )
    url, restore = conversion.outputs.main.manifest_url, conversion.run.restore
    return new_files(files, growth, url, restore, conversion.tell), growth


def _add(conversion: Conversion, source: FileInput, found: Manifest | None) -> Result:
    """Convert new files, and publish them with those of the dataset that was `found`."""
    outputs, metadata = conversion.outputs, conversion.metadata
    outputs.check_writable()
    source.add_checksums(source.entries, conversion.executor, conversion.worker_access)
    prepared, tag = _prepare(conversion, source, found)
    earlier = found.growth.unread if found and found.growth else None
    unread, note = new_columns(prepared.opened.unread, earlier, bool(source.columns.strict))
    if note:
        conversion.tell(note)
    added = tuple(entry.url for entry in source.entries)
    if conversion.run.dry_run:
        own = forecast(
            metadata,
            prepared.opened,
            stage_of(source.columns),
            conversion.executor,
            conversion.tell,
            is_append=True,
        )
        before = conversion.figures(found) if found else {}
        totals = {key: count + (before.get(key) or 0) for key, count in own.items()}
        return conversion.result(
            "planned",
            None,
            None,
            added=added,
            added_rows=own["rows"],
            added_rejected=own["rejected"],
            **totals,
        )

    plan = conversion.plan(source, prepared, tag, found.splits if found else ())
    gate = _gate(conversion, added) if found else None
    with outputs.deliver(outputs.locations, conversion.fingerprint, plan.paths, hide=bool(gate)) as delivery:
        try:
            addition = conversion.write(source, prepared, plan, delivery)
        except InputError:  # no rerun of this input would finish, and globs match the shards so far
            conversion.executor.close()
            delivery.abandon()
            raise
        whole = joined(found, addition, metadata.splits.names if metadata.splits else [], unread)
        conversion.publish(delivery, whole, tag, gate)
    conversion.totals.advise(addition)
    figures = {"added": added, "added_rows": addition.rows, "added_rejected": addition.rejected}
    return conversion.end("written", whole, tag, **figures)


def _prepare(conversion: Conversion, source: FileInput, found: Manifest | None) -> tuple[Prepared, str]:
    """Scan the new input, and name its files. Raise if it doesn't go with the dataset."""
    metadata, place = conversion.metadata, conversion.outputs.described
    conversion.check_downloads(source)
    preparation, content = conversion.hash(source)
    conversion.fingerprint = fingerprint(metadata, ["append", found.fingerprint if found else "", 0, content])
    tag = append_tag(1 + (found.appends if found else 0), conversion.fingerprint)
    if found:
        url, fitted = conversion.outputs.main.url, {column.name for column in metadata.fitted}
        kept = (feature for feature in found.features if feature.name in fitted)
        preparation.keep(
            {f.name: Vocabulary.of(entries_in(found, url, conversion.access, f), f.unknown) for f in kept}
        )
    preparation.check_missing(conversion.executor, conversion.worker_access, conversion.tell)
    prepared = conversion.prepare(source, preparation, tag)
    if not (found and found.growth):
        return prepared, tag
    url = source.entries[0].url
    if found.growth.header and source.header and source.header != found.growth.header:
        raise InputError(
            f"The header of {url} differs from that of the earlier files of the dataset {place}, so its "
            "columns can't be matched by position, or its further rows skipped. Give it the same header."
        )
    # Records bring their own splits.
    if bool(found.splits) != bool(metadata.splits or any(source.splits().values())):
        raise InputError(
            f"Of {url} and the dataset {place}, only one has splits. Append records that are split alike."
        )
    _check_records(conversion, found, source)  # more may be known of the new shards than of all
    tokenizers = (tokenizer_path(found.name, own.digest) for own in source.columns.tokenizers.values())
    files = {path: prepared.files[path] for path in tokenizers if not found.extra(path)}  # version 2 had none
    return prepared._replace(features=continued(found.features, prepared.features, place), files=files), tag


def _check_records(conversion: Conversion, found: Manifest, source: FileInput) -> None:
    """Raise if records that pass as they are don't go with a dataset's, even where their bytes are equal."""
    if not conversion.metadata.columns:
        added = replace(found, features=source.features, tokenizers=dict(source.tokenizers))
        check_compatible({f"the dataset {conversion.outputs.described}": found, source.entries[0].url: added})


def _gate(conversion: Conversion, added: tuple[str, ...]) -> Callable[[Manifest], None] | None:
    """The check of --fail-on, if the run has one."""
    if not (kinds := parse_kinds(listed(conversion.run.fail_on))):
        return None
    from tfr.reports.diff.appends import check_append  # the readers are slow to import

    url, ignored = conversion.outputs.main.manifest_url, listed(conversion.run.ignore)
    return lambda manifest: check_append(url, manifest, conversion.access, kinds, ignored, added)
