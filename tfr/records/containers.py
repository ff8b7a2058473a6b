"""The table of containers, and detection of the container of a file."""

import re
from contextlib import AbstractContextManager
from posixpath import basename

from tfr.features import Format
from tfr.records.arrayrecord.container import ArrayRecord
from tfr.records.arrayrecord.footer import SIGNATURE
from tfr.records.container import LARGE_READ, BadShard, Container, Reader, ShardFile, ShardSummary
from tfr.records.frame import HEAD
from tfr.records.tfrecord.container import TfRecord

CONTAINERS: dict[Format, Container] = {"tfrecord": TfRecord(), "arrayrecord": ArrayRecord()}
DEFAULT_FORMAT: Format = "tfrecord"


def format_of(file: ShardFile) -> Format:
    """Detect the format from a shard's first bytes.

    The file name counts too, so that an ArrayRecord file with a corrupt start is reported as damaged.
    """
    if re.search(r"\.array_?records?(-[^.]*)?$", basename(file.name), re.IGNORECASE):
        return "arrayrecord"
    with file.open(0, HEAD) as stream:
        return "arrayrecord" if stream.read(HEAD) == SIGNATURE[:HEAD] else "tfrecord"


def open_unlisted(file: ShardFile) -> AbstractContextManager[Reader]:
    """Open a shard whose format is not known from a manifest."""
    return CONTAINERS[format_of(file)].open(file)


def check_whole(container: Container, file: ShardFile) -> ShardSummary:
    """Read a shard in full. Raise `BadShard` at the first fault."""
    with container.open(file, LARGE_READ) as reader:
        for _ in reader.frames():
            pass
    return reader.checked()


def starts_with_record(file: ShardFile, may_be_cut: bool = False) -> bool:
    """Whether a file starts with a record. With `may_be_cut`, that record may be truncated."""
    if format_of(file) != DEFAULT_FORMAT:
        return True
    try:
        with CONTAINERS[DEFAULT_FORMAT].open(file) as reader:
            return next(iter(reader), None) is not None
    except BadShard as error:
        return may_be_cut and error.fault == "truncated" and file.size > HEAD
