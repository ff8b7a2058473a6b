"""A draft is guessed metadata, together with the notes and the evidence behind the guess."""

import json
import shlex
from collections.abc import Callable, Collection
from typing import NamedTuple

from tfr.columns.column import Keys
from tfr.errors import UsageError
from tfr.events import Note
from tfr.inference.records import collect_into_lists
from tfr.inference.typed.chats import ChatHint
from tfr.inputs.base import Evidence
from tfr.metadata.flags import with_columns
from tfr.words import escaped_json, some

# Keys of `convert` in all metadata that tfr generates.
DEFAULTS = {"shard_size": "100MB", "max_error": 0, "index": "auto"}
SAMPLE_BYTES = 1 << 20  # for a guess that is checked on all rows, so this size can't change the result
_PACKED_LISTS = ("int_list", "float_list")

Guess = tuple[list[Keys], Keys]  # columns, and keys of `convert`


class Draft(NamedTuple):
    document: Keys
    notes: list[Note]  # about everything except the guessed types
    remarks: list[Note]  # about the guessed types
    guessed: frozenset[str]  # the columns whose type comes only from their values
    evidence: Evidence | None  # None if no other row could change the guess
    named: Collection[str]  # the columns whose type the user gave
    complete: Callable[[Guess], tuple[Keys, list[Note]]]  # builds the document and its notes from a guess
    decimal: str | None = None  # the decimal mark, if the user gave it

    def revised(self, guess: Guess, remarks: list[Note], evidence: Evidence | None = None) -> "Draft":
        document, notes = self.complete(guess)
        as_guessed = {column["name"]: column for column in guess[0] if column["name"] not in self.named}
        guessed = frozenset(
            column["name"]
            for column in document.get("columns", ())
            if column == as_guessed.get(column["name"])
        )
        if any(column.get("chat") for column in document.get("columns", ())):
            remarks = [note for note in remarks if not isinstance(note, ChatHint)]
        return self._replace(
            document=document, notes=notes, remarks=remarks, guessed=guessed, evidence=evidence
        )

    def after(self, evidence: Evidence, is_final: bool) -> "Draft":
        """Return the draft that follows from new evidence. `is_final` means that no more rows will come."""
        guess = evidence.guess(remarks := list[Note]())
        return self.revised(guess, self.about_guesses(remarks), None if is_final else evidence)

    def about_guesses(self, remarks: list[Note]) -> list[Note]:
        """Drop the remarks about columns whose type the user gave."""
        starts = tuple(f"{name!r:.80}" for name in self.named)
        return [note for note in remarks if not note.text.startswith(starts)]


def make_draft(
    complete: Callable[[Guess], tuple[Keys, list[Note]]],
    named: Collection[str],
    evidence: Evidence | None,
    is_final: bool,
) -> Draft:
    """Build a draft from evidence. Without evidence, `complete` has to supply all columns."""
    blank = Draft({}, [], [], frozenset(), None, named, complete)
    return blank.after(evidence, is_final) if evidence else blank.revised(([], {}), [])


def changed_guesses(columns: list[Keys], changes: list[Keys], convert: Keys, notes: list[Note]) -> list[Keys]:
    """Apply the user's types to guessed columns. If a column has `pack`, skip all guessed columns."""
    columns = with_columns(columns, changes)
    typed = {change["name"] for change in changes}
    if not is_packed(changes):
        return collect_into_lists(columns, typed, convert, notes)
    if all(change["feature_type"] in _PACKED_LISTS for change in changes if change.get("pack")):
        for column in (c for c in columns if c["name"] not in typed and c["feature_type"] in _PACKED_LISTS):
            flag = f"{column['name']}={column['feature_type']}"
            raise UsageError(
                f"{column['name']!r:.80} may be a mask of the lists that are packed. To pack it too, pass "
                f"--column {shlex.quote(flag)} with their `length` and `pack`, and a `pad`. To leave it "
                f"out, pass --column {shlex.quote(flag + ',skip')}."
            )
    if others := [column["name"] for column in columns if column["name"] not in typed]:
        notes.append(
            Note(f"Packed records can't hold other columns, so these are skipped: {some(others, 5)}.")
        )
    return [column if column["name"] in typed else column | {"skip": True} for column in columns]


def is_packed(changes: list[Keys]) -> bool:
    """Whether a column has `pack`. Then no guessed column is written, so the guess needs no check."""
    return any(change.get("pack") for change in changes)


def to_json(metadata: Keys) -> str:
    """Format metadata as JSON with one line per column, which is easy to read and edit."""
    text = json.dumps(
        {key: metadata[key] for key in metadata if key != "columns"}, indent=2, ensure_ascii=False
    )
    columns = ",\n".join(
        f"    {json.dumps({'name': column['name']} | column, ensure_ascii=False)}"
        for column in metadata.get("columns", ())
    )
    return escaped_json(f'{text[:-2]},\n  "columns": [\n{columns}\n  ]\n}}\n' if columns else f"{text}\n")
