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
from tfr.pipeline.check import Check, ContradictedError
from tfr.pipeline.conversion import Conversion
from tfr.pipeline.result import Result
from tfr.storage import Access


def run_guessed(
    conversion: Conversion,
    source: FileInput,
    options: Options,
    run: Callable[[Conversion, FileInput], Result],
) -> Result:
    """`conversion` follows a draft, and `options` are laid over that."""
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
        with conversion.started(source):  # new workers, as the last ones may be in mid-task
            opened = source.open(conversion.executor, conversion.worker_access)
            check.read_the_rest(opened, conversion.executor, conversion.tell)
        revised, note = check.revised()
        conversion.tell(note)
    conversion.metadata = load(revised.document, options)[0]
    conversion.follow(revised)
    return run(conversion, source.with_metadata(conversion.metadata))


def checked_on_all_rows(draft: Draft, access: Access, spool: Spool) -> Draft:
    """For `tfr init --all`."""
    assert draft.evidence
    metadata, check = load(draft.document, {})[0], Check(draft, draft.evidence)
    source = input_of(files_by_split(metadata, access, _ignore, spool=spool), metadata, _ignore)
    source.columns = replace(source.columns.watching(draft.evidence, draft.guessed), is_guessed=True)
    with closing(local_executor(source.work, None)) as executor:
        check.read_the_rest(source.open(executor, access), executor, _ignore)
    return check.revised()[0]


def _ignore(event: object) -> None:
    """The conversion will tell the same."""
