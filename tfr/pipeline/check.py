"""Check a guess on every row. The conversion reports the rows that it sees, and a pass reads the others."""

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
from tfr.inputs.watch import Sighting
from tfr.metadata.model import Metadata
from tfr.words import some

_TASK_BYTES = 16 << 20


class ContradictedError(Exception):
    """The rows need other types than were guessed. `draft` has those, if they are known."""

    def __init__(self, draft: Draft | None = None) -> None:
        self.draft = draft


class Check:
    def __init__(self, draft: Draft, evidence: Evidence) -> None:
        self.draft, self._evidence = draft, evidence
        self._first = self._compared(evidence.guess())
        self._seen: dict[str, list[range]] = defaultdict(list)  # by URL
        self.held: list[Note] = []  # warnings that hold only if the guess does

    @property
    def holds(self) -> bool:
        return self._compared(self._evidence.guess()) == self._first

    @property
    def remarks(self) -> list[Note]:
        self._evidence.guess(remarks := list[Note]())
        return self.draft.about_guesses(remarks)

    def add(self, tally: Tally) -> None:
        """Take the sightings out of a tally. Raise if the guess no longer holds."""
        sightings, tally.sightings, before = tally.sightings, [], self._evidence
        for sighting in sightings:
            self._add(sighting)
        if self._evidence is not before and not self.holds:
            raise ContradictedError

    def read_the_rest(self, opened: Opened, executor: Executor, tell: Listener) -> None:
        """Look at all rows that no pass has seen yet."""
        if not (tasks := list(self._unseen(opened, executor.workers))):
            return
        tell(Began("check", sum(span.rows for spans in tasks for span in spans)))
        for sighting in executor.run(_look, opened.reading("check", {}).reader, tasks):
            self._add(sighting)
            tell(Advanced("check", len(sighting.rows)))

    def revised(self) -> tuple[Draft, Note]:
        """The draft for all rows, and what has changed."""
        draft = self.draft.after(self._evidence, is_final=True)
        old, new = ({own["name"]: own for own in each.document["columns"]} for each in (self.draft, draft))
        changes = [
            f"{name!r:.60} is "
            + ("new" if name not in old else f"{own['feature_type']} (was {old[name]['feature_type']})")
            for name, own in new.items()
            if own["feature_type"] != old.get(name, {}).get("feature_type")
        ]
        listed = f": {some(changes, 5)}" if changes else ""
        return draft, Note(f"Later rows changed the first guess{listed}.")

    def _add(self, sighting: Sighting) -> None:
        seen, rows = self._seen[sighting.url], sighting.rows
        for place in range(max(len(seen) - 64, 0), len(seen)):  # each worker goes on where it left off
            if seen[place].stop == rows.start:
                rows = range(seen.pop(place).start, rows.stop)
                break
        seen.append(rows)
        if sighting.evidence:
            self._evidence = self._evidence.merged(sighting.evidence)

    def _compared(self, guess: Guess) -> Guess:
        """Of a column that the user has typed, only the place counts."""
        named = self.draft.named
        return [{"name": own["name"]} if own["name"] in named else own for own in guess[0]], guess[1]

    def _unseen(self, opened: Opened, workers: int) -> Iterator[Spans]:
        seen = {url: _bounds(own) for url, own in self._seen.items()}
        for table in opened.tables.values():
            for spans in table.tasks(_TASK_BYTES, workers):
                if left := [span for span in spans if not _covers(seen.get(span.source.url), span.range)]:
                    yield left


def question(metadata: Metadata, draft: Draft, content: object) -> Guessed:
    """What a manifest keeps of a guess, so that a rerun need not read all rows to make it again."""
    declared = tuple(column for column in metadata.columns if column.name not in draft.guessed)
    convert = replace(metadata.convert, decimal=draft.decimal)
    asked = fingerprint(replace(metadata, convert=convert, columns=declared), [RULES, content])
    return Guessed(asked, tuple(column.name for column in declared))


def answered(draft: Draft, manifest: Manifest) -> Draft:
    """The draft with the types of a dataset that was guessed for the same question."""
    assert manifest.growth
    settings = manifest.growth.settings
    declared = {own["name"]: own for own in draft.document["columns"] if own["name"] not in draft.guessed}
    columns = [declared.get(own["name"], own) for own in settings["columns"]]
    convert = draft.document["convert"] | {"decimal": settings["convert"].get("decimal")}
    document = draft.document | {"convert": convert, "columns": columns}
    guessed = frozenset(own["name"] for own in columns) - declared.keys()
    return draft._replace(document=document, remarks=[], guessed=guessed, evidence=None)


def _bounds(ranges: list[range]) -> Numbers:
    """The starts and stops, in turn, of the runs that some ranges cover."""
    bounds: list[int] = []
    for own in sorted(ranges, key=lambda own: own.start):
        if bounds and own.start <= bounds[-1]:
            bounds[-1] = max(bounds[-1], own.stop)
        else:
            bounds += [own.start, own.stop]
    return np.array(bounds)


def _covers(bounds: Numbers | None, rows: range) -> bool:
    place = 0 if bounds is None else int(bounds.searchsorted(rows.start, "right"))
    return bounds is not None and place % 2 == 1 and bool(bounds[place] >= rows.stop)


def _look(reader: BatchReader, spans: Spans) -> list[Sighting]:
    return reader.look(spans)
