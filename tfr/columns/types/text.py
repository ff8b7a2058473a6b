"""The types `str` and `bytes`, which store a cell as it is."""

from typing import ClassVar

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.columns.base import Parsed, Style
from tfr.columns.column import Column, Content


class Verbatim(Column, frozen=True, kw_only=True):
    def parse(self, cells: pa.Array, style: Style) -> Parsed:
        if self.required or self.default is not None:  # only then is empty text missing
            cells = arrays.with_valid(cells, np.diff(arrays.offsets_of(cells)) > 0)
        return Parsed(cells, {})


class Str(Verbatim, frozen=True, kw_only=True, tag="str"):
    """Text in UTF-8."""

    aliases = ("string", "text")
    holds: ClassVar[Content] = "text"


class Bytes(Verbatim, frozen=True, kw_only=True, tag="bytes"):
    """Any bytes."""

    aliases = ("byte", "binary")
    takes_any_bytes = True
