"""Read the cells that guesses are made from."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, filterfalse, islice, pairwise

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.errors import InputError
from tfr.inference.cells import ColumnCells
from tfr.inputs.csv.cells import Cells, checked_cells
from tfr.inputs.csv.detect.totals import is_footer
from tfr.inputs.csv.repeats import table_rows
from tfr.inputs.csv.rows import Rows
from tfr.inputs.csv.source import CsvSource
from tfr.inputs.encodings import guess_encoding, wide_encoding
from tfr.inputs.streams import identify, read_text
from tfr.signatures import is_utf8
from tfr.storage import Access, Entry

LAYOUT_BYTES = 32 << 20  # searched for the encoding and for unnamed columns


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


def shared_encoding(entries: Sequence[Entry], access: Access) -> str:
    """Guess one encoding for all files that have no byte-order mark."""
    utf8, other, lines = None, None, list[bytes]()
    for entry in entries:
        file = identify(entry, access, "utf-8")
        if file.bom:
            continue
        start = b"".join(read_text(file, access, end=512))
        if encoding := wide_encoding(start):
            return encoding
        non_ascii = list(
            islice(_non_ascii_lines(read_text(file, access, end=LAYOUT_BYTES // len(entries))), 1000)
        )
        if sum(map(is_utf8, non_ascii)) > len(non_ascii) / 2:  # the invalid lines will be rejects
            utf8 = entry.url
        elif non_ascii:
            other, lines = entry.url, [*lines, *start[:200].splitlines()[:1], *non_ascii]
    if utf8 and other:
        raise InputError(f"{utf8} is UTF-8 and {other} is not. Save all files in one encoding.")
    if not (encoding := guess_encoding(b"\n".join(lines)) if other else "utf-8"):
        raise InputError(f"{other} is binary data, not text. If it is a table, pass --encoding.")
    return encoding


def _non_ascii_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the lines that are not ASCII. Skip the last line of a long text, as it may be cut off."""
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


def first_cells(
    sources: Sequence[CsvSource], raw_fields: Collection[int], footer: str | None, size: int, access: Access
) -> Iterator[Cells | None]:
    """Yield the first rows of each file, about `size` bytes in all. Yield None where a file has more rows."""
    per_file = size // len(sources) + 1
    for source in sources:
        for rows in _blocks(source, access, footer, min(per_file, 1 << 18)):
            count = int(rows.starts.searchsorted(source.start + per_file - rows.offset))
            if count:
                yield checked_cells(rows[:count], raw_fields, is_encoding_set=True)
            if count < len(rows):
                yield None
                break


def read_cells(
    sources: Sequence[CsvSource], width: int, footer: str | None, size: int, access: Access
) -> CellSample:
    """Read the cells of the good, all-text rows at the start of each file, about `size` bytes in all."""
    parts = [arrays.binary_from([])]
    for cells in filter(None, first_cells(sources, (), footer, size, access)):
        is_good = np.ones(len(cells.lines), bool)
        is_good[list(cells.problems)] = False
        parts.append(cells.fields(np.arange(width)).filter(arrays.to_arrow(is_good.repeat(width))))
    return CellSample(pa.concat_arrays(parts), width)


def _blocks(source: CsvSource, access: Access, footer: str | None, size: int) -> Iterator[Rows]:
    """Yield the rows of a file that a conversion would read, in blocks."""
    chunks = read_text(source.file, access, source.start, size=max(size, 1 << 12))
    blocks = table_rows(source, chunks)
    for rows, following in pairwise(chain(blocks, [None])):
        assert rows is not None
        has_footer = following is None and is_footer(rows.text(-1), source, footer, access)
        yield from filter(len, [rows[:-1] if has_footer else rows])
