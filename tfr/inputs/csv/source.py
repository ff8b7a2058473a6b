"""All that is known of how to read one input file."""

from typing import Literal

import msgspec

from tfr.inputs.streams import TextFile
from tfr.manifest import Skipped


class Dialect(msgspec.Struct, frozen=True):
    delimiter: str
    quoting: bool | None  # None until the file shows a quote
    newline: str = "\n"  # "\n" and "\r\n" each take the other too

    @property
    def line_end(self) -> bytes:
        """The byte that ends a line."""
        return self.newline[-1].encode()

    @property
    def returns(self) -> int:
        """How many CRs before that byte belong to the line end."""
        return {"\r": 0, "\r\r\n": 2}.get(self.newline, 1)


class Source(msgspec.Struct, frozen=True):
    file: TextFile
    dialect: Dialect
    width: int  # cells in a row
    start: int = 0  # the offset of the first row
    line: int = 1  # and its line
    places: tuple[int, ...] | None = None  # each field's cell, if that is not its own number
    header: Literal["name", "position"] | None = None
    header_text: str = ""  # kept if matched by position, to compare between files
    decimal: str | None = None  # None until the file shows one
    skipped: Skipped = Skipped()
    notes: tuple[tuple[str, bool], ...] = ()  # what tfr adapted to, and whether that may be a mistake

    @property
    def url(self) -> str:
        return self.file.url

    def noting(self, note: str, doubtful: bool = False) -> "Source":
        return msgspec.structs.replace(self, notes=(*self.notes, (note, doubtful)))
