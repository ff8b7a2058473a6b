"""Turn a list of files that a shell made of a glob back into one, so that it also finds tomorrow's."""

import glob
import os
import re
from collections.abc import Sequence

from tfr.pipeline.result import Note
from tfr.storage.store import natural_key


def as_glob(patterns: Sequence[str]) -> tuple[list[str], list[Note]]:
    """One glob that matches just these files, or else the patterns as they are; and a note on which it is."""
    given = list(patterns)
    if len(given) < 2 or not all(map(os.path.isfile, given)):
        return given, []
    if given in (sorted(given), sorted(given, key=str.casefold), sorted(given, key=natural_key)):
        names = [os.path.basename(path) for path in given]
        folder = glob.escape(given[0].removesuffix(names[0]))
        ending = os.path.commonprefix([name[::-1] for name in names])[::-1]  # noqa: RUF071
        extension = glob.escape(ending[ending.find(".") :] if "." in ending else "")
        stem = glob.escape(re.sub("[0-9]+$", "", os.path.commonprefix(names)))  # noqa: RUF071
        for pattern in (f"{folder}*{extension}", f"{folder}{stem}*{extension}"):
            if sorted(glob.glob(pattern)) == sorted(given):
                return [pattern], [
                    Note(f"The files are all that {pattern} matches, so from_path is that glob.")
                ]
    return given, [
        Note(f"from_path lists these {len(given):,} files, and no later ones. For those, quote a glob.")
    ]
