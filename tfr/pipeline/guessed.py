"""A run whose metadata is guessed: convert, and if the rows contradict the guess, convert once more."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from tfr.execution.local import local_executor
from tfr.inference.draft import Draft
from tfr.inputs.file_input import FileInput
from tfr.inputs.files import files_by_split
from tfr.inputs.formats import input_of
from tfr.inputs.spool import Spool
from tfr.metadata.load import load
from tfr.metadata.model import Options
from tfr.pipeline.check import ContradictedError, GuessCheck
from tfr.pipeline.conversion import Conversion
from tfr.pipeline.result import Result
from tfr.storage import Access


def run_guessed(
    conversion: Conversion,
    source: FileInput,
    options: Options,
    run: Callable[[Conversion, FileInput], Result],
) -> Result:
    """Call `run`, and again with the right types if the guess was wrong. `options` override the draft."""
    draft = conversion.draft
    assert draft
    source.columns = replace(source.columns, is_guessed=bool(draft.guessed))
    if not (check := conversion.check):
        return run(conversion, source)
    assert draft.evidence
    source.columns = source.columns.watching(draft.evidence, draft.guessed)
    try:
        return run(conversion, source)
    except ContradictedError as error:
        revised = error.draft
    if not revised:
        with conversion.started(source):  # new workers, as the old ones may still be running tasks
            opened = source.open(conversion.executor, conversion.worker_access)
            check.read_unseen_rows(opened, conversion.executor, conversion.tell)
        revised, note = check.revised()
        conversion.tell(note)
    conversion.metadata = load(revised.document, options)[0]
    conversion.use_draft(revised)
    return run(conversion, source.with_metadata(conversion.metadata))


def checked_on_all_rows(draft: Draft, access: Access, spool: Spool) -> Draft:
    """Return the draft that fits every row of the input, for `tfr init --all`."""
    assert draft.evidence
    metadata, check = load(draft.document, {})[0], GuessCheck(draft, draft.evidence)
    source = input_of(files_by_split(metadata, access, _ignore, spool), metadata, _ignore)
    source.columns = replace(source.columns.watching(draft.evidence, draft.guessed), is_guessed=True)
    with closing(local_executor(source.work, None)) as executor:
        check.read_unseen_rows(source.open(executor, access), executor, _ignore)
    return check.revised()[0]


def _ignore(event: object) -> None:
    """Drop an event. The conversion will report the same notes."""
