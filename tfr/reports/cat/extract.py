"""Write binary values to files. Names are sanitised, so the data can't choose a path."""

import re
from itertools import count

from tfr.errors import UsageError
from tfr.readers.columns import is_text
from tfr.signatures import extension_of
from tfr.storage import Access, join, store_for
from tfr.storage.urls import check_writable_url

_LONGEST_LABEL = 40


class Extractor:
    """Names files as in `000012-image.jpg`: by the line of output, the feature and the content."""

    def __init__(self, folder: str, access: Access) -> None:
        check_writable_url(folder)
        self._folder, self._store = folder, store_for(folder, access)
        self._labels: dict[tuple[str, ...], str] = {}
        self._last: dict[str, tuple[int, int]] = {}  # by label: the last line, and its number of files

    def save(self, content: bytes, line: int, key: tuple[str, ...]) -> str:
        """Write a value of the feature that `key` names, and return its path. Never overwrites a file."""
        label = self._labels.get(key) or self._new_label(key)
        last_line, files = self._last.get(label, (0, 0))
        files = files + 1 if line == last_line else 1
        self._last[label] = line, files
        extension = extension_of(content) or ("txt" if is_text(content) else "bin")
        name = f"{line:06}-{label}{f'-{files}' if files > 1 else ''}.{extension}"
        url = join(self._folder, name)
        present = self._store.read(url)
        if present is None:
            self._store.write(url, content)
        elif present != content:
            raise UsageError(f"{url} is there already, with other content. Give --extract an empty folder.")
        return url

    def _new_label(self, key: tuple[str, ...]) -> str:
        # Lower case, as a file system may ignore case.
        stem = re.sub("[^a-z0-9]+", "_", key[0].lower())[:_LONGEST_LABEL].strip("_") or "value"
        labels = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
        self._labels[key] = next(label for label in labels if label not in self._last)
        return self._labels[key]
