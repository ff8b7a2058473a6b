"""Cut the text of a JSON list into its elements, a block at a time and without decoding it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tfr.arrays import Numbers
from tfr.columns.base import MAX_ROW_BYTES
from tfr.errors import InputError

_IS_PUNCTUATION = np.isin(np.arange(256), list(b'"{}[],'))
_DEPTH_CHANGE = np.array([(byte in b"{[") - (byte in b"}]") for byte in range(256)], np.int8)


@dataclass(frozen=True)
class Elements:
    """Some elements of a JSON list, as offsets into its text. Each is a row."""

    url: str
    data: bytes
    offset: int  # of `data` in the file
    starts: Numbers  # in `data`
    ends: Numbers
    lines: Numbers

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | Numbers) -> "Elements":
        return Elements(
            self.url, self.data, self.offset, self.starts[rows], self.ends[rows], self.lines[rows]
        )

    @property
    def size(self) -> int:
        return int(self.ends[-1] - self.starts[0])


class Cursor:
    """A position in JSON text, which only moves forward. It buffers little more than one element."""

    def __init__(
        self, url: str, chunks: Iterator[bytes], block_bytes: int, offset: int = 0, line: int = 1
    ) -> None:
        self.url, self._block_bytes, self.offset, self.line = url, block_bytes, offset, line
        self._chunks, self._data, self._at = chunks, b"", 0

    def peek(self) -> bytes:
        """Skip white space, and return the next byte without consuming it. Empty at the end of the text."""
        while (text := self.ahead(256)).isspace():
            self.advance(len(text))
        self.advance(len(text) - len(text.lstrip()))
        return text.lstrip()[:1]

    def ahead(self, size: int) -> bytes:
        """The next `size` bytes, or all that are left, without consuming them."""
        if (lacking := self._at + size - len(self._data)) > 0:
            chunks = [self._data[self._at :]]
            while lacking > 0 and (chunk := next(self._chunks, b"")):
                chunks.append(chunk)
                lacking -= len(chunk)
            self._data, self._at = b"".join(chunks), 0
        return self._data[self._at : self._at + size]

    def advance(self, size: int) -> None:
        self.line += self._data.count(b"\n", self._at, self._at + size)
        self.offset, self._at = self.offset + size, self._at + size

    def elements(self, only_one: bool = False, first_bytes: int = 0) -> Iterator[Elements]:
        """Yield the elements up to the closing bracket or the end of the text, and stop there.

        The comma after an object is optional. With `only_one`, stop after the first element. `first_bytes`
        makes the first read smaller than a block, which is faster if the elements may end soon.
        """
        size = first_bytes or self._block_bytes
        while self.peek():
            data = self.ahead(size)
            at, symbols, depths = _structure(data)
            closes = symbols == ord("}")
            stops = np.flatnonzero((depths < 0) | ((depths == 0) & (closes | (symbols == ord(",")))))
            last = np.flatnonzero((depths.take(stops) < 0) | only_one)
            stops = stops[: last[0] + 1] if len(last) else stops
            ends, nexts = at.take(stops) + (closes & (depths == 0)).take(stops), at.take(stops) + 1
            if not len(stops):
                if len(data) > MAX_ROW_BYTES:
                    raise self.error("this value is over the limit of 64 MiB, or lacks a quote or a bracket")
                if len(data) == size:
                    size = size * 3 // 2 if size >> 20 else size * 8
                    continue
                ends = nexts = np.array([len(data)])
            if len(found := self._cut(data, np.append(0, nexts[:-1]), ends)):
                yield found
            self.advance(int(ends[-1] if len(last) else nexts[-1]))
            if len(last):
                return
            size = min(size * 8, self._block_bytes)

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.url}, line {self.line}: {problem}. Check the file, as with `jq empty`.")

    def _cut(self, data: bytes, starts: Numbers, ends: Numbers) -> Elements:
        """The elements between some bounds, without the white space before each."""
        text = np.frombuffer(data, np.uint8)
        for _ in range(8):  # most indents end within these steps
            starts = starts + (spaced := (starts < ends) & (text.take(starts, mode="clip") <= ord(" ")))
        for row in np.flatnonzero(spaced).tolist():
            starts[row] = ends[row] - len(data[starts[row] : ends[row]].lstrip())
        starts, ends = starts[starts < ends], ends[starts < ends]
        breaks = np.flatnonzero(text == ord("\n"))
        return Elements(self.url, data, self.offset, starts, ends, self.line + breaks.searchsorted(starts))


def depth_after(data: bytes) -> int:
    """How many brackets are still open at the end of some text."""
    return int(_structure(data)[2][-1:].sum())


def _structure(data: bytes) -> tuple[Numbers, Numbers, Numbers]:
    """The offsets of the brackets and commas outside strings, those bytes, and the depth after each."""
    unescaped = data.replace(b"\\\\", b"  ").replace(b'\\"', b"  ") if b"\\" in data else data
    text = np.frombuffer(unescaped, np.uint8)
    at = np.flatnonzero(np.frombuffer(unescaped.translate(_IS_PUNCTUATION.tobytes()), bool))
    is_quote = text.take(at) == ord('"')
    at = at[~(is_quote | np.logical_xor.accumulate(is_quote))]
    symbols = text.take(at)
    return at, symbols, _DEPTH_CHANGE.take(symbols).cumsum(dtype=np.int32)
