from typing import Any, Protocol, TypeAlias

# Any contiguous memory. Offsets, rows and cells are int64s, and results are writable.
Memory: TypeAlias = Any
Strings: TypeAlias = tuple[Memory, Memory]  # offsets and data, as in a large_binary array
Cells: TypeAlias = tuple[Memory, Memory, int, Memory]  # text, bounds, stride and columns
# Names, dtype number, validity bitmap, its first bit, list offsets and items. See `Group` in kernel.h.
Group: TypeAlias = tuple[Strings, int, Memory, int, Memory, Strings]
# Name, dtype number, singles, and (rows, ends, item offsets, items). See `Column` in kernel.h.
Column: TypeAlias = tuple[bytes, int, int, tuple[Memory, Memory, Memory, Memory]]

class Kernel(Protocol):
    """The module's functions. kernel.h says what each does, and what it returns, in order.

    They keep no state, and all but `fill_with_bytes` release the GIL. A wrong offset raises `ValueError`.
    """

    def find_byte(self, text: Memory, byte: int, /) -> tuple[Memory]: ...
    def cut_cells(
        self,
        text: Memory,
        starts: Memory,
        ends: Memory,
        quotes: Memory,
        delimiter: int,
        width: int,
        most_cells: int,
        /,
    ) -> tuple[Memory, Memory, Memory]: ...
    def gather_cells(self, cells: Cells, /) -> Strings: ...
    def take_strings(self, parts: tuple[Strings, ...], order: Memory, /) -> Strings: ...
    def find_quotes(
        self, text: Memory, quote: int, line_end: int, borders: Memory, returns: int, /
    ) -> tuple[Memory, Memory]: ...
    def strip_quotes(self, text: Memory, quote: int, bounds: Memory, /) -> tuple[()]: ...
    def drop_bytes(self, text: Memory, start: int, dropped: Memory, bounds: Memory, /) -> tuple[Memory]: ...
    def parse_numbers(
        self, cells: Cells, type: int, decimal: int, shortest: bool, nulls: Strings, /
    ) -> tuple[Memory, Memory, Memory]: ...
    def cut_objects(
        self, text: Memory, starts: Memory, ends: Memory, keys: Strings, /
    ) -> tuple[Memory, Memory, Memory, Memory]: ...
    def index_texts(self, entries: Strings, /) -> tuple[Memory, Memory]: ...
    def find_texts(self, entries: Strings, slots: Memory, texts: Strings, /) -> tuple[Memory]: ...
    def frame_records(self, records: Strings, /) -> Strings: ...
    def find_frames(self, data: Memory, /) -> tuple[Memory]: ...
    def encode_records(
        self, groups: tuple[Group, ...], order: Memory, kept: Memory, framed: bool, /
    ) -> Strings: ...
    def decode_records(self, frames: Strings, /) -> tuple[list[Column], Memory]: ...
    def fill_with_bytes(self, objects: Memory, strings: Strings, /) -> tuple[()]:
        """Put a `bytes` for each string into a NumPy object array of the same length."""
