"""Cut text into rows. Detection, the scan and the conversion all use this, so they agree on every row."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tfr import arrays, native
from tfr.arrays import Mask, Numbers
from tfr.columns.base import MAX_ROW_BYTES
from tfr.errors import InputError
from tfr.inputs.csv.hints import dialect_hint
from tfr.inputs.csv.quotes import Quotes, find_quotes
from tfr.inputs.csv.skeleton import Skeleton, one_of, skeleton_of
from tfr.inputs.csv.source import CsvSource


@dataclass(frozen=True, slots=True)
class Rows:
    source: CsvSource
    data: bytes
    offset: int  # of `data` in the file
    skeleton: Skeleton
    quotes: Quotes
    starts: Numbers  # in `data`
    ends: Numbers  # before the line end
    lines: Numbers

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | Mask | Numbers) -> "Rows":
        picked = self.starts[rows], self.ends[rows], self.lines[rows]
        return Rows(self.source, self.data, self.offset, self.skeleton, self.quotes, *picked)

    @property
    def size(self) -> int:
        return int(self.ends[-1] - self.starts[0])

    def text(self, row: int) -> bytes:
        return self.data[self.starts[row] : self.ends[row]]

    def delimiters(self) -> Numbers:
        """The offsets in `data` of these rows' delimiters, except those inside quotes."""
        text, low, high = self.skeleton.array, int(self.starts[0]), int(self.ends[-1])
        quotes = self.quotes.between(low, high)
        wanted = text[low:high] == ord(self.skeleton.delimiter)
        wanted[quotes - low] = True
        found = np.flatnonzero(wanted)
        found += low
        if not len(quotes):
            return found
        is_quote = text.take(found) == ord(self.source.dialect.quote)
        return found.compress(~(is_quote | np.logical_xor.accumulate(is_quote)))

    def broken(self) -> dict[int, str]:
        """The problem of each row whose quotes are broken."""
        found = ((at, why) for at, why in self.quotes.broken.items() if self.starts[0] <= at < self.ends[-1])
        return {int(self.starts.searchsorted(at, "right")) - 1: why for at, why in found}

    def blank(self) -> Mask:
        """Find empty lines, rows of only delimiters and, if rows have several cells, lines of spaces."""
        data, delimiter, gap, *_ = self.skeleton
        blank: Mask = self.starts == self.ends
        first = self.skeleton.array.take(self.starts, mode="clip")
        for row in np.flatnonzero(~blank & ((first <= ord(" ")) | one_of(first, delimiter + gap))).tolist():
            text = data[self.starts[row] : self.ends[row]]
            spaces = self.source.width > 1 and delimiter not in text and text.isspace()
            blank[row] = spaces or not text.strip(delimiter + gap)
        return blank

    def without(self, rows: Mask) -> "Rows":
        return self[~rows] if rows.any() else self


def split_rows(
    chunks: Iterator[bytes], source: CsvSource, offset: int, line: int, lenient: bool = False
) -> Iterator[Rows]:
    """All rows, blank ones too, of text that starts with a row at `offset` and `line`.

    Raises if a quote makes it unclear where a row ends. With `lenient`, such a quote only breaks its line.
    """
    rest = b""
    ahead = next(chunks, None)
    while ahead is not None:
        parts, size = [rest] if rest else [], 0  # joining one part copies nothing
        while ahead is not None and size <= len(rest) // 2:  # growing in proportion keeps long rows linear
            parts.append(ahead)
            size += len(ahead)
            ahead = next(chunks, None)
        data = b"".join(parts)
        rows, used, lines = _split(data, source, offset, line, final=ahead is None)
        if rows.quotes.unclear and not lenient:
            opens, closes = rows.quotes.unclear
            top, bottom = (line + data.count(source.dialect.line_end, 0, at) for at in (opens, closes))
            hint = dialect_hint(data[data.rfind(source.dialect.line_end, 0, opens) + 1 : closes + 2], source)
            raise InputError(
                f"{source.url}, line {top}: a quote opens here and closes on line {bottom} before other "
                "text, so it is unclear where the rows end. Fix the quotes, or if they are plain text, "
                f"pass --no-quoting or set convert.quoting to false{hint}."
            )
        if len(rows):
            yield rows
        rest, offset, line = data[used:], offset + used, line + lines


def too_long(url: str, line: int) -> InputError:
    return InputError(
        f"{url}, line {line}: this row is longer than 64 MiB, the limit. Check the file's line ends, or "
        "move large values into files and use the type `file`."
    )


def _split(data: bytes, source: CsvSource, offset: int, line: int, final: bool) -> tuple[Rows, int, int]:
    """The whole rows of `data`, and the bytes and lines they take."""
    dialect = source.dialect
    if final and dialect.newline == "\r":  # editors and `echo` end any file with LF
        data = data.rstrip(b"\n").ljust(len(data), b"\r")
    breaks = _find_rare(np.frombuffer(data, np.uint8), ord(dialect.line_end))
    whole_lines = int(breaks[-1]) + 1 if len(breaks) else 0
    if len(data) - whole_lines > MAX_ROW_BYTES + dialect.returns:
        raise too_long(source.url, line + len(breaks))
    skeleton = skeleton_of(data, dialect, breaks)
    text = skeleton.array
    if final and not skeleton.data.endswith(dialect.line_end):
        breaks, whole_lines = np.append(breaks, len(data)), len(data)

    quotes = find_quotes(skeleton, whole_lines, dialect, final)
    last_lines = np.arange(len(breaks))
    if len(quotes.positions) or len(skeleton.escapes):
        ends_row = quotes.positions.searchsorted(breaks) & 1 == 0
        if len(skeleton.escapes):
            ends_row &= (breaks == len(data)) | (text.take(breaks, mode="clip") == ord(dialect.line_end))
        last_lines = np.flatnonzero(ends_row)
        breaks = breaks[last_lines]
    starts = np.concatenate([[0], breaks + 1])
    lines = np.concatenate([[line], last_lines + (line + 1)])
    ends = breaks
    if dialect.newline == "\r":  # the LF of a CRLF among CRs
        starts[:-1] += text.take(starts[:-1]) == ord("\n")
    for _ in range(dialect.returns if b"\r" in data else 0):
        ends = ends - ((text.take(ends - 1) == 13) & (ends > starts[:-1]))
    if len(data) > MAX_ROW_BYTES and (long := ends - starts[:-1] > MAX_ROW_BYTES).any():
        raise too_long(source.url, lines[long.argmax()])
    if len(data) - starts[-1] > 3 * MAX_ROW_BYTES:  # cell after cell spans lines, and the row never ends
        raise too_long(source.url, lines[-1])
    rows = Rows(source, data, offset, skeleton, quotes, starts[:-1], ends, lines[:-1])
    return rows, int(starts[-1]), int(lines[-1]) - line


def _find_rare(text: Numbers, byte: int) -> Numbers:
    """Find all offsets of a byte that is rare in the text."""
    if native.kernel:
        return arrays.integers(*native.kernel.find_byte(text, byte))
    # Looking first at eight bytes at a time halves the cost.
    found = np.empty(len(text) // 8 * 8 + 8, bool)
    found[-8:] = False
    np.equal(text, byte, out=found[: len(text)])
    words = np.flatnonzero(found.view(np.uint64) != 0)
    hits = np.flatnonzero(found.view(np.uint64).take(words).view(bool))
    offsets: Numbers = words.take(hits >> 3) << 3 | hits & 7
    return offsets
