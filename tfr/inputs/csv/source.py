"""The settings with which one CSV file is read."""

from typing import Literal, NamedTuple

import msgspec

from tfr.dataset.manifest import Skipped
from tfr.inputs.streams import TextFile
from tfr.metadata.model import WHITESPACE

ABSENT = -1  # the position of a column that a file lacks


class Dialect(msgspec.Struct, frozen=True):
    delimiter: str
    quoting: bool | None  # None until the file shows a quote
    newline: str = "\n"  # with "\n" or "\r\n", both are accepted
    quote: str = '"'
    escape: str = ""
    trim: bool = False

    @property
    def delimiter_bytes(self) -> bytes:
        """What to look for in text to find the delimiter. A space stands for any whitespace."""
        return b" " if self.delimiter == WHITESPACE else self.delimiter.encode()

    @property
    def plain(self) -> bool:
        """Whether cells are cut at each occurrence of one byte, outside quotes."""
        return len(self.delimiter.encode()) == 1 and not (self.escape or self.trim)

    @property
    def line_end(self) -> bytes:
        """The byte that ends a line."""
        return self.newline[-1].encode()

    @property
    def returns(self) -> int:
        """How many CRs before `line_end` are part of the line end."""
        return {"\r": 0, "\r\r\n": 2}.get(self.newline, 1)


class Remark(NamedTuple):
    """Something unusual in a file that tfr handled, and tells the user about."""

    text: str  # if `rows` is set, {} is replaced by the count, as in "3 rows"
    doubtful: bool = False  # whether tfr may be wrong, which makes it a warning
    rows: int = 0


class CsvSource(msgspec.Struct, frozen=True):
    file: TextFile
    dialect: Dialect
    width: int  # columns
    start: int = 0  # the offset of the first row
    line: int = 1  # and its line
    positions: tuple[int, ...] | None = None  # each field's position in a row; None if field n is cell n
    header: Literal["name", "position"] | None = None
    header_text: str = ""  # kept if matched by position, to compare between files
    unread: str = ""  # if matched by name: the header's other names, with NUL between them
    subheadings: str = ""  # the header's rows after the first, to compare between files
    preamble: tuple[bytes, ...] = ()  # the header and title rows, which may be repeated further down
    most_cells: int | None = None  # if set, a row with more cells is bad, even if the extra cells are empty
    decimal: str | None = None  # None until the file shows one
    skipped: Skipped = Skipped()
    remarks: tuple[Remark, ...] = ()

    @property
    def url(self) -> str:
        return self.file.url

    @property
    def seekable(self) -> bool:
        return self.file.seekable

    def noting(self, text: str, doubtful: bool = False, rows: int = 0) -> "CsvSource":
        return msgspec.structs.replace(self, remarks=(*self.remarks, Remark(text, doubtful, rows)))
