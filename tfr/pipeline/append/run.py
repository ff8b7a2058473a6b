"""One append from start to end."""

import dataclasses
from functools import partial
from typing import Any

from msgspec.structs import replace

from tfr.errors import StorageError
from tfr.execution.executor import Executor
from tfr.inputs.base import Input, Opened
from tfr.inputs.file_input import FileInput, NoRowsError
from tfr.manifest import GROWING_VERSION, Growth, HeldFile, Manifest
from tfr.output.append.folder import GrowingFolder
from tfr.output.append.manifests import joined
from tfr.output.append.places import Places
from tfr.output.naming import append_tag
from tfr.output.ownership import OvertakenError
from tfr.pipeline.append.files import describe_files, not_held
from tfr.pipeline.append.original import original_files
from tfr.pipeline.append.settings import check_settings, continued, settings_of
from tfr.pipeline.conversion import Conversion
from tfr.pipeline.dry_run import forecast
from tfr.pipeline.fingerprint import fingerprint
from tfr.pipeline.preparation import Preparation, Prepared
from tfr.pipeline.result import Note, Result
from tfr.pipeline.totals import Totals, first_rejects
from tfr.pipeline.uneven import new_columns
from tfr.reading.vocabularies import entries_in
from tfr.storage import Entry
from tfr.values.vocabulary import Vocabulary

_ATTEMPTS = 10  # each race has a winner, so this many runs can start at once


class Append(Conversion):
    """A conversion of the new files alone, whose manifest is joined to the dataset's."""

    _folder_kind = GrowingFolder
    _folder: GrowingFolder

    def _connect(self) -> None:
        self._places = Places(
            self._metadata, self._run, self._folder, self.access, self._worker_access, self.tell
        )
        self._route = self._places.route()

    def _convert(self, source: Input[Any], workers: Executor) -> Result:
        assert isinstance(source, FileInput)
        self._workers = workers
        for attempt in range(_ATTEMPTS):
            try:
                return self._try(source, attempt)
            except StorageError as error:
                if not any(isinstance(own, OvertakenError) for own in (error, error.__cause__)):
                    raise
            self.tell(Note(f"Another run wrote to {self._places.url} first, so this one starts again."))
        raise StorageError(
            f"Other runs changed {self._places.url} {_ATTEMPTS} times while this one tried to add to it, "
            "and it added nothing. Run again."
        )

    def _try(self, source: FileInput[Any], attempt: int) -> Result:
        """Append to the dataset as it is now."""
        found = self._places.look()
        self._route, self._totals = self._places.route(), Totals(self._metadata, self.tell)
        self._fingerprint = found.fingerprint if found else ""
        growth = self._growth_of(found, source)
        files = describe_files(source, growth.files, self._workers, self._worker_access)
        entries = not_held(files, growth.files, self.tell)
        if found and not entries:
            return self._unchanged(found, growth)
        self._places.check_writable()
        addition = source.only(entries)
        addition.is_addition = found is not None
        try:
            return self._add(addition, found, growth, files, attempt)
        except NoRowsError as error:
            if not found:
                raise
            self.tell(Note(f"Nothing was added. {error}", "warning"))
            return self._unchanged(found, growth)

    def _growth_of(self, found: Manifest | None, source: FileInput[Any]) -> Growth:
        """What the dataset holds so far. Raise if this run has other settings."""
        tokenizers = {name: spec.digest for name, spec in source.columns.tokenizers.items()}
        settings = settings_of(self._metadata, tokenizers)
        if not found:
            return Growth(0, settings, ())
        if found.growth:
            check_settings(found.growth.settings, settings, self._places.url)
            return found.growth
        entries = original_files(found, source, self._plain_fingerprint, self._places.url)
        files = describe_files(source.only(entries), (), self._workers, self._worker_access).values()
        held = (replace(file, rows=read.rows) for file, read in zip(files, found.inputs, strict=True))
        return Growth(0, settings, tuple(held))

    def _plain_fingerprint(self, source: FileInput[Any]) -> str:
        preparation = Preparation(self._metadata, source, self.access)
        content = preparation.content(source.content(self._workers, self._worker_access))
        return fingerprint(self._metadata, content)

    def _unchanged(self, found: Manifest, growth: Growth) -> Result:
        """End a run that has nothing to add. From now on, the dataset's old files are no longer needed."""
        self._fingerprint = found.fingerprint
        if not self._run.dry_run:
            if not found.growth:
                self._route.publish(replace(found, format_version=GROWING_VERSION, growth=growth))
            self._places.tidy()
        return dataclasses.replace(self._succeeded("unchanged", found), first_rejects=())

    def _add(
        self,
        source: FileInput[Any],
        found: Manifest | None,
        growth: Growth,
        files: dict[Entry, HeldFile],
        attempt: int,
    ) -> Result:
        self._executor = self._checking(self._workers, source)
        preparation = Preparation(self._metadata, source, self.access)
        content = preparation.content(source.content(self._executor, self._worker_access))
        # A new attempt takes new names, since what it lost to may be another run's files under the old ones.
        self._fingerprint = fingerprint(self._metadata, ["append", self._fingerprint, attempt, content])
        self._tag = append_tag(growth.appends + 1, self._fingerprint)
        self._folder.begin(self._tag, is_first=not found)
        if found:
            preparation.keep(self._fitted(found))
            self._held_splits = found.splits.keys()
        preparation.check_missing(self._executor, self._worker_access, self.tell)
        prepared = self._prepare(source, preparation)
        if found:
            features = continued(found.features, prepared.features, self._places.url)
            prepared = prepared._replace(features=features, files={})
        unread, note = new_columns(prepared.opened.unread, growth.unread)
        if note:
            self.tell(note)
        added = tuple(entry.url for entry in source.entries)
        if self._run.dry_run:
            return dataclasses.replace(self._planned(prepared, found), added=added)

        addition = self._write(source, prepared)
        number = growth.appends + 1
        held = map(partial(self._counted, prepared.opened, number, files), source.entries)
        whole = replace(
            joined(found, addition, self._metadata.splits.names if self._metadata.splits else ())
            if found
            else addition,
            format_version=GROWING_VERSION,
            growth=Growth(number, growth.settings, (*growth.files, *held), unread),
        )
        self._publish(source, whole)
        self._totals.advise(addition)
        return self._written(whole, addition, added)

    def _fitted(self, found: Manifest) -> dict[str, Vocabulary]:
        names = {column.name for column in self._metadata.written if column.fit}
        return {
            f.name: Vocabulary.of(entries_in(found, self._places.url, self.access, f), f.unknown)
            for f in found.features
            if f.name in names
        }

    def _counted(
        self, opened: Opened[Any], number: int, files: dict[Entry, HeldFile], entry: Entry
    ) -> HeldFile:
        rows, rejected = opened.file_rows[entry.url], self._totals.tally.rejected.get(entry.url, 0)
        return replace(files[entry], append=number, rows=rows, rejected=rejected)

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
