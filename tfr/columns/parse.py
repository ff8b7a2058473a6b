"""Parse cells by their column's type."""

import numpy as np
import pyarrow as pa

from tfr import arrays
from tfr.columns.base import Parsed, Style
from tfr.columns.categories import parse_booleans, parse_categories
from tfr.columns.epochs import parse_epochs
from tfr.columns.files import read_files
from tfr.columns.lists import parse_lists
from tfr.columns.numbers import parse_floats, parse_ints
from tfr.columns.times import parse_timestamps
from tfr.metadata.model import LIST_TYPES, Column


def parse_cells(cells: pa.Array, column: Column, style: Style) -> Parsed:
    """Parse cells as the column's type. For `tokens`, this gives the text that is still to be tokenised."""
    match column.feature_type:
        case "int":
            return parse_ints(cells, style)
        case "float":
            return parse_floats(cells, style)
        case "bool":
            return parse_booleans(cells, style)
        case "category":
            return parse_categories(cells, style, column)
        case "timestamp" if column.unit:
            return parse_epochs(cells, style, column.unit)
        case "timestamp":
            return parse_timestamps(cells, style, column.format)
        case "file":
            return read_files(cells, style, column)
        case "image":
            from tfr.columns.images import read_images  # Pillow is slow to import

            return read_images(cells, style, column)
        case kind if kind in LIST_TYPES:
            return parse_lists(cells, style, column)
    if column.required or column.default is not None:  # only then is empty text missing
        cells = arrays.with_valid(cells, np.diff(arrays.offsets_of(cells)) > 0)
    return Parsed(cells, {})
