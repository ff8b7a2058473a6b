"""Read the cells that guesses are made from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, filterfalse, islice, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.columns.column import Keys
from tfr.errors import InputError
from tfr.events import Note
from tfr.inference.cells import ColumnCells
from tfr.inputs.base import Evidence
from tfr.inputs.csv.cells import Cells, split_cells
from tfr.inputs.csv.detect.totals import is_footer
from tfr.inputs.csv.repeats import table_rows
from tfr.inputs.csv.rows import Rows
from tfr.inputs.csv.source import Source
from tfr.inputs.encodings import guess_encoding, wide_encoding
from tfr.inputs.streams import identify, read_text
from tfr.signatures import is_utf8
from tfr.storage import Access, Entry
from tfr.words import count_of

SAMPLE_FILES = 100
LAYOUT_BYTES = 32 << 20  # in which the encoding and unnamed columns are looked for


class Sampled(NamedTuple):
    """What the start of some files shows."""

    keys: Keys  # of `convert`
    evidence: Evidence | None
    is_final: bool  # whether no other row could change the guess
    notes: list[Note]


@dataclass(frozen=True)
class CellSample:
    cells: pa.Array  # row by row
    width: int

    @cached_property
    def by_column(self) -> ColumnCells:
        return ColumnCells(self.cells, np.arange(len(self.cells)) % self.width, self.width)

    @property
    def rows(self) -> int:
        return len(self.cells) // self.width

    def column(self, field: int) -> pa.Array:
        return arrays.take(self.cells, np.arange(field, len(self.cells), self.width))


def some_of(entries: Sequence[Entry]) -> list[Entry]:
    picks = np.unique(np.linspace(0, len(entries) - 1, SAMPLE_FILES).round().astype(int))
    return [entries[pick] for pick in picks]


def sample_note(amount: str, to_their_ends: bool, sampled: int, files: int, later: str) -> Note:
    """Say how much of the input was sampled and, unless that is all, what happens to `later` rows."""
    if to_their_ends and sampled == files:
        return Note(f"Sampled all {amount} of {count_of(files, 'file')}.")
    return Note(
        f"Sampled {amount} from the start of {sampled:,} of {count_of(files, 'file')}. {later}. `tfr init "
        "--all` reads all rows."
    )


def shared_encoding(entries: Sequence[Entry], access: Access) -> str:
    """The encoding of the files that have no byte-order mark."""
    utf8, other, lines = None, None, list[bytes]()
    for entry in entries:
        file = identify(entry, access, "utf-8")
        if file.bom:
            continue
        start = b"".join(read_text(file, access, end=512))
        if encoding := wide_encoding(start):
            return encoding
        wide = list(islice(_wide_lines(read_text(file, access, end=LAYOUT_BYTES // len(entries))), 1000))
        if sum(map(is_utf8, wide)) > len(wide) / 2:  # the others will be rejects
            utf8 = entry.url
        elif wide:
            other, lines = entry.url, [*lines, *start[:200].splitlines()[:1], *wide]
    if utf8 and other:
        raise InputError(f"{utf8} is UTF-8 and {other} is not. Save all files in one encoding.")
    if not (encoding := guess_encoding(b"\n".join(lines)) if other else "utf-8"):
        raise InputError(f"{other} is binary data, not text. If it is a table, pass --encoding.")
    return encoding


def _wide_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The lines that are not ASCII, less the last of a long text, which may end inside a character."""
    rest, size = b"", 0
    for chunk in chunks:
        size += len(chunk)
        if chunk.isascii() and rest.isascii():
            rest = chunk[chunk.rfind(b"\n") + 1 :]
        else:
            *lines, rest = (rest + chunk).replace(b"\r", b"\n").split(b"\n")
            yield from filterfalse(bytes.isascii, lines)
    if size <= 1 << 16 and not rest.isascii():
        yield rest


def first_cells(source: Source, footer: str | None, size: int, access: Access) -> Iterator[Cells | None]:
    """The rows that start in the first `size` bytes of a file's table, and then None if more follow."""
    for rows in _blocks(source, access, footer, min(size, 1 << 18)):
        count = int(rows.starts.searchsorted(source.start + size - rows.offset))
        if count:
            yield _sound_cells(rows[:count])
        if count < len(rows):
            yield None
            return


def read_cells(
    sources: Sequence[Source], width: int, footer: str | None, size: int, access: Access
) -> CellSample:
    """The cells of the good rows in `size` bytes, which the files share."""
    parts = [arrays.binary_from([])]
    for cells in (
        own for s in sources for own in first_cells(s, footer, size // len(sources) + 1, access) if own
    ):
        sound = np.ones(len(cells.lines), bool)
        sound[list(cells.problems)] = False
        parts.append(cells.fields(np.arange(width)).filter(arrays.to_arrow(sound.repeat(width))))
    return CellSample(pa.concat_arrays(parts), width)


def _blocks(source: Source, access: Access, footer: str | None, size: int) -> Iterator[Rows]:
    """The rows of a file that a conversion would read."""
    chunks = read_text(source.file, access, source.start, size=max(size, 1 << 12))
    blocks = table_rows(source, chunks)
    for rows, following in pairwise(chain(blocks, [None])):
        assert rows is not None
        has_footer = following is None and is_footer(rows.text(-1), source, footer, access)
        yield from filter(len, [rows[:-1] if has_footer else rows])


def _sound_cells(rows: Rows) -> Cells:
    cells = split_cells(rows)
    for row in range(0 if is_utf8(rows.data) else len(rows)):
        if not is_utf8(rows.text(row)):
            cells.reject(row, f"the row is not valid {rows.source.file.encoding}")
    return cells
