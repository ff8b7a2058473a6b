"""--append: convert only the input files that the dataset doesn't have yet, and add their shards to it.

The manifest's `growth` records the dataset's settings and a checksum of each ingested file. An append:

1. Reads the manifest, and checks that this run has the same settings.
2. Compares the input files with the ingested ones by content, so that a renamed or compressed copy is not
   added twice.
3. Converts the new files. The names of their shards hold a tag, such as `add00002-5f3a9c1e`: the number of
   the append and the start of its fingerprint. So existing shards never change, and two runs that race
   with different input never write the same file.
4. Replaces the manifest with one that lists the old and the new shards, but only if it has not changed
   since step 1. If another run changed it, this run starts again at step 1.

For example, if a dataset was made from mon.csv, `tfr mon.csv tue.csv -o out --append` converts only tue.csv.
The same command a second time converts nothing, and ends as "unchanged".
"""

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
from tfr.dataset.settings import check_settings, features_after_append, under_dataset_rules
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

_MAX_ATTEMPTS = 10  # one run wins each race, so this many appends can start at the same time


def append_to_dataset(conversion: Conversion, source: FileInput) -> Result:
    """Append the new files of `source`. Retry if another run changes the dataset first."""
    given = conversion.metadata
    parse_kinds(listed(conversion.run.fail_on))  # so that a wrong --fail-on fails before any work
    for _ in range(_MAX_ATTEMPTS):
        conversion.metadata = given
        # Each attempt starts new workers, because the previous workers may still be running tasks.
        with suppress(OvertakenError), conversion.started(source):
            return _append(conversion, source)
        url = conversion.outputs.main.url
        conversion.tell(Note(f"Another run wrote to {url} first, so this one starts again."))
    raise StorageError(
        f"Other runs changed {url} {_MAX_ATTEMPTS} times, and this one added nothing. Run again."
    )


def _append(conversion: Conversion, source: FileInput) -> Result:
    """Make one attempt. Raise `OvertakenError` if another run changes the manifest meanwhile."""
    outputs = conversion.outputs
    if not (existing := dataset_to_grow(outputs, conversion.run.dry_run, conversion.tell)):
        refuse_orphans(outputs)
        return _add(conversion, source, None)
    conversion.confirm_guess(source)  # another run may have created the dataset after we guessed the types
    source, growth = _adopt_dataset_rules(conversion, source, existing)
    # `tfr.source` needs an index for every shard, so the new shards get one if the old shards have one.
    if (convert := conversion.metadata.convert).index is not True:
        has_index = any(existing.extra(index_path(shard.name)) for shard in existing.shards[:1])
        convert = replace(convert, index="auto" if has_index else False)
        conversion.metadata = replace(conversion.metadata, convert=convert)
    if conversion.draft and growth.guessed:
        # Nobody chose the guessed types, so they must not change a value of the new rows.
        names = frozenset(column.name for column in conversion.metadata.columns)
        source = source.with_metadata(conversion.metadata, strict=names - set(growth.guessed.declared))
    _check_records(conversion, existing, source)
    new_entries, growth = _find_new_files(conversion, source, growth)
    if new_entries:
        addition = source.only(new_entries)
        addition.is_addition = True
        try:
            return _add(conversion, addition, replace(existing, growth=growth))
        except NoRowsError as error:
            conversion.tell(Note(f"Nothing was added. {error}", "warning"))
    # Save the checksums that this run computed, so that the next run doesn't have to read those files.
    if (updated := replace(growth, settings=(existing.growth or growth).settings)) != existing.growth:
        # This is only a cache, unless the manifest is from an old release and listed no files before.
        with suppress(StorageError) if existing.growth else nullcontext():
            outputs.send(outputs.locations, replace(existing, growth=updated), ())
    return conversion.end("unchanged", existing, tag="")


def _adopt_dataset_rules(
    conversion: Conversion, source: FileInput, existing: Manifest
) -> tuple[FileInput, Growth]:
    """Switch the run to the `rules` that the dataset was made with, and raise if its settings differ.

    Return the input as read under those rules, and the dataset's record of its settings and files.
    """

    def adopt(metadata: Metadata) -> tuple[FileInput, Growth]:
        adjusted = source if metadata is given else source.with_metadata(metadata)
        conversion.metadata = metadata
        if not existing.growth:
            return adjusted, original_growth(conversion, adjusted, existing)
        stored, settings = existing.growth.settings, conversion.settings(adjusted)
        check_settings(stored, settings, existing.rules, conversion.outputs.described)
        # This run's `footer` applies only to this run's files, so the manifest keeps the stored value.
        convert = {key: value for key, value in settings["convert"].items() if key != "footer"}
        convert |= {key: value for key, value in stored["convert"].items() if key == "footer"}
        return adjusted, replace(existing.growth, settings=settings | {"convert": convert})

    # An old release may have read the same metadata in several ways. Only the right one has the fingerprint.
    *candidates, last = under_dataset_rules(given := conversion.metadata, existing)
    for metadata in candidates:
        with suppress(InputError):  # the fingerprint differs
            return adopt(metadata)
    return adopt(last)


def _find_new_files(conversion: Conversion, source: FileInput, growth: Growth) -> tuple[list[Entry], Growth]:
    """Return the files to add, and `growth` with the checksums that were computed on the way.

    A file is downloaded only if its stored checksum is not enough to recognise it.
    """
    executor, access = conversion.executor, conversion.worker_access
    ingested = ByContent(growth.files + growth.dropped + growth.copies)
    candidates = {
        entry: ingested.completed(file) for entry, file in source.ingested_files(executor, access).items()
    }
    unknown = [entry for entry, file in candidates.items() if not ingested.find(file)]
    # Manifests of version 2 have no checksum of a compressed file's content, so compute it now.
    compressed = [
        e for e, f in candidates.items() if ingested.find(f) and not f.unpacked and COMPRESSED.search(e.url)
    ]
    source.add_checksums(unknown, executor, access)
    source.add_decompressed_checksums(unknown + compressed, executor, access)
    # If cells name other files, such as images, hash those again to notice a change in them.
    with_references = [
        entry for entry, file in candidates.items() if any(match.referenced for match in ingested.find(file))
    ]
    if with_references and source.columns.file_groups:
        with suppress(NoRowsError):
            source.only(with_references).content(executor, access)
    # Ask again, since the steps above have added checksums.
    files = {
        entry: ingested.completed(file) for entry, file in source.ingested_files(executor, access).items()
    }
    growth = replace(
        growth,
        files=tuple(map(ByContent([files[entry] for entry in compressed]).completed, growth.files)),
        copies=(*growth.copies, *(files[e] for e in unknown if ingested.find(files[e]))),
    )
    url, restore = conversion.outputs.main.manifest_url, conversion.run.restore
    return new_files(files, growth, url, restore, conversion.tell), growth


def _add(conversion: Conversion, source: FileInput, existing: Manifest | None) -> Result:
    """Convert all files of `source`, and publish them as part of `existing`, or as a new dataset."""
    outputs, metadata = conversion.outputs, conversion.metadata
    outputs.check_writable()
    source.add_checksums(source.entries, conversion.executor, conversion.worker_access)
    prepared, tag = _prepare(conversion, source, existing)
    unread_before = existing.growth.unread if existing and existing.growth else None
    unread, note = new_columns(prepared.opened.unread, unread_before, bool(source.columns.strict))
    if note:
        conversion.tell(note)
    added = tuple(entry.url for entry in source.entries)
    if conversion.run.dry_run:
        predicted = forecast(
            metadata,
            prepared.opened,
            stage_of(source.columns),
            conversion.executor,
            conversion.tell,
            is_append=True,
        )
        before = conversion.figures(existing) if existing else {}
        totals = {key: count + (before.get(key) or 0) for key, count in predicted.items()}
        return conversion.result(
            "planned",
            None,
            None,
            added=added,
            added_rows=predicted["rows"],
            added_rejected=predicted["rejected"],
            **totals,
        )

    plan = conversion.plan(source, prepared, tag, existing.splits if existing else ())
    gate = _fail_on_check(conversion, added) if existing else None
    with outputs.deliver(outputs.locations, conversion.fingerprint, plan.paths, hide=bool(gate)) as delivery:
        try:
            addition = conversion.write(source, prepared, plan, delivery)
        except InputError:  # a rerun would fail too, and a glob would match the shards written so far
            conversion.executor.close()
            delivery.abandon()
            raise
        combined = joined(existing, addition, metadata.splits.names if metadata.splits else [], unread)
        conversion.publish(delivery, combined, tag, gate)
    conversion.totals.advise(addition)
    figures = {"added": added, "added_rows": addition.rows, "added_rejected": addition.rejected}
    return conversion.end("written", combined, tag, **figures)


def _prepare(conversion: Conversion, source: FileInput, existing: Manifest | None) -> tuple[Prepared, str]:
    """Scan the new files, and compute the append's tag. Raise if the files don't fit the dataset."""
    metadata, described = conversion.metadata, conversion.outputs.described
    conversion.check_downloads(source)
    preparation, content = conversion.hash(source)
    previous = existing.fingerprint if existing else ""
    conversion.fingerprint = fingerprint(metadata, ["append", previous, 0, content])
    tag = append_tag(1 + (existing.appends if existing else 0), conversion.fingerprint)
    if existing:
        url, fitted = conversion.outputs.main.url, {column.name for column in metadata.fitted}
        fitted_features = (feature for feature in existing.features if feature.name in fitted)
        preparation.keep(
            {
                f.name: Vocabulary.of(entries_in(existing, url, conversion.access, f), f.unknown)
                for f in fitted_features
            }
        )
    preparation.check_missing(conversion.executor, conversion.worker_access, conversion.tell)
    prepared = conversion.prepare(source, preparation, tag)
    if not (existing and existing.growth):
        return prepared, tag
    url = source.entries[0].url
    if existing.growth.header and source.header and source.header != existing.growth.header:
        raise InputError(
            f"The header of {url} differs from that of the earlier files of the dataset {described}, so tfr "
            "can't match its columns by position or skip its extra header rows. Give it the same header."
        )
    # If the input is shards, their splits count even without `splits` in the metadata.
    if bool(existing.splits) != bool(metadata.splits or any(source.splits().values())):
        raise InputError(
            f"Can't append {url} to the dataset {described}: only one has splits. Append records that "
            "are split in the same way."
        )
    # Check again: more may be known about the new files alone than about the whole input.
    _check_records(conversion, existing, source)
    # Store only the tokenizers that the dataset lacks. Version 2 stored none.
    paths = (tokenizer_path(existing.name, spec.digest) for spec in source.columns.tokenizers.values())
    files = {path: prepared.files[path] for path in paths if not existing.extra(path)}
    features = features_after_append(existing.features, prepared.features, described)
    return prepared._replace(features=features, files=files), tag


def _check_records(conversion: Conversion, existing: Manifest, source: FileInput) -> None:
    """If the input is records that are copied unchanged, raise unless their features fit the dataset.

    Equal bytes are not enough: the same ids can mean other things under another vocabulary or tokenizer.
    """
    if not conversion.metadata.columns:
        added = replace(existing, features=source.features, tokenizers=dict(source.tokenizers))
        check_compatible(
            {f"the dataset {conversion.outputs.described}": existing, source.entries[0].url: added}
        )


def _fail_on_check(conversion: Conversion, added: tuple[str, ...]) -> Callable[[Manifest], None] | None:
    """Return the --fail-on check, to run on the new manifest just before it is published, or None."""
    if not (kinds := parse_kinds(listed(conversion.run.fail_on))):
        return None
    from tfr.reports.diff.appends import check_append  # the readers are slow to import

    url, ignored = conversion.outputs.main.manifest_url, listed(conversion.run.ignore)
    return lambda manifest: check_append(url, manifest, conversion.access, kinds, ignored, added)
