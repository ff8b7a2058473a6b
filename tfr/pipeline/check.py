"""Check guessed types on every row.

The types are guessed from a sample. While the workers convert, they report what the rows show about the
types (the evidence), and which rows they saw. An extra pass reads only the rows that no worker has seen.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from tfr.arrays import Numbers
from tfr.batch import Tally
from tfr.dataset.fingerprint import fingerprint
from tfr.dataset.manifest import Guessed, Manifest
from tfr.events import Advanced, Began, Listener, Note
from tfr.execution.executor import Executor
from tfr.features import RULES
from tfr.inference.draft import Draft, Guess
from tfr.inputs.base import Evidence
from tfr.inputs.spans import BatchReader, Opened, Spans
from tfr.inputs.watch import CheckedRows
from tfr.metadata.model import Metadata
from tfr.words import some

_TASK_BYTES = 16 << 20


class ContradictedError(Exception):
    """Some rows need other types than were guessed. `draft` has the right types, if they are known."""

    def __init__(self, draft: Draft | None = None) -> None:
        self.draft = draft


class GuessCheck:
    """Collects the evidence from all rows, and compares the guess that it gives with the first guess."""

    def __init__(self, draft: Draft, evidence: Evidence) -> None:
        self.draft, self._evidence = draft, evidence
        self._first = self._comparable(evidence.guess())
        self._seen: dict[str, list[range]] = defaultdict(list)  # by URL
        self.pending_notes: list[Note] = []  # shown only once the guess is confirmed

    @property
    def is_unchanged(self) -> bool:
        return self._comparable(self._evidence.guess()) == self._first

    @property
    def remarks(self) -> list[Note]:
        self._evidence.guess(remarks := list[Note]())
        return self.draft.about_guesses(remarks)

    def add(self, tally: Tally) -> None:
        """Move the evidence out of a tally. Raise `ContradictedError` if it changes the guess."""
        checked_rows, tally.checked_rows, before = tally.checked_rows, [], self._evidence
        for checked in checked_rows:
            self._add(checked)
        if self._evidence is not before and not self.is_unchanged:
            raise ContradictedError

    def read_unseen_rows(self, opened: Opened, executor: Executor, tell: Listener) -> None:
        """Look at all rows that no pass has seen yet."""
        if not (tasks := list(self._unseen(opened, executor.workers))):
            return
        tell(Began("check", sum(span.rows for spans in tasks for span in spans)))
        for checked in executor.run(_look, opened.reading("check", {}).reader, tasks):
            self._add(checked)
            tell(Advanced("check", len(checked.rows)))

    def revised(self) -> tuple[Draft, Note]:
        """Return the draft that fits all rows, and a note that lists the changed types."""
        draft = self.draft.after(self._evidence, is_final=True)
        old, new = (
            {column["name"]: column for column in version.document["columns"]}
            for version in (self.draft, draft)
        )
        changes = [
            f"{name!r:.60} is "
            + ("new" if name not in old else f"{column['feature_type']} (was {old[name]['feature_type']})")
            for name, column in new.items()
            if column["feature_type"] != old.get(name, {}).get("feature_type")
        ]
        listed = f": {some(changes, 5)}" if changes else ""
        return draft, Note(f"Later rows changed the first guess{listed}.")

    def _add(self, checked: CheckedRows) -> None:
        seen, rows = self._seen[checked.url], checked.rows
        for index in range(max(len(seen) - 64, 0), len(seen)):  # a worker usually extends a recent range
            if seen[index].stop == rows.start:
                rows = range(seen.pop(index).start, rows.stop)
                break
        seen.append(rows)
        if checked.evidence:
            self._evidence = self._evidence.merged(checked.evidence)

    def _comparable(self, guess: Guess) -> Guess:
        """The part of a guess to compare. For a column that the user declared, only its position counts."""
        named = self.draft.named
        return [
            {"name": column["name"]} if column["name"] in named else column for column in guess[0]
        ], guess[1]

    def _unseen(self, opened: Opened, workers: int) -> Iterator[Spans]:
        seen = {url: _bounds(ranges) for url, ranges in self._seen.items()}
        for table in opened.tables.values():
            for spans in table.tasks(_TASK_BYTES, workers):
                if unseen := [span for span in spans if not _covers(seen.get(span.source.url), span.range)]:
                    yield unseen


def guess_record(metadata: Metadata, draft: Draft, content: object) -> Guessed:
    """Hash the input and the declared settings. The manifest keeps this, so a rerun can reuse the guess."""
    declared = tuple(column for column in metadata.columns if column.name not in draft.guessed)
    convert = replace(metadata.convert, decimal=draft.decimal)
    digest = fingerprint(replace(metadata, convert=convert, columns=declared), [RULES, content])
    return Guessed(digest, tuple(column.name for column in declared))


def with_stored_types(draft: Draft, manifest: Manifest) -> Draft:
    """Return the draft with the types of a dataset that was guessed from the same input and settings."""
    assert manifest.growth
    settings = manifest.growth.settings
    declared = {
        column["name"]: column for column in draft.document["columns"] if column["name"] not in draft.guessed
    }
    columns = [declared.get(column["name"], column) for column in settings["columns"]]
    convert = draft.document["convert"] | {"decimal": settings["convert"].get("decimal")}
    document = draft.document | {"convert": convert, "columns": columns}
    guessed = frozenset(column["name"] for column in columns) - declared.keys()
    return draft._replace(document=document, remarks=[], guessed=guessed, evidence=None)


def _bounds(ranges: list[range]) -> Numbers:
    """Merge ranges, and list their starts and stops: 0-5, 5-8 and 10-12 give [0, 8, 10, 12]."""
    bounds: list[int] = []
    for rows in sorted(ranges, key=lambda rows: rows.start):
        if bounds and rows.start <= bounds[-1]:
            bounds[-1] = max(bounds[-1], rows.stop)
        else:
            bounds += [rows.start, rows.stop]
    return np.array(bounds)


def _covers(bounds: Numbers | None, rows: range) -> bool:
    """Whether one merged range of `bounds` contains all of `rows`."""
    index = 0 if bounds is None else int(bounds.searchsorted(rows.start, "right"))
    return bounds is not None and index % 2 == 1 and bool(bounds[index] >= rows.stop)


def _look(reader: BatchReader, spans: Spans) -> list[CheckedRows]:
    return reader.look(spans)
