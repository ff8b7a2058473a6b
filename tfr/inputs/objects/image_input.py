"""The listing of a folder of images as the input of a run."""

import os
from typing import Self

from msgspec.structs import replace

from tfr.columns.types.file import FileColumn
from tfr.events import Listener
from tfr.inputs.files import FoundFiles
from tfr.inputs.objects.json_input import JsonInput
from tfr.metadata.model import Metadata


class ImageInput(JsonInput):
    """The only entry is the `listing`. The listed folder is the `root` of the columns of files.

    Links are followed as for any input, since the user chose these files, and they don't come from cells.
    """

    def __init__(self, metadata: Metadata, found: FoundFiles, tell: Listener) -> None:
        super().__init__(_rooted(metadata, found.entries[0].url), found, tell)

    def with_metadata(self, metadata: Metadata, strict: frozenset[str] = frozenset()) -> Self:
        return super().with_metadata(_rooted(metadata, self.entries[0].url), strict)


def _rooted(metadata: Metadata, folder: str) -> Metadata:
    root = os.path.abspath(folder)
    columns = (
        replace(column, root=root, follow_links=True) if isinstance(column, FileColumn) else column
        for column in metadata.columns
    )
    convert = replace(metadata.convert, encoding=None)
    if convert.dedup is True:  # paths are unique, so compare the other columns
        convert = replace(
            convert, dedup=tuple(column.name for column in metadata.written if column.header != "path")
        )
    return replace(metadata, columns=tuple(columns), convert=convert)
