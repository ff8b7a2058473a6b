"""All that is known of how to read one input file."""

from typing import Literal, NamedTuple

import msgspec

from tfr.dataset.manifest import Skipped
from tfr.inputs.streams import TextFile
from tfr.metadata.model import WHITESPACE

ABSENT = -1  # the place of a column that a file lacks


class Dialect(msgspec.Struct, frozen=True):
    delimiter: str
    quoting: bool | None  # None until the file shows a quote
    newline: str = "\n"  # "\n" and "\r\n" each take the other too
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
        """How many CRs before that byte belong to the line end."""
        return {"\r": 0, "\r\r\n": 2}.get(self.newline, 1)


class Remark(NamedTuple):
    """Something that tfr adapted to in a file."""

    text: str  # with `rows`, it has {} in their place
    doubtful: bool = False  # whether that may be a mistake
    rows: int = 0


class Source(msgspec.Struct, frozen=True):
    file: TextFile
    dialect: Dialect
    width: int  # columns
    start: int = 0  # the offset of the first row
    line: int = 1  # and its line
    places: tuple[int, ...] | None = None  # each field's cell, if that is not its own number
    header: Literal["name", "position"] | None = None
    header_text: str = ""  # kept if matched by position, to compare between files
    unread: str = ""  # if matched by name: the header's other names, with NUL between them
    subheadings: str = ""  # the header's further rows, to compare between files
    heading: tuple[bytes, ...] = ()  # header and title rows that may come again further down
    most_cells: int | None = None  # set if a row with more is bad, even if those are empty
    decimal: str | None = None  # None until the file shows one
    skipped: Skipped = Skipped()
    remarks: tuple[Remark, ...] = ()

    @property
    def url(self) -> str:
        return self.file.url

    @property
    def seekable(self) -> bool:
        return self.file.seekable

    def noting(self, text: str, doubtful: bool = False, rows: int = 0) -> "Source":
        return msgspec.structs.replace(self, remarks=(*self.remarks, Remark(text, doubtful, rows)))
