"""The type `image`. Pillow is slow to import, so `columns/images.py` is loaded only to parse."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from tfr import arrays
from tfr.columns.base import Parsed, Style
from tfr.columns.column import Column, Positive
from tfr.columns.typed.cast import are_utf8, merged
from tfr.columns.types.file import FileColumn


class Image(FileColumn, frozen=True, kw_only=True, tag="image"):
    """The path or the bytes of an image, stored in a form that TensorFlow decodes."""

    max_side: Positive | None = None

    def ready(self, resolve: Callable[[str], str]) -> Column:
        # A `path` drops the spaces around a cell, which a plain `file` keeps.
        return FileColumn.ready(replace(self, path=self.path or "{}"), resolve)

    def parse(self, cells: pa.Array, style: Style) -> Parsed:
        def name(cell: int) -> str:
            return self.file_name(cells[cell].as_py().decode())

        return self._checked(self.read(cells, style), style, name)

    def cast(self, values: pa.Array, style: Style) -> Parsed:
        if not pa.types.is_large_binary(values.type) or (are_paths := are_utf8(values)) is None:
            return super().cast(values, style)
        images, paths = np.flatnonzero(~are_paths), np.flatnonzero(are_paths)
        parts = [(images, self.of_contents(Parsed(arrays.take(values, images), {}), style))]
        parts += [(paths, self.parse(arrays.take(values, paths), style))] if len(paths) else []
        return merged(len(values), parts, self)

    def of_contents(self, files: Parsed, style: Style) -> Parsed:
        return self._checked(files, style, lambda _: "")

    def _checked(self, files: Parsed, style: Style, name: Callable[[int], str]) -> Parsed:
        from tfr.columns.images import stored_images

        return stored_images(files, self.max_side, style.check_only, name)
