"""One append from start to end."""

import dataclasses
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from tfr.columns.vocabulary import Vocabulary
from tfr.dataset.append.folder import GrowingFolder
from tfr.dataset.append.manifests import joined
from tfr.dataset.append.places import Places
from tfr.dataset.manifest import GROWING_VERSION, Growth, HeldFile, Manifest
from tfr.dataset.names import append_tag
from tfr.dataset.ownership import OvertakenError
from tfr.dataset.vocabularies import entries_in
from tfr.errors import InputError, StorageError
from tfr.events import Note
from tfr.execution.executor import Executor
from tfr.inputs.base import Input, Place
from tfr.inputs.file_input import FileInput, NoRowsError
from tfr.metadata.model import Metadata
from tfr.pipeline.append.files import describe_files, not_held
from tfr.pipeline.append.original import original_files
from tfr.pipeline.append.settings import (
    as_made,
    check_input,
    check_records,
    check_settings,
    continued,
    settings_of,
)
from tfr.pipeline.conversion import Conversion
from tfr.pipeline.dry_run import forecast
from tfr.pipeline.fingerprint import fingerprint
from tfr.pipeline.preparation import Prepared
from tfr.pipeline.result import Result
from tfr.pipeline.totals import Totals, first_rejects
from tfr.pipeline.uneven import new_columns
from tfr.storage import Entry

_ATTEMPTS = 10  # each race has a winner, so this many runs can start at once


class Append(Conversion):
    """A conversion of the new files alone, whose manifest is joined to the dataset's."""

    _folder_kind = GrowingFolder
    _folder: GrowingFolder

    def convert(self, source: Input[Place]) -> Result:
        self._tags: list[str] = []  # of each attempt so far
        self._given = self._metadata
        for _ in range(_ATTEMPTS):
            self._totals = Totals(self._metadata, self.tell)
            with suppress(OvertakenError):
                return super().convert(source)  # with new workers, as the last ones may be in mid-task
            self.tell(Note(f"Another run wrote to {self._places.url} first, so this one starts again."))
        raise StorageError(
            f"Other runs changed {self._places.url} {_ATTEMPTS} times while this one tried to add to it, "
            "and it added nothing. Run again."
        )

    def _connect(self) -> None:
        self._places = Places(
            self._metadata, self._run, self._folder, self.access, self._worker_access, self.tell
        )
        self._route = self._places.route()

    def _convert(self, source: Input[Any], workers: Executor) -> Result:
        """Append to the dataset as it is now."""
        assert isinstance(source, FileInput)
        self._executor, found = workers, self._places.look()
        self._route = self._places.route()
        source, growth = self._adopt_rules(found, source)
        if found and not self._metadata.columns:
            check_records(found, source, self._places.described)
        files = describe_files(source, growth.files, workers, self._worker_access)
        entries = not_held(files, growth.files, self.access, self.tell)
        if found and not entries:
            return self._unchanged(found, growth)
        self._places.check_writable()
        addition = source.only(entries)
        addition.is_addition = found is not None
        try:
            return self._add(addition, found, growth, files)
        except NoRowsError as error:
            if not found:
                raise
            self.tell(Note(f"Nothing was added. {error}", "warning"))
            return self._unchanged(found, growth)

    def _adopt_rules(self, found: Manifest | None, source: FileInput[Any]) -> tuple[FileInput[Any], Growth]:
        """Take on the rules that the dataset was made under. Return the input for them, and what it holds."""
        *others, last = as_made(self._given, found)
        for metadata in others:
            with suppress(InputError):  # the fingerprint differs
                return self._adopt(metadata, found, source)
        return self._adopt(last, found, source)

    def _adopt(
        self, metadata: Metadata, found: Manifest | None, source: FileInput[Any]
    ) -> tuple[FileInput[Any], Growth]:
        self._metadata, self._totals = metadata, Totals(metadata, self.tell)
        source = source if metadata is self._given else source.with_metadata(metadata)
        return source, self._growth_of(found, source)

    def _growth_of(self, found: Manifest | None, source: FileInput[Any]) -> Growth:
        """What the dataset holds so far, with this run's settings. Raise if those differ from its own."""
        settings = settings_of(self._metadata, source.columns.tokenizers)
        if not found:
            return Growth(0, settings, ())
        if found.growth:
            check_settings(found.growth.settings, settings, found.rules, self._places.described)
            kept = {key: own for key, own in found.growth.settings["convert"].items() if key == "footer"}
            settings["convert"].pop("footer", None)  # an answer for today's files doesn't bind later ones
            return replace(found.growth, settings=settings | {"convert": settings["convert"] | kept})
        executor, access = self._executor, self._worker_access
        entries = original_files(found, source, self._plain_fingerprint, self._places.described)
        files = describe_files(source.only(entries), (), executor, access).values()
        held = (replace(file, rows=read.rows) for file, read in zip(files, found.inputs, strict=True))
        headed = [
            entry for entry, read in zip(entries, found.inputs, strict=True) if read.header and read.rows
        ]
        if headed:
            (first := source.only(headed[:1])).open(executor, access)
        return Growth(0, settings, tuple(held), header=first.header if headed else None)

    def _plain_fingerprint(self, source: FileInput[Any]) -> str:
        return fingerprint(self._metadata, self._hashed(source)[1])

    def _unchanged(self, found: Manifest, growth: Growth) -> Result:
        """End a run that has nothing to add. From now on, the dataset's old files are no longer needed."""
        self._fingerprint = found.fingerprint
        if not self._run.dry_run:
            if not found.growth:
                self._route.publish(replace(found, format_version=GROWING_VERSION, growth=growth))
            self._places.tidy(found)
            self._folder.end()
        return dataclasses.replace(self._succeeded("unchanged", found), first_rejects=())

    def _add(
        self, source: FileInput[Any], found: Manifest | None, growth: Growth, files: dict[Entry, HeldFile]
    ) -> Result:
        """Convert the new files, and publish them with those of the dataset that was `found`."""
        prepared = self._prepare_addition(source, found, growth)
        unread, note = new_columns(prepared.opened.unread, growth.unread)
        if note:
            self.tell(note)
        added = tuple(entry.url for entry in source.entries)
        if self._run.dry_run:
            return dataclasses.replace(self._planned(prepared, found), added=added)

        addition = self._write(source, prepared)
        number, rows, bad = growth.appends + 1, prepared.opened.file_rows, self._totals.tally.rejected
        held = (
            replace(files[entry], append=number, rows=rows[entry.url], rejected=bad.get(entry.url, 0))
            for entry in source.entries
        )
        header = growth.header or source.header
        growth = Growth(number, growth.settings, (*growth.files, *held), unread, header)
        splits = self._metadata.splits.names if self._metadata.splits else []
        whole = joined(found, addition, splits) if found else addition
        self._publish(source, replace(whole, format_version=GROWING_VERSION, growth=growth))
        self._folder.end()
        self._totals.advise(addition)
        return self._written(whole, addition, added)

    def _prepare_addition(self, source: FileInput[Any], found: Manifest | None, growth: Growth) -> Prepared:
        """Name this attempt's files, and scan the new input. Raise if it doesn't go with the dataset."""
        self._executor = self._checking(self._executor, source)
        preparation, content = self._hashed(source)
        # A new attempt takes new names, since what it lost to may be another run's files under the old ones.
        steps = ["append", found.fingerprint if found else "", len(self._tags)]
        self._fingerprint = fingerprint(self._metadata, [*steps, content])
        self._tag = append_tag(growth.appends + 1, self._fingerprint)
        self._tags.append(self._tag)
        self._folder.begin(self._tag, is_first=not found)
        if found:
            preparation.keep(self._fitted(found))
            self._held_splits = found.splits.keys()
        else:
            self._places.check_empty(self._tags)
        preparation.check_missing(self._executor, self._worker_access, self.tell)
        prepared = self._prepare(source, preparation)
        if not found:
            return prepared
        check_input(found, growth, source, self._metadata, self._places.described)
        if not self._metadata.columns:  # more may be known of the new shards than of all
            check_records(found, source, self._places.described)
        features = continued(found.features, prepared.features, self._places.described)
        return prepared._replace(features=features, files={})

    def _fitted(self, found: Manifest) -> dict[str, Vocabulary]:
        names = {column.name for column in self._metadata.written if column.fit}
        return {
            f.name: Vocabulary.of(entries_in(found, self._places.url, self.access, f), f.unknown)
            for f in found.features
            if f.name in names
        }

    def _planned(self, prepared: Prepared, found: Manifest | None) -> Result:
        own = forecast(self._metadata, prepared.opened, self._executor, self.tell, is_append=True)
        before = vars(self._succeeded("planned", found)) if found else {}
        whole = {key: count + (before.get(key) or 0) for key, count in own.items()}
        figures = {"added_rows": own["rows"], "added_rejected": own["rejected"], **whole}
        return self._result("planned", None, manifest=self._route.manifest_url(), **figures)

    def _written(self, whole: Manifest, addition: Manifest, added: tuple[str, ...]) -> Result:
        path = self._folder.rejects_path
        examples = first_rejects(path, 3, lambda own: own.append == self._tag) if addition.rejected else ()
        return dataclasses.replace(
            self._succeeded("written", whole),
            first_rejects=examples,
            added=added,
            added_rows=addition.rows,
            added_rejected=addition.rejected,
        )
